import math

import numpy as np
import pytest
from scipy import stats
from scipy.special import rel_entr

from whywhere.stats.tail_bounds import (
    CHERNOFF_PARAMETERS,
    compute_bernoulli_log_tail,
    compute_chernoff_log_tail,
    compute_cumulants,
    compute_hypergeometric_log_tail,
    compute_log_binomial,
    compute_mean_log_tail,
)


def test_log_binomial_matches_exact_coefficient():
    assert compute_log_binomial(50, 17) == pytest.approx(math.log(math.comb(50, 17)))


@pytest.mark.parametrize("event_count", [41, 60, 200])
def test_hypergeometric_log_tail_matches_scipy_above_mean(event_count):
    expected = stats.hypergeom.logsf(event_count - 1, 1_500, 300, 200)
    assert compute_hypergeometric_log_tail(event_count, 200, 300, 1_500) == pytest.approx(expected)


def test_hypergeometric_log_tail_is_zero_at_mean():
    assert compute_hypergeometric_log_tail(40, 200, 300, 1_500) == 0


def test_cumulants_match_brute_force():
    draws = np.array([-1.0, -1, -1, 0.5, 2, 2])
    expected = [np.log(np.exp(parameter * draws).mean()) for parameter in CHERNOFF_PARAMETERS]
    np.testing.assert_allclose(compute_cumulants(*np.unique(draws, return_counts=True)), expected, atol=1e-12)


def test_chernoff_log_tail_matches_gaussian_bound():
    cumulants = 100 * CHERNOFF_PARAMETERS**2 / 2
    assert compute_chernoff_log_tail(30, cumulants) == pytest.approx(-(3**2) / 2, rel=0.003)
    assert compute_chernoff_log_tail(-30, cumulants) == 0


def test_bernoulli_log_tail_matches_relative_entropy_and_bounds_binomial():
    log_tail = compute_bernoulli_log_tail(35, np.array([60.0, 40.0]), np.array([0.2, 0.2]))
    assert log_tail == pytest.approx(-100 * rel_entr([0.35, 0.65], [0.2, 0.8]).sum(), rel=0.003)
    assert log_tail > stats.binom.logsf(34, 100, 0.2)


@pytest.mark.parametrize(("total", "skew", "expected"), [(30, 0, -4.5), (30, 2, -4.5 / 2.2), (-30, 0, 0)])
def test_mean_log_tail_follows_bernstein_form(total, skew, expected):
    assert compute_mean_log_tail(total, 100, 25, skew) == pytest.approx(expected)
