"""The compiled kernels of count_kernels and scan_kernels, against NumPy and SciPy."""

import numpy as np
import pytest
from scipy import integrate

from whywhere.search.count_kernels import count_pairs
from whywhere.search.scan_kernels import ScanModel, compute_penalized_llr


def test_count_pairs_matches_bincount():
    rng = np.random.default_rng(3)
    row_count = 40_000
    codes = rng.integers(99, size=(2, row_count), dtype=np.uint16)
    coarse_bins = rng.integers(16, size=(2, 99), dtype=np.uint8)
    scores = rng.integers(-(2**15), 2**15, row_count, np.int32)
    weights = rng.integers(1, 2**15, row_count, np.int32)
    rows = np.arange(0, row_count, 2, dtype=np.uint32)
    grids = np.zeros((1, 2, 256), np.int64)
    count_pairs(rows, codes, scores, weights, coarse_bins, np.array([[0, 1]]), grids)
    cells = 16 * coarse_bins[0, codes[0, rows]].astype(int) + coarse_bins[1, codes[1, rows]]
    np.testing.assert_array_equal(grids[0], [np.bincount(cells, values[rows], 256) for values in (weights, scores)])


@pytest.mark.parametrize(("row_count", "discount"), [(50.0, 1.0), (320.0, 0.5)])
def test_penalized_llr_matches_integrated_quasi_likelihood(row_count, discount):
    model = ScanModel(2.0, 0.5, 1.0, 1.5, -0.2, 1000.0, 1000.0, 10.0, 600.0)
    mean_excess = 0.75
    integral, _ = integrate.quad(lambda t: (mean_excess - t) / (1 + 1.5 * t - 0.2 * t**2), 0, mean_excess)
    expected = discount * (row_count * integral / (1 - row_count / 1000) - 3)
    score = row_count * (2.0 + mean_excess / 0.5)
    assert compute_penalized_llr(row_count, row_count, score, 3.0, model) == pytest.approx(expected, rel=1e-3)
    assert compute_penalized_llr(row_count, row_count, row_count, 3.0, model) == -np.inf
