"""Sample weights, where None stands for a weight of one in every row."""

import numpy as np

from whywhere.errors import InputError
from whywhere.stats.arrays import Array


def fill_weights(weights: Array | None, row_count: int) -> Array:
    """Return `weights`, or `row_count` ones if it is None."""
    return np.ones(row_count) if weights is None else weights


def normalize_weights(weights: Array | None, row_count: int) -> Array:
    """Return `weights` scaled to a mean of one, or `row_count` ones if it is None."""
    return np.ones(row_count) if weights is None else weights / weights.mean()


def validate_weights(weights: Array) -> None:
    """Raise InputError unless all `weights` are finite and at least zero."""
    if not (np.isfinite(weights).all() and (weights >= 0).all()):
        raise InputError("`weights` has negative, missing or infinite values; pass a number, zero or more, a row")
