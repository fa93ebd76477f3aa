"""Known answers for the statistics behind the detection of leaks and duplicates."""

from itertools import combinations

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import balanced_accuracy_score

from whywhere.data.duplicates import _compute_match_probability
from whywhere.data.leakage import _compute_squared_spearman, _score_classification


def test_squared_spearman_equals_scipy_with_ties(rng):
    x = rng.integers(12, size=200)
    y = (x + rng.normal(0, 3, 200)).round()
    assert _compute_squared_spearman(x, y) == pytest.approx(stats.spearmanr(x, y).statistic ** 2)


def test_match_probability_equals_fraction_of_equal_pairs(rng):
    values = rng.integers(5, size=40).astype(np.uint64)
    expected = np.mean([first == second for first, second in combinations(values, 2)])
    assert _compute_match_probability(values) == pytest.approx(expected)


def test_classification_score_equals_leave_one_out_balanced_accuracy(rng):
    y = rng.choice(3, 300, p=[0.6, 0.3, 0.1])
    groups = np.where(rng.random(300) < 0.8, y, rng.integers(6, size=300))
    sizes = np.bincount(y)
    predicted = np.array(
        [
            np.argmax(np.bincount(y[(groups == groups[index]) & (np.arange(300) != index)], minlength=3) / sizes)
            for index in range(300)
        ]
    )
    expected = balanced_accuracy_score(y, predicted, adjusted=True)
    assert _score_classification(groups, y, min_score=0) == pytest.approx(expected)

    standard_error = np.sqrt((np.bincount(y, predicted != y) / sizes**2).sum()) / 2  # of Poisson error counts
    assert _score_classification(groups, y, expected - 1.01 * standard_error) is not None
    assert _score_classification(groups, y, expected - 0.99 * standard_error) is None
