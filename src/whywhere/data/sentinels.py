"""Detection of sentinel values: numbers, such as -999, that encode a missing value."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from whywhere.data.name_patterns import contains_word
from whywhere.io.column_types import get_column_kind, to_float_array
from whywhere.stats.arrays import FloatArray

MAX_SENTINELS_PER_END = 3
MIN_CONTINUOUS_VALUE_COUNT = 15  # with fewer distinct values, their spacing is no evidence
MIN_SPACING_RATIO = 4  # of a sentinel's distance to the widest other spacing, since a long tail is sparse too
MAX_ZERO_FRACTION = 0.6  # above it, zero is the usual value
MAX_OUTLYING_ZERO_FRACTION = 0.1
# The values do not distinguish an unmeasured insulin level from a house without a cellar, so the name decides.
NONZERO_WORDS = r"age|bmi|bp|chol|cholesterol|glucose|height|insulin|pressure|pulse|skin|weight|year"


@dataclass(frozen=True)
class Sentinel:
    feature: str
    value: float
    row_count: int


def find_sentinels(table: pd.DataFrame) -> tuple[Sentinel, ...]:
    """Return the frequent values and conventional codes that are isolated at one end of a numeric column.

    A value that is a clear sentinel in one column needs less evidence in the others.
    """
    columns = {name: to_float_array(column) for name, column in table.items() if get_column_kind(column) == "numeric"}
    sentinels = tuple(_iterate_sentinels(columns, known_values=()))
    known_values = {sentinel.value for sentinel in sentinels if sentinel.value != 0}
    zero_masks = {(numbers == 0).tobytes() for numbers in columns.values() if _has_outlying_zeros(numbers)}
    if len(zero_masks) > 1:  # equal masks may mean that those rows really lack one thing
        known_values.add(0.0)
    return tuple(_iterate_sentinels(columns, known_values)) if known_values else sentinels


def _iterate_sentinels(columns: dict[str, FloatArray], known_values: Collection[float]) -> Iterator[Sentinel]:
    """Remove sentinels from alternating ends of each column, since one can mask another, and yield them."""
    for name, numbers in columns.items():
        remaining = numbers[np.isfinite(numbers)]
        for get_extreme in (np.min, np.max, np.min):
            for _ in range(MAX_SENTINELS_PER_END):
                if len(remaining) < 10 or (value := float(get_extreme(remaining))) != round(value, 2):
                    break
                candidate = Sentinel(name, value, int((remaining == value).sum()))
                is_plausible = candidate.row_count > 1 or _is_conventional_code(value) or value in known_values
                if (
                    not is_plausible
                    or len(remaining) - candidate.row_count < 10
                    or not _is_isolated(candidate, remaining[remaining != value], is_known=value in known_values)
                ):
                    break
                yield candidate
                remaining = remaining[remaining != value]


def _is_conventional_code(value: float) -> bool:
    return bool(re.fullmatch(r"-?(9{2,}(\.9+|[78])?|8{3,}|7{3,})|-9", f"{value:.15g}"))


def _is_isolated(candidate: Sentinel, other_values: FloatArray, *, is_known: bool) -> bool:
    """Return whether `candidate` is far from the `other_values`. With `is_known`, another column has that sentinel."""
    value, row_count = candidate.value, candidate.row_count
    sample = other_values[:: len(other_values) // 5000 + 1]
    if value == 0:
        has_nonzero_name = contains_word(candidate.feature, NONZERO_WORDS) and not contains_word(
            candidate.feature, "change|diff|gain|loss|since|at|of"
        )
        is_minority = 2 <= row_count <= MAX_ZERO_FRACTION * (row_count + len(other_values))
        return (is_known or has_nonzero_name) and is_minority and _is_bounded_away_from_zero(sample)
    distinct_values = np.unique(sample)
    is_continuous = len(distinct_values) >= MIN_CONTINUOUS_VALUE_COUNT
    is_frequent = row_count >= max(3, 0.005 * len(other_values))
    is_code = _is_conventional_code(value)
    if value < 0 <= other_values.min():  # the only negative value
        if value in (-1, -9):
            return bool(is_frequent or (row_count > 1 and other_values.min() > 1)) and len(distinct_values) >= 5
        if value < -9 and (is_code or (is_frequent and is_continuous)):
            return True
    # 997 and 998 often accompany 999, and a code at the opposite end must not count towards the column's range.
    opposite_end = other_values.max() if value < 0 else other_values.min()
    is_ordinary = np.abs(other_values - value) > (2 if is_code else 0)
    ordinary = other_values[is_ordinary & ((other_values != opposite_end) | (not _is_conventional_code(opposite_end)))]
    if not len(ordinary):
        return False
    distance, width = np.abs(ordinary - value).min(), np.ptp(ordinary)
    if is_code:
        return bool(distance > width / 2 if row_count > 1 else distance > 2 * width and abs(value) >= 999)
    if is_known:
        return is_continuous and bool(distance > width / 4)
    return (
        is_continuous
        and is_frequent
        and bool(distance > max(width, MIN_SPACING_RATIO * np.diff(distinct_values).max()))
    )


def _is_bounded_away_from_zero(values: FloatArray) -> bool:
    """Return whether the density of `values` vanishes well above zero, as for a measurement and not for a count."""
    distinct_values = np.unique(values)
    low, median = np.quantile(values, [0.05, 0.5])
    return len(distinct_values) >= MIN_CONTINUOUS_VALUE_COUNT and bool(
        distinct_values[0] >= max(3 * np.median(np.diff(distinct_values)), 0.1 * median) and low >= 0.28 * median
    )


def _has_outlying_zeros(numbers: FloatArray) -> bool:
    """Return whether `numbers` has a few zeros, far below values with a small coefficient of variation."""
    sample = numbers[:: len(numbers) // 20_000 + 1]
    nonzero = sample[(sample != 0) & np.isfinite(sample)]
    has_few_zeros = max(3, 0.005 * len(nonzero)) <= (sample == 0).sum() <= MAX_OUTLYING_ZERO_FRACTION * len(nonzero)
    return bool(has_few_zeros and _is_bounded_away_from_zero(nonzero) and nonzero.mean() > 3.5 * nonzero.std())
