"""The first-screen section "Where is it weak?", and the actions for faults and hard rows."""

from collections.abc import Sequence

from whywhere import formatting
from whywhere.diagnosis.results import Case, DiagnosedSlices, describe_action, describe_cause
from whywhere.display.base import Absent
from whywhere.display.section import Action, Section
from whywhere.hpd.results import HpdScan
from whywhere.repairs.results import Repair, describe_gain
from whywhere.search.results import build_section_item, describe_detection_limit, describe_slice
from whywhere.slices.conformal import Ranges, describe_ranges
from whywhere.slices.review import HEADLINE_REVIEW_FRACTION, Review, describe_review

WEAKNESS_QUESTION = "Where is it weak?"
MAX_HEADLINE_CASE_COUNT = 3
MIN_REVIEW_LIFT = 2  # errors caught by reviewing the least certain rows, over those caught by a random review


def select_headline_cases(slices: DiagnosedSlices, blind_spots: DiagnosedSlices) -> list[Case]:
    """Return the cases for the first screen: the faults, then up to two hard slices (one if there is a fault)."""
    cases = _deduplicate_cases(slices, blind_spots)
    faults = [case for case in cases if case.is_fault]
    hard_cases = [case for case in cases if not case.is_fault]
    return [*faults, *hard_cases[: 1 if faults else 2]][:MAX_HEADLINE_CASE_COUNT]


def _deduplicate_cases(slices: DiagnosedSlices, blind_spots: DiagnosedSlices) -> list[Case]:
    """Return the blind spots by increasing p-value, then the slices with other rules.

    A negligible global miscalibration is dropped. Any other replaces the slices that it causes.
    """
    cases = sorted(blind_spots.cases, key=lambda case: (bool(case.slice.definition.conditions), case.slice.p_value))
    is_miscalibrated = any(not (case.slight or case.slice.definition.conditions) for case in cases)
    blind_spot_rules = {item.rule for item in blind_spots}
    cases += [case for case in slices.cases if case.slice.rule not in blind_spot_rules]
    return [case for case in cases if not (case.slight or (is_miscalibrated and case.follows_from_the_whole))]


def build_weakness_section(
    slices: DiagnosedSlices,
    blind_spots: DiagnosedSlices,
    *,
    hpd: HpdScan | Absent,
    repair: Repair | Absent,
    review: Review | Absent,
    ranges: Ranges | Absent,
) -> Section:
    """Return the section that summarises both searches, the confirmed HPD bands and the available mitigations."""
    cases = _deduplicate_cases(slices, blind_spots)
    items = tuple(
        build_section_item(
            case.slice,
            name=case.name,
            text=describe_slice(
                blind_spots if case in blind_spots.cases else slices, case.slice, slices.task, slices.errors
            ),
            tag=describe_cause(case),
            is_fault=case.is_fault,
        )
        for case in select_headline_cases(slices, blind_spots)
    )
    bands = hpd.confirmed if isinstance(hpd, HpdScan) else ()
    details = [] if cases or bands else [describe_detection_limit(slices, slices.task)]
    if isinstance(repair, Repair):
        details.append(_describe_repair(repair, [*slices.cases, *blind_spots.cases]))
    if any(not (case.is_fault or case.follows_from_the_whole) for case in slices.cases):
        if isinstance(review, Review):
            details.append(describe_review(review))
        if isinstance(ranges, Ranges) and not ranges.from_floor:
            details.append(describe_ranges(ranges))
    if bands:
        columns = formatting.format_list(map(formatting.shorten, dict.fromkeys(str(band.feature) for band in bands)), 2)
        details.append(
            f"The density scan confirms {formatting.format_count(len(bands), 'band')} with more errors, in {columns}."
        )
    omitted = f"; the report has {len(cases) - len(items):,} more of its findings" if len(cases) > len(items) else ""
    details.append(f"The search covered {formatting.format_count(blind_spots.rows or slices.rows, 'row')}{omitted}.")
    headline = _describe_case_counts(cases) if cases or bands else "No fault or weak slice stands out from chance."
    return Section(WEAKNESS_QUESTION, headline, " ".join(details), items, evidence="chapter-5")


