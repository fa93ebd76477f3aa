"""Parsing of numbers in human formats. The patterns are valid for both Python's `re` and Arrow's RE2."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from whywhere.stats.arrays import Array, BoolArray, FloatArray

CURRENCY_PATTERN = r"(?:(?:US|[ACR])?\$|[€£¥₹₩₽₺₪₫฿]|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|kr\.?|zł|Kč)"
NUMBER_PATTERN = (
    rf"^(?P<prefix>{CURRENCY_PATTERN}? ?[-+−–(]? ?{CURRENCY_PATTERN}? ?)"
    r"(?P<digits>[.,]?\d(?:[\d.,'’ ]*\d)?\.?)(?P<exponent>(?:[eE][-+]?\d{1,3})?)"
    rf"(?P<suffix> ?(?:{CURRENCY_PATTERN}|%)?[-−)]?(?: ?{CURRENCY_PATTERN})?)$"
)
_DIGITS_PATTERN_BY_DECIMAL_MARK = {
    ".": r"^(?:(?:\d+|[1-9]\d{0,2}(?:[,'’ ]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.\d*)?|\.\d+)$",
    ",": r"^(?:(?:\d+|[1-9]\d{0,2}(?:[.'’ ]\d{3})+)(?:,\d+)?|,\d+)$",
}
AMBIGUOUS_POINT_REGEX = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")  # a decimal point, or a thousands separator
CODE_PATTERN = r"^(?:0\d+|\d{16,})$"  # as a number, it would lose its leading zeros or its last digits
BOUND_PATTERN = (
    r"(?i)^(?:[<>]=?|[≤≥]|under|over|below|above|up to|at (?:least|most)|(?:less|fewer|more|greater) than) ?"
    r"| ?(?:\+|plus| (?:or|and) (?:more|less|fewer|older|younger|over|under|above|below|up))$"
)
# Laboratory tokens for an amount outside the limits of detection.
CENSORED_PATTERN = r"(?i)^(?:n[./]?d\.?|(?:no[nt][- ]?|un)detect\w*|trace|bdl|blq|bql|tntc|[<>]? ?[lum]?(?:lo[dq]|dl))$"
INFINITY_PATTERN = r"(?i)^[-+−]?(?:inf|infinity|∞)$"
MAX_EXACT_INTEGER = 10**15  # in float64
PROBE_SIZE = 200  # a failing cast is slow, so it is first tried on this many values


def match_regex(texts: pa.Array | pa.ChunkedArray, pattern: str) -> BoolArray:
    """Return a mask of the `texts` that contain a match of `pattern`; False for null."""
    return np.asarray(pc.match_substring_regex(texts, pattern).fill_null(False))


def try_cast(texts: pa.Array | pa.ChunkedArray, data_type: pa.DataType) -> pa.Array | pa.ChunkedArray | None:
    """Cast `texts` to `data_type`, or return None if any value is invalid."""
    try:
        pc.cast(texts[:PROBE_SIZE], data_type)
        return pc.cast(texts, data_type)
    except pa.ArrowInvalid:
        return None


def cast_plain_numbers(texts: pa.ChunkedArray) -> Array | None:
    """Cast machine-formatted numbers, which is the fast path. Return None if that fails, or if they may be codes."""
    numbers = try_cast(texts, pa.int64())
    if numbers is None:
        numbers = try_cast(texts, pa.float64())
    if numbers is None:
        return None
    values = numbers.to_numpy()
    if values.dtype.kind == "f" and (values[:PROBE_SIZE] > np.floor(values[:PROBE_SIZE])).any():
        return values
    zero_prefixed = texts.filter(pc.and_(pc.starts_with(texts, "0"), pc.greater(pc.binary_length(texts), 1)))
    is_too_long = ((np.abs(values) >= MAX_EXACT_INTEGER) & np.isfinite(values)).any()
    return None if is_too_long or match_regex(zero_prefixed, r"^0[\dxX]").any() else values


def has_decimal_point(texts: pa.ChunkedArray) -> bool:
    """Return whether any of the first plain numbers in `texts` has a point that cannot be a thousands separator."""
    return any(
        text and "." in text and not AMBIGUOUS_POINT_REGEX.fullmatch(text) for text in texts[:PROBE_SIZE].to_pylist()
    )


def parse_numbers(texts: pa.Array) -> dict[str, FloatArray]:
    """Return the values under each decimal mark, "." and ",", with NaN where a text is invalid under that mark."""
    prefix, digits, exponent, suffix = pc.extract_regex(texts, NUMBER_PATTERN).flatten()
    divisors = np.where(match_regex(suffix, "%"), 100.0, 1.0)
    divisors[match_regex(prefix, "[-−–(]") | match_regex(suffix, "[-−]")] *= -1
    divisors[match_regex(prefix, r"\(") != match_regex(suffix, r"\)")] = np.nan
    is_infinite = match_regex(texts, INFINITY_PATTERN)
    values_by_mark = {}
    for mark, pattern in _DIGITS_PATTERN_BY_DECIMAL_MARK.items():
        valid_digits = pc.if_else(pc.match_substring_regex(digits, pattern), digits, None)
        mantissas = pc.replace_substring(pc.replace_substring_regex(valid_digits, rf"[^\d{mark}]", ""), ",", ".")
        literals = pc.binary_join_element_wise(mantissas, exponent, pa.scalar("", mantissas.type))
        values = pc.cast(literals, pa.float64()).to_numpy(zero_copy_only=False)
        values_by_mark[mark] = np.where(is_infinite, np.inf, values / divisors)
    return values_by_mark


def to_integers_if_exact(values: Array) -> Array:
    """Convert floats that are all integers to int64, so that "12" and "12.0" give the same dtype."""
    for sample in (values[:PROBE_SIZE], values):
        if values.dtype.kind != "f" or not ((sample == np.floor(sample)) & (np.abs(sample) < MAX_EXACT_INTEGER)).all():
            return values
    return values.astype(np.int64)
