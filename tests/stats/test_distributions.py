import numpy as np
import pytest
from scipy import stats

from whywhere.stats.distributions import Z_95, compute_normal_p_value, compute_t_tail


def test_z_95_matches_scipy():
    assert stats.norm.ppf(0.975) == pytest.approx(Z_95, rel=1e-14)


def test_normal_p_value_is_two_sided():
    np.testing.assert_allclose(compute_normal_p_value([-2.5, 0, 1]), 2 * stats.norm.sf([2.5, 0, 1]))


@pytest.mark.parametrize("shift", [-0.5, 0.8])
def test_t_tail_matches_one_sample_t_test(shift):
    values = np.random.default_rng(0).normal(shift, size=7)
    expected = stats.ttest_1samp(values, 0, alternative="greater").pvalue
    assert compute_t_tail(values.mean(), stats.sem(values) ** 2, 7) == pytest.approx(expected)


@pytest.mark.parametrize(("estimate", "expected"), [(1, 0), (0, 1), (-1, 1)])
def test_t_tail_with_zero_variance(estimate, expected):
    assert compute_t_tail(estimate, 0, 10) == expected
