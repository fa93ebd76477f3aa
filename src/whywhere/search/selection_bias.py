"""Post-selection inference: an estimate and a 95% interval for a mean that was reported because it was extreme.

`threshold` is the fraction of its observed distance from the baseline that the mean had to exceed to be reported, and
`parameter_count` the number of edges and levels that the search fitted.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from whywhere.stats.arrays import FloatArray
from whywhere.stats.distributions import Z_95
from whywhere.stats.empirical_likelihood import sum_squared_residuals

OPTIMISM_PER_PARAMETER = 1.0  # log likelihood gained by fitting one parameter to noise; benchmarks check the coverage


class MeanEstimate(NamedTuple):
    value: float
    low: float
    high: float


def compute_weighted_standard_error(sums: FloatArray, row_count: float) -> float:
    """Return the linearised standard error of a weighted mean, from its `compute_loss_sums`."""
    return math.sqrt(sum_squared_residuals(sums, sums[1] / sums[0]) * row_count / max(row_count - 1, 1)) / float(
        sums[0]
    )


def compute_binomial_sample_size(sums: FloatArray, rate: float) -> float:
    """Return the effective sample size of a weighted `rate`: Kish's, or less if its variance implies less."""
    squares = sum_squared_residuals(sums, sums[1] / sums[0])
    kish_size = float(sums[0] ** 2 / sums[2])
    return min(kish_size, float(sums[0] ** 2 * rate * (1 - rate) / squares)) if squares and 0 < rate < 1 else kish_size


def estimate_unselected_mean(observed: float, standard_error: float) -> MeanEstimate:
    """Return `observed` with its Wald interval."""
    return MeanEstimate(observed, observed - Z_95 * standard_error, observed + Z_95 * standard_error)


def estimate_selected_mean(
    observed: float, baseline: float, standard_error: float, threshold: float, parameter_count: int
) -> MeanEstimate:
    """Shrink the z-score for `parameter_count`, and take the median of the truncated-normal likelihood of the mean.

    The end of the interval nearer `baseline` is that likelihood's 2.5% quantile. The far end is the Wald limit, as
    selection only moves `observed` away from `baseline`.
    """
    if standard_error <= 0:
        return MeanEstimate(observed, observed, observed)
    unit = math.copysign(standard_error, observed - baseline)
    z = (observed - baseline) / unit
    shrunk_z = math.sqrt(max(z * z - 2 * OPTIMISM_PER_PARAMETER * parameter_count, z * z / 4))
    means = np.linspace(max(shrunk_z - 12, 0), shrunk_z + 5, 341)
    selection_probabilities = np.maximum(ndtr(means - threshold * shrunk_z), 1e-300)
    cdf = np.cumsum(np.exp(-((shrunk_z - means) ** 2) / 2) / selection_probabilities)
    near_limit, median = np.interp([0.025, 0.5], cdf / cdf[-1], means).tolist()
    return MeanEstimate(
        baseline + unit * min(median, z), *sorted((baseline + unit * near_limit, observed + unit * Z_95))
    )


def estimate_selected_positive_mean(
    observed: float, baseline: float, standard_error: float, threshold: float, parameter_count: int
) -> MeanEstimate:
    """Apply `estimate_selected_mean` on the log scale, where the mean of a skewed positive value is nearer normal."""
    log_estimate = estimate_selected_mean(
        math.log(observed), math.log(baseline), standard_error / observed, threshold, parameter_count
    )
    return MeanEstimate(*map(math.exp, log_estimate))


def estimate_selected_rate(
    observed: float, baseline: float, sample_size: float, threshold: float, parameter_count: int
) -> MeanEstimate:
    """Apply `estimate_selected_mean` on the arcsine scale, which stabilises the variance of a proportion."""
    observed, baseline = (
        min(max(rate, 0.0), 1.0) for rate in (observed, baseline)
    )  # weighted sums have rounding error
    anscombe_rate = (observed * sample_size + 0.375) / (sample_size + 0.75)
    angle, baseline_angle, anscombe_angle = (math.asin(math.sqrt(rate)) for rate in (observed, baseline, anscombe_rate))
    if abs(anscombe_angle - baseline_angle) < abs(angle - baseline_angle) < 2 * abs(anscombe_angle - baseline_angle):
        angle = anscombe_angle
    angles = estimate_selected_mean(angle, baseline_angle, 0.5 / math.sqrt(sample_size), threshold, parameter_count)
    value, low, high = (math.sin(min(max(end, 0), math.pi / 2)) ** 2 for end in angles)
    return MeanEstimate(value, min(low, observed), max(high, observed))
