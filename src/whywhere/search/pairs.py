"""Histograms on a coarse grid for pairs of features: every pair or, in a wide table, a screened subset."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from whywhere.io.partitions import Partitions
from whywhere.search.bins import BinnedTable, Chunk
from whywhere.search.count_kernels import GRID_SIZE, CountArray, RowIndices, ScoreArray, count_pairs
from whywhere.stats.arrays import FloatArray

MAX_EXHAUSTIVE_FEATURES = 40  # up to this many, every pair is counted
FULLY_PAIRED_COUNT = 2  # top-ranked features, which are paired with all others
MUTUALLY_PAIRED_COUNT = 24  # top-ranked features, which are paired with each other
INTERACTION_PAIR_COUNT = 128  # pairs that are selected by their interaction statistic
MAX_BLOCK_CELLS = 2**21  # bounds the memory of a matrix product


class PairGrids:
    """`grids`, of shape (pair, 2, cell), holds the weight and the centred score of the active rows for `pairs`."""

    def __init__(
        self, table: BinnedTable, scores: Partitions, coarse_bins: list[NDArray[np.uint8]], null_mean: float
    ) -> None:
        self._chunks = table.chunks
        self._scores = scores
        self._null_mean = null_mean
        self._coarse_bins = np.zeros((len(coarse_bins), max(map(len, coarse_bins))), dtype=np.uint8)
        for index, bins in enumerate(coarse_bins):
            self._coarse_bins[index, : len(bins)] = bins
        self.pairs = np.empty((0, 2), dtype=np.int64)
        self.grids = np.empty((0, 2, GRID_SIZE * GRID_SIZE), dtype=np.float32)
        self._ranks = np.zeros(self._coarse_bins.shape, dtype=np.float32)  # by feature and bin
        self._products: FloatArray | None = None  # like `_ranks`, computed only for a wide table

    def select_pairs(self, llrs: FloatArray, marginals: list[CountArray], rows: Partitions) -> None:
        """Choose the pairs to scan from each feature's univariate `llrs`, and count those not yet counted."""
        is_selected = np.full((len(llrs), len(llrs)), len(llrs) <= MAX_EXHAUSTIVE_FEATURES)
        if len(llrs) > MAX_EXHAUSTIVE_FEATURES:
            top_features = np.argsort(-llrs, kind="stable")[:MUTUALLY_PAIRED_COUNT]
            is_selected[top_features[:FULLY_PAIRED_COUNT]] = is_selected[np.ix_(top_features, top_features)] = True
            is_selected.flat[self._screen_interactions(marginals, rows)] = True
        is_selected = np.triu(is_selected | is_selected.T, 1)
        is_retained = is_selected[tuple(self.pairs.T)]
        is_selected[tuple(self.pairs.T)] = False
        if len(new_pairs := np.ascontiguousarray(np.argwhere(is_selected))):
            self.pairs = np.concatenate([self.pairs[is_retained], new_pairs])
            self.grids = np.concatenate([self.grids[is_retained], self._count_grids(new_pairs, rows)])

    def subtract_rows(self, rows: Partitions) -> None:
        if len(self.pairs):
            self.grids -= self._count_grids(self.pairs, rows)
        if self._products is not None:
            self._products -= self._sum_products(rows)

    def _count_grids(self, pairs: CountArray, rows: Partitions) -> NDArray[np.float32]:
        counts = self._chunks.sum(partial(_count_chunk_grids, self._coarse_bins, pairs), self._scores, rows)
        grids = counts.astype(np.float32)
        grids[:, 1] = counts[:, 1] - self._null_mean * counts[:, 0]
        return grids

    def _screen_interactions(self, marginals: list[CountArray], rows: Partitions) -> CountArray:
        """Return the flat indices of the pairs whose product of ranks correlates most with the excess score.

        Two features can define a slice that neither shows alone. One matrix product tests all pairs for that.
        """
        if self._products is None:
            for ranks, bins, histogram in zip(self._ranks, self._coarse_bins, marginals, strict=True):
                counts = np.bincount(bins[: len(histogram)], histogram[:, 0], GRID_SIZE)
                fractions = counts / max(counts.sum(), 1)
                ranks[:] = (np.cumsum(fractions) - fractions / 2 - 0.5)[bins]  # mid-ranks, from -1/2 to 1/2
            self._products = self._sum_products(rows)
        norms = np.sqrt(
            [ranks[: len(counts)] ** 2 @ counts[:, 0] + 1 for ranks, counts in zip(self._ranks, marginals, strict=True)]
        )
        statistics = np.triu(np.abs(self._products) / np.outer(norms, norms), 1)
        return np.argpartition(-statistics, INTERACTION_PAIR_COUNT, axis=None)[:INTERACTION_PAIR_COUNT]

    def _sum_products(self, rows: Partitions) -> FloatArray:
        return self._chunks.sum(partial(_sum_chunk_products, self._ranks, self._null_mean), self._scores, rows)


def _sum_chunk_products(
    ranks: NDArray[np.float32], null_mean: float, chunk: Chunk, scores: tuple[ScoreArray, ScoreArray], rows: RowIndices
) -> FloatArray:
    """Return, for each pair of features, the sum over `rows` of both their `ranks` times the excess score."""
    products = np.zeros((len(ranks), len(ranks)))
    excesses = scores[0] - null_mean * scores[1]
    for sign in (1, -1):  # split by sign, since a matrix times its own transpose takes half the work
        signed_rows = rows[sign * excesses[rows] > 0].astype(np.intp)
        for block in np.array_split(signed_rows, 1 + len(signed_rows) * len(ranks) // MAX_BLOCK_CELLS):
            matrix = np.empty((len(ranks), len(block)), dtype=np.float32)
            for feature_ranks, codes, output in zip(ranks, chunk.codes, matrix, strict=True):
                feature_ranks.take(codes.take(block), out=output, mode="clip")
            matrix *= np.sqrt(sign * excesses[block], dtype=np.float32)
            products += sign * (matrix @ matrix.T)
    return products


def _count_chunk_grids(
    coarse_bins: NDArray[np.uint8],
    pairs: CountArray,
    chunk: Chunk,
    scores: tuple[ScoreArray, ScoreArray],
    rows: RowIndices,
) -> CountArray:
    grids = np.zeros((len(pairs), 2, GRID_SIZE * GRID_SIZE), dtype=np.int64)
    count_pairs(rows, chunk.codes, *scores, coarse_bins, pairs, grids)
    return grids
