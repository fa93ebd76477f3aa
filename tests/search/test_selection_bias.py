"""Post-selection estimates, against numerical integration and statsmodels."""

import math

import numpy as np
import pytest
from scipy import integrate, optimize, stats
from statsmodels.api import WLS

from whywhere.search import selection_bias
from whywhere.stats.empirical_likelihood import compute_loss_sums


def integrate_selected_z(z, threshold, parameter_count):
    """Return the estimate and limits in standard errors, from the likelihood of a truncated normal observation."""
    shrunk_z = max(math.sqrt(max(z**2 - 2 * parameter_count, 0)), z / 2)

    def integrate_likelihood(limit):
        return integrate.quad(
            lambda mean: math.exp(-((shrunk_z - mean) ** 2) / 2) / math.erfc((threshold * shrunk_z - mean) / 2**0.5),
            0,
            limit,
        )[0]

    total = integrate_likelihood(z + 8)
    low, median = (
        optimize.brentq(lambda limit, level: integrate_likelihood(limit) - level * total, 0, z + 8, (level,))
        for level in (0.025, 0.5)
    )
    return np.array([min(median, z), low, z + stats.norm.ppf(0.975)])


@pytest.mark.parametrize(("z", "threshold", "parameter_count"), [(4, 0.95, 0), (5, 0.8, 4), (9, 0.4, 2), (4, 0.5, 7)])
@pytest.mark.parametrize("sign", [1, -1])
def test_selected_mean_matches_truncated_normal_likelihood(z, threshold, parameter_count, sign):
    value, near, far = 10 + sign * 2 * integrate_selected_z(z, threshold, parameter_count)
    estimate = selection_bias.estimate_selected_mean(10 + sign * 2 * z, 10, 2, threshold, parameter_count)
    assert estimate == pytest.approx((value, min(near, far), max(near, far)), abs=0.06)


def test_selected_mean_without_variance_is_observed_mean():
    assert selection_bias.estimate_selected_mean(3, 1, 0, 0.9, 2) == (3, 3, 3)


def test_selected_positive_mean_works_on_log_scale():
    expected = 2 * np.exp(0.1 * integrate_selected_z(math.log(3.5 / 2) / 0.1, 0.8, 2))
    assert selection_bias.estimate_selected_positive_mean(3.5, 2, 0.35, 0.8, 2) == pytest.approx(expected, rel=3e-3)


@pytest.mark.parametrize(("observed", "transformed"), [(0.3, 0.3), (0.8, (32 + 3 / 8) / (40 + 3 / 4))])
def test_selected_rate_works_on_arcsine_scale(observed, transformed):
    """Anscombe's correction applies only where it moves the rate towards the baseline."""
    error = 1 / math.sqrt(4 * 40)
    baseline_angle, angle = np.arcsin(np.sqrt([0.05, transformed]))
    expected = np.sin(baseline_angle + error * integrate_selected_z((angle - baseline_angle) / error, 0.8, 1)) ** 2
    assert selection_bias.estimate_selected_rate(observed, 0.05, 40, 0.8, 1) == pytest.approx(expected, abs=2e-3)


def test_unselected_mean_has_wald_interval():
    assert selection_bias.estimate_unselected_mean(3, 0.5) == pytest.approx((3, *stats.norm.interval(0.95, 3, 0.5)))


def test_weighted_standard_error_matches_sandwich_estimator():
    values, weights = np.random.default_rng(0).lognormal(size=(2, 30))
    (expected,) = WLS(values, np.ones(30), weights).fit(cov_type="HC1").bse
    sums = compute_loss_sums(values, weights)
    assert selection_bias.compute_weighted_standard_error(sums, 30) == pytest.approx(expected)


@pytest.mark.parametrize("event_weight", [0.2, 1, 5])
def test_binomial_sample_size_is_lesser_of_kish_and_variance_based(event_weight):
    events = np.arange(100) < 10
    weights = np.where(events, event_weight, 1.0)
    fit = WLS(events * 1.0, np.ones(100), weights).fit(cov_type="HC0")
    (rate,) = fit.params
    expected = min(weights.sum() ** 2 / (weights**2).sum(), rate * (1 - rate) / fit.bse[0] ** 2)
    sums = compute_loss_sums(events * 1.0, weights)
    assert selection_bias.compute_binomial_sample_size(sums, rate) == pytest.approx(expected)
