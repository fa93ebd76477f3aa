"""Detection of repeated identifiers: the patient, customer or machine to which several rows belong."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from whywhere.data.duplicates import MIN_DUPLICATE_FRACTION, assign_duplicate_ids, mark_first_occurrences
from whywhere.data.name_patterns import (
    CATEGORY_NAME,
    ID_NAME,
    INDIVIDUAL_NAME,
    QUANTITY_WORDS,
    RANK_WORDS,
    TIME_WORDS,
    contains_word,
    matches_name,
    split_name,
)
from whywhere.data.screening import is_integer_valued
from whywhere.io.column_types import get_column_kind, to_float_array
from whywhere.stats.arrays import FloatArray, IndexArray
from whywhere.stats.sampling import sample_indices, shuffle_indices

MIN_INDIVIDUAL_COUNT = 6  # suffices for a split, if the column name is unambiguous
MIN_GROUP_COUNT = 20
MAX_MEAN_GROUP_SIZE = 100  # larger groups are the levels of a category, unless their number exceeds their size
MAX_SAMPLE_ROW_COUNT = 20_000
MAX_SAMPLE_CELL_COUNT = 2_000_000
MAX_ATTRIBUTE_COUNT = 20  # numeric columns that are tested for being constant within groups
MIN_DIFFERING_PAIR_COUNT = 10  # an attribute must differ between this many consecutive groups
MAX_MISMATCH_FRACTION = 0.02  # of the pairs of rows from one group, in which an attribute may differ
EMAIL_OR_UUID = re.compile(r"[^@\s]+@[^@\s]+\.\w+|[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)


def find_repeated_identifiers(
    frame: pd.DataFrame, known_identifiers: Collection[str], id_column: str | None
) -> list[str]:
    """Return the columns whose name or values indicate a repeated identifier, best grouping column first.

    `known_identifiers` were screened out for being nearly unique, and `id_column` is the value of --id.
    """
    sort_keys = {}
    for name, column in frame.items():
        if name != id_column and split_name(name) == ["subject"] and not _has_digits(column):
            continue  # the subject of a lesson or a letter
        is_individual = name == id_column or matches_name(name, INDIVIDUAL_NAME) or has_personal_identifiers(column)
        has_id_name = matches_name(name, ID_NAME) and not _has_recurring_name(name)
        if not (is_individual or has_id_name or name in known_identifiers) or not _is_discrete(column):
            continue
        sizes = _count_group_sizes(column)
        repeat_count = sizes.sum() - len(sizes)
        if not repeat_count or sizes.max() > len(column) / 2:
            continue
        if is_individual:
            is_identifier = len(sizes) >= MIN_GROUP_COUNT or (
                len(sizes) >= MIN_INDIVIDUAL_COUNT and _has_digits(column) and sizes.max() <= sizes.sum() / 4
            )
        else:
            is_identifier = _are_many_small_groups(sizes) and (
                has_id_name or repeat_count >= MIN_DUPLICATE_FRACTION * len(column)
            )
        if is_identifier:
            sort_keys[name] = (not is_individual, len(sizes))
    return sorted(sort_keys, key=sort_keys.__getitem__)


def find_unnamed_identifier(features: pd.DataFrame, target: pd.Series, excluded: Collection[str]) -> str | None:
    """Return a column outside `excluded` whose values each group the rows of one entity, whatever its name.

    Such rows form numbered blocks, or share `target` or a measurement that neighbouring values do not share. A column
    of assigned codes is preferred.
    """
    max_rows = min(MAX_SAMPLE_ROW_COUNT, max(MAX_SAMPLE_CELL_COUNT // features.shape[1], 2_000))
    indices = sample_indices(len(features), max_rows)
    indices = indices[shuffle_indices(len(indices))]  # so that the two rows of a pair are not adjacent in time
    indices = indices[mark_first_occurrences(assign_duplicate_ids(features.iloc[indices]))]
    sample = features.iloc[indices]
    target_ranks = _rank_values(target.iloc[indices])
    numeric_names = [name for name, column in sample.items() if get_column_kind(column) == "numeric"]
    attributes = [_rank_values(sample[name]) for name in numeric_names[:MAX_ATTRIBUTE_COUNT]]
    attribute_table = np.array(attributes, np.float32).reshape(-1, len(sample)).T.copy()
    fallback = None
    for name, column in sample.items():
        if name in excluded or _has_recurring_name(name) or get_column_kind(column) == "date":
            continue
        first, second = _select_row_pairs(column)
        if len(first) < MIN_GROUP_COUNT:
            continue
        mismatch_counts = (attribute_table[first] != attribute_table[second]).sum(axis=0)
        shares_target = _is_group_attribute(target_ranks, first, second)
        shares_measurement = any(
            len(np.unique(attributes[index][first])) > len(first) / 2
            and _is_group_attribute(attributes[index], first, second)
            for index in np.flatnonzero(mismatch_counts <= MAX_MISMATCH_FRACTION * len(first))
            if numeric_names[index] != name
        )
        if not (shares_target or shares_measurement or _has_numbered_blocks(features[name])):
            continue
        sizes = _count_group_sizes(features[name])
        if _are_many_small_groups(sizes) and np.median(sizes) > 1 and sizes.max() <= len(features) / 10:
            if has_assigned_codes(features[name]):
                return name
            if shares_target and fallback is None:
                fallback = name
    return fallback


def has_assigned_codes(column: pd.Series) -> bool:
    """Return whether `column` has text with digits, or integers that are sorted or nearly consecutive."""
    if get_column_kind(column) == "categorical":
        return _has_digits(column)
    if not _is_discrete(column) or contains_word(column.name, QUANTITY_WORDS, RANK_WORDS):
        return False
    numbers = to_float_array(column.dropna())
    return bool((numbers[1:] >= numbers[:-1]).all() or np.ptp(numbers) < 1.1 * len(pd.unique(numbers)))


def has_personal_identifiers(column: pd.Series) -> bool:
    """Return whether most values of `column` are e-mail addresses or UUIDs."""
    if get_column_kind(column) != "categorical":
        return False
    texts = _sample_distinct_texts(column)
    return sum(bool(EMAIL_OR_UUID.fullmatch(text)) for text in texts) > len(texts) / 2


def _has_recurring_name(name: str) -> bool:
    """Return whether `name` denotes a category or a time, whose values repeat without identifying an entity."""
    return matches_name(name, CATEGORY_NAME) or contains_word(name, TIME_WORDS)


def _sample_distinct_texts(column: pd.Series) -> list[str]:
    return [str(value) for value in pd.factorize(column.iloc[:: len(column) // 500 + 1])[1][:50]]


def _has_digits(column: pd.Series) -> bool:
    texts = _sample_distinct_texts(column)
    return sum(bool(re.search(r"\d|@", text)) for text in texts) > 0.9 * len(texts)


def _is_discrete(column: pd.Series) -> bool:
    kind = get_column_kind(column)
    return kind == "categorical" or (kind == "numeric" and is_integer_valued(column.dropna()))


def _count_group_sizes(column: pd.Series) -> IndexArray:
    codes = pd.factorize(column)[0]
    return np.bincount(codes[codes >= 0])


def _are_many_small_groups(sizes: IndexArray) -> bool:
    return len(sizes) >= MIN_GROUP_COUNT and float(sizes.mean()) <= max(MAX_MEAN_GROUP_SIZE, len(sizes))


def _has_numbered_blocks(column: pd.Series) -> bool:
    """Return whether `column` reads 1, 1, 2, 2, ... in blocks of similar size, or of equal size if it skips numbers."""
    if get_column_kind(column) != "numeric":
        return False
    steps = np.diff(to_float_array(column))
    if not (steps >= 0).all():
        return False
    sizes = _count_group_sizes(column)
    is_consecutive = column.iloc[0] <= 1 and steps.max() == 1 and sizes.max() <= 1.5 * np.median(sizes)
    return bool(is_consecutive or not np.ptp(sizes))


def _select_row_pairs(column: pd.Series) -> tuple[IndexArray, IndexArray]:
    """Return the indices of the first and the second row of each repeated value, sorted by value."""
    codes = pd.factorize(column, sort=True)[0].astype(np.int16)  # wide enough for a sample, and sorted by radix
    sizes = np.bincount(codes + 1)
    starts = sizes.cumsum()[:-1][sizes[1:] > 1]
    order = np.argsort(codes, kind="stable") if len(starts) else starts
    return order[starts], order[starts + 1]


def _rank_values(column: pd.Series) -> FloatArray:
    return pd.Series(pd.factorize(column, sort=True)[0]).rank().to_numpy()


def _is_group_attribute(ranks: FloatArray, first: IndexArray, second: IndexArray) -> bool:
    """Return whether `ranks` is equal within each pair of rows, but not autocorrelated from one pair to the next."""
    steps = np.diff(ranks[first])
    is_unordered = np.count_nonzero(steps) >= MIN_DIFFERING_PAIR_COUNT and np.mean(steps**2) >= ranks[first].var()
    return bool(is_unordered and np.mean(ranks[first] != ranks[second]) <= MAX_MISMATCH_FRACTION * np.mean(steps != 0))
