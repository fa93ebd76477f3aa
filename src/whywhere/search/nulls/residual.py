"""The null hypothesis for predicted values: the weighted, standardised residuals have mean zero."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from whywhere.search.bins import BinnedTable, RowValues, get_weights
from whywhere.search.nulls.base import bisect_minimum
from whywhere.search.nulls.calibration import (
    FIRST_EXTRA_SUM,
    OUTCOME_SUM,
    PREDICTION_SUM,
    ROW_COUNT,
    SQUARED_WEIGHT_SUM,
    WEIGHT_SUM,
    CalibrationNull,
    RowTerms,
    compute_bucket_quantiles,
)
from whywhere.search.quantized_residuals import ResidualQuantizer
from whywhere.search.recalibration import RecalibrationSpline
from whywhere.search.selection_bias import MeanEstimate, estimate_selected_mean
from whywhere.stats.arrays import Array, FloatArray
from whywhere.stats.tail_bounds import compute_mean_log_tail


class ResidualNull(CalibrationNull):
    """Tests a self-normalised sum, with an allowance for skew.

    A residual is divided by the typical residual at its prediction, which is interpolated between at most 16 quantile
    groups of the sample. The extra sums are of these residuals, their squares, and their null variances.
    """

    def __init__(self, table: BinnedTable, spline: RecalibrationSpline | None = None) -> None:
        self._spline = spline
        terms = self._get_terms(table.sample_values, np.argsort(table.sample_values["predicted"], kind="stable"))
        self.bucket_edges = np.unique(compute_bucket_quantiles(terms.predicted))
        fractions = np.linspace(0, 1, min(len(terms.predicted) // 400, 16) + 1)[1:-1]
        starts = np.unique(np.searchsorted(terms.predicted, np.quantile(terms.predicted, fractions)))
        groups = [group for group in np.split(np.arange(len(terms.predicted)), starts) if len(group)]
        self._knots = np.array([np.median(terms.predicted[group]) for group in groups])
        magnitudes = np.abs(terms.residuals)
        # The second term keeps systematic rounding error from being significant.
        min_scale = max(magnitudes.mean() / 4, 1e-6 * float(np.abs(terms.outcome).mean())) or 1.0
        scales = np.array([max(magnitudes[group].sum() / terms.weights[group].sum(), min_scale) for group in groups])
        scaled = terms.residuals / np.interp(terms.predicted, self._knots, scales)
        deviation = max(math.sqrt(np.mean(scaled**2)), 1.0)
        self._scales = scales * deviation
        skew = float(np.mean(((scaled - scaled.mean()) / deviation) ** 3))
        self._skew_allowances = {sign: min(max(-sign * skew, 0.5), 10) for sign in self.signs}
        self._mean_squared_weight = float(np.mean(terms.weights**2))
        # The scan uses the unclipped variance, as the test does. It would otherwise overrate rules, and choose edges
        # whose penalty the test cannot offset.
        quantizer = ResidualQuantizer.from_sample(scaled / deviation, terms.weights)
        self.quantizer = replace(quantizer, standard_deviation=1.0, skew=0.0)

    def compute_log_p_value(self, sums: FloatArray, sign: int) -> float:
        total, squares, null_variance = sums[FIRST_EXTRA_SUM:].sum(axis=1).tolist()
        weight = sums[WEIGHT_SUM].sum()
        sample_size = min(weight, weight**2 / sums[SQUARED_WEIGHT_SUM].sum())
        # A slice's own squares allow for a higher variance; the null variance, for a sample that lacks the long tail.
        variance = max(squares, (squares + 2 * null_variance) / 3)
        return compute_mean_log_tail(sign * total, variance, sample_size, self._skew_allowances[sign])

    def estimate_mean(self, sums: FloatArray, threshold: float, parameter_count: int) -> MeanEstimate:
        means = self.compute_means(sums)
        return estimate_selected_mean(
            means.observed, means.expected, self.compute_standard_error(sums), threshold, parameter_count
        )

    def compute_detection_limit(self, row_count: float, log_alpha: float) -> float | None:
        skew = min(self._skew_allowances.values())
        bias = bisect_minimum(
            lambda bias: (
                compute_mean_log_tail(row_count * bias, row_count * (1 + bias**2), row_count, skew) <= log_alpha
            ),
            low=0,
            high=6,
        )
        return None if bias is None else bias / float(np.mean(1 / self._scales))

    def recalibrate(self, table: BinnedTable, sums: FloatArray) -> CalibrationNull:
        weights, outcomes, predictions = sums[[WEIGHT_SUM, OUTCOME_SUM, PREDICTION_SUM]][:, sums[ROW_COUNT] > 0]
        scales = np.interp(predictions / weights, self._knots, self._scales)
        spline = RecalibrationSpline(predictions / weights, (outcomes - predictions) / weights, weights, scales)
        return ResidualNull(table, spline)

    def _get_terms(self, values: RowValues, rows: Array | slice = slice(None)) -> RowTerms:
        predicted = values["predicted"][rows]
        expected = predicted if self._spline is None else predicted + self._spline(predicted)
        return RowTerms(values["outcome"][rows], predicted, expected, get_weights(values)[rows])

    def _compute_scan_inputs(self, terms: RowTerms) -> tuple[FloatArray, FloatArray]:
        return terms.residuals / np.interp(terms.predicted, self._knots, self._scales), terms.weights

    def _iter_extra_terms(self, terms: RowTerms) -> Iterable[Array]:
        scaled, weights = self._compute_scan_inputs(terms)
        # A weighted residual's variance is proportional to an exposure, but to the square of a sampling weight.
        return scaled, scaled**2, np.maximum(weights, weights**2 / self._mean_squared_weight)
