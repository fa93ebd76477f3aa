"""Adjustments of p-values that control the family-wise error rate under any dependence between the tests."""

import numpy as np
from numpy.typing import ArrayLike

from whywhere.stats.arrays import FloatArray


def adjust_bonferroni(p_value: float, test_count: float) -> float:
    """Return the Bonferroni-adjusted `p_value`. A test that gets a fraction f of alpha has `test_count` 1 / f."""
    return min(float(p_value * test_count), 1.0)


def adjust_holm(p_values: ArrayLike) -> FloatArray:
    """Return Holm's step-down adjustment of `p_values`, in their original order."""
    unadjusted = np.asarray(p_values, dtype=np.float64)
    order = np.argsort(unadjusted)
    adjusted = np.maximum.accumulate(unadjusted[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted[np.argsort(order)]
