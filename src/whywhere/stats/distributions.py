"""Tail probabilities of the normal and Student's t distributions."""

import math

import numpy as np
from numpy.typing import ArrayLike

from whywhere.stats.arrays import FloatArray

Z_95 = 1.959963984540054  # the half-width of a 95% normal interval, in standard errors


def compute_normal_p_value(z_score: ArrayLike) -> FloatArray:
    """Return the two-sided p-value of each `z_score` under the standard normal distribution."""
    from scipy.special import ndtr

    return 2 * ndtr(-np.abs(z_score))


def compute_t_tail(estimate: float, variance: float, sample_size: float) -> float:
    """Return the one-sided p-value of `estimate` > 0, by Student's t with `sample_size` - 1 degrees of freedom."""
    from scipy.special import stdtr

    if variance > 0:
        return float(stdtr(sample_size - 1, -estimate / math.sqrt(variance)))
    return float(estimate <= 0)
