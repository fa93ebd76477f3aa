"""The search for blind spots: slices where the outcomes differ systematically from the predictions."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from whywhere.errors import InputError
from whywhere.io.partitions import Partitions
from whywhere.scoring.array_inputs import validate_fraction
from whywhere.search.bins import BinnedTable, Chunk, bin_table
from whywhere.search.engine import BinnedSlice, compute_detection_limits, is_duplicate, search_slices, summarize_slice
from whywhere.search.nulls.bernoulli import compute_class_event, compute_coverage_event, fit_bernoulli_null
from whywhere.search.nulls.calibration import CALIBRATION_GROUP_COUNTS, CalibrationNull
from whywhere.search.nulls.residual import ResidualNull
from whywhere.search.nulls.zero_inflated import ZeroInflatedNull, is_zero_inflated
from whywhere.search.options import MAX_SLICE_FRACTION, SearchOptions
from whywhere.search.results import Slice, Slices
from whywhere.search.rules import Rule
from whywhere.search.selection_bias import estimate_unselected_mean
from whywhere.stats.arrays import Array

CALIBRATION_ALPHA_FRACTION = 0.2  # of alpha, for the test of global calibration; the slice search gets the rest


def find_blind_spots(
    features: Any,
    outcome: Any,
    predicted: Any,
    *,
    weights: Any = None,
    quantile: float | None = None,
    alpha: float = 0.05,
    classes: Sequence[object] | None = None,
    max_features: int = 3,
    max_slices: int = 10,
    min_rows: int | None = None,
    max_share: float = MAX_SLICE_FRACTION,
) -> Slices:
    """Find readable rules for the rows where the predictions are biased, in either direction, largest excess first.

    Pass a 0/1 `outcome` with its probability; or numbers with their predicted values; or class codes 0 to k - 1 with
    k columns of probabilities, named by `classes`. If the predictions are correct, the probability of reporting any
    slice is at most `alpha`. A global miscalibration is reported as a first item, "all rows", and the other items are
    then the biases that remain after recalibration.

    For rates, such as claims a year, pass each row's exposure as `weights`. If the values predict a `quantile`, such
    as 0.9, the search is for rows where the fraction of outcomes at or below their prediction differs from it. The
    remaining options are those of `find_slices`.

    >>> table = ww.pima()
    >>> spots = ww.find_blind_spots(table[["glucose"]], table["outcome"], [0.35] * 768)
    >>> spots[0].definition.features
    ('glucose',)
    """
    options = SearchOptions(alpha, max_features, max_slices, min_rows, max_share)
    if quantile is not None:
        validate_fraction("quantile", quantile)
    table = bin_table(features, {"outcome": outcome, "predicted": predicted}, weights=weights)
    is_binary = quantile is not None or all(table.chunks.gather(_has_probabilities))
    nulls = _fit_nulls(table, is_binary, classes, quantile)
    options = replace(options, alpha=alpha * (1 - CALIBRATION_ALPHA_FRACTION) / len(nulls))
    global_slices, local_slices, mean_outcomes = zip(
        *(_search_against_null(table, null, options, label, len(nulls)) for label, null in nulls), strict=True
    )
    # A positive bias for one class implies a negative bias for another, so the searches can find the same slice.
    distinct: list[BinnedSlice] = []
    for candidate in sorted(chain(*local_slices), key=lambda candidate: -abs(candidate.slice.excess)):
        if not is_duplicate(table, candidate, distinct):
            distinct.append(candidate)
    strongest_global = sorted(filter(None, global_slices), key=lambda item: item.p_value)[:1]
    return Slices(
        items=(*strongest_global, *(candidate.slice for candidate in distinct))[:max_slices],
        kind="blind_spot",
        binary=is_binary,
        alpha=alpha,
        rows=table.row_count,
        overall=mean_outcomes[0],
        skipped=table.skipped,
        detectable=compute_detection_limits(table, nulls[0][1], options),
        quantile=quantile,
    )


def _has_probabilities(chunk: Chunk) -> bool:
    """Return whether `chunk` has class codes and probabilities. Raise if several predicted columns are not those."""
    outcome, predicted = chunk.values["outcome"], chunk.values["predicted"]
    is_in_unit_range = bool(((predicted >= 0) & (predicted <= 1 + 1e-6)).all())
    if predicted.ndim == 1:
        return is_in_unit_range and bool(np.isin(outcome, (0, 1)).all())
    if not is_in_unit_range or not np.allclose(predicted.sum(axis=1), 1, atol=0.05):
        raise InputError("the columns of `predicted` are not probabilities that add to 1; pass one column a class")
    if not np.isin(outcome, np.arange(predicted.shape[1])).all():
        raise InputError(f"`outcome` must hold the codes 0 to {predicted.shape[1] - 1}, in the order of `predicted`")
    return True


def _fit_nulls(
    table: BinnedTable, is_binary: bool, classes: Sequence[object] | None, quantile: float | None
) -> list[tuple[str | None, CalibrationNull]]:
    """Return (class label, null hypothesis) for each search: one for each class, or each tail of a `quantile`."""
    predicted = table.sample_values["predicted"]
    if quantile is not None:
        if predicted.ndim > 1:
            raise InputError(f"`predicted` has {predicted.shape[1]} columns; with `quantile`, pass one value a row")
        return [
            (None, fit_bernoulli_null(table, partial(compute_coverage_event, quantile, sign), (sign,)))
            for sign in (-1, 1)
        ]
    if not is_binary:
        return [(None, ZeroInflatedNull(table) if is_zero_inflated(table) else ResidualNull(table))]
    class_count = predicted.shape[1] if predicted.ndim == 2 else 2
    if class_count == 2:
        return [(None, fit_bernoulli_null(table, partial(compute_class_event, 1)))]
    if classes is not None and len(classes) != class_count:
        raise InputError(
            f"`classes` has {len(classes)} names but `predicted` has {class_count} columns; name each column"
        )
    return [
        (str(name), fit_bernoulli_null(table, partial(compute_class_event, code)))
        for code, name in enumerate(range(class_count) if classes is None else classes)
    ]


def _search_against_null(
    table: BinnedTable, null: CalibrationNull, options: SearchOptions, label: str | None, search_count: int
) -> tuple[Slice | None, list[BinnedSlice], float]:
    """Return the "all rows" slice if it is significant, the local slices, and the mean outcome.

    One biased slice can miscalibrate the whole table, so calibration must also fail on the rows outside the slices.
    The p-values are Bonferroni-adjusted for `search_count` searches and for the division of alpha within each.
    """
    calibration_alpha = options.alpha * CALIBRATION_ALPHA_FRACTION / (1 - CALIBRATION_ALPHA_FRACTION)
    sums: list[Array] = []
    p_values: list[float] = []

    def refit_null(active_rows: Partitions) -> CalibrationNull:
        sums.append(table.chunks.sum(null.compute_sums, active_rows))
        p_values.append(null.compute_calibration_p_value(sums[-1]))
        return null.recalibrate(table, sums[-1]) if p_values[-1] <= calibration_alpha else null

    def adjust_slice(item: Slice, alpha_fraction: float) -> Slice:
        factor = search_count / alpha_fraction
        return replace(item, p_value=item.p_value * factor, cost=item.cost + math.log(factor), label=label)

    local_slices = [
        BinnedSlice(candidate.conditions, adjust_slice(candidate.slice, 1 - CALIBRATION_ALPHA_FRACTION))
        for candidate in search_slices(table, refit_null(table.all_rows), options, refit=refit_null)
    ]
    p_value = max(p_values[0], p_values[-1])
    means = null.compute_means(sums[0])
    if p_value > calibration_alpha:
        return None, local_slices, means.observed
    estimate = estimate_unselected_mean(means.observed, null.compute_standard_error(sums[0]))
    global_slice = replace(
        summarize_slice(
            table, Rule(), table.row_count, means, estimate, p_value, penalty=math.log(len(CALIBRATION_GROUP_COUNTS))
        ),
        bands=null.compute_bands(sums[0]),
    )
    return adjust_slice(global_slice, CALIBRATION_ALPHA_FRACTION), local_slices, means.observed
