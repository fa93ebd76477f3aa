"""Detection of the columns that record when a row was observed."""

import numpy as np
import pandas as pd

from whywhere.data.name_patterns import TIME_NAME, contains_word, matches_name
from whywhere.io.column_types import get_column_kind, to_float_array
from whywhere.stats.arrays import Array

MIN_DISTINCT_TIME_COUNT = 3
MAX_PLAUSIBLE_YEAR = 2200  # a later date, such as 9999-12-31, marks an open-ended interval
SPREADSHEET_DAY_RANGE = (25_569, 55_153)  # 1970 to 2050, as spreadsheet serial numbers


def find_time_columns(frame: pd.DataFrame) -> tuple[str, ...]:
    """Return the date and numeric time columns: first those that sort `frame`, then those at least 95% complete."""
    times = {name: to_float_array(column) for name, column in frame.items() if _is_time_column(name, column)}
    return tuple(sorted(times, key=lambda name: (not _is_sorted(times[name]), np.isnan(times[name]).mean() > 0.05)))


def are_timestamps(numbers: Array) -> bool:
    """Return whether `numbers` are YYYYMMDD dates, or Unix times from 2001 to 2039 in s, ms, µs or ns."""
    low, high = float(numbers.min()), float(numbers.max())
    if low >= 19000101 and high <= 21001231:
        return bool(((numbers % 100 <= 31) & (numbers // 100 % 100 <= 12)).all())
    return high - low > 2 * len(numbers) and any(
        1e9 * unit <= low and high <= 2.2e9 * unit for unit in (1, 1e3, 1e6, 1e9)
    )


def are_years(numbers: Array) -> bool:
    return bool(numbers.min() >= 1700 and numbers.max() <= 2100)


def _is_time_column(name: str, column: pd.Series) -> bool:
    kind = get_column_kind(column)
    if kind == "categorical" or contains_word(name, "birth|birthday|birthdate|born|dob"):
        return False
    if kind == "date":
        return bool((column.dt.year > MAX_PLAUSIBLE_YEAR).mean() < 0.01)
    sample = to_float_array(column.iloc[:: len(column) // 2_000 + 1])
    values = sample[np.isfinite(sample)]
    if len(np.unique(values)) < MIN_DISTINCT_TIME_COUNT:
        return False
    if not matches_name(name, TIME_NAME):
        return contains_word(name, "time|ts|at|epoch") and not (values % 1).any() and are_timestamps(values)
    are_spreadsheet_days = SPREADSHEET_DAY_RANGE[0] <= values.min() and values.max() <= SPREADSHEET_DAY_RANGE[1]
    return _is_sorted(values) or bool(are_spreadsheet_days) or are_years(values) or are_timestamps(values)


def _is_sorted(numbers: Array) -> bool:
    return not (numbers[1:] < numbers[:-1]).any()
