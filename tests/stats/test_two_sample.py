import numpy as np
import pytest
from scipy import stats

from whywhere.stats.two_sample import compute_chi_squared_p_value, compute_fisher_p_value, compute_ks_p_value


@pytest.mark.parametrize("step", [1, -1])
def test_ks_p_value_matches_scipy(step):
    counts = np.array([[30, 50, 20, 10], [30, 70, 60, 40]])[::step]
    statistic = stats.ks_2samp(*(np.repeat(np.arange(4), row) for row in counts)).statistic
    assert compute_ks_p_value(counts) == pytest.approx(stats.kstwobign.sf(statistic * np.sqrt(110 * 200 / 310)))


def test_ks_p_value_of_empty_sample_is_one():
    assert compute_ks_p_value(np.array([[3, 4], [0, 0]])) == 1


@pytest.mark.parametrize(
    ("counts", "pooled"),
    [
        ([[50, 30, 20, 0], [70, 80, 25, 0]], [[50, 30, 20], [70, 80, 25]]),
        ([[50, 30, 4, 3, 0], [40, 45, 2, 3, 4]], [[50, 30, 7], [40, 45, 9]]),
        ([[50, 30, 1, 0], [40, 45, 1, 2]], [[50, 30], [40, 45]]),
        ([[50, 30, 6, 0], [40, 45, 0, 20]], [[50, 30, 6], [40, 45, 20]]),
    ],
    ids=["no rare level", "rare levels pooled", "small pool dropped", "unseen levels pooled"],
)
def test_chi_squared_p_value_matches_scipy_on_pooled_table(counts, pooled):
    expected = stats.chi2_contingency(pooled, lambda_="cressie-read").pvalue
    assert compute_chi_squared_p_value(np.array(counts)) == pytest.approx(expected)


def test_chi_squared_p_value_of_one_level_is_one():
    assert compute_chi_squared_p_value(np.array([[50, 0], [70, 0]])) == 1


def test_fisher_p_value_matches_scipy():
    expected = stats.fisher_exact([[12, 28], [15, 85]], alternative="greater").pvalue
    assert compute_fisher_p_value(12, 40, 15, 100) == pytest.approx(expected)
    assert compute_fisher_p_value(15, 100, 12, 40) == 1
