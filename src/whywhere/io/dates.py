"""Parsing of dates in their common formats. A time zone is dropped, which keeps the local time."""

import re
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from whywhere.io import numbers
from whywhere.stats.arrays import FloatArray

# A "century start" is the first of the hundred years that a two-digit year can stand for.
DEFAULT_CENTURY_START = 1969  # as in POSIX
MIN_CENTURY_START = 1895  # of an inferred one, so that the middle of its century is from 1945 to 2044
_MONTH_NAMES = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH_NAME = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_OPTIONAL_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY_NUMBER = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_OPTIONAL_TIME = (
    r"(?:(?:t|,? )(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<meridiem>[ap]m)?"
    r" ?(?:z|utc|gmt)?(?:[-+]\d\d(?::?\d\d)?)?)?"
)
_YEAR_AND_TIME = rf"(?P<year>\d{{4}}|\d\d){_OPTIONAL_TIME}"
_AMBIGUOUS_ORDER_PATTERN = rf"^(?P<day>\d\d?)[-/](?P<month>\d\d?)[-/]{_YEAR_AND_TIME}$"
DATE_PATTERNS = (  # for lower-case text
    rf"^(?P<year>\d{{4}})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?){_OPTIONAL_TIME}$",
    _AMBIGUOUS_ORDER_PATTERN,
    rf"^(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{{4}}){_OPTIONAL_TIME}$",
    rf"^(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d){_OPTIONAL_TIME}$",  # zero-padded, so version 1.2.10 is no date
    rf"^{_OPTIONAL_WEEKDAY}{_DAY_NUMBER}[-/ ]?{_MONTH_NAME}[-/, ]*{_YEAR_AND_TIME}$",
    rf"^{_OPTIONAL_WEEKDAY}{_MONTH_NAME}[-/ ]{_DAY_NUMBER}[-/, ]+{_YEAR_AND_TIME}$",
    rf"^{_MONTH_NAME}[- ](?P<year>\d{{4}})$",
    r"^(?P<year>(?:19|20)\d\d)-(?P<month>\d\d)$",
    rf"^(?P<year>(?:19|20)\d\d)[- ]{_MONTH_NAME}$",
    r"^(?P<year>(?:19|20)\d\d)[- ]?q(?P<quarter>[1-4])$",
    r"^q(?P<quarter>[1-4])[-/ ](?P<year>(?:19|20)\d\d)$",
)


def parse_dates(
    texts: pa.Array, century_start: int | None = None, *, allow_serial_numbers: bool = False
) -> tuple[dict[str, NDArray[np.datetime64]], FloatArray]:
    """Return the dates under each order, "dmy" and "mdy", and the full year of each two-digit year (else NaN).

    With `allow_serial_numbers`, a number is a spreadsheet's serial date that has lost its format.
    """
    year, month, day, seconds, is_two_digit, is_ambiguous = _extract_fields(texts)
    if is_two_digit.any():
        century_start = century_start or infer_century_start(year[is_two_digit == 1])
        year = np.where(is_two_digit, century_start + (year - century_start) % 100, year)
    dates = dict.fromkeys(["dmy", "mdy"], _assemble_dates(year, month, day, seconds))
    if is_ambiguous.any():
        dates["mdy"] = _assemble_dates(
            year, np.where(is_ambiguous, day, month), np.where(is_ambiguous, month, day), seconds
        )
    if allow_serial_numbers and np.isnan(day).any():
        days = numbers.parse_numbers(texts)["."]
        is_serial = (days >= 10_000) & (days <= 80_000)  # 1927 to 2119
        offsets = np.round(np.where(is_serial, days, 0) * 86_400).astype("timedelta64[s]")
        serial_dates = np.datetime64("1899-12-30", "us") + offsets  # the epoch of spreadsheets
        dates = {order: np.where(is_serial, serial_dates, values) for order, values in dates.items()}
    return dates, np.where(is_two_digit, year, np.nan)


