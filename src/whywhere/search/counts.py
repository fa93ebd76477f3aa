"""Histograms of the active rows, which are those outside every slice found so far. Each pass is a sum over chunks."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from whywhere.io.partitions import Partitions
from whywhere.search.binned_features import BinCondition
from whywhere.search.bins import BinConditions, BinnedTable, Chunk, RowFilter
from whywhere.search.count_kernels import CountArray, RowIndices, ScoreArray, count_bins
from whywhere.search.nulls.base import NullHypothesis
from whywhere.search.options import SearchOptions
from whywhere.search.pairs import PairGrids
from whywhere.stats.tail_bounds import compute_log_binomial

HistogramQuery = tuple[BinConditions, Sequence[int]]  # the rows' conditions, and the indices of the features to count


@dataclass(frozen=True)
class Candidate:
    """A proposed rule, with the direction of its effect and its penalized log likelihood ratio."""

    conditions: BinConditions
    sign: int
    penalized_llr: float


class BinCounter:
    """The state of a search under one null hypothesis. A histogram holds row count, weight and score by bin."""

    def __init__(
        self, table: BinnedTable, null: NullHypothesis, options: SearchOptions, active_rows: Partitions
    ) -> None:
        self.table = table
        self.null = null
        self.options = options
        self.active_rows = active_rows
        self._scores = table.chunks.map(null.compute_scores)
        (self.marginals,) = self.count_histograms([((), range(len(table.features)))])
        active_count, active_weight, _ = self.marginals[0].sum(axis=0).tolist()
        self.scan_models = {
            sign: null.make_scan_model(sign)._replace(
                row_count=float(table.row_count),
                total_weight=active_weight * table.row_count / max(active_count, 1) or 1.0,
                min_rows=float(options.get_min_rows(table.row_count)),
                max_rows=options.max_share * table.row_count,
            )
            for sign in null.signs
        }
        model = self.scan_models[null.signs[0]]
        self.coarse_bins = [
            feature.coarsen_bins(histogram, model).astype(np.uint8)
            for feature, histogram in zip(table.features, self.marginals, strict=True)
        ]
        self.pair_grids = PairGrids(table, self._scores, self.coarse_bins, model.null_mean)

    def compute_penalty(self, conditions: BinConditions) -> float:
        """Return a rule's multiplicity penalty: the logarithm of the factor by which its p-value is adjusted."""
        return self.compute_size_penalty(len(conditions)) + sum(
            self.table.features[condition.feature_index].compute_penalty(condition) for condition in conditions
        )

    def compute_size_penalty(self, size: int) -> float:
        """Return the part of the penalty that is for the direction, the number `size` of features, and their choice."""
        feature_count = len(self.table.features)
        size_weights = [min(1, 2.0 ** (2 - k)) for k in range(1, min(self.options.max_features, feature_count) + 1)]
        penalty = math.log(len(self.null.signs) * sum(size_weights) / size_weights[size - 1])
        return penalty + compute_log_binomial(feature_count, size)

    def count_histograms(
        self, queries: Sequence[HistogramQuery], rows: Partitions | None = None
    ) -> list[list[CountArray]]:
        """Return a histogram for each feature of each query, in one pass over `rows` (by default, the active rows)."""
        if not queries:
            return []
        filters = [(self.table.make_filter(conditions), indices) for conditions, indices in queries]
        starts = np.cumsum([0, *(self.table.features[i].bin_count + 1 for _, indices in queries for i in indices)])
        counts = self.table.chunks.sum(partial(_count_chunk, filters, starts), self._scores, rows or self.active_rows)
        histograms = (counts[start:stop] for start, stop in pairwise(starts))
        return [[next(histograms) for _ in indices] for _, indices in queries]

    def sum_rules(self, rules: Sequence[BinConditions]) -> list[CountArray]:
        """Return the row count, weight and score of the active rows of each rule."""
        histograms = self.count_histograms([(rule[1:], [rule[0].feature_index]) for rule in rules])
        return [
            self.table.features[first.feature_index].select_bins(first) @ histogram
            for (first, *_), (histogram,) in zip(rules, histograms, strict=True)
        ]

    def cover_coarse_bins(self, feature_index: int, start: int, stop: int) -> BinCondition:
        """Return the condition that selects a feature's coarse bins from `start` up to, but not including, `stop`."""
        bins = self.coarse_bins[feature_index]
        return self.table.features[feature_index].invert_bin_mask(feature_index, (start <= bins) & (bins < stop))

    def deactivate_rows(self, row_filter: RowFilter) -> None:
        """Remove the rows that pass `row_filter`. Subtracting their counts is faster than recounting the others."""
        removed_rows = self.table.chunks.map(lambda chunk, rows: chunk.select_rows(row_filter, rows), self.active_rows)
        self.pair_grids.subtract_rows(removed_rows)
        (removed_histograms,) = self.count_histograms([((), range(len(self.marginals)))], removed_rows)
        for histogram, removed_histogram in zip(self.marginals, removed_histograms, strict=True):
            histogram -= removed_histogram
        self.active_rows = self.table.chunks.map(partial(exclude_rows, row_filter), self.active_rows)

    def update_pairs(self, univariate_rules: Iterable[Candidate]) -> None:
        """Count the grids of the pairs of features to scan, given each feature's best rules of one condition."""
        llrs = np.full(len(self.table.features), -np.inf)
        for rule in univariate_rules:
            for condition in rule.conditions:
                llrs[condition.feature_index] = max(llrs[condition.feature_index], rule.penalized_llr)
        if self.options.max_features > 1:
            self.pair_grids.select_pairs(llrs, self.marginals, self.active_rows)


def exclude_rows(row_filter: RowFilter, chunk: Chunk, rows: RowIndices) -> RowIndices:
    """Return those of `rows` that do not pass `row_filter`."""
    is_retained = np.ones(len(chunk.rows), dtype=np.bool_)
    is_retained[chunk.select_rows(row_filter, rows)] = False
    return rows[is_retained[rows]]


def _count_chunk(
    queries: Sequence[tuple[RowFilter, Sequence[int]]],
    starts: CountArray,
    chunk: Chunk,
    scores: tuple[ScoreArray, ScoreArray],
    rows: RowIndices,
) -> CountArray:
    """Return the histograms of all `queries` in one array, at the offsets `starts`."""
    counts = np.zeros((starts[-1], 3), dtype=np.int64)
    offsets = iter(starts.tolist())
    for row_filter, feature_indices in queries:
        selected_rows = chunk.select_rows(row_filter, rows)
        for index in feature_indices:
            count_bins(selected_rows, chunk.codes[index], *scores, counts[next(offsets) :])
    return counts
