"""The null hypothesis for counts and amounts that are mostly zero, such as insurance claims.

A few rows make up the total, so a normal approximation would need a large correction for skew. The test is instead a
betting martingale (see `stats.empirical_likelihood`), which needs none.
"""

from collections.abc import Iterator

import numpy as np

from whywhere.search.bins import BinnedTable, RowValues, get_weights
from whywhere.search.nulls.calibration import (
    FIRST_EXTRA_SUM,
    OUTCOME_SUM,
    RESIDUAL_SUM,
    ROW_COUNT,
    WEIGHT_SUM,
    CalibrationNull,
    RowTerms,
    compute_bucket_quantiles,
)
from whywhere.search.recalibration import RecalibrationSpline
from whywhere.search.selection_bias import MeanEstimate, estimate_selected_positive_mean
from whywhere.stats.arrays import Array, FloatArray

MIN_EXPECTED_FRACTION = 1e-6  # of the mean outcome; a model may predict zero, or less
MIN_RECALIBRATION_FACTOR = 0.01  # by which a prediction is multiplied


class ZeroInflatedNull(CalibrationNull):
    """The extra sums are the log returns of a betting martingale in each direction."""

    degrees_of_freedom = 2

    def __init__(self, table: BinnedTable, spline: RecalibrationSpline | None = None) -> None:
        self._spline = spline
        self._min_expected = MIN_EXPECTED_FRACTION * float(table.sample_values["outcome"].mean())
        terms = self._get_terms(table.sample_values)
        self.bucket_edges = np.unique(compute_bucket_quantiles(terms.predicted))
        self._fit_betting_test(terms)
        claims = terms.weights * terms.outcome
        # Size-biased means: the claim, and the weight of its row, that a random unit of the total comes from.
        self._typical_claim = float(np.average(claims, weights=claims))
        self._typical_weight = float(np.average(terms.weights, weights=claims))
        self._mean_expected = float(np.average(terms.expected, weights=terms.weights))

    def compute_log_p_value(self, sums: FloatArray, sign: int) -> float:
        return self._compute_martingale_log_p_value(sums[FIRST_EXTRA_SUM:], sign)

    def estimate_mean(self, sums: FloatArray, threshold: float, parameter_count: int) -> MeanEstimate:
        observed, _, expected, weight = self.compute_means(sums)
        if observed <= 0:  # the rule of three, in typical claims
            one_claim = self._typical_claim / weight
            return MeanEstimate(min(one_claim, expected / 2), 0.0, min(3 * one_claim, expected))
        return estimate_selected_positive_mean(
            observed, expected, self.compute_standard_error(sums), threshold, parameter_count
        )

    def compute_detection_limit(self, row_count: float, log_alpha: float) -> float | None:
        return self.quantizer.invert_bernstein_bound(row_count * self._mean_expected, log_alpha) * self._mean_expected

    def recalibrate(self, table: BinnedTable, sums: FloatArray) -> CalibrationNull:
        weights, outcomes, residuals = sums[[WEIGHT_SUM, OUTCOME_SUM, RESIDUAL_SUM]][:, sums[ROW_COUNT] > 0]
        # Without a lower bound, buckets with an expectation near zero would have extreme ratios.
        means = np.maximum((outcomes - residuals) / weights, MIN_RECALIBRATION_FACTOR * self._mean_expected)
        return ZeroInflatedNull(
            table, RecalibrationSpline(np.log(means), residuals / weights / means, weights, means**-0.5)
        )

    def _get_terms(self, values: RowValues, rows: Array | slice = slice(None)) -> RowTerms:
        predicted = values["predicted"][rows]
        expected = np.maximum(predicted, self._min_expected)
        if self._spline is not None:
            expected *= np.maximum(1 + self._spline(np.log(expected)), MIN_RECALIBRATION_FACTOR)
        return RowTerms(values["outcome"][rows], predicted, expected, get_weights(values)[rows])

    def _compute_scan_inputs(self, terms: RowTerms) -> tuple[FloatArray, FloatArray]:
        return terms.residuals, terms.weights * terms.expected

    def _iter_extra_terms(self, terms: RowTerms) -> Iterator[Array]:
        # An outcome cannot fall below zero. How far it can rise is estimated from the other rows.
        max_fall = self._martingales[1].get_weight_at_risk(terms.weights) * terms.expected
        yield from self._martingales[1].iter_log_returns(terms.residuals, max_fall)
        max_rise = self._typical_claim * np.maximum(terms.weights / self._typical_weight, 1)
        yield from self._martingales[-1].iter_log_returns(-terms.residuals, max_rise)


def is_zero_inflated(table: BinnedTable) -> bool:
    """Return whether no outcome is negative, and at least half of them, but not all, are zero."""
    zero_fraction = np.mean(table.sample_values["outcome"] == 0)
    return 0.5 <= zero_fraction < 1 and all(table.chunks.gather(lambda chunk: (chunk.values["outcome"] >= 0).all()))