def _describe_case_counts(cases: Sequence[Case]) -> str:
    """Return sentences that count the faults and the hard slices among `cases`."""
    local_cases = [case for case in cases if case.slice.definition.conditions]
    fault_count = sum(case.is_fault for case in local_cases)
    hard_causes = [case.diagnosis.cause for case in local_cases if not case.is_fault]
    sentences = ["Its scores are off across the whole table."] if len(local_cases) < len(cases) else []
    if fault_count:
        sentences.append(f"It is worse than it claims in {formatting.format_count(fault_count, 'group')} of rows.")
    sentences = sentences or ["No fault was found."]
    if hard_causes:
        singular, plural = ("more group", "more groups") if fault_count else ("group of rows", "groups of rows")
        subject = formatting.format_count(len(hard_causes), f"{singular} is", f"{plural} are")
        sentences.append(f"{subject} {'simply hard' if set(hard_causes) == {'hard'} else 'hard'} to predict.")
    return " ".join(sentences)


def _describe_repair(repair: Repair, cases: Sequence[Case]) -> str:
    """Return the gain of `repair` or, if it is empty, the non-adjustable columns of the faults among `cases`."""
    excluded_columns = dict.fromkeys(
        name for case in cases if case.is_fault for name in case.protected + case.unused_features
    )
    if repair or not excluded_columns:
        return describe_gain(repair)
    names = formatting.format_list(map(formatting.shorten, excluded_columns), 3)
    return f"No repair helps, as none may adjust scores by {names}."


def recommend_for_faults(cases: Sequence[Case], repair: Repair | Absent) -> list[Action]:
    """Return up to two actions for the faults among `cases` that a recommended `repair` does not correct.

    Faults with the same remedy share one action.
    """
    is_repaired = isinstance(repair, Repair) and repair.worth_having
    cases_by_action: dict[str, list[Case]] = {}
    for case in cases:
        if case.is_fault and not (is_repaired and case.is_correctable):
            cases_by_action.setdefault(describe_action(case), []).append(case)
    return [_build_fault_action(text, group) for text, group in cases_by_action.items()][:2]


def _build_fault_action(text: str, cases: Sequence[Case]) -> Action:
    """Return the action `text`, with a prefix such as "For slices 1 and 2 and blind spot 1" if `cases` are local."""
    numbers_by_noun: dict[str, list[str]] = {}
    for case in cases:
        noun, number = case.name.lower().rsplit(" ", 1)
        numbers_by_noun.setdefault(noun, []).append(number)
    if cases[0].slice.definition.conditions:
        names = " and ".join(
            f"{noun}{'s' if len(numbers) > 1 else ''} {formatting.format_list(numbers)}"
            for noun, numbers in numbers_by_noun.items()
        )
        text = f"For {names}: {text[0].lower()}{text[1:]}"
    return Action(f"{text}.", f"ww-{cases[0].name.lower().replace(' ', '-')}")


def recommend_for_hard_rows(cases: Sequence[Case], review: Review | Absent, ranges: Ranges | Absent) -> list[Action]:
    """Return the actions for prediction intervals or manual review, if any of `cases` is not a fault."""
    if all(case.is_fault for case in cases):
        return []
    if isinstance(ranges, Ranges) and not ranges.from_floor:
        text = "Give each prediction with its range, which the explain command writes, and not as one number."
        return [Action(text, "ww-review")]
    if isinstance(review, Review):
        row = review.table.set_index("reviewed").loc[HEADLINE_REVIEW_FRACTION]
        if row["caught"] >= MIN_REVIEW_LIFT * HEADLINE_REVIEW_FRACTION:
            scores = f"scores from {review.task.show(row['lowest'])} to {review.task.show(row['highest'])}"
            return [
                Action(f"If some rows can be checked by hand, take the least certain tenth: {scores}.", "ww-review")
            ]
    return []
