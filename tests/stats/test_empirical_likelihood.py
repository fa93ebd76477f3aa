import numpy as np
import pytest
from statsmodels.emplike.descriptive import DescStatUV

from whywhere.stats.empirical_likelihood import (
    BettingMartingale,
    WeightedMeanTest,
    compute_loss_sums,
    compute_weight_cap,
    sum_squared_residuals,
)


@pytest.fixture
def sample():
    """Losses that are higher in the first 100 rows, and weights."""
    rng = np.random.default_rng(0)
    return rng.exponential(np.where(np.arange(600) < 100, 1.8, 1)), rng.lognormal(0, 0.5, 600)


@pytest.mark.filterwarnings("ignore:DescStatUV:FutureWarning")
def test_best_bet_matches_statsmodels_empirical_likelihood():
    residuals = np.random.default_rng(0).exponential(1.4, 300) - 1
    martingale = BettingMartingale.from_sample(residuals, np.ones(300))
    best = max(values.sum() for values in martingale.iter_log_returns(residuals, np.ones(300)))
    expected = DescStatUV(residuals).test_mean(0)[0] / 2
    assert 0.92 * expected < best <= expected + 1e-3  # the grid of bet fractions has steps of 1.7


def test_log_returns_never_bet_more_than_the_maximum_loss_allows():
    martingale = BettingMartingale(np.array([8.0, 0.1]), np.ones(20), np.ones(20))
    log_returns = list(martingale.iter_log_returns(np.array([3.0, -1.0]), np.array([2.0, 2.0])))
    np.testing.assert_allclose(np.exp(log_returns), [[2.5, 0], [1.3, 0.9]], rtol=1e-6)


def test_weight_at_risk_is_weight_of_loss_at_same_quantile():
    weights = np.r_[np.arange(1.0, 22), 10 * np.arange(1.0, 22)]
    martingale = BettingMartingale.from_sample(np.repeat([1.0, -1.0], 21), weights)
    np.testing.assert_allclose(martingale.get_weight_at_risk(np.array([1.5, 11.5, 500])), [10, 110, 500])


def test_weight_cap_is_fixed_point_of_capped_mean():
    weights = np.r_[np.ones(399), 1e9]
    assert compute_weight_cap(weights, 400) == pytest.approx(5 * 399 / 395)  # cap = 5 * (399 + cap) / 400
    assert compute_weight_cap(np.array([1.0, 2.0]), 2) == 2


def test_sum_squared_residuals_matches_brute_force(sample):
    loss, weights = sample
    expected = ((weights * (loss - 0.7)) ** 2).sum()
    assert sum_squared_residuals(compute_loss_sums(loss, weights), 0.7) == pytest.approx(expected)


def test_weighted_mean_test_matches_brute_force(sample):
    loss, weights = sample
    test = WeightedMeanTest.from_sample(compute_loss_sums(loss, weights), loss, weights)
    mean = np.average(loss, weights=weights)
    residuals = weights * (loss - mean)
    max_fractions = 1 / (test.martingale.get_weight_at_risk(weights[:100]) * mean)
    other_variance = max((residuals[100:] ** 2).sum(), loss.var() * (weights[100:] ** 2).sum())
    log_capitals = []
    for fraction in test.martingale.bet_fractions:
        returns = 1 + np.where(residuals[:100] > 0, np.minimum(fraction, max_fractions), fraction) * residuals[:100]
        other_fraction = fraction * weights[:100].sum() / weights[100:].sum()
        other_log_return = -other_fraction * residuals[100:].sum() - other_fraction**2 * other_variance / 2
        if (returns > 0).all():
            log_capitals.append(np.log(returns).sum() + other_log_return)
    log_p_value = test.compute_log_p_value(test.compute_sums(loss[:100], weights[:100]))
    assert log_p_value == pytest.approx(-max(log_capitals), rel=1e-4)
    assert log_p_value < np.log(0.05)
    assert test.compute_log_p_value(test.compute_sums(loss[100:], weights[100:])) == 0
