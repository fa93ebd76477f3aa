"""A test that weighted rows lie above their mean, valid however unequal the weights and whatever they depend on.

A row's residual is its weight times its deviation from the mean. If the residuals have mean zero, the product of
1 + bet_fraction * residual is a nonnegative martingale, which reaches k with probability at most 1 / k. Its maximum
over the bet fraction is the empirical likelihood ratio (Owen, 1988; for the martingale, Waudby-Smith and Ramdas, 2024).
Nothing is assumed about a row's variance.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from whywhere.stats.arrays import FloatArray

BET_FRACTIONS = 1.7 ** -np.arange(-3, 21)  # in units of the fraction at which a typical negative residual returns 0
WEIGHT_QUANTILE_LEVELS = np.linspace(0, 0.95, 20)


@dataclass(frozen=True, eq=False)
class BettingMartingale:
    """A grid of bets that the residuals are positive."""

    bet_fractions: FloatArray
    gain_weights: FloatArray  # quantiles of the weights of the rows with a residual of at least zero
    loss_weights: FloatArray  # the same for the rows with a negative residual

    @classmethod
    def from_sample(cls, residuals: FloatArray, weights: FloatArray) -> Self:
        """Scale the bet fractions to the mean negative residual of a sample."""
        is_loss = residuals < 0
        scale = float(np.abs(residuals[is_loss] if is_loss.any() else residuals).mean()) or 1.0
        gain_weights, loss_weights = (
            np.quantile(weights[mask] if mask.any() else weights, WEIGHT_QUANTILE_LEVELS)
            for mask in (~is_loss, is_loss)
        )
        return cls(BET_FRACTIONS / scale, gain_weights, loss_weights)

    def get_weight_at_risk(self, weights: FloatArray) -> FloatArray:
        """Return the weight that each row would have with a negative residual: that of the same quantile among those.

        Where weights depend on outcomes, a row with a small weight and a gain could have had a large weight and a loss.
        """
        return np.maximum(weights, self.loss_weights[np.searchsorted(self.gain_weights[1:], weights, side="right")])

    def iter_log_returns(self, residuals: FloatArray, max_losses: FloatArray) -> Iterator[NDArray[np.float32]]:
        """Yield each row's log return for each bet fraction, with the fraction capped at 1 / `max_losses`."""
        with np.errstate(over="ignore"):
            max_gains = (np.maximum(residuals, 0) / max_losses).astype(np.float32)
            gains = (residuals * self.bet_fractions[0]).astype(np.float32)
        for fraction in (self.bet_fractions / self.bet_fractions[0]).tolist():
            with np.errstate(divide="ignore"):
                log_returns = np.log1p(np.minimum(np.maximum(fraction * gains, -1), max_gains))
            yield log_returns


def compute_weight_cap(weights: FloatArray, row_count: int) -> float:
    """Return the largest weight that a test of losses uses. It grows with `row_count`, as in Ionides (2008)."""
    cap = float(weights.max())
    for _ in range(20):  # a fixed-point iteration, because one extreme weight raises the mean itself
        cap = min(cap, max(math.sqrt(row_count) / 4, 2) * float(np.minimum(weights, cap).mean()))
    return cap


def compute_loss_sums(loss: FloatArray, weights: FloatArray) -> FloatArray:
    """Return the sums of w, wx, w², w²x and w²x², for `weights` w and `loss` x. They add across partitions."""
    weighted = weights * loss
    return np.array([weights.sum(), weighted.sum(), weights @ weights, weights @ weighted, weighted @ weighted])


def sum_squared_residuals(sums: FloatArray, mean: float) -> float:
    """Return the sum of the squared weighted residuals about `mean`, from `compute_loss_sums`."""
    return max(float(sums[4] - 2 * mean * sums[3] + mean**2 * sums[2]), 0.0)


@dataclass(frozen=True, eq=False)
class WeightedMeanTest:
    """A test of whether a subset of rows has a higher weighted mean loss than the rest. Losses are at least zero."""

    overall_sums: FloatArray  # `compute_loss_sums` of the whole table
    martingale: BettingMartingale
    variance: float  # of one row's loss, unweighted

    @classmethod
    def from_sample(cls, overall_sums: FloatArray, loss: FloatArray, weights: FloatArray) -> Self:
        """Build the test from `loss` and `weights`, which may be a sample of the table."""
        residuals = weights * (loss - overall_sums[1] / overall_sums[0])
        return cls(overall_sums, BettingMartingale.from_sample(residuals, weights), float(loss.var()))

    @property
    def mean(self) -> float:
        return float(self.overall_sums[1] / self.overall_sums[0])

    def compute_residuals(self, loss: FloatArray, weights: FloatArray) -> FloatArray:
        return weights * (loss - self.mean)

    def compute_sums(self, loss: FloatArray, weights: FloatArray) -> FloatArray:
        """Return a subset's `compute_loss_sums`, followed by its summed log return for each bet fraction."""
        max_losses = self.martingale.get_weight_at_risk(weights) * (self.mean or 1.0)
        log_returns = self.martingale.iter_log_returns(self.compute_residuals(loss, weights), max_losses)
        return np.r_[compute_loss_sums(loss, weights), [values.sum(dtype=np.float64) for values in log_returns]]

    def compute_log_p_value(self, sums: FloatArray) -> float:
        """Return the log p-value of the subset whose `compute_sums` are `sums`.

        The other rows also determine the mean, so they take the opposite bet, under a normal approximation.
        """
        subset_sums, log_returns = np.split(sums, [len(self.overall_sums)])
        other_sums = self.overall_sums - subset_sums
        excess = subset_sums[1] - self.mean * subset_sums[0]
        if excess <= 0 or other_sums[0] <= 0:
            return 0.0
        # The observed variance is too low if the rows with large weights happen to have no error.
        variance = max(sum_squared_residuals(other_sums, self.mean), self.variance * other_sums[2])
        fractions = self.martingale.bet_fractions * subset_sums[0] / other_sums[0]
        return -max(float(np.max(log_returns + fractions * excess - fractions**2 * variance / 2)), 0.0)
