"""The null distribution of the HPD scan: its bands when the losses are permuted across rows.

Only sums over nested regions are drawn, so the time does not grow with the number of rows.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np

from whywhere.hpd.loss import RowLosses
from whywhere.hpd.results import PermutationSummary
from whywhere.stats.arrays import FloatArray, IndexArray
from whywhere.stats.weights import fill_weights

MAX_REGION_BLOCKS = 1000  # blocks of rows that are permuted as units, in the outermost region


def summarize_permutations(
    losses: RowLosses, sizes_by_feature: Sequence[IndexArray], min_gain: float, permutation_count: int, seed: int
) -> PermutationSummary:
    """Count the bands that exceed `min_gain` in each permutation, given each feature's descending region sizes."""
    rng = np.random.default_rng(seed)
    draw_means: Callable[[IndexArray], FloatArray]
    if losses.is_error_rate and losses.weights is None:
        draw_means = partial(_draw_error_rates, losses, permutation_count, rng)
    else:
        draw_means = _make_block_sampler(losses, permutation_count, rng)
    band_counts = np.reshape(
        [(losses.compute_gains(draw_means(sizes)) > min_gain).sum(axis=1) for sizes in sizes_by_feature],
        (-1, permutation_count),
    )
    return PermutationSummary(
        shuffles=permutation_count,
        mean_bands=float(band_counts.sum(axis=0).mean()),
        mean_features=float((band_counts > 0).sum(axis=0).mean()),
        share_with_any=float(band_counts.any(axis=0).mean()),
    )


def _draw_error_rates(
    losses: RowLosses, permutation_count: int, rng: np.random.Generator, sizes: IndexArray
) -> FloatArray:
    """Return error rates of shape (permutation, region). Each region is a hypergeometric sample of the previous one."""
    error_counts = np.full(permutation_count, np.count_nonzero(losses.is_error))
    rates = []
    for outer_size, size in zip([len(losses.values), *sizes], sizes, strict=False):
        if size < outer_size:
            error_counts = rng.hypergeometric(error_counts, outer_size - error_counts, size)
        rates.append(error_counts / size)
    return np.column_stack(rates)


def _make_block_sampler(
    losses: RowLosses, permutation_count: int, rng: np.random.Generator
) -> Callable[[IndexArray], FloatArray]:
    """Return a function from region sizes to mean losses of shape (permutation, region).

    It permutes the sums of random blocks of rows, which, unlike a normal approximation, preserves a heavy tail. A loss
    stays with its weight.
    """
    weights = fill_weights(losses.weights, len(losses.values))
    terms = np.array([weights * losses.values, weights])[:, rng.permutation(len(weights))]

    @cache
    def draw_running_means(block_size: int) -> FloatArray:
        block_count = min(len(weights) // block_size, 2 * MAX_REGION_BLOCKS)
        block_sums = terms[:, : block_count * block_size].reshape(2, block_count, block_size).sum(axis=2)
        orders = rng.permuted(np.tile(np.arange(block_count), (permutation_count, 1)), axis=1)
        return np.divide(*block_sums[:, orders].cumsum(axis=2))

    def draw_means(sizes: IndexArray) -> FloatArray:
        block_size = 2 ** max(0, int(np.ceil(np.log2(sizes[0] / MAX_REGION_BLOCKS))))
        running_means = draw_running_means(block_size)
        block_counts = np.rint(sizes / block_size).astype(np.intp).clip(1, running_means.shape[1])
        # Features share the cached permutations, so each reorders them to stay independent of the others.
        return rng.permutation(running_means[:, block_counts - 1])

    return draw_means
