import numpy as np
import pandas as pd

from whywhere.stats.binning import assign_bins, compute_quantile_edges


def test_quantile_bins_match_pandas_qcut():
    values = np.random.default_rng(0).normal(size=101)
    codes, edges = pd.qcut(values, 4, labels=False, retbins=True)
    np.testing.assert_allclose(compute_quantile_edges(values, 4), edges[1:-1])
    np.testing.assert_array_equal(assign_bins(values, compute_quantile_edges(values, 4)), codes + 1)


def test_quantile_edges_are_distinct():
    assert compute_quantile_edges(np.array([0] * 9 + [1]), 4).tolist() == [0]


def test_quantile_edges_use_weights():
    edges = compute_quantile_edges(np.array([1, 2, 3, 4]), 2, np.array([1, 1, 1, 5]), method="inverted_cdf")
    assert edges.tolist() == [4]


def test_assign_bins_is_right_closed_and_separates_missing():
    assert assign_bins(np.array([np.nan, 0, 1, 1.5, 2, 9]), [1, 2]).tolist() == [0, 1, 1, 2, 2, 3]
