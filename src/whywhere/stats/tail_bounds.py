"""Upper-tail probabilities of sums over a fixed set of rows, as logarithms, because the probabilities underflow."""

import math

import numpy as np

from whywhere.stats.arrays import FloatArray

CHERNOFF_PARAMETERS = np.geomspace(1e-4, 30, 160)  # each gives a valid bound, so a grid costs only a little power


def compute_log_binomial(n: float, k: float) -> float:
    """Return the logarithm of the binomial coefficient `n` choose `k`."""
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def compute_hypergeometric_log_tail(event_count: int, draw_count: int, total_events: int, row_count: int) -> float:
    """Return the log probability of at least `event_count` events in `draw_count` draws without replacement.

    The population has `total_events` events in `row_count` rows. The result is exact above the mean, and 0 otherwise.
    SciPy's `hypergeom.logsf` sums every term in Python, which on a million rows takes longer than the search.
    """
    if event_count * row_count <= draw_count * total_events:
        return 0.0
    log_first_term = (
        compute_log_binomial(total_events, event_count)
        + compute_log_binomial(row_count - total_events, draw_count - event_count)
        - compute_log_binomial(row_count, draw_count)
    )
    max_count = event_count + 50 + 6 * math.isqrt(draw_count)  # terms beyond 12 standard deviations are negligible
    k = np.arange(event_count, min(draw_count, total_events, max_count), dtype=np.float64)
    ratios = (total_events - k) * (draw_count - k) / ((k + 1) * (row_count - total_events - draw_count + k + 1))
    return min(log_first_term + math.log1p(np.cumprod(ratios).sum()), 0.0)


def compute_cumulants(values: FloatArray, counts: FloatArray) -> FloatArray:
    """Return the cumulant generating function, at `CHERNOFF_PARAMETERS`, of one draw from `values` with `counts`."""
    max_value = values.max()
    moments = np.exp(np.outer(CHERNOFF_PARAMETERS, values - max_value)) @ counts / counts.sum()
    return CHERNOFF_PARAMETERS * max_value + np.log(moments)


def compute_chernoff_log_tail(total: float, summed_cumulants: FloatArray) -> float:
    """Return the log Chernoff bound on a sum of at least `total`. Hoeffding showed it to hold without replacement."""
    return min(float(np.min(summed_cumulants - CHERNOFF_PARAMETERS * total)), 0.0)


def compute_bernoulli_log_tail(event_count: float, counts: FloatArray, probabilities: FloatArray) -> float:
    """Return the log Chernoff bound on at least `event_count` events, from groups of independent Bernoulli trials.

    `counts` and `probabilities` are each group's size and mean probability. The cumulant is concave in the
    probability, so the bound holds for the group's mean in place of its members' probabilities.
    """
    cumulants = np.log1p(np.outer(np.expm1(CHERNOFF_PARAMETERS), probabilities))
    return compute_chernoff_log_tail(event_count, cumulants @ counts)


def compute_mean_log_tail(total: float, sum_of_squares: float, row_count: float, skew: float) -> float:
    """Return the approximate log tail of a self-normalized sum of centered values, in Bernstein's form.

    A sample that lacks the long tail has both a shifted mean and a small variance; `skew` allows for that.
    """
    if total <= 0 or sum_of_squares <= 0:
        return 0.0
    z = total / math.sqrt(sum_of_squares)
    return -z * z / 2 / (1 + skew * z / math.sqrt(row_count))
