"""Detection of duplicated records, as distinct from different records whose features collide by chance.

A pattern is one distinct combination of feature values.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from whywhere.stats.arrays import BoolArray, FloatArray, IndexArray
from whywhere.stats.sampling import shuffle_indices

MIN_DUPLICATE_FRACTION = 0.02  # fewer repeats are treated as duplicates without a test, and are not reported
MIN_BATCH_ROW_COUNT = 10  # a pattern with this many rows is tested individually
MAX_RECORD_FRACTION = 0.05  # a pattern with more of the rows may be a default value and not a record
MIN_PATTERN_COUNT = 30  # fewer patterns may be the design points of an experiment
MIN_CELL_ROW_COUNT = 20  # with this many rows per pattern, the patterns are the cells of a contingency table
MAX_COLLISION_RATIO = 8  # duplicates exceed this multiple of the repeats that are expected by chance
MAX_SAMPLE_PATTERN_COUNT = 50_000


def assign_duplicate_ids(features: pd.DataFrame) -> IndexArray:
    """Return row ids from 0, in order of appearance. Duplicates share an id; chance collisions do not."""
    ids = _assign_pattern_ids(features)
    sizes = np.bincount(ids)
    if len(sizes) >= (1 - MIN_DUPLICATE_FRACTION) * len(ids):
        return ids
    are_chance = _are_chance_collisions(features, ids, sizes)
    is_collision = (sizes > max(MAX_RECORD_FRACTION * len(ids), MIN_BATCH_ROW_COUNT)) | are_chance
    candidates = np.flatnonzero(is_collision & (sizes >= MIN_BATCH_ROW_COUNT))
    if len(candidates) and len(sizes) >= MIN_PATTERN_COUNT and (features.shape[1] > 2 or not are_chance):
        is_collision[candidates] = ~_mark_duplicate_batches(features[mark_first_occurrences(ids)], sizes, candidates)
    return pd.factorize(np.where(is_collision[ids], -1 - np.arange(len(ids)), ids))[0]


def mark_first_occurrences(ids: IndexArray) -> BoolArray:
    """Return a mask of the first row of each id. `ids` must be numbered in order of appearance."""
    return np.diff(np.maximum.accumulate(ids), prepend=-1) > 0


def count_duplicates(ids: IndexArray) -> int:
    """Count the rows that repeat an earlier one, from the result of `assign_duplicate_ids`."""
    return len(ids) - int(ids.max()) - 1


def _assign_pattern_ids(features: pd.DataFrame) -> IndexArray:
    """Give equal rows equal ids, by a 64-bit hash. Rows that are unique in the first columns skip the other columns."""
    hashes = np.zeros(len(features), dtype=np.uint64)
    unresolved = np.arange(len(features))
    for index in range(features.shape[1]):
        column = features.iloc[:, index] if len(unresolved) == len(hashes) else features.iloc[unresolved, index]
        hashes[unresolved] += _hash_column(column, index)
        if index in (3, 7, 15, 31):
            unresolved = unresolved[pd.Series(hashes[unresolved]).duplicated(keep=False).to_numpy()]
            if not len(unresolved):
                break
    return pd.factorize(hashes)[0]


def _hash_column(column: pd.Series, column_index: int) -> NDArray[np.uint64]:
    """Hash each value, salted with `column_index` so that a row's hash can be the sum over its columns."""
    if column.dtype.kind == "f":
        numbers = column.to_numpy(dtype=np.float64, na_value=np.nan)
        bits = np.where(np.isnan(numbers), np.nan, numbers + 0.0).view(np.uint64)  # canonical NaN and zero
    else:
        bits = pd.factorize(column)[0].astype(np.uint64)
    return pd.util.hash_array(bits ^ pd.util.hash_array(np.array([column_index + 1])))


def _are_chance_collisions(features: pd.DataFrame, ids: IndexArray, sizes: IndexArray) -> bool:
    """Return whether chance explains the number of repeated patterns.

    Where rows collide by chance, many more match in all columns but one. The count of those near matches gives the
    expected number of collisions, without assuming that the columns are independent.
    """
    if len(ids) >= MIN_CELL_ROW_COUNT * len(sizes):
        return True
    sample = np.flatnonzero(mark_first_occurrences(ids))[shuffle_indices(len(sizes))[:MAX_SAMPLE_PATTERN_COUNT]]
    column_hashes = [_hash_column(column, index) for index, (_, column) in enumerate(features.iloc[sample].items())]
    column_hashes = [hashes for hashes in column_hashes if (hashes != hashes[0]).any()]
    if len(column_hashes) < 2:
        return True
    row_hashes = np.sum(column_hashes, axis=0)
    collision_probability = max(
        _compute_match_probability(np.subtract(row_hashes, hashes)) * probability / (1 - probability)
        for hashes, probability in zip(column_hashes, map(_compute_match_probability, column_hashes), strict=True)
    )
    return bool((sizes > 1).sum() <= MAX_COLLISION_RATIO * collision_probability * len(sizes) ** 2 / 2)


def _mark_duplicate_batches(patterns: pd.DataFrame, sizes: IndexArray, candidates: IndexArray) -> BoolArray:
    """Mark the `candidates` that have far more rows than their near matches predict, and are not mostly blank."""
    row_hashes = sum(_hash_column(column, index) for index, (_, column) in enumerate(patterns.items()))
    observed = sizes[candidates]
    expected = np.zeros(len(candidates))
    for index, (_, column) in enumerate(patterns.items()):
        hashes = _hash_column(column, index)
        same_value_counts = _count_rows_by_hash(hashes, sizes)[candidates] - observed
        near_match_counts = _count_rows_by_hash(row_hashes - hashes, sizes)[candidates] - observed
        other_counts = sizes.sum() - observed - same_value_counts
        estimate = (near_match_counts + 1) * same_value_counts / other_counts.clip(min=1)
        expected = np.maximum(expected, np.where(other_counts > 0, estimate, 0))
    is_blank = [column.isna() | column.isin([0]) for _, column in patterns.iloc[candidates].items()]
    return (observed > MAX_COLLISION_RATIO * expected) & (np.mean(is_blank, axis=0) <= 0.5)


def _count_rows_by_hash(hashes: NDArray[np.uint64], sizes: IndexArray) -> FloatArray:
    """Return, for each pattern, the sum of `sizes` over the patterns with the same hash."""
    codes = pd.factorize(hashes)[0]
    return np.bincount(codes, sizes)[codes]


def _compute_match_probability(hashes: NDArray[np.uint64]) -> float:
    """Return the probability that two entries drawn without replacement are equal."""
    counts = np.bincount(pd.factorize(hashes)[0])
    return float(counts @ (counts - 1)) / (len(hashes) * (len(hashes) - 1))
