"""Means whose sufficient statistics add over the partitions of a table, and the test of whether one has increased.

Rows are summed in a fixed number of blocks, and related rows share a block. The variance between blocks then gives a
standard error that respects groups and weights, in memory that does not grow with the table.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from whywhere.stats.arrays import Array
from whywhere.stats.distributions import compute_t_tail
from whywhere.stats.means import compute_effective_sample_size, estimate_mean
from whywhere.stats.weights import fill_weights

BLOCK_COUNT = 1021  # a prime, so that no periodic pattern in the order of the rows aligns with it
MIN_EFFECTIVE_BLOCK_COUNT = 4.5  # five blocks, which count for a little less if their weights are unequal


@dataclass(frozen=True)
class BlockMean:
    """A weighted mean, with its variance and its sample sizes."""

    value: float
    variance: float  # of `value`
    row_count: int
    effective_row_count: float  # Kish's, of the informative rows
    effective_block_count: float  # the same for the blocks, which are independent

    @classmethod
    def from_sums(cls, sums: Array) -> Self | None:
        """Estimate the mean from `compute_block_sums`; return None below `MIN_EFFECTIVE_BLOCK_COUNT`."""
        row_counts, weights, totals, informative, informative_squares = sums[:, sums[0] > 0]
        block_count = compute_effective_sample_size(informative) if informative.any() else 0
        if block_count < MIN_EFFECTIVE_BLOCK_COUNT:
            return None
        value, error = estimate_mean(totals / weights, weights)
        return cls(
            value,
            variance=error**2,
            row_count=int(row_counts.sum()),
            effective_row_count=float(informative.sum() ** 2 / informative_squares.sum()),
            effective_block_count=block_count,
        )


def compute_block_sums(
    values: Array, weights: Array | None, groups: Array, informative_mask: Array | None = None
) -> Array:
    """Return, by block, the row count and the sums of weights, weighted values, informative weights and their squares.

    `informative_mask` selects the rows that limit the sample size, such as the minority class of an AUC.
    """
    blocks = (groups % BLOCK_COUNT).astype(np.intp)
    weights = fill_weights(weights, len(values))
    informative = weights if informative_mask is None else weights * informative_mask
    summands = (None, weights, weights * values, informative, informative**2)
    return np.array([np.bincount(blocks, summand, minlength=BLOCK_COUNT) for summand in summands], dtype=np.float64)


def subtract_block_sums(sums: Array, other_sums: Array) -> Array:
    """Return the block sums of the row-wise difference between two quantities that were summed over the same rows."""
    differences = sums.copy()
    differences[2] -= other_sums[2]
    return differences


def count_block_rows(sums: Array) -> int:
    """Return the number of rows in the block sums `sums`."""
    return int(sums[0].sum())


def compute_increase_p_value(first: BlockMean, second: BlockMean, difference: float) -> float:
    """Return the one-sided p-value of `difference` between two independent means, by a t-test.

    Losses are skewed, so a sample that missed the large ones has both a low mean and a small variance. Both means
    therefore use the larger per-row variance, which also applies one sample's design effect to the other.
    """
    row_variance = max(first.variance * first.effective_row_count, second.variance * second.effective_row_count)
    variance = row_variance * (1 / first.effective_row_count + 1 / second.effective_row_count)
    return compute_t_tail(difference, variance, min(first.effective_block_count, second.effective_block_count))
