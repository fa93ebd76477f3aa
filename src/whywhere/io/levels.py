"""Matching of a column's values to a known list of category levels."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from whywhere.name_matching import fold_text

MISSING_CODE = -1
UNSEEN_CODE = -2
# pandas reads these as missing, so a model that was fitted in pandas has no such level.
PANDAS_NA_VALUES = ("NA", "N/A", "n/a", "#N/A", "<NA>", "None", "null", "NULL", "nan", "NaN")
# The reader converts these to missing, but a model that was fitted on the raw file has them as levels.
RAW_MISSING_LEVELS = ("?", "")

_BOOLEAN_DIGITS = {"true": "1", "false": "0"}
_INTEGER_AS_FLOAT = re.compile(r"[-+]?\d+\.0")


def format_level(value: object) -> str:
    """Return the exact spelling of `value`: text is unchanged, and 1 and 1.0 are both "1"."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def normalize_level(value: object) -> str:
    """Return a case-sensitive key that ignores spacing, and under which 1, "1", "1.0" and True are equal."""
    text = " ".join(format_level(value).split())
    return text.removesuffix(".0") if _INTEGER_AS_FLOAT.fullmatch(text) else _BOOLEAN_DIGITS.get(text.casefold(), text)


def fold_level(value: object) -> str:
    """Return a key that also ignores case and number notation: " Yes" equals "yes", and "007" equals 7."""
    text = normalize_level(value).casefold()
    if text.isdecimal():  # a conversion to float would merge long codes
        return text.lstrip("0") or "0"
    try:
        return format_level(float(text))
    except ValueError:
        return text


def has_boolean_levels(column: pd.Series) -> bool:
    """Return whether `column` is a categorical of True and False, which is how the reader types a boolean column."""
    return isinstance(column.dtype, pd.CategoricalDtype) and all(
        fold_text(level) in _BOOLEAN_DIGITS for level in column.dtype.categories
    )


