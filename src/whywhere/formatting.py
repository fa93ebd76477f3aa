"""Formatting of numbers, lists and cell values for the reader of a report."""

import math
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc


def format_percent(fraction: float, *, precise: bool = False) -> str:
    """Format `fraction` as a percentage, with enough decimals that it does not round to 0% or 100%."""
    distance_to_bound = min(abs(fraction), abs(1 - fraction))
    if distance_to_bound == 0 or (distance_to_bound >= 0.095 and not precise):
        return f"{fraction:.0%}"
    if distance_to_bound < 0.00005:
        return "under 0.01%" if fraction < 0.5 else "over 99.99%"
    return f"{fraction:.1%}" if distance_to_bound >= 0.001 else f"{fraction:.2%}"


def format_number(number: float, digits: int = 3) -> str:
    """Format `number` with `digits` significant digits, but never round its integer part."""
    if number == 0 or not math.isfinite(number):
        return f"{number + 0.0:g}"
    if not 1e-5 <= abs(number) < 1e15:
        return f"{number:.{digits}g}"
    decimals = max(0, digits - 1 - math.floor(math.log10(abs(number))))
    text = f"{number:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def format_range(low: float, high: float) -> str:
    """Format an interval with enough digits to distinguish `low` from `high`."""
    digits = next(
        (digits for digits in range(3, 12) if format_number(low, digits) != format_number(high, digits)), None
    )
    return format_number(low) if digits is None else f"{format_number(low, digits)} to {format_number(high, digits)}"


def format_p_value(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"


def format_ordinal(number: float) -> str:
    text = format_number(number)
    return text + ("th" if text[-2:] in ("11", "12", "13") else {"1": "st", "2": "nd", "3": "rd"}.get(text[-1], "th"))


def format_count(number: float, noun: str, plural: str | None = None) -> str:
    """Format `number` followed by the singular or plural of `noun`."""
    return f"{round(number):,} {noun if round(number) == 1 else plural or noun + 's'}"


def capitalize_first(text: str) -> str:
    """Capitalize the first character and, unlike `str.capitalize`, leave the others unchanged."""
    return text[0].upper() + text[1:]


def shorten(text: object, max_length: int = 60) -> str:
    """Truncate `text` to `max_length` by removing its middle, since long names usually differ at one end."""
    line = " ".join(str(text).split())
    return (
        line
        if len(line) <= max_length
        else f"{line[: max_length - 1 - max_length // 3]}…{line[len(line) - max_length // 3 :]}"
    )


def format_list(items: Iterable[object], max_items: int = 6) -> str:
    """Join `items` as 'a, b and c', and replace those after the first `max_items` by their count."""
    names = [str(item) for item in items]
    if len(names) > max_items:
        names = [*names[:max_items], f"{len(names) - max_items:,} more"]
    return ", ".join(names[:-1]) + " and " + names[-1] if len(names) > 1 else "".join(names)


def join_texts(*texts: pa.Array | str, separator: str = "") -> pa.Array:
    """Concatenate arrays and constants row by row. A null in any array gives null."""
    parts = (pa.scalar(text, pa.large_string()) if isinstance(text, str) else text for text in (*texts, separator))
    return pc.binary_join_element_wise(*parts)


def format_distinct_values(values: pd.Series, formatter: Callable[[Any], str]) -> pa.Array:
    """Format a column by calling `formatter` once for each distinct value."""
    codes, distinct_values = values.array.factorize(use_na_sentinel=False)
    return pa.array([formatter(value) for value in distinct_values.tolist()], pa.large_string()).take(codes)


def format_column(values: pd.Series, formatter: Callable[[Any], str]) -> pd.Series:
    """Return `format_distinct_values` as a Series with the index of `values`."""
    return pd.Series(format_distinct_values(values, formatter), values.index, "str")


def round_significant(numbers: pd.Series, digits: int) -> pd.Series:
    """Round to `digits` significant digits, without rounding the integer part."""
    array = numbers.to_numpy(dtype=np.float64, na_value=np.nan)
    with np.errstate(all="ignore"):
        scale = 10.0 ** (digits - 1 - np.floor(np.log10(np.abs(array)))).clip(0, 300)
        return pd.Series(np.round(array * scale) / scale + 0.0, numbers.index)  # adding zero drops the sign of -0.0


def format_readable_values(values: pd.Series) -> pa.Array:
    """Format a column for reading: numbers are rounded and long text is truncated."""
    if values.dtype.kind not in "iuf":
        return format_distinct_values(values, _format_cell)
    numbers = round_significant(values, 5)
    texts = format_exact_values(numbers).fill_null("missing")
    is_large = np.abs(numbers.to_numpy()) >= 1e4  # years take no comma
    if not is_large.any():
        return texts
    return pc.replace_with_mask(texts, pa.array(is_large), format_distinct_values(numbers[is_large], format_number))


def format_value(value: object) -> str:
    return str(format_readable_values(pd.Series([value]))[0].as_py())


def format_exact_values(values: pd.Series) -> pa.Array:
    """Format a column without rounding or truncation, with null for missing values."""
    array = pa.array(values if values.dtype.kind in "iuf" else values.astype("str"), from_pandas=True)
    return (array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array).cast(pa.large_string())


def _format_cell(value: object) -> str:
    if pd.isna(value):
        return "missing"
    return f"{value:%Y-%m-%d %H:%M}".removesuffix(" 00:00") if isinstance(value, datetime) else shorten(value)
