"""Seeded sampling of row indices."""

import numpy as np

from whywhere.stats.arrays import Array, BoolArray, IndexArray


def sample_indices(row_count: int, max_rows: int, seed: int = 0) -> IndexArray:
    """Return `max_rows` sorted indices drawn without replacement, or all indices if `row_count` is no larger."""
    if row_count <= max_rows:
        return np.arange(row_count)
    return np.sort(np.random.default_rng(seed).choice(row_count, max_rows, replace=False))


def shuffle_indices(row_count: int, seed: int = 0) -> IndexArray:
    """Return the indices from 0 to `row_count` - 1 in random order."""
    return np.random.default_rng(seed).permutation(row_count)


def sample_group_mask(groups: Array, fraction: float, seed: int = 0) -> BoolArray:
    """Return a row mask that selects each whole group with probability `fraction`. `groups` are codes from 0."""
    return np.random.default_rng(seed).random(groups.max() + 1)[groups] < fraction


def sample_one_per_group(groups: Array, seed: int = 0) -> IndexArray:
    """Return the sorted indices of one random row from each of `groups`."""
    order = shuffle_indices(len(groups), seed)
    return np.sort(order[np.unique(groups[order], return_index=True)[1]])
