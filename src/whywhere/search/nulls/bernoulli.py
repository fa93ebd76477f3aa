"""The null hypothesis for predicted probabilities: each event is an independent Bernoulli trial."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import expit, logit

from whywhere.search.bins import BinnedTable, Chunk, RowValues, get_weights
from whywhere.search.count_kernels import MAX_SCORE, ScoreArray
from whywhere.search.nulls.base import bisect_minimum
from whywhere.search.nulls.calibration import (
    FIRST_EXTRA_SUM,
    OUTCOME_SUM,
    RESIDUAL_SUM,
    RESIDUAL_SUMS,
    ROW_COUNT,
    WEIGHT_SUM,
    CalibrationNull,
    RowTerms,
    compute_bucket_quantiles,
)
from whywhere.search.quantized_residuals import ResidualQuantizer, round_scores
from whywhere.search.recalibration import RecalibrationSpline, fit_logit_spline
from whywhere.search.selection_bias import MeanEstimate, compute_binomial_sample_size, estimate_selected_rate
from whywhere.stats.arrays import Array, FloatArray
from whywhere.stats.tail_bounds import compute_bernoulli_log_tail

PROBABILITY_EPSILON = 1e-6  # probabilities are clipped to this distance from 0 and 1

# From the outcomes and predictions: whether the event occurred, and its predicted probability.
EventFunction = Callable[[FloatArray, FloatArray], tuple[Array, FloatArray]]


def compute_class_event(code: int, outcome: FloatArray, predicted: FloatArray) -> tuple[Array, FloatArray]:
    """Return the event that the outcome is class `code`."""
    return outcome == code, predicted if predicted.ndim == 1 else predicted[:, code]


def compute_coverage_event(
    quantile: float, sign: int, outcome: FloatArray, predicted: FloatArray
) -> tuple[Array, FloatArray]:
    """Return the event that the outcome is below its predicted `quantile`. A tie favours the null for either `sign`."""
    return outcome < predicted if sign > 0 else outcome <= predicted, np.full(len(outcome), quantile)


class BernoulliNull(CalibrationNull):
    """Tests the count of events by a Chernoff bound. The extra sum is that of the predicted log odds."""

    def __init__(
        self, table: BinnedTable, event: EventFunction, signs: tuple[int, ...], spline: RecalibrationSpline | None
    ) -> None:
        self.signs = signs
        self._event = event
        self._spline = spline
        quantiles = compute_bucket_quantiles(event(table.sample_values["outcome"], table.sample_values["predicted"])[1])
        self.bucket_edges = np.unique(quantiles)
        self._quantiles = _clip_probabilities(quantiles)
        self.quantizer = ResidualQuantizer(min_skew=0.3)

    def compute_scores(self, chunk: Chunk) -> tuple[ScoreArray, ScoreArray]:
        """Return the scaled residuals and variances. They are at most 1, so the quantizer's clipping is skipped."""
        terms = self._get_terms(chunk.values)
        scores = round_scores(MAX_SCORE * (terms.outcome - terms.expected))
        return scores, round_scores(MAX_SCORE * self._compute_variances(terms.expected))

    def compute_log_p_value(self, sums: FloatArray, sign: int) -> float:
        counts, events, excess = sums[[ROW_COUNT, OUTCOME_SUM, RESIDUAL_SUM]][:, sums[ROW_COUNT] > 0]
        if sign < 0:
            events, excess = counts - events, -excess
        return compute_bernoulli_log_tail(events.sum(), counts, (events - excess) / counts)

    def estimate_mean(self, sums: FloatArray, threshold: float, parameter_count: int) -> MeanEstimate:
        means = self.compute_means(sums)
        sample_size = self._compute_sample_size(sums, means.observed)
        return estimate_selected_rate(means.observed, means.expected, sample_size, threshold, parameter_count)

    def compute_detection_limit(self, row_count: float, log_alpha: float) -> float | None:
        counts = np.full(len(self._quantiles), row_count / len(self._quantiles))
        probabilities = self._quantiles if self._quantiles.mean() < 0.5 else 1 - self._quantiles  # the rarer outcome
        mean = float(probabilities.mean())
        return bisect_minimum(
            lambda bias: compute_bernoulli_log_tail(row_count * (mean + bias), counts, probabilities) <= log_alpha,
            low=0,
            high=1 - mean,
        )

    def recalibrate(self, table: BinnedTable, sums: FloatArray) -> CalibrationNull:
        weights, events, log_odds = sums[[WEIGHT_SUM, OUTCOME_SUM, FIRST_EXTRA_SUM]][:, sums[ROW_COUNT] > 0]
        return type(self)(table, self._event, self.signs, fit_logit_spline(log_odds / weights, events, weights))

    def _compute_sample_size(self, sums: FloatArray, rate: float) -> float:
        return float(sums[ROW_COUNT].sum())

    def _get_terms(self, values: RowValues, rows: Array | slice = slice(None)) -> RowTerms:
        occurred, predicted = (column[rows] for column in self._event(values["outcome"], values["predicted"]))
        expected = _clip_probabilities(predicted)
        if self._spline is not None:
            log_odds = logit(expected)
            expected = _clip_probabilities(expit(log_odds + self._spline(log_odds)))
        return RowTerms(occurred.astype(float), predicted, expected, get_weights(values)[rows])

    def _compute_variances(self, probabilities: FloatArray) -> FloatArray:
        """Return the Bernoulli variances, with a lower bound that keeps confident errors from dominating the scan."""
        min_variance = max(min(0.01, float(np.mean(self._quantiles * (1 - self._quantiles))) / 4), 1 / MAX_SCORE)
        return np.maximum(probabilities * (1 - probabilities), min_variance)

    def _compute_scan_inputs(self, terms: RowTerms) -> tuple[FloatArray, FloatArray]:
        return terms.residuals, terms.weights * self._compute_variances(terms.expected)

    def _iter_extra_terms(self, terms: RowTerms) -> Iterator[Array]:
        yield terms.weights * logit(_clip_probabilities(terms.predicted))


