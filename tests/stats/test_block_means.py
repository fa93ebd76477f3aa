import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

from whywhere.stats.block_means import (
    BlockMean,
    compute_block_sums,
    compute_increase_p_value,
    count_block_rows,
    subtract_block_sums,
)


@pytest.fixture
def sample():
    """Values, weights and group codes."""
    rng = np.random.default_rng(0)
    return rng.exponential(size=200), rng.lognormal(size=200), rng.integers(25, size=200)


def test_block_mean_matches_statsmodels_clustered_error(sample):
    values, weights, groups = sample
    expected = sm.WLS(values, np.ones(200), weights).fit(cov_type="cluster", cov_kwds={"groups": groups})
    mean = BlockMean.from_sums(compute_block_sums(values, weights, groups))
    group_weights = np.bincount(groups, weights)
    assert (mean.value, mean.variance, mean.row_count) == pytest.approx((expected.params[0], expected.bse[0] ** 2, 200))
    assert mean.effective_row_count == pytest.approx(weights.sum() ** 2 / (weights**2).sum())
    assert mean.effective_block_count == pytest.approx(group_weights.sum() ** 2 / (group_weights**2).sum())


def test_block_sums_add_over_partitions(sample):
    first, second = (compute_block_sums(*(column[part] for column in sample)) for part in (slice(70), slice(70, None)))
    np.testing.assert_allclose(first + second, compute_block_sums(*sample))
    assert count_block_rows(first) == 70


def test_informative_mask_limits_sample_size(sample):
    mean = BlockMean.from_sums(compute_block_sums(sample[0], None, np.arange(200), np.arange(200) < 8))
    assert (mean.value, mean.effective_row_count, mean.effective_block_count) == pytest.approx((sample[0].mean(), 8, 8))


@pytest.mark.parametrize(("row_count", "is_estimated"), [(0, False), (4, False), (5, True)])
def test_block_mean_requires_five_blocks(row_count, is_estimated):
    sums = compute_block_sums(np.ones(row_count), None, np.arange(row_count))
    assert (BlockMean.from_sums(sums) is not None) == is_estimated


def test_subtract_block_sums_equals_sums_of_differences(sample):
    values, weights, groups = sample
    difference = subtract_block_sums(compute_block_sums(values**2, weights, groups), compute_block_sums(*sample))
    np.testing.assert_allclose(difference, compute_block_sums(values**2 - values, weights, groups))


@pytest.mark.parametrize("step", [1, -1])
def test_increase_p_value_uses_larger_variance_and_smaller_sample(step):
    rng = np.random.default_rng(0)
    samples = [rng.normal(size=12), 3 * rng.normal(size=40)][::step]
    means = [BlockMean.from_sums(compute_block_sums(values, None, np.arange(len(values)))) for values in samples]
    error = max(values.std(ddof=1) for values in samples) * np.sqrt(1 / 12 + 1 / 40)
    assert compute_increase_p_value(*means, 2.0) == pytest.approx(stats.t.sf(2 / error, 11))
