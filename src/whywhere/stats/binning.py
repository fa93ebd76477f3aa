"""Equal-frequency binning."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from whywhere.stats.arrays import Array, IndexArray


def compute_quantile_edges(
    values: Array,
    bin_count: int,
    weights: Array | None = None,
    *,
    method: Literal["linear", "lower", "inverted_cdf"] = "linear",
) -> Array:
    """Return the distinct inner edges of `bin_count` equal-frequency bins of `values`, which must have no NaN.

    `method` is that of `numpy.quantile`; `weights` require "inverted_cdf".
    """
    return np.unique(np.quantile(values, np.arange(1, bin_count) / bin_count, weights=weights, method=method))


def assign_bins(values: Array, edges: ArrayLike) -> IndexArray:
    """Return each value's bin: 0 for NaN, then 1 to len(`edges`) + 1. Each bin includes its upper edge."""
    return np.where(np.isnan(values), 0, 1 + np.searchsorted(edges, values))
