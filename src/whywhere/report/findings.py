"""The summary at the top of the report (its first screen): one Section per question, and the recommended actions."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import pandas as pd

from whywhere import formatting
from whywhere.cautions import Caution
from whywhere.comparison.results import Comparison
from whywhere.comparison.section import build_comparison_section, recommend_replacement
from whywhere.diagnosis.section import (
    WEAKNESS_QUESTION,
    build_weakness_section,
    recommend_for_faults,
    recommend_for_hard_rows,
    select_headline_cases,
)
from whywhere.directions.section import build_agreement_section, build_drivers_section, recommend_direction_review
from whywhere.display.base import Displayed
from whywhere.display.html import render_fragment
from whywhere.display.section import Action, Section, render_text
from whywhere.errors import translate_flags
from whywhere.repairs.results import recommend_repair
from whywhere.scoring.group_metrics import Groups
from whywhere.scoring.section import (
    build_groups_section,
    build_performance_section,
    iter_glm_actions,
    iter_group_actions,
    iter_performance_actions,
)
from whywhere.study import BaseStudy

MAX_ACTIONS = 3
MAX_FULL_NOTICES = 4  # later notices are cut to their first sentence
MAX_BRIEF_NOTICES = 10
DATA_CHAPTER_ID = "chapter-1"
NO_ACTION = Action("Nothing here calls for action. Check again on newly labelled rows.")


@dataclass(frozen=True)
class Findings(Displayed):
    """The report's first screen. `str` gives the same content as plain text.

    >>> ww.Study().findings.answers[0].question
    'How good is the model?'
    """

    context: str
    answers: tuple[Section, ...]
    actions: tuple[str, ...]
    action_evidence: tuple[str, ...] = ()  # for each action, the HTML id of the supporting part of the page
    warnings: tuple[str, ...] = ()  # caveats on the answers
    notices: tuple[str, ...] = ()  # changes to the data, and inferred settings

    def to_frame(self) -> pd.DataFrame:
        """Return one row for each answer."""
        records = [section.to_json() for section in self.answers]
        return pd.DataFrame(records, columns=["question", "lead", "detail"])

    def to_json(self) -> dict[str, Any]:
        """Return the `findings` entry of summary.json."""
        return {
            "context": self.context,
            "answers": [section.to_json() for section in self.answers],
            "actions": self.actions,
            "action_evidence": self.action_evidence,
            "warnings": self.warnings,
            "notices": self.notices,
        }

    def __str__(self) -> str:
        header = [self.context, *(f"Note: {notice}" for notice in self.notices)]
        first_answer = [render_text(self.answers[0]), *(f"  Caution: {warning}" for warning in self.warnings)]
        other_answers = [[render_text(section)] for section in self.answers[1:]]
        actions = [f"  {number}. {action}" for number, action in enumerate(self.actions, start=1)]
        paragraphs = [header, first_answer, *other_answers, ["What should be done?", *actions]]
        return translate_flags("\n\n".join("\n".join(lines) for lines in paragraphs))

    def _repr_html_(self) -> str:
        return render_fragment("report/templates/findings.html", result=self)


def build_findings(study: BaseStudy) -> Findings:
    """Assemble the first screen from the results of `study`."""
    actions = list(islice(_iter_actions(study), MAX_ACTIONS)) or [NO_ACTION]
    notices = _select_cautions(study, "notice")
    notice_texts = [caution.text for caution in notices[:MAX_FULL_NOTICES]]
    if other_notices := notices[MAX_FULL_NOTICES:]:
        notice_texts.append(" ".join(caution.lead for caution in other_notices[:MAX_BRIEF_NOTICES]))
    return Findings(
        context=_describe_study(study),
        answers=tuple(_iter_sections(study)),
        actions=tuple(translate_flags(action.text) for action in actions),
        action_evidence=tuple(action.evidence for action in actions),
        warnings=tuple(caution.text for caution in _select_cautions(study, "warning")),
        notices=tuple(notice_texts),
    )


def _select_cautions(study: BaseStudy, level: str) -> list[Caution]:
    return [caution for caution in study.cautions if caution.level == level]


def _iter_sections(study: BaseStudy) -> Iterator[Section]:
    """Yield the sections in reading order. A blocking caution replaces those that evaluate the model."""
    if blocking := _select_cautions(study, "blocking"):
        detail = " ".join(filter(None, [blocking[0].detail, *(caution.lead for caution in blocking[1:3])]))
        yield Section("Can these results be trusted?", blocking[0].lead, detail, warning=True, evidence=DATA_CHAPTER_ID)
        yield Section(WEAKNESS_QUESTION, "Not known until the first answer is settled.")
    else:
        yield from _iter_evaluation_sections(study)
    yield build_drivers_section(study._drivers_or_none, study.directions, has_skill=study.performance.skilful)
    if study._drivers_or_none:
        yield build_agreement_section(study.directions)


def _iter_evaluation_sections(study: BaseStudy) -> Iterator[Section]:
    yield build_performance_section(study.performance, has_warnings=bool(_select_cautions(study, "warning")))
    if isinstance(study.comparison, Comparison):
        yield build_comparison_section(study.comparison)
    if study.judged_on_training_rows:
        yield Section(WEAKNESS_QUESTION, "Not known.", study.slices.description)
    else:
        yield build_weakness_section(
            study.slices,
            study.blind_spots,
            hpd=study.hpd,
            repair=study.repair,
            review=study.review,
            ranges=study.ranges,
        )
    if isinstance(study.groups, Groups):
        faults = [case for case in select_headline_cases(study.slices, study.blind_spots) if case.is_fault]
        fault_by_column = {name: case.name for case in reversed(faults) for name in case.slice.definition.features}
        model_columns = study.dataset.roles.inputs if study.supplied_model else ()
        yield build_groups_section(study.groups, model_columns, fault_by_column)


def _iter_actions(study: BaseStudy) -> Iterator[Action]:
    """Yield the recommended actions in order of priority."""
    if _select_cautions(study, "blocking"):
        yield from _list_caution_actions(study, "blocking") or [Action("Settle the first answer, and run this again.")]
        return
    cases = select_headline_cases(study.slices, study.blind_spots)
    yield from iter_performance_actions(study.performance)
    yield from _list_caution_actions(study, "warning")[:2]
    yield from recommend_replacement(study.comparison)
    yield from recommend_repair(study.repair)
    yield from recommend_for_faults(cases, study.repair)
    if isinstance(study.groups, Groups):
        yield from iter_group_actions(study.groups)
    yield from _list_caution_actions(study, "notice")[:1]
    if study.performance.skilful:
        yield from recommend_for_hard_rows(cases, study.review, study.ranges)
        yield from recommend_direction_review(study.directions)
    yield from iter_glm_actions(study.performance, fits_model=study.fits_model)


def _list_caution_actions(study: BaseStudy, level: str) -> list[Action]:
    cautions = _select_cautions(study, level)
    return [Action(caution.recommendation, DATA_CHAPTER_ID) for caution in cautions if caution.recommendation]


def _describe_study(study: BaseStudy) -> str:
    """Return the sentences that give the table's size, the model, and the meaning of a score."""
    row_count = formatting.format_count(study.overview.rows, "row")
    feature_count = formatting.format_count(len(study.overview.columns), "feature")
    source = study.performance.model if study.has_model else "saved predictions"
    text = f"{row_count}, {feature_count}; {source}. {study.task.describe_score()}"
    if study.task.has_threshold:
        text += f" A row is flagged from {study.task.format_threshold()}."
    if weight_column := study.dataset.roles.weight:
        text += f" Rows are weighted by {formatting.shorten(weight_column)}."
    return text
