"""Detection of columns that are unusable as features: identifiers, row counters, free text, constant and empty ones."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from whywhere.data.duplicates import assign_duplicate_ids, mark_first_occurrences
from whywhere.data.name_patterns import (
    ID_NAME,
    INDIVIDUAL_NAME,
    RANK_WORDS,
    SERIAL_NAME,
    TIME_NAME,
    TIME_WORDS,
    contains_word,
    matches_name,
)
from whywhere.data.time_columns import are_timestamps, are_years
from whywhere.io.column_types import get_column_kind
from whywhere.stats.arrays import Array, BoolArray

EMPTY_REASON = "empty"
CONSTANT_REASON = "the same in every row"
COUNTER_REASON = "a row counter"
IDENTIFIER_REASON = "an identifier"

MIN_VALUE_COUNT = 10  # with fewer values, uniqueness is no evidence
MIN_SUPPORTED_DISTINCT_FRACTION = 0.5  # suffices when the name, or the length of the text, is evidence too
MIN_DISTINCT_FRACTION = 0.9
MIN_FREE_TEXT_WORD_COUNT = 4
MIN_EXPECTED_TIE_COUNT = 7  # a measurement with this many expected ties has none with probability 0.001
MIN_RANK_Z_SCORE = 4  # of the correlation with the target


def find_unusable_columns(
    features: pd.DataFrame, *, keep: Collection[str] = (), target: pd.Series | None = None
) -> dict[str, str]:
    """Map each unusable column outside `keep` to a reason, which contains no cell value.

    A row counter that correlates with `target` is a rank, and is usable.
    """
    is_original = _mark_original_rows(features)
    reasons = {
        name: _find_reason(str(name), column, is_original) for name, column in features.items() if name not in keep
    }
    return {
        name: reason
        for name, reason in reasons.items()
        if reason and not (reason == COUNTER_REASON and _is_rank(features[name], target))
    }


def is_integer_valued(values: pd.Series) -> bool:
    """Return whether the numeric `values`, of which none is missing, have no fractional part."""
    if values.dtype.kind in "iu":
        return True
    numbers = values.to_numpy(dtype=np.float64)
    return all((np.isfinite(chunk) & (chunk == chunk.round())).all() for chunk in (numbers[:100], numbers))


def _mark_original_rows(features: pd.DataFrame) -> BoolArray:
    """Return a mask that excludes duplicates, because a duplicated row repeats its identifier too."""
    if features.shape[1] >= 3 and len(features):
        is_original = mark_first_occurrences(assign_duplicate_ids(features))
        if is_original.mean() >= 0.25:
            return is_original
    return np.ones(len(features), dtype=bool)


def _find_reason(name: str, column: pd.Series, is_original: BoolArray) -> str | None:
    is_present = column.notna().to_numpy()
    if not is_present.any():
        return EMPTY_REASON
    # One value and some missing values make a flag, not a constant.
    if is_present.all() and column.iloc[:100].nunique() == 1 and column.nunique() == 1:
        return CONSTANT_REASON
    mask = is_present & is_original
    if get_column_kind(column) == "date" or mask.sum() < MIN_VALUE_COUNT:
        return None
    values = column if mask.all() else column[mask]
    if get_column_kind(column) == "categorical":
        return _find_text_reason(name, values)
    return _find_integer_reason(name, values) if is_integer_valued(values) else None


def _find_text_reason(name: str, values: pd.Series) -> str | None:
    distinct_fraction = values.nunique() / len(values)
    if distinct_fraction < MIN_SUPPORTED_DISTINCT_FRACTION:
        return None
    sample = values.iloc[:: len(values) // 500 + 1]
    if np.mean([len(str(text).split()) for text in sample]) >= MIN_FREE_TEXT_WORD_COUNT:
        return "free text"
    return IDENTIFIER_REASON if distinct_fraction >= MIN_DISTINCT_FRACTION or matches_name(name, ID_NAME) else None


def _find_integer_reason(name: str, values: pd.Series) -> str | None:
    numbers = values.to_numpy() if values.dtype.kind in "iu" else values.to_numpy(dtype=np.float64)
    if re.fullmatch(r"Unnamed: ?0(\.\d+)?|__index_level_0__|level_0", name) and _is_mostly_increasing(numbers):
        return COUNTER_REASON  # a saved index, which restarts where tables were concatenated
    ordered = np.sort(numbers)
    distinct_fraction = (1 + np.count_nonzero(ordered[1:] != ordered[:-1])) / len(ordered)
    if distinct_fraction >= MIN_SUPPORTED_DISTINCT_FRACTION and matches_name(name, ID_NAME):
        return IDENTIFIER_REASON
    has_feature_name = contains_word(name, TIME_WORDS, RANK_WORDS, "age") or matches_name(name, TIME_NAME)
    if distinct_fraction < 1 or ordered[0] < 0 or has_feature_name or are_years(ordered) or are_timestamps(ordered):
        return None
    if ordered[-1] - ordered[0] == len(ordered) - 1 or _estimate_tie_count(ordered) >= MIN_EXPECTED_TIE_COUNT:
        return COUNTER_REASON if _is_mostly_increasing(numbers) or ordered[0] <= 1 else IDENTIFIER_REASON
    is_serial = matches_name(name, SERIAL_NAME)
    if is_serial and _is_mostly_increasing(numbers):
        return COUNTER_REASON
    return IDENTIFIER_REASON if has_fixed_width(ordered[0], ordered[-1], min_digits=5 if is_serial else 9) else None


def has_fixed_width(low: float, high: float, min_digits: int) -> bool:
    """Return whether the integers from `low` to `high` are positive and equally long, with at least `min_digits`."""
    return bool(low >= 10 ** (min_digits - 1) and len(str(int(low))) == len(str(int(high))))


def _is_rank(column: pd.Series, target: pd.Series | None) -> bool:
    """Return whether `column`, which resembles a row counter, is out of order and correlates with `target`."""
    is_present = column.notna().to_numpy()
    numbers = column[is_present].to_numpy(dtype=np.float64)
    if target is None or matches_name(column.name, SERIAL_NAME, INDIVIDUAL_NAME) or _is_mostly_increasing(numbers):
        return False
    codes = pd.factorize(target[is_present], sort=True)[0]
    return bool(np.ptp(codes) and abs(np.corrcoef(numbers, codes)[0, 1]) * len(numbers) ** 0.5 > MIN_RANK_Z_SCORE)


def _is_mostly_increasing(numbers: Array) -> bool:
    return bool((numbers[1:] > numbers[:-1]).mean() >= 0.9)


def _estimate_tie_count(ordered: Array, window: int = 8) -> float:
    """Return the expected number of ties among integer measurements with the local density of `ordered`."""
    return float((window / (ordered[window:] - ordered[:-window])).mean() * len(ordered) / 2)