def infer_century_start(two_digit_years: FloatArray) -> int:
    """Return the century start that keeps the years closest together: the middle of their widest spacing."""
    years = np.unique((two_digit_years - 1930) % 100).astype(int) + 1930
    spacings = np.diff(years, prepend=years[-1] - 100)
    return (int(years[spacings.argmax()] - spacings.max() // 2) - MIN_CENTURY_START) % 100 + MIN_CENTURY_START


def infer_birth_century_start(column_name: str) -> int | None:
    """Return the start of the century that ends this year if `column_name` names a date of birth, else None."""
    return date.today().year - 99 if re.search(r"(?i:(?<![a-z])(?:born|dob)(?![a-z])|birth)", column_name) else None


def is_century_uncertain(years: FloatArray) -> bool:
    """Return whether any of `years`, expanded from two digits, is before DEFAULT_CENTURY_START or in the future."""
    return bool(((years < DEFAULT_CENTURY_START) | (years > date.today().year)).any())


def _extract_fields(texts: pa.Array) -> FloatArray:
    """Parse each text by the first of DATE_PATTERNS that it matches.

    The rows of the result are the year, month, day and second of the day (NaN if no pattern matches), and 0/1 flags
    for a two-digit year and for an ambiguous order of day and month.
    """
    fields = np.vstack([np.full((4, len(texts)), np.nan), np.zeros((2, len(texts)))])
    indices = np.arange(len(texts))
    unmatched = pc.utf8_lower(texts)
    for pattern in DATE_PATTERNS:
        groups = pc.extract_regex(unmatched, pattern)
        if (is_match := np.asarray(groups.is_valid())).any():
            groups = groups.filter(is_match)
            fields[:, indices[is_match]] = [
                _parse_group(groups, "year"),
                _parse_month(groups),
                _parse_group(groups, "day", default=1),
                _parse_seconds(groups),
                np.asarray(pc.binary_length(groups.field("year"))) == 2,
                np.full(len(groups), pattern == _AMBIGUOUS_ORDER_PATTERN),
            ]
            indices, unmatched = indices[~is_match], unmatched.filter(~is_match)
    return fields


def _parse_group(groups: pa.StructArray, name: str, default: int = 0) -> FloatArray:
    """Parse the regex group `name` as numbers, with `default` where it is absent or empty."""
    if name not in groups.type.names:
        return np.full(len(groups), float(default))
    texts = groups.field(name)
    return pc.cast(pc.if_else(pc.equal(texts, ""), str(default), texts), pa.float64()).to_numpy()


def _parse_month(groups: pa.StructArray) -> FloatArray:
    if "quarter" in groups.type.names:
        return 3 * _parse_group(groups, "quarter") - 2
    indices = pc.index_in(pc.utf8_slice_codeunits(groups.field("month"), 0, 3), pa.array(_MONTH_NAMES))
    return _parse_group(groups, "month") if indices.null_count else indices.to_numpy() + 1.0


def _parse_seconds(groups: pa.StructArray) -> FloatArray:
    """Return the seconds since midnight, or NaN for an invalid time."""
    hour, minute, second = (_parse_group(groups, name) for name in ("hour", "minute", "second"))
    if "meridiem" in groups.type.names:
        is_24_hour, is_pm = (np.asarray(pc.equal(groups.field("meridiem"), text)) for text in ("", "pm"))
        hour = np.where(is_24_hour, hour, hour % 12 + 12 * is_pm)
    return np.where((hour <= 24) & (minute < 60) & (second < 61), hour * 3600 + minute * 60 + second, np.nan)


def _assemble_dates(
    year: FloatArray, month: FloatArray, day: FloatArray, seconds: FloatArray
) -> NDArray[np.datetime64]:
    """Combine the fields, with NaT for a date that does not exist."""
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months + (day - 1).astype("timedelta64[D]")
    is_valid = (year >= 1) & (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    return days + np.round(np.where(is_valid, seconds, np.nan) * 1e6).astype("timedelta64[us]")
