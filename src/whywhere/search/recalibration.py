"""A piecewise-linear correction to predictions, fitted to the means of buckets of similar predictions."""

import numpy as np
from scipy.special import expit, logit

from whywhere.stats.arrays import FloatArray


class RecalibrationSpline:
    """A linear spline of `residuals` on `predictions`, by least squares with weights `row_counts / scales**2`.

    The number of knots grows as the cube root of the rows, which keeps the approximation error below the sampling
    error. Beyond the knots, the spline follows the line through its two ends.
    """

    def __init__(
        self, predictions: FloatArray, residuals: FloatArray, row_counts: FloatArray, scales: FloatArray
    ) -> None:
        knot_count = int(np.clip(row_counts.sum() ** (1 / 3) / 3, 2, 48))
        knots = self._knots = np.unique(
            predictions[np.linspace(0, len(predictions) - 1, knot_count).round().astype(int)]
        )
        basis = np.column_stack([np.interp(predictions, knots, unit) for unit in np.eye(len(knots))])
        root_weights = np.sqrt(row_counts) / scales
        values = np.linalg.lstsq(basis * root_weights[:, None], residuals * root_weights)[0]
        self._slope = float((values[-1] - values[0]) / (knots[-1] - knots[0])) if len(knots) > 1 else 0.0
        self._detrended_values = values - self._slope * (knots - knots[0])

    def __call__(self, predictions: FloatArray) -> FloatArray:
        return np.interp(predictions, self._knots, self._detrended_values) + self._slope * (
            predictions - self._knots[0]
        )


def fit_logit_spline(log_odds: FloatArray, event_counts: FloatArray, row_counts: FloatArray) -> RecalibrationSpline:
    """Fit a correction to `log_odds` by iteratively reweighted least squares. Pseudo-counts keep it finite."""
    rates = (event_counts + 0.001) / (row_counts + 0.002)
    fitted = logit((event_counts + 0.5) / (row_counts + 1))
    for _ in range(25):
        probabilities = expit(fitted)
        variances = probabilities * (1 - probabilities)
        working_residuals = fitted + (rates - probabilities) / variances - log_odds
        spline = RecalibrationSpline(log_odds, working_residuals, row_counts, variances**-0.5)
        fitted = np.clip(log_odds + spline(log_odds), fitted - 2, fitted + 2).clip(-20, 20)
    return spline
