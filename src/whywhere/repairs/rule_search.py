"""The search for a repair's rules: find blind spots, correct them, and repeat on the corrected predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from whywhere.repairs.corrections import (
    Correction,
    CorrectionSpec,
    apply_corrections,
    build_recalibration_specs,
    fit_corrections,
)
from whywhere.scoring.rows import ScoredRows
from whywhere.scoring.tasks import Binary, Task
from whywhere.search.feature_screening import screen_features
from whywhere.search.results import compute_log_evidence
from whywhere.slices.design_effect import adjust_for_design_effect

MAX_RULE_COUNT = 6  # besides a global recalibration
MAX_STEP_COUNT = 3
CONFIDENCE_ALPHA_FRACTION = 0.15  # of alpha, for the search for miscalibrated confidence
REPLAY_ALPHA = 0.99
NULL_GAIN_PER_CONDITION = 1.5  # the log-likelihood that selecting one condition gains on pure noise


@dataclass(frozen=True)
class SearchStep:
    """The kind and number of the corrections from one search. It omits the rules, so it can be replayed in a fold."""

    is_confidence_search: bool
    has_recalibration: bool
    rule_count: int


def find_corrections(rows: ScoredRows, alpha: float) -> tuple[tuple[Correction, ...], list[SearchStep]]:
    """Return the corrections and the search steps. Correct predictions get any with probability at most `alpha`."""
    specs: list[CorrectionSpec] = []
    corrections: tuple[Correction, ...] = ()
    steps: list[SearchStep] = []
    while len(steps) < MAX_STEP_COUNT and (max_rules := MAX_RULE_COUNT - sum(step.rule_count for step in steps)):
        corrected_rows = apply_corrections(corrections, rows)
        # After a single finding, the search for bias has already examined the remaining rows.
        skips_bias_search = steps and steps[-1].has_recalibration + steps[-1].rule_count == 1
        searches = [] if skips_bias_search else [(False, 1 - CONFIDENCE_ALPHA_FRACTION)]
        if rows.task.is_classification:
            searches.append((True, CONFIDENCE_ALPHA_FRACTION))
        for is_confidence_search, alpha_fraction in searches:
            is_miscalibrated, local_specs = _search_specs(
                corrected_rows, alpha * alpha_fraction, max_rules, is_confidence_search
            )
            if new_specs := _select_new_specs(rows.task, is_miscalibrated, local_specs, specs):
                break
        else:
            break
        steps.append(
            SearchStep(
                is_confidence_search,
                is_miscalibrated,
                rule_count=sum(bool(spec.definition.conditions) for spec in new_specs),
            )
        )
        specs += new_specs
        corrections = fit_corrections(specs, rows)
    return tuple(correction for correction in corrections if correction.offset or correction.slope), steps


def replay_steps(rows: ScoredRows, steps: Sequence[SearchStep]) -> tuple[Correction, ...]:
    """Search `rows` for as many corrections as `steps` found, at `REPLAY_ALPHA` because holdout rows will test them."""
    specs: list[CorrectionSpec] = []
    corrections: tuple[Correction, ...] = ()
    for step in steps:
        local_specs = (
            _search_specs(
                apply_corrections(corrections, rows), REPLAY_ALPHA, step.rule_count, step.is_confidence_search
            )[1]
            if step.rule_count
            else []
        )
        if new_specs := _select_new_specs(rows.task, step.has_recalibration, local_specs, specs):
            specs += new_specs
            corrections = fit_corrections(specs, rows)
    return corrections


def _select_new_specs(
    task: Task, has_recalibration: bool, local_specs: list[CorrectionSpec], existing_specs: list[CorrectionSpec]
) -> list[CorrectionSpec]:
    """Return the recalibration of `task`, if requested, and `local_specs`, without those in `existing_specs`."""
    candidates = build_recalibration_specs(task) + local_specs if has_recalibration else local_specs
    existing_keys = {(spec.definition, spec.label) for spec in existing_specs}
    return [spec for spec in candidates if (spec.definition, spec.label) not in existing_keys]


def _search_specs(
    rows: ScoredRows, alpha: float, max_rules: int, is_confidence_search: bool
) -> tuple[bool, list[CorrectionSpec]]:
    """Return whether `rows` are globally miscalibrated, and a spec for each of up to `max_rules` local blind spots.

    Selection exaggerates a slice's bias, so its L2 penalty is inversely proportional to its log-evidence.
    """
    from whywhere.slices.blind_spots import find_blind_spots  # loads numba

    if is_confidence_search:
        # Overconfident scores are biased in both directions, which cancel. Compare confidence with accuracy instead.
        probabilities = rows.task.to_probability_table(rows.predictions)
        is_correct = (probabilities.argmax(axis=1) == rows.outcomes).astype(int)
        rows = replace(rows, outcomes=is_correct).scored(probabilities.max(axis=1), Binary("right", ("0", "1")))
    negative_gradient = rows.task.compute_negative_gradient(rows.outcomes, rows.predictions)
    features, alpha_fraction = screen_features(rows.features, negative_gradient * rows.normalized_weights[:, None])
    blind_spots = find_blind_spots(
        features,
        rows.outcomes,
        rows.predictions,
        weights=rows.weights,
        quantile=rows.task.aim,
        alpha=alpha * alpha_fraction,
        classes=rows.task.classes or None,
        max_slices=max_rules + 1,
    )
    blind_spots = adjust_for_design_effect(blind_spots, rows, "all")
    specs = [
        CorrectionSpec(
            item.definition,
            item.label,
            has_slope=is_confidence_search,
            l2_regularization=NULL_GAIN_PER_CONDITION
            * len(item.definition.conditions)
            / max(compute_log_evidence(item), 1),
        )
        for item in blind_spots
        if item.definition.conditions
    ]
    return len(specs) < len(blind_spots), specs[:max_rules]
