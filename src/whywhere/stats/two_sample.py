"""Tests of whether two independent samples have the same distribution, from their counts."""

import math

import numpy as np

from whywhere.stats.arrays import Array
from whywhere.stats.tail_bounds import compute_hypergeometric_log_tail

MIN_EXPECTED_COUNT = 5  # rows in a cell of the chi-squared test (Cochran's rule); rarer levels are pooled


def compute_ks_p_value(counts: Array) -> float:
    """Return the asymptotic Kolmogorov-Smirnov p-value of `counts`, of shape (2, bin_count) with ordered bins."""
    from scipy.special import kolmogorov

    sizes = counts.sum(axis=1)
    if not sizes.all():
        return 1.0
    first_cdf, second_cdf = counts.cumsum(axis=1) / sizes[:, None]
    return float(kolmogorov(np.abs(second_cdf - first_cdf).max() * math.sqrt(sizes.prod() / sizes.sum())))


def compute_chi_squared_p_value(counts: Array) -> float:
    """Return the Cressie-Read p-value of `counts`, of shape (2, level_count), after pooling the rare levels.

    The last column counts the levels that the first sample lacks. It is always pooled, because those levels are the
    counterpart of the ones that the first sample has only once.
    """
    from scipy.stats import chi2_contingency

    expected = counts.sum(axis=0) * counts.sum(axis=1).min() / counts.sum()
    is_rare = expected < MIN_EXPECTED_COUNT
    is_rare[-1] = True
    cells = counts[:, ~is_rare]
    if expected[is_rare].sum() >= MIN_EXPECTED_COUNT:
        cells = np.column_stack([cells, counts[:, is_rare].sum(axis=1)])
    if cells.shape[1] < 2 or not cells.sum(axis=1).all():
        return 1.0
    return float(chi2_contingency(cells, lambda_="cressie-read").pvalue)


def compute_fisher_p_value(event_count: int, row_count: int, other_event_count: int, other_row_count: int) -> float:
    """Return the one-sided p-value of Fisher's exact test that the first event rate is the higher; 1 if it is not."""
    return math.exp(
        compute_hypergeometric_log_tail(
            event_count, row_count, event_count + other_event_count, row_count + other_row_count
        )
    )
