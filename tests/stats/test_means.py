import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn import metrics

from whywhere.stats.means import (
    compute_auc_by_row,
    compute_difference_z_score,
    compute_effective_sample_size,
    compute_quantile,
    compute_z_score,
    estimate_mean,
)


def test_auc_standard_error_matches_repeated_samples():
    rng = np.random.default_rng(0)
    samples = [(positive := rng.random(400) < 0.3, positive + rng.normal(size=400)) for _ in range(400)]
    by_row = [compute_auc_by_row(*sample) for sample in samples]
    assert by_row[0].mean() == pytest.approx(metrics.roc_auc_score(*samples[0]))
    expected_error = np.std([values.mean() for values in by_row])
    assert np.mean([values.std() / 20 for values in by_row]) == pytest.approx(expected_error, rel=0.1)


@pytest.fixture
def sample():
    """Values, weights, and group codes with gaps."""
    rng = np.random.default_rng(0)
    return rng.exponential(size=60) - 0.7, rng.lognormal(size=60), 2 * rng.integers(12, size=60)


def test_estimate_mean_matches_scipy_without_weights(sample):
    values = sample[0]
    assert estimate_mean(values) == pytest.approx((values.mean(), stats.sem(values)))
    assert compute_z_score(values) == pytest.approx(stats.ttest_1samp(values, 0).statistic)


@pytest.mark.parametrize("is_clustered", [False, True])
def test_estimate_mean_matches_statsmodels_sandwich(sample, is_clustered):
    values, weights, groups = sample
    options = {"cov_type": "cluster", "cov_kwds": {"groups": groups}} if is_clustered else {"cov_type": "HC1"}
    expected = sm.WLS(values, np.ones(60), weights).fit(**options)
    arguments = (values, weights, groups if is_clustered else None)
    assert estimate_mean(*arguments) == pytest.approx((expected.params[0], expected.bse[0]))
    assert compute_z_score(*arguments) == pytest.approx(expected.tvalues[0])


def test_estimate_mean_of_one_group_has_infinite_error():
    assert estimate_mean([1.0, 3.0], groups=np.array([4, 4])) == (2.0, np.inf)


@pytest.mark.parametrize(("values", "expected"), [([5], 0), ([0, 0], 0), ([2, 2], np.inf), ([-2, -2], -np.inf)])
def test_z_score_of_degenerate_sample(values, expected):
    assert compute_z_score(values) == expected


def test_difference_z_score_matches_welch_statistic(sample):
    values, weights, _ = sample
    first, second = values[:20], 3 * values[20:]
    expected = stats.ttest_ind(first, second, equal_var=False).statistic
    assert compute_difference_z_score(first, second) == pytest.approx(expected)
    assert compute_difference_z_score(first[:1], second) == 0
    fits = [
        sm.WLS(y, np.ones(len(y)), w).fit(cov_type="HC1") for y, w in ((first, weights[:20]), (second, weights[20:]))
    ]
    expected = (fits[0].params[0] - fits[1].params[0]) / np.hypot(fits[0].bse[0], fits[1].bse[0])
    assert compute_difference_z_score(first, second, weights[:20], weights[20:]) == pytest.approx(expected)


def test_effective_sample_size_matches_design_effect(sample):
    weights = sample[1]
    assert compute_effective_sample_size(weights) == pytest.approx(60 / (1 + stats.variation(weights) ** 2))


def test_weighted_quantile_matches_repeated_rows(sample):
    values, counts = sample[0], sample[2] + 1
    repeated = np.sort(np.repeat(values, counts))
    fractions = np.array([0.101, 0.503, 0.907])
    expected = repeated[np.ceil(fractions * len(repeated)).astype(int) - 1]
    np.testing.assert_array_equal(compute_quantile(values, fractions, counts), expected)


def test_auc_by_row_matches_delong_by_brute_force():
    rng = np.random.default_rng(0)
    is_positive = rng.random(80) < 0.3
    scores = (is_positive + rng.normal(size=80)).round(1)
    wins = (np.sign(scores[is_positive, None] - scores[~is_positive]) + 1) / 2
    variance = wins.mean(axis=1).var() / wins.shape[0] + wins.mean(axis=0).var() / wins.shape[1]
    values = compute_auc_by_row(is_positive, scores)
    assert values.mean() == pytest.approx(wins.mean())
    assert values.var() / 80 == pytest.approx(variance)
