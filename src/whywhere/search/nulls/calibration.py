"""The base of the null hypotheses of blind spots: each outcome's expectation is its prediction."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import ClassVar

import numpy as np
from scipy.special import chdtrc

from whywhere.search.bins import BinnedTable, Chunk, RowValues
from whywhere.search.count_kernels import RowIndices, ScoreArray
from whywhere.search.nulls.base import NullHypothesis, SliceMeans
from whywhere.search.quantized_residuals import ResidualQuantizer
from whywhere.search.results import CalibrationBin
from whywhere.search.selection_bias import compute_weighted_standard_error
from whywhere.stats.arrays import Array, FloatArray
from whywhere.stats.empirical_likelihood import BettingMartingale
from whywhere.stats.multiplicity import adjust_bonferroni

BUCKET_COUNT = 256  # quantile bins of the predictions; `sums` has shape (statistic, bucket)
CALIBRATION_GROUP_COUNTS = (1, 3, 10)  # groups of buckets, to test the calibration curve's level, slope and shape
# Indices into `sums`: the row count, two weighted sums, `compute_loss_sums` of the residuals, and a subclass's own.
ROW_COUNT, OUTCOME_SUM, PREDICTION_SUM, WEIGHT_SUM, RESIDUAL_SUM, SQUARED_WEIGHT_SUM = range(6)
RESIDUAL_SUMS, FIRST_EXTRA_SUM = slice(WEIGHT_SUM, WEIGHT_SUM + 5), WEIGHT_SUM + 5


@dataclass(frozen=True, eq=False)
class RowTerms:
    """The per-row arrays from which scores and sufficient statistics are computed."""

    outcome: FloatArray
    predicted: FloatArray
    expected: FloatArray  # `predicted`, after any recalibration
    weights: FloatArray

    @cached_property
    def residuals(self) -> FloatArray:
        """The weighted differences between `outcome` and `expected`."""
        return self.weights * (self.outcome - self.expected)


class CalibrationNull(NullHypothesis):
    """Compares outcomes with their predictions, after a recalibration if `recalibrate` made this instance."""

    signs: tuple[int, ...] = (1, -1)
    bucket_edges: FloatArray
    # Under the null, -2 log p of one group is bounded by a chi-squared with these degrees of freedom: 2 for an e-value.
    degrees_of_freedom: ClassVar[int] = 1

    @abstractmethod
    def recalibrate(self, table: BinnedTable, sums: FloatArray) -> "CalibrationNull":
        """Return the null hypothesis for predictions corrected by a spline that is fitted to `sums`."""

    @abstractmethod
    def _get_terms(self, values: RowValues, rows: Array | slice = slice(None)) -> RowTerms: ...

    @abstractmethod
    def _compute_scan_inputs(self, terms: RowTerms) -> tuple[FloatArray, FloatArray]:
        """Return the inputs of `quantizer`: each row's residual, and its null variance up to a constant factor."""

    @abstractmethod
    def _iter_extra_terms(self, terms: RowTerms) -> Iterable[Array]:
        """Yield the per-row values whose sums start at `FIRST_EXTRA_SUM`."""

    def compute_scores(self, chunk: Chunk) -> tuple[ScoreArray, ScoreArray]:
        return self.quantizer.quantize(*self._compute_scan_inputs(self._get_terms(chunk.values)))

    def compute_sums(self, chunk: Chunk, rows: RowIndices) -> FloatArray:
        terms = self._get_terms(chunk.values, rows)
        buckets = np.searchsorted(self.bucket_edges, terms.predicted)
        summands = chain(
            (None, terms.weights * terms.outcome, terms.weights * terms.predicted),
            (terms.weights, terms.residuals, terms.weights**2, terms.weights * terms.residuals, terms.residuals**2),
            self._iter_extra_terms(terms),
        )
        return np.stack([np.bincount(buckets, values, len(self.bucket_edges) + 1) for values in summands]).astype(float)

    def compute_standard_error(self, sums: FloatArray) -> float:
        """Return the standard error of the mean outcome."""
        return compute_weighted_standard_error(sums[RESIDUAL_SUMS].sum(axis=1), sums[ROW_COUNT].sum())

    def compute_means(self, sums: FloatArray) -> SliceMeans:
        outcome, predicted, weight, residual = sums[OUTCOME_SUM : RESIDUAL_SUM + 1].sum(axis=1).tolist()
        return SliceMeans(outcome / weight, predicted / weight, (outcome - residual) / weight, weight)

    def compute_calibration_p_value(self, sums: FloatArray) -> float:
        """Return the Bonferroni-adjusted p-value of a likelihood-ratio test on each grouping of the buckets."""
        p_values = []
        for group_count in CALIBRATION_GROUP_COUNTS:
            llrs = [
                -min(self.compute_log_p_value(group, sign) for sign in self.signs)
                for group in _split_buckets(sums, group_count)
            ]
            p_values.append(chdtrc(self.degrees_of_freedom * len(llrs), 2 * sum(llrs)) if llrs else 1.0)
        return adjust_bonferroni(float(min(p_values)), len(p_values))

    def compute_bands(self, sums: FloatArray) -> tuple[CalibrationBin, ...]:
        """Return the mean prediction and outcome in each quintile of the predictions."""
        groups = [(int(group[ROW_COUNT].sum()), self.compute_means(group)) for group in _split_buckets(sums, 5)]
        return tuple(CalibrationBin(row_count, means.baseline, means.observed) for row_count, means in groups)

    def _fit_betting_test(self, terms: RowTerms) -> None:
        """Fit a martingale for each direction, and the quantizer, to the `terms` of the sample."""
        self._martingales = {
            sign: BettingMartingale.from_sample(sign * terms.residuals, terms.weights) for sign in self.signs
        }
        self.quantizer = ResidualQuantizer.from_sample(*self._compute_scan_inputs(terms))

    def _compute_martingale_log_p_value(self, log_returns: FloatArray, sign: int) -> float:
        """Return minus the highest log wealth. `log_returns` has a row for each direction and bet fraction."""
        by_direction = log_returns.sum(axis=1).reshape(len(self.signs), -1)
        return -max(float(by_direction[self.signs.index(sign)].max()), 0.0)


def compute_bucket_quantiles(values: FloatArray) -> FloatArray:
    """Return the order statistics at the midpoints of `BUCKET_COUNT` equal-frequency bins, with repeats."""
    return np.sort(values)[(2 * np.arange(BUCKET_COUNT) + 1) * len(values) // (2 * BUCKET_COUNT)]


def _split_buckets(sums: FloatArray, group_count: int) -> list[FloatArray]:
    """Split `sums` into at most `group_count` runs of buckets with about equal row counts."""
    midpoints = np.cumsum(sums[ROW_COUNT]) - sums[ROW_COUNT] / 2
    inner_bounds = np.searchsorted(midpoints, sums[ROW_COUNT].sum() * np.arange(1, group_count) / group_count)
    return [group for group in np.split(sums, inner_bounds, axis=1) if group[ROW_COUNT].any()]
