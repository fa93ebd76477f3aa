"""The search for slices where a challenger is worse, or better, than the champion.

Slices where the predictions differ are found without the outcomes, and so need no multiplicity penalty. Only those few
are then tested on the outcomes. A direct search of the change in loss gets a small fraction of alpha, for the rest.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from whywhere.comparison.results import ChangedSlice, ChangedSlices, Comparison, Flips
from whywhere.errors import InputError
from whywhere.scoring.array_inputs import build_scored_rows, validate_fraction
from whywhere.scoring.paired_test import Difference, PairedLossTest, Verdict, is_ranking_worse
from whywhere.scoring.rows import ScoredRows
from whywhere.scoring.tasks import Binary, Task
from whywhere.search.engine import MIN_DUPLICATE_OVERLAP, sort_by_excess
from whywhere.search.feature_screening import screen_features
from whywhere.search.results import Slices, compute_jaccard_index
from whywhere.search.rules import Rule
from whywhere.slices.blind_spots import find_blind_spots
from whywhere.slices.weak_slices import find_slices
from whywhere.stats.arrays import Array
from whywhere.stats.means import compute_quantile
from whywhere.stats.multiplicity import adjust_holm
from whywhere.stats.sampling import sample_indices

MAX_SEARCH_ROW_COUNT = 30_000  # slices are proposed from a sample of this size, and tested on all rows
MAX_PROPOSAL_COUNT = 3  # from each search
PROPOSAL_ALPHA = 1e-4  # differences between predictions have no outcome noise, so a real one is highly significant
DIRECT_ALPHA_FRACTION = 0.1  # of alpha, for the direct search
MIN_DUPLICATE_JACCARD_INDEX = 0.7  # of two proposals


@dataclass(frozen=True, eq=False)
class _SliceTest:
    """The paired test of the two losses in one slice."""

    definition: Rule
    mask: Array
    difference: Difference
    p_value: float  # adjusted for multiplicity

    @property
    def direction(self) -> Verdict:
        return self.difference.verdict(alpha=1)


def compare(
    features: Any,
    outcome: Any,
    champion: Any,
    challenger: Any,
    *,
    weights: Any = None,
    groups: Any = None,
    alpha: float = 0.05,
    threshold: float | None = None,
    classes: Sequence[object] | None = None,
    measure: str | None = None,
    quantile: float | None = None,
    task: Task | None = None,
) -> Comparison:
    """Test whether a challenger beats the champion, and find the slices where it is worse or better or decisions flip.

    Pass both models' predictions for rows that neither was trained on, in any form that `repair` takes, or as 0 and 1.
    The probability that any slice is wrongly called worse or better is at most about `alpha`. `threshold` is the score
    from which a row is predicted positive (0.5). The other options are those of `repair`.

    >>> table = ww.pima()
    >>> champion = (table["glucose"] / 200) ** 2
    >>> challenger = champion.where(table["age"] < 40, 0.02)
    >>> ww.compare(table[["age", "bmi"]], table["outcome"], champion, challenger).worse[0].rule
    'age > 39'
    """
    old, new = build_scored_rows(
        features,
        outcome,
        {"champion": champion, "challenger": challenger},
        weights=weights,
        groups=groups,
        task=task,
        classes=classes,
        measure=measure,
        quantile=quantile,
    )
    if threshold is not None:
        if not (isinstance(new.task, Binary) and 0 < threshold < 1):
            raise InputError(f"threshold is {threshold!r}; it takes a number between 0 and 1, and only for two classes")
        old, new = (replace(rows, task=replace(rows.task, threshold=threshold)) for rows in (old, new))
    validate_fraction("alpha", alpha)
    paired = PairedLossTest(old, new)
    overall = paired.test()
    indices = sample_indices(len(new), MAX_SEARCH_ROW_COUNT)
    sample = new.take(indices)
    flips = _find_flips(old, new, sample, indices, alpha) if new.task.is_classification else None
    proposals = _propose_rules(sample.features, paired.margin_differences[indices], flips)
    tests = [*_test_proposals(proposals, new, paired), *_search_loss_changes(sample, indices, new, paired, alpha)]
    reported = _select_reported_tests([test for test in tests if test.p_value <= alpha], paired)
    worse, better = (
        ChangedSlices(
            kind="loss",
            binary=False,
            alpha=alpha,
            rows=len(new),
            overall=overall.challenger,
            items=sort_by_excess(_build_slice(test, old, new) for test in reported if test.direction == verdict),  # type: ignore[arg-type]
            task=new.task,
            verdict=verdict,
        )
        for verdict in ("worse", "better")
    )
    ranks_worse = overall.verdict(alpha) == "better" and is_ranking_worse(
        old.numbers_only().take(indices), sample, alpha
    )
    return Comparison(new.task, alpha, overall, worse, better, flips, ranks_worse=ranks_worse)


def _find_screened_slices(features: pd.DataFrame, values: Array, alpha: float, weights: Array | None = None) -> Slices:
    """Return up to `MAX_PROPOSAL_COUNT` slices with a high mean of `values`, from the screened `features`."""
    features, alpha_fraction = screen_features(features, values.astype(np.float64))
    return find_slices(features, values, weights=weights, alpha=alpha * alpha_fraction, max_slices=MAX_PROPOSAL_COUNT)


def _find_flips(old: ScoredRows, new: ScoredRows, sample: ScoredRows, indices: Array, alpha: float) -> Flips:
    """Count the decisions that differ, and search `sample`, the rows at `indices`, for slices with more of them."""
    old_decisions, new_decisions = (new.task.decide(rows.predictions) for rows in (old, new))
    is_flipped = old_decisions != new_decisions
    return Flips(
        rows=int(is_flipped.sum()),
        share=new.average(is_flipped),
        corrected_fraction=new.average(is_flipped & (new_decisions == new.outcomes)),
        regressed_fraction=new.average(is_flipped & (old_decisions == new.outcomes)),
        newly_flagged_fraction=new.average(is_flipped & (new_decisions == 1)) if new.task.positive else None,
        errors=PairedLossTest(old, new, decisions=True).test(),
        slices=_find_screened_slices(sample.features, is_flipped[indices], alpha, sample.weights),
    )


def _propose_rules(features: pd.DataFrame, margin_differences: Array, flips: Flips | None) -> list[Rule]:
    """Return distinct rules for where `margin_differences` are high, low or large, then for where decisions flip.

    The former are ordered by the fraction of the variance of their signal that they explain.
    """
    if margin_differences.shape[1] > 1:  # softmax is invariant to a shift that all classes share
        margin_differences = margin_differences - margin_differences.mean(axis=1, keepdims=True)
    centered = margin_differences - np.median(margin_differences, axis=0)
    main_column = centered[:, centered.var(axis=0).argmax()]
    signals = (main_column, -main_column, np.abs(centered).max(axis=1)) if np.ptp(main_column) > 1e-9 else ()
    scored_slices = [
        (((item.observed - item.baseline) / signal.std()) ** 2 * item.share * (1 - item.share), item)
        for signal in signals
        for item in _find_screened_slices(features, signal, PROPOSAL_ALPHA)
    ]
    candidates = [item for _, item in sorted(scored_slices, key=lambda pair: -pair[0])]
    masks: dict[Rule, Array] = {}
    for item in [*candidates, *flips.slices] if flips else candidates:
        mask = item.mask(features)
        if all(compute_jaccard_index(mask, other) < MIN_DUPLICATE_JACCARD_INDEX for other in masks.values()):
            masks[item.definition] = mask
    return list(masks)


def _test_proposals(rules: Sequence[Rule], rows: ScoredRows, paired: PairedLossTest) -> Iterator[_SliceTest]:
    """Test each of `rules` on all `rows`, with Holm's adjustment within the proposals' fraction of alpha."""
    masks = [rule.mask(rows.features) for rule in rules]
    differences = [paired.test(np.flatnonzero(mask)) for mask in masks]
    p_values = adjust_holm([difference.p_value for difference in differences]) / (1 - DIRECT_ALPHA_FRACTION)
    return map(_SliceTest, rules, masks, differences, p_values.tolist(), strict=True)


def _search_loss_changes(
    sample: ScoredRows, indices: Array, rows: ScoredRows, paired: PairedLossTest, alpha: float
) -> Iterator[_SliceTest]:
    """Search `sample` for slices whose change in loss differs from that of the rest.

    The paired test on all `rows`, with the search's multiplicity penalty, then determines the sign of the change.
    """
    changes = paired.challenger_loss[indices] - paired.champion_loss[indices]
    if not np.ptp(changes):
        return
    features, screening_fraction = screen_features(sample.features, changes)
    alpha_fraction = DIRECT_ALPHA_FRACTION * screening_fraction
    for item in find_blind_spots(
        features,
        changes,
        np.zeros(len(changes)),
        weights=sample.weights,
        alpha=alpha * alpha_fraction,
        max_slices=MAX_PROPOSAL_COUNT,
    ):
        if item.definition.conditions:
            mask = item.mask(rows.features)
            difference = paired.test(np.flatnonzero(mask))
            yield _SliceTest(
                item.definition, mask, difference, difference.p_value * math.exp(item.cost) / alpha_fraction
            )


def _select_reported_tests(significant: Sequence[_SliceTest], paired: PairedLossTest) -> list[_SliceTest]:
    """Return the tests whose change exceeds that of the other rows, without nested slices of one direction.

    A model that is uniformly better is better in every slice, which is not worth reporting. Of nested slices the first
    is kept, because the proposals come first and predictions locate an edge more precisely than outcomes.
    """
    reported: list[_SliceTest] = []
    for test in significant:
        excluded_masks = [other.mask for other in significant if other is test or other.direction != test.direction]
        other_indices = np.flatnonzero(~np.logical_or.reduce(excluded_masks))
        other_indices = other_indices[:: 1 + len(other_indices) // MAX_SEARCH_ROW_COUNT]
        other_change = paired.test(other_indices).change if len(other_indices) else 0.0
        low, high = test.difference.interval
        exceeds_other_rows = other_change < low if test.difference.change > 0 else other_change > high
        is_nested = any(
            (test.mask & other.mask).sum() >= MIN_DUPLICATE_OVERLAP * min(test.difference.rows, other.difference.rows)
            for other in reported
            if other.direction == test.direction
        )
        if exceeds_other_rows and not is_nested:
            reported.append(test)
    return reported


def _build_slice(test: _SliceTest, old: ScoredRows, new: ScoredRows) -> ChangedSlice:
    """Return the result for `test`, with the mean scores of the class whose mean score changed most."""
    difference = test.difference
    rows = new.numbers_only().take(test.mask)
    old_means, new_means, target_means = (
        np.average(columns.reshape(len(rows), -1), axis=0, weights=rows.weights)
        for columns in (old.predictions[test.mask], rows.predictions, rows.task.to_target_columns(rows.outcomes))
    )
    column = int(np.abs(new_means - old_means).argmax())
    quantile = rows.task.aim
    return ChangedSlice(
        definition=test.definition,
        rows=difference.rows,
        share=difference.rows / len(new),
        observed=difference.challenger,
        baseline=difference.champion,
        estimate=difference.challenger,
        interval=(difference.champion + difference.interval[0], difference.champion + difference.interval[1]),
        excess=float(rows.sample_weights.sum() / new.sample_weights.mean() * difference.change),
        p_value=test.p_value,
        label=rows.task.column_labels[column],
        scores=(float(old_means[column]), float(new_means[column])),
        outcome=float(compute_quantile(rows.outcomes, quantile, rows.weights) if quantile else target_means[column]),
    )