class Levels:
    """A list of category levels, in which a level's code is its index.

    A value matches the first level with the same `format_level`, else the first with the same `normalize_level`, else
    the only one with the same `fold_level`. So "yes" matches "Yes", but "Aa" matches neither of "AA" and "aa".

    values: the levels. Missing values are dropped, and recorded in `has_missing`.
    exact: match by `format_level` only. A list of some of a column's levels, such as a rule's, requires this: another
        spelling may be another level.
    is_partial: whether some of `values` are placeholders for names that a model file lost.
    """

    def __init__(self, values: Iterable[Any], *, exact: bool = False, is_partial: bool = False) -> None:
        all_values = list(values)
        self.values = [value for value in all_values if isinstance(value, str) or not pd.isna(value)]
        self.has_missing = len(self.values) < len(all_values)
        self.exact = exact
        self.is_partial = is_partial

    def with_level(self, value: Any) -> Levels:
        """Return these levels, with `value` appended unless it is one of them."""
        if value in self.values:
            return self
        return Levels([*self.values, value, None] if self.has_missing else [*self.values, value], exact=self.exact)

    def find_code(self, value: object) -> int:
        """Return the code of `value`, or UNSEEN_CODE."""
        code = self._exact_codes.get(format_level(value), UNSEEN_CODE)
        if code != UNSEEN_CODE or self.exact:
            return code
        return self._normalized_codes.get(normalize_level(value), self._folded_codes.get(fold_level(value), code))

    def find_codes(self, values: Iterable[object], *, are_distinct: bool = False) -> list[int]:
        """Return the code of each of `values`, or UNSEEN_CODE.

        With `are_distinct`, case distinguishes the values: a level that one of them matches by `normalize_level` is
        not matched to another by `fold_level`.
        """
        values = list(values)
        codes = [self.find_code(value) for value in values]
        if not are_distinct or len(set(codes)) == len(codes):
            return codes
        is_strict = [normalize_level(value) in self._normalized_codes for value in values]
        taken_codes = {code for code, strict in zip(codes, is_strict, strict=True) if strict}
        return [
            code if strict or code not in taken_codes else UNSEEN_CODE
            for code, strict in zip(codes, is_strict, strict=True)
        ]

    def encode(self, column: pd.Series, *, are_distinct: bool = False) -> NDArray[np.intp]:
        """Return each row's code, MISSING_CODE or UNSEEN_CODE. `are_distinct` applies to a categorical `column`."""
        codes, value_indices = self._encode_distinct_values(column, are_distinct)
        return codes[value_indices]

    def map_rows[T: np.generic](self, column: pd.Series, outputs: NDArray[T]) -> NDArray[T]:
        """Return `outputs[self.encode(column)]` in one pass. `outputs` is [*one per level, unseen, missing]."""
        codes, value_indices = self._encode_distinct_values(column, are_distinct=False)
        return outputs[codes][value_indices]

    def decode(self, codes: NDArray[Any]) -> pd.Categorical:
        """Return the levels of `codes`. A negative or NaN code is missing."""
        return pd.Categorical.from_codes(np.where(codes >= 0, codes, MISSING_CODE).astype(np.intp), self.values)

    def count_unseen(self, column: pd.Series) -> int:
        """Count the rows of `column` that have a value and match no level."""
        return int((self.encode(column) == UNSEEN_CODE).sum())

    def find_case_mismatches(self, column: pd.Series) -> NDArray[np.bool_]:
        """Return a mask of the rows whose text equals a level only if case is ignored."""
        spellings = {value.strip() for value in self.values if isinstance(value, str)}
        folded_spellings = set(map(fold_text, spellings))
        value_indices, values = pd.factorize(column)
        is_mismatch = [str(value).strip() not in spellings and fold_text(value) in folded_spellings for value in values]
        return np.array([*is_mismatch, False])[value_indices]

    def _encode_distinct_values(self, column: pd.Series, are_distinct: bool) -> tuple[NDArray[np.intp], NDArray[Any]]:
        """Return the codes of the distinct values, then the code of a missing value; and each row's index in those."""
        if self.exact:
            value_indices, values = column.array.factorize()
            return np.array([*self.find_codes(values.tolist()), MISSING_CODE], dtype=np.intp), value_indices
        # One-row scoring runs this for each column, so it avoids the `.cat` accessor and other pandas calls.
        if is_categorical := isinstance(column.dtype, pd.CategoricalDtype):
            value_indices, values = column.array.codes, column.dtype.categories
        else:
            value_indices, values = pd.factorize(column)
        values = values.tolist()
        codes = self.find_codes(values, are_distinct=are_distinct and is_categorical)
        if UNSEEN_CODE in codes:
            codes = [
                MISSING_CODE if code == UNSEEN_CODE and value in PANDAS_NA_VALUES else code
                for code, value in zip(codes, values, strict=True)
            ]
        # A column that still has the raw level was not converted by the reader, so its missing values are real.
        was_converted = is_categorical and self._raw_missing_code not in codes
        return np.array([*codes, self._raw_missing_code if was_converted else MISSING_CODE], np.intp), value_indices

    @cached_property
    def _exact_codes(self) -> dict[str, int]:
        return {format_level(value): code for code, value in reversed(list(enumerate(self.values)))}

    @cached_property
    def _normalized_codes(self) -> dict[str, int]:
        return {normalize_level(value): code for code, value in reversed(list(enumerate(self.values)))}

    @cached_property
    def _folded_codes(self) -> dict[str, int]:
        keys = {code: fold_level(text) for text, code in self._normalized_codes.items()}
        key_counts = Counter(keys.values())
        return {key: code for code, key in keys.items() if key_counts[key] == 1}

    @cached_property
    def _raw_missing_code(self) -> int:
        """The code of the level that the reader converts to missing, or MISSING_CODE."""
        codes = (self._normalized_codes[text] for text in RAW_MISSING_LEVELS if text in self._normalized_codes)
        return MISSING_CODE if self.has_missing else next(codes, MISSING_CODE)
