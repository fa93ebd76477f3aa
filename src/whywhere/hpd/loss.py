"""The per-row losses and weights that the HPD scan averages."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from whywhere.errors import InputError
from whywhere.hpd.region import to_float_column
from whywhere.stats.arrays import BoolArray, FloatArray
from whywhere.stats.empirical_likelihood import WeightedMeanTest, compute_loss_sums, compute_weight_cap
from whywhere.stats.weights import validate_weights

ERROR_LOSS_QUANTILE = 0.8  # a real loss above it counts as an error, which gives an exact test for any distribution


class RowLosses:
    """The validated arguments of `hpd_scan` of the same names, for `included_rows`, those of positive weight.

    `weights` has mean 1, or is None if all are equal.
    """

    def __init__(self, correct: ArrayLike | None, loss: ArrayLike | None, weights: ArrayLike | None) -> None:
        self.is_error_rate = loss is None
        losses, is_error = _convert_losses(correct, loss)
        self.input_count = len(losses)
        self.included_rows: BoolArray | slice = slice(None)
        self.weights: FloatArray | None = None
        if weights is not None:
            weights = to_float_column(weights)
            validate_weights(weights)
            if len(weights) != len(losses) or not weights.any():
                raise InputError(f"`weights` must hold one number for each of the {len(losses):,} rows, not all zero")
            self.included_rows = weights > 0
            weights = weights[self.included_rows]
            self.weights = weights / weights.mean() if np.ptp(weights) else None
        self.values, self.is_error = losses[self.included_rows], is_error[self.included_rows]
        self.mean = float(np.average(self.values, weights=self.weights))

    def compute_gains(self, mean_losses: FloatArray) -> FloatArray:
        """Return the fall in mean loss from each region to the next: absolute for an error rate, and else relative."""
        return -np.diff(mean_losses) / (1.0 if self.is_error_rate else self.mean or 1.0)

    def compute_weighted_p_value(self, mask: BoolArray) -> float:
        """Return the one-sided p-value that the rows in `mask` have a higher weighted mean loss than the others."""
        test, weights = self._test_and_capped_weights
        return math.exp(test.compute_log_p_value(test.compute_sums(self.values[mask], weights[mask])))

    @cached_property
    def _test_and_capped_weights(self) -> tuple[WeightedMeanTest, FloatArray]:
        assert self.weights is not None
        weights = np.minimum(self.weights, compute_weight_cap(self.weights, len(self.weights)))
        return WeightedMeanTest.from_sample(compute_loss_sums(self.values, weights), self.values, weights), weights


def _convert_losses(correct: ArrayLike | None, loss: ArrayLike | None) -> tuple[FloatArray, BoolArray]:
    """Return each row's loss, and the mask of the rows that count as errors."""
    if correct is not None and loss is None:
        flags = to_float_column(correct)
        if not (len(flags) and ((flags == 0) | (flags == 1)).all()):
            raise InputError("correct must be true or false for every row; pass other numbers as loss=")
        return 1 - flags, flags == 0
    if loss is None or correct is not None:
        raise InputError("give either correct (true where the model was right) or loss=, but not both")
    losses = to_float_column(loss)
    if not (len(losses) and np.isfinite(losses).all() and losses.min() >= 0):
        raise InputError("loss must be a finite number, zero or more, for every row")
    threshold = np.quantile(losses, ERROR_LOSS_QUANTILE)
    return losses, losses > threshold if threshold < losses.max() else losses == threshold