class WeightedBernoulliNull(BernoulliNull):
    """Tests with a betting martingale, which remains valid when a row's weight depends on its outcome."""

    degrees_of_freedom = 2
    compute_scores = CalibrationNull.compute_scores  # weighted residuals are unbounded, so the quantizer clips them

    def __init__(
        self, table: BinnedTable, event: EventFunction, signs: tuple[int, ...], spline: RecalibrationSpline | None
    ) -> None:
        super().__init__(table, event, signs, spline)
        self._fit_betting_test(self._get_terms(table.sample_values))

    def compute_log_p_value(self, sums: FloatArray, sign: int) -> float:
        return self._compute_martingale_log_p_value(sums[FIRST_EXTRA_SUM + 1 :], sign)

    def compute_detection_limit(self, row_count: float, log_alpha: float) -> float | None:
        return super().compute_detection_limit(row_count / max(self.quantizer.standard_deviation**2, 1), log_alpha)

    def _compute_sample_size(self, sums: FloatArray, rate: float) -> float:
        return compute_binomial_sample_size(sums[RESIDUAL_SUMS].sum(axis=1), rate)

    def _iter_extra_terms(self, terms: RowTerms) -> Iterator[Array]:
        yield from super()._iter_extra_terms(terms)
        for sign, martingale in self._martingales.items():
            at_risk = martingale.get_weight_at_risk(terms.weights) * (
                terms.expected if sign > 0 else 1 - terms.expected
            )
            yield from martingale.iter_log_returns(sign * terms.residuals, at_risk)


def fit_bernoulli_null(table: BinnedTable, event: EventFunction, signs: tuple[int, ...] = (1, -1)) -> BernoulliNull:
    """Return the null hypothesis that `event` has its predicted probability, to test in the directions `signs`."""
    return (WeightedBernoulliNull if table.is_weighted else BernoulliNull)(table, event, signs, None)


def _clip_probabilities(probabilities: FloatArray) -> FloatArray:
    return np.clip(probabilities, PROBABILITY_EPSILON, 1 - PROBABILITY_EPSILON)
