"""Slices with their diagnoses, remedy trials and heatmaps."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from whywhere import formatting
from whywhere.diagnosis.causes import Diagnosis, DiagnosisInputs, diagnose_slice, serialize_diagnosis
from whywhere.diagnosis.charts import draw_heatmap
from whywhere.diagnosis.heatmap import SliceHeatmap, build_heatmap
from whywhere.diagnosis.remedies import Refit, Remedy, RemedyEvaluator
from whywhere.diagnosis.sentences import describe_diagnosis, describe_remedy
from whywhere.scoring.rows import ScoredRows
from whywhere.scoring.tasks import Task
from whywhere.search.results import Slice, Slices
from whywhere.settings import Settings
from whywhere.slices.design_effect import adjust_for_design_effect
from whywhere.slices.row_statistic import compute_row_statistic
from whywhere.slices.skill_filter import drop_no_skill_slices

MAX_RELATIVE_TOTAL_BIAS = 0.1  # a larger bias matters even where it is small beside the noise of rare events
REMEDY_SEARCH_ALPHA = 0.95  # this search only locates a remedy, which is then tested on other rows
CAUSE_LABELS = {
    "hard": "Hard to predict",
    "missed": "A pattern is missed",
    "thin": "Few training rows",
    "shifted": "Shifted since training",
    "miscalibrated": "Off across the whole table",
}
CORRECTION_ACTIONS = {  # by the direction of the bias
    "high": "Lower the scores, or look for a missing feature",
    "low": "Raise the scores, or look for a missing feature",
    "extreme": "Trust the scores less, and recalibrate them or make the model simpler",
    "timid": "Recalibrate the scores, or let the model fit more closely",
}


@dataclass(frozen=True, eq=False)
class Case:
    """One slice or blind spot of a study, with its diagnosis and the trial of its remedy.

    >>> ww.Study().slices.cases[0].name
    'Slice 1'
    """

    name: str  # "Slice 1"
    slice: Slice
    diagnosis: Diagnosis
    remedy: Remedy | None
    heatmap: SliceHeatmap | None
    statistic_std: float  # of the row statistic in the slice, for later comparisons
    protected: tuple[str, ...] = ()  # the protected columns in its rule
    unused_features: tuple[str, ...] = ()  # the other columns in its rule that the model does not read

    @property
    def slight(self) -> bool:
        """Whether this is a global miscalibration that is small, or whose correction had no gain in its trial."""
        if not self.slice.bands or self.total_is_off:
            return False
        squared_biases = [(band.observed - band.predicted) ** 2 for band in self.slice.bands]
        tolerance = max(self.statistic_std / 10, self.diagnosis.outcome_std / 50)
        is_small = np.average(squared_biases, weights=[band.row_count for band in self.slice.bands]) < tolerance**2
        return bool(is_small or (self.remedy and self.remedy.gain is not None and self.remedy.gain <= 0))

    @property
    def total_is_off(self) -> bool:
        """Whether the total outcome of a miscalibrated table differs from the total prediction by over 10%."""
        is_nonnegative = bool(self.slice.bands) and min(band.predicted for band in self.slice.bands) >= 0
        bias = self.slice.observed - self.slice.baseline
        return is_nonnegative and abs(bias) > MAX_RELATIVE_TOTAL_BIAS * self.slice.baseline

    @property
    def is_fault(self) -> bool:
        """Whether the model has a systematic error here, as opposed to irreducible noise."""
        return self.diagnosis.has_systematic_error and not self.slight

    @property
    def follows_from_the_whole(self) -> bool:
        """Whether this slice is weak mostly because of a global miscalibration."""
        return self.diagnosis.cause == "miscalibrated" and bool(self.slice.definition.conditions)

    @property
    def is_correctable(self) -> bool:
        """Whether this is a bias in the scores that a repair is allowed to correct."""
        return self.diagnosis.cause in ("biased", "miscalibrated") and not (self.protected or self.unused_features)

    def to_json(self) -> dict[str, Any]:
        """Return the case in the format of summary.json."""
        return {
            "rule": self.slice.rule,
            "label": self.slice.label,
            "rows": self.slice.rows,
            "share": self.slice.share,
            "observed": self.slice.observed,
            "baseline": self.slice.baseline,
            "estimate": self.slice.estimate,
            "interval": self.slice.interval,
            "excess": self.slice.excess,
            "p_value": self.slice.p_value,
            "spread": self.statistic_std,
            "is_fault": self.is_fault,
            "definition": self.slice.definition.to_json(),
            "diagnosis": serialize_diagnosis(self.diagnosis),
            "remedy": self.remedy.to_json() if self.remedy else None,
        }


@dataclass(frozen=True, eq=False, kw_only=True)
class DiagnosedSlices(Slices):
    """A study's slices or blind spots. `cases` holds each one's diagnosis and remedy.

    >>> "diagnosis" in ww.Study().slices.to_frame()
    True
    """

    task: Task
    errors: str  # "all", "false-positives" or "false-negatives"
    description: str  # which rows were searched, as a sentence
    cases: tuple[Case, ...]

    def to_frame(self) -> pd.DataFrame:
        """Return one row for each slice, with its diagnosis and remedy."""
        return (
            super()
            .to_frame()
            .assign(
                diagnosis=[case.diagnosis.cause for case in self.cases],
                misleading_drivers=[", ".join(case.diagnosis.misleading_features) for case in self.cases],
                remedy=[case.remedy.kind if case.remedy else None for case in self.cases],
                remedy_gain=np.array([case.remedy.gain if case.remedy else None for case in self.cases], dtype=float),
            )
        )

    def _repr_html_(self) -> str:
        return self._render(
            "diagnosis/templates/slices.html",
            task=self.task,
            errors=self.errors,
            describe_action=describe_action,
            describe_cause=describe_cause,
            describe_diagnosis=describe_diagnosis,
            describe_remedy=describe_remedy,
            draw_heatmap=draw_heatmap,
        )


def diagnose_slices(
    slices: Slices,
    search: Callable[[ScoredRows, Settings, float], Slices],
    inputs: DiagnosisInputs,
    settings: Settings,
    *,
    description: str,
    refit: Refit | None,
) -> DiagnosedSlices:
    """Apply the skill and design-effect filters to `slices`, then diagnose each and run its remedy's trial.

    `search` is the function that found `slices`. A sentence is added to `description` for each filter that drops any.
    """
    informative = drop_no_skill_slices(slices, inputs.search_rows)
    significant = adjust_for_design_effect(informative, inputs.search_rows, settings.errors)
    if len(informative) < len(slices):
        description += " The model does not clearly beat guessing, so errors that guessing would explain are left out."
    if len(significant) < len(informative):
        description += (
            f" It left out {formatting.format_count(len(informative) - len(significant), 'finding')} "
            "that a few groups of related rows could explain."
        )
    evaluator = RemedyEvaluator(lambda rows: search(rows, settings, REMEDY_SEARCH_ALPHA), refit, inputs, settings)
    return DiagnosedSlices(
        **vars(significant),
        task=inputs.search_rows.task,
        errors=settings.errors,
        description=description,
        cases=tuple(
            _build_case(item, number, inputs, evaluator, is_blind_spot=slices.kind == "blind_spot")
            for number, item in enumerate(significant, start=1)
        ),
    )


def _build_case(
    item: Slice, number: int, inputs: DiagnosisInputs, evaluator: RemedyEvaluator, *, is_blind_spot: bool
) -> Case:
    """Return the case for `item`. No remedy is tried if its rule has a protected column, or one the model ignores."""
    rows = inputs.search_rows
    names = item.definition.features
    protected = tuple(name for name in names if inputs.roles and name in inputs.roles.protected)
    unused = tuple(name for name in names if inputs.roles and name not in (*inputs.roles.inputs, *protected))
    diagnosis = diagnose_slice(item, inputs, is_blind_spot=is_blind_spot)
    values, included = compute_row_statistic(rows, item.label, evaluator.settings.errors, is_blind_spot=is_blind_spot)
    weights = rows.normalized_weights
    mask = included & item.mask(rows.features)
    return Case(
        name=f"{'Blind spot' if is_blind_spot else 'Slice'} {number}",
        slice=item,
        diagnosis=diagnosis,
        remedy=None if protected or unused else evaluator.evaluate_remedy(item, diagnosis),
        heatmap=build_heatmap(
            item.definition, rows.features[list(names)][included], values[included], weights[included]
        ),
        statistic_std=float(np.sqrt(np.cov(values[mask], aweights=weights[mask], ddof=0))),
        protected=protected,
        unused_features=unused,
    )


def describe_cause(case: Case) -> str:
    """Return the cause of `case` as a short label."""
    if case.slight:
        return "Slightly off across the table"
    return (
        f"Scores too {case.diagnosis.lean}" if case.diagnosis.cause == "biased" else CAUSE_LABELS[case.diagnosis.cause]
    )


def describe_action(case: Case) -> str:
    """Return the recommendation for `case`. Changing scores requires adjustable columns and a successful trial."""
    cause = case.diagnosis.cause
    is_effective = case.remedy is not None and case.remedy.is_effective
    names = formatting.format_list(map(formatting.shorten, case.protected or case.unused_features))
    decision_table = (  # (condition, action); the first true condition applies
        (case.slight, "Nothing urgent: the departure is too small to act on"),
        (cause == "thin", "Collect more training rows"),
        (cause == "shifted", "Find out what changed, and retrain on rows like the test rows"),
        (
            case.follows_from_the_whole,
            "Recalibrate the scores, or choose the threshold again; these rows need nothing of their own",
        ),
        (not case.is_fault, "Treat these predictions as uncertain; only new information can tell such rows apart"),
        (
            case.protected,
            f"Have this gap reviewed, and look for its cause in the data; do not adjust scores by {names}",
        ),
        (case.unused_features, f"The model does not read {names}; retrain it with {names}, if that is allowed"),
        (cause == "missed", "Try a more flexible model, or a separate one for these rows"),
        (is_effective and cause == "miscalibrated", "Recalibrate the scores before they are taken at face value"),
        (is_effective, CORRECTION_ACTIONS[case.diagnosis.lean]),
        (case.total_is_off, "Find out why the scores are off in total, before they are used for totals or prices"),
        (
            cause == "miscalibrated",
            "Run this report on new rows, to see whether the scores are still off; no trial showed a clear gain",
        ),
        (True, "Look for the cause, and confirm it on new rows before any score is changed"),
    )
    return next(action for condition, action in decision_table if condition)
