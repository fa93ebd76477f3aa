"""Candidate rules as in FreaAI (Ackerman et al.): highest-density bands, and shallow trees on one or two features."""

import math
from collections.abc import Iterator

import numpy as np

from whywhere.hpd.scan import hpd_scan
from whywhere.io.column_types import to_float_array
from whywhere.search.binned_features import CategoricalFeature, OrderedFeature
from whywhere.search.bins import BinConditions, BinnedTable
from whywhere.search.count_kernels import GRID_SIZE
from whywhere.search.counts import BinCounter, Candidate
from whywhere.search.nulls.loss import MAX_QUANTIZED_LOSS, ExchangeableLossNull
from whywhere.search.scan import MAX_CANDIDATES, CoordinateAscent, rank_candidates
from whywhere.search.scan_kernels import compute_penalized_llr
from whywhere.stats.arrays import Array

MAX_TREE_DEPTH = 4  # a box on two features has four sides
MIN_SUPPORT_FRACTION = 0.05  # of all errors, in a slice
MAX_TREE_NODES = 50  # that are counted again after each slice


class FreaAiProposer:
    """Lists its rules on the first call, and on each call returns those that score best on the active rows.

    FreaAI has no weights, so they affect only the test of a candidate.
    """

    def __init__(self, table: BinnedTable) -> None:
        self._table = table
        self._null = ExchangeableLossNull(table)
        self._min_score = max(2 * MAX_QUANTIZED_LOSS, MIN_SUPPORT_FRACTION * self._null.mean_score * table.row_count)
        self._rules: list[BinConditions] | None = None

    def __call__(self, counter: BinCounter) -> list[Candidate]:
        if self._table.is_weighted:
            counter = BinCounter(self._table, self._null, counter.options, counter.active_rows)
        if self._rules is None:
            counter.update_pairs(CoordinateAscent(counter, 1).univariate_rules)
            nodes = sorted(self._iter_tree_rules(counter), key=lambda node: -node.penalized_llr)[:MAX_TREE_NODES]
            self._rules = list(dict.fromkeys([*self._iter_band_rules(), *(node.conditions for node in nodes)]))
        return rank_candidates(
            self._score_rule(counter, rule, float(sums[0]), float(sums[2]))
            for rule, sums in zip(self._rules, counter.sum_rules(self._rules), strict=True)
        )[:MAX_CANDIDATES]

    def _score_rule(self, counter: BinCounter, rule: BinConditions, row_count: float, score: float) -> Candidate:
        llr = compute_penalized_llr(row_count, row_count, score, counter.compute_penalty(rule), counter.scan_models[1])
        return Candidate(rule, 1, llr if score >= self._min_score else -math.inf)

    def _iter_band_rules(self) -> Iterator[BinConditions]:
        """Yield each interval of each flagged HPD band, and the complement of the region that the band surrounds."""
        loss = self._table.sample_values["loss"]
        arguments = {"correct": loss == 0} if self._null.is_binary else {"loss": loss - self._null.min_loss}
        for index, feature in enumerate(self._table.features):
            if isinstance(feature, OrderedFeature) and feature.bin_count > GRID_SIZE and np.ptp(loss):
                for band in hpd_scan(to_float_array(self._table.sample[feature.name]), shuffles=1, **arguments):
                    spans = [[_snap_to_boundary(feature, end) for end in interval] for interval in band.intervals]
                    ranges = [(low, high, False) for low, high in spans] + [(spans[0][1], spans[-1][0], True)]
                    for low, high, outside in ranges:
                        condition = feature.make_range(index, low, high, outside, False)
                        if low < high and feature.count_parameters(condition):
                            yield (condition,)

    def _iter_tree_rules(self, counter: BinCounter) -> Iterator[Candidate]:
        """Yield the nodes of a tree on each feature with few bins, and of a tree on each pair of features."""
        for index, (feature, histogram) in enumerate(zip(self._table.features, counter.marginals, strict=True)):
            if isinstance(feature, CategoricalFeature) or feature.bin_count <= GRID_SIZE:
                counts, scores = (np.bincount(counter.coarse_bins[index], histogram[:, k], GRID_SIZE) for k in (0, 2))
                yield from self._iter_nodes(counter, [index], counts, scores)
        grids = counter.pair_grids.grids.astype(float)
        for pair, (counts, excesses) in zip(counter.pair_grids.pairs.tolist(), grids, strict=True):
            yield from self._iter_nodes(counter, pair, counts, excesses + self._null.mean_score * counts)

    def _iter_nodes(
        self, counter: BinCounter, feature_indices: list[int], counts: Array, scores: Array
    ) -> Iterator[Candidate]:
        """Yield the high-loss nodes of a tree on a grid's cells, which, weighted by `counts`, is the tree on rows."""
        from sklearn.tree import DecisionTreeRegressor

        cells = np.flatnonzero(counts)
        points = np.column_stack(np.unravel_index(cells, (GRID_SIZE,) * len(feature_indices)))
        tree = DecisionTreeRegressor(max_depth=MAX_TREE_DEPTH, random_state=0)
        tree.fit(points, scores[cells] / counts[cells], sample_weight=counts[cells])
        for in_node in tree.decision_path(points).toarray().T[1:].astype(bool):
            row_count, score = counts[cells[in_node]].sum(), scores[cells[in_node]].sum()
            if score >= self._min_score and score > self._null.mean_score * row_count:
                conditions = tuple(
                    counter.cover_coarse_bins(index, node_bins.min(), node_bins.max() + 1)
                    for index, node_bins, bins in zip(feature_indices, points[in_node].T, points.T, strict=True)
                    if np.ptp(node_bins) < np.ptp(bins)
                )
                if conditions:
                    yield self._score_rule(counter, conditions, row_count, score)


def _snap_to_boundary(feature: OrderedFeature, value: float) -> int:
    """Return the least penalized boundary within 0.5% of the rows of `value`."""
    quantile = feature.quantiles[np.searchsorted(feature.edges, value, side="right")]
    return int(np.argmin(np.where(np.abs(feature.quantiles - quantile) <= 0.005, feature.edge_penalties, np.inf)))
