"""Change-point estimation for the edges of a significant rule, with a preference for edges of few digits."""

from dataclasses import replace

import numpy as np
import pandas as pd

from whywhere.display.rule_text import format_edge
from whywhere.io.partitions import Partitions
from whywhere.search.binned_features import BinCondition, OrderedFeature
from whywhere.search.bins import BinConditions, RowFilter
from whywhere.search.count_kernels import CountArray
from whywhere.search.counts import BinCounter, Candidate
from whywhere.search.scan_kernels import ScanModel, compute_penalized_llr
from whywhere.stats.arrays import FloatArray

POSTERIOR_QUANTILES = (0.42, 0.5, 0.58)  # of an edge; the shortest edge between the outer two is chosen
MAX_MARGIN_FRACTION = 0.002  # of the rows; a smaller bin next to a slice may contain its true edge


def move_edges_to_median(counter: BinCounter, candidate: Candidate) -> BinConditions:
    """Move each edge to its posterior median, which misclassifies fewer rows than the maximum-likelihood edge.

    Where the effect fades gradually, that would widen the slice, so a move that loses much of the LLR is rejected.
    """
    conditions = candidate.conditions
    model = counter.scan_models[candidate.sign]
    totals = counter.marginals[0].sum(axis=0)
    min_llr = None
    for position in list(range(len(conditions))) * min(len(conditions), 2):
        condition = conditions[position]
        feature = counter.table.features[condition.feature_index]
        if isinstance(feature, OrderedFeature) and feature.count_parameters(condition):
            histogram = _count_given_others(counter, conditions, position, counter.active_rows)
            sums = feature.select_bins(condition) @ histogram
            if min_llr is None:
                min_llr = 0.95 * compute_penalized_llr(*sums.astype(float), 0.0, model) - 5
            # Compare with the rest of the table, or the rest of the other conditions' rows, whichever is higher.
            outside_sums = max(totals - sums, histogram.sum(axis=0) - sums, key=model.compute_mean_excess)
            bin_llrs = _compute_bin_llrs(histogram[1:], sums, outside_sums, model)
            moved = _fit_median_range(feature, condition, histogram[1:, 0], bin_llrs)
            moved_llr = compute_penalized_llr(*(feature.select_bins(moved) @ histogram).astype(float), 0.0, model)
            if feature.count_parameters(moved) and moved_llr > min_llr:
                conditions = (*conditions[:position], moved, *conditions[position + 1 :])
    return conditions


def simplify_conditions(counter: BinCounter, conditions: BinConditions) -> BinConditions:
    """Return conditions that select the same rows of the table, with the shortest edges and nothing redundant."""
    for original in conditions:
        position = conditions.index(original)
        feature = counter.table.features[original.feature_index]
        counts = _count_given_others(counter, conditions, position, counter.table.all_rows)[:, 0]
        condition = replace(original, or_missing=original.or_missing and bool(counts[0]))
        if isinstance(feature, OrderedFeature) and feature.count_parameters(condition):
            cumulative_counts = np.concatenate(([0], np.cumsum(counts[1:])))
            low, high = (
                _select_shortest_edge(feature, np.flatnonzero(cumulative_counts == cumulative_counts[end]), end)
                for end in (condition.low, condition.high)
            )
            condition = feature.make_range(condition.feature_index, low, high, condition.negated, condition.or_missing)
        replacement = [condition] if counts[~feature.select_bins(condition)].any() or len(conditions) == 1 else []
        conditions = (*conditions[:position], *replacement, *conditions[position + 1 :])
    return conditions


def make_widened_filter(counter: BinCounter, conditions: BinConditions) -> RowFilter:
    """Return the filter of `conditions`, plus each adjacent bin below `MAX_MARGIN_FRACTION` of the rows.

    In a large table, the few rows between a true edge and the fitted one would otherwise become another slice.
    """
    row_filter = counter.table.make_filter(conditions)
    for index, bin_mask in row_filter:
        if isinstance(counter.table.features[index], OrderedFeature):
            is_adjacent = np.convolve(bin_mask[1:], np.ones(3))[1:-1] > 0
            bin_mask[1:] |= is_adjacent & (
                counter.marginals[index][1:, 0] < MAX_MARGIN_FRACTION * counter.table.row_count
            )
    return row_filter


def _count_given_others(counter: BinCounter, conditions: BinConditions, position: int, rows: Partitions) -> CountArray:
    """Return the histogram of the feature of `conditions[position]`, over the `rows` that meet the other conditions."""
    fixed_conditions = conditions[:position] + conditions[position + 1 :]
    return counter.count_histograms([(fixed_conditions, [conditions[position].feature_index])], rows)[0][0]


def _compute_bin_llrs(
    histogram: CountArray, slice_sums: CountArray, outside_sums: CountArray, model: ScanModel
) -> FloatArray:
    """Return each bin's log quasi-likelihood ratio of the mean of `slice_sums` to that of `outside_sums`."""
    ends = model.compute_mean_excess(outside_sums), model.compute_mean_excess(slice_sums)
    means = np.interp((np.arange(32) + 0.5) / 32, [0, 1], ends)  # the midpoint rule
    slopes = (ends[1] - ends[0]) / 32 / model.compute_relative_variance(means)
    return model.compute_excess(histogram) * slopes.sum() - histogram[:, 1] * model.variance * (means @ slopes)


def _fit_median_range(
    feature: OrderedFeature, condition: BinCondition, counts: CountArray, bin_llrs: FloatArray
) -> BinCondition:
    """Return `condition` with its low edge, and then its high edge, near the posterior median."""
    cumulative_llrs = np.concatenate(([0], np.cumsum(bin_llrs))) * (-1 if condition.negated else 1)
    prior = np.gradient(feature.quantiles + np.concatenate(([0], np.cumsum(counts))) / max(counts.sum(), 1)) / 2
    prior[[0, -1]] = 1  # an unbounded end is as probable as all the edges together

    def select_boundary(boundaries: CountArray, sign: int) -> int:
        log_likelihoods = sign * cumulative_llrs[boundaries]
        cdf = np.cumsum(np.exp(log_likelihoods - log_likelihoods.max()) * prior[boundaries])
        first, median, last = np.searchsorted(cdf / cdf[-1], POSTERIOR_QUANTILES)
        return _select_shortest_edge(feature, boundaries[first : last + 1], int(boundaries[median]))

    low = select_boundary(np.arange(condition.high), -1)
    high = select_boundary(np.arange(low + 1, feature.bin_count + 1), 1)
    return feature.make_range(condition.feature_index, low, high, condition.negated, condition.or_missing)


def _select_shortest_edge(feature: OrderedFeature, boundaries: CountArray, target: int) -> int:
    """Return the boundary whose edge has the fewest digits, and among those the nearest to `target`."""
    return min(
        boundaries.tolist(), key=lambda boundary: (_count_digits(feature.get_edge(boundary)), abs(boundary - target))
    )


def _count_digits(edge: float | pd.Timestamp | None) -> int:
    """Count a number's significant digits, or a date's fields that differ from 1 January, where time fields count 3."""
    if edge is None:
        return -1
    if isinstance(edge, pd.Timestamp):
        return (edge.month > 1) + (edge.day > 1) + 3 * sum(map(bool, (edge.hour, edge.minute, edge.second)))
    return len(format_edge(edge).partition("e")[0].replace(".", "").strip("-0"))
