"""Parsing of one text column as numbers, dates or levels."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from whywhere.errors import InputError
from whywhere.io import cells, dates, numbers
from whywhere.io.column_types import ColumnKind
from whywhere.io.conversion_log import Conversion
from whywhere.io.factorized_text import FactorizedText
from whywhere.io.level_spelling import merge_spellings
from whywhere.io.numbers import match_regex
from whywhere.stats.arrays import Array, BoolArray

MAX_UNPARSED_TOKENS = 5  # this many distinct words among many numbers are taken for missing values
MIN_DISTINCT_NUMBERS = 10  # fewer distinct numbers beside a word are levels: 1, 2, 3, "4+"
_FAST_PATH_MISSING = ("NA", "N/A", "null", "NULL", " ", "#N/A", "")


@dataclass(frozen=True)
class ColumnSpec:
    """What the options and an earlier file's schema specify about a column."""

    name: str
    locate_row: Callable[[int], str]  # maps a row's position to a location such as "line 12"
    kind: ColumnKind | None
    levels: tuple[str, ...]
    missing_tokens: tuple[str, ...]  # in lower case
    is_verbatim: bool  # keep the text unchanged
    allows_unparsed: bool  # text that is not of `kind` becomes missing, and is no error
    assumes_decimal_point: bool
    century_start: int | None
    treats_bounds_as_missing: bool
    convention: str | None = None  # the decimal mark or date order, for values that are valid under both


@dataclass
class TypedColumn:
    values: Any  # an array, or the source Series if it needed no conversion
    kind: ColumnKind
    conversions: dict[Conversion, int] = field(default_factory=dict)  # cell counts
    convention: str | None = None  # the decimal mark or date order that was used, if it mattered
    ambiguous_cell: tuple[int, str] | None = None  # the first row, with its text, whose value depends on the convention
    details: dict[Conversion, str] = field(default_factory=dict)  # one sentence for a conversion's caution
    century_start: int | None = None
    censoring_token: str = ""  # a frequent token such as "ND" that was read as missing


def parse_text(texts: pa.ChunkedArray, spec: ColumnSpec) -> TypedColumn:
    """Parse `texts` as `spec.kind`, or as the kind that they are inferred to have."""
    if spec.is_verbatim:
        return TypedColumn(pd.array(pc.if_else(pc.equal(texts, ""), None, texts), dtype="str"), "categorical")
    if spec.kind in (None, "numeric") and (column := _parse_plain_numbers(texts, spec)):
        return column
    factorized = FactorizedText.from_column(texts)
    if spec.kind != "categorical":
        is_missing = factorized.is_in({*cells.MISSING_TOKENS, *spec.missing_tokens})
        kind = spec.kind or _infer_candidate_kind(factorized.texts.filter(~is_missing))
        if kind != "categorical":
            return _parse_values(factorized, is_missing, kind, spec)
    return parse_levels(factorized, spec)


def parse_levels(factorized: FactorizedText, spec: ColumnSpec, *, sort: bool = True) -> TypedColumn:
    """Convert `factorized` to a categorical. Without `sort`, the levels keep their order."""
    is_missing = factorized.is_in(cells.ALWAYS_MISSING, ignore_case=False) | factorized.is_in(spec.missing_tokens)
    values, merged_count = merge_spellings(factorized, is_missing, known_levels=spec.levels, sort=sort)
    conversions = _count_missing_conversions(factorized, is_missing, spec) | {
        Conversion.CASE_MERGED: merged_count,
        Conversion.KEPT_AS_LEVEL: factorized.count_rows(factorized.is_in(cells.AMBIGUOUS_MISSING) & ~is_missing),
    }
    return TypedColumn(values, "categorical", conversions)


def _count_missing_conversions(
    factorized: FactorizedText, is_missing: BoolArray, spec: ColumnSpec
) -> dict[Conversion, int]:
    is_declared = factorized.is_in(spec.missing_tokens)
    is_standard = factorized.is_in(cells.STANDARD_MISSING_TOKENS)
    return {
        Conversion.STANDARD_MISSING: factorized.count_rows(
            is_missing & ~is_declared & is_standard & ~factorized.is_in([""])
        ),
        Conversion.INFORMAL_MISSING: factorized.count_rows(is_missing & ~is_declared & ~is_standard),
        Conversion.DECLARED_MISSING: factorized.count_rows(is_declared),
    }


def _parse_plain_numbers(texts: pa.ChunkedArray, spec: ColumnSpec) -> TypedColumn | None:
    """Parse machine-formatted numbers and common missing tokens without factorizing. Return None for other text."""
    values = numbers.cast_plain_numbers(texts)
    blank_count = texts.null_count
    if values is None:
        first_texts = [text for text in texts[:20].to_pylist() if text and text not in _FAST_PATH_MISSING]
        if first_texts and cells.classify_cell(first_texts[0]) != "numeric":
            return None
        blank_count += pc.sum(pc.is_in(texts, pa.array(["", " "], texts.type))).as_py() or 0
        texts = pc.if_else(pc.is_in(texts, pa.array(_FAST_PATH_MISSING, texts.type)), None, texts)
        if (values := numbers.cast_plain_numbers(texts)) is None:
            return None
    has_point = values.dtype.kind == "f" and numbers.has_decimal_point(texts)
    may_be_ambiguous = values.dtype.kind == "f" and not has_point and not spec.assumes_decimal_point
    if may_be_ambiguous and pc.any(pc.match_substring(texts, ".")).as_py():
        return None
    conversions = {Conversion.STANDARD_MISSING: texts.null_count - blank_count}
    return TypedColumn(numbers.to_integers_if_exact(values), "numeric", conversions, "." if has_point else None)


def _infer_candidate_kind(texts: pa.Array) -> ColumnKind:
    """Return the kind as which to try parsing the distinct `texts`, from a sample of about 50."""
    sample = texts.take(np.arange(0, len(texts), len(texts) // 50 + 1)).to_pylist()
    kinds = [cells.classify_cell(text) for text in sample]
    if 2 * kinds.count("text") > len(kinds):
        return "categorical"
    if kinds.count("date") > kinds.count("numeric"):
        return "date"
    # Leading zeros and 16 digits mark a code, unless other values of the column have decimals.
    are_codes = match_regex(texts, numbers.CODE_PATTERN).any() and not match_regex(texts, r"\d[.,]\d").any()
    return "categorical" if are_codes else "numeric"


def _parse_values(factorized: FactorizedText, is_missing: BoolArray, kind: ColumnKind, spec: ColumnSpec) -> TypedColumn:
    """Parse numbers or dates. If `spec` gives no kind and too many texts fail to parse, return levels."""
    texts = cells.normalize_full_width(pc.if_else(pa.array(is_missing), None, factorized.texts))
    is_bound = match_regex(texts, numbers.BOUND_PATTERN) & (not spec.treats_bounds_as_missing)
    candidates: dict[str, Array]
    if kind == "numeric":
        number_texts = pc.replace_substring_regex(texts, numbers.BOUND_PATTERN, "") if is_bound.any() else texts
        candidates, expanded_years = numbers.parse_numbers(number_texts), np.full(len(texts), np.nan)
    else:
        candidates, expanded_years = dates.parse_dates(texts, spec.century_start, allow_serial_numbers=bool(spec.kind))
    is_parsed = np.any([pd.notna(values) for values in candidates.values()], axis=0)
    is_unparsed = ~is_parsed & ~is_missing
    is_bound &= is_parsed
    if is_unparsed.any() and spec.kind and not spec.allows_unparsed:
        row, text = factorized.find_first(is_unparsed)
        raise InputError(
            f"{spec.locate_row(row)}: {text[:40]!r} in column {spec.name!r} is not a "
            f"{'date' if kind == 'date' else 'number'}, as that column was in the training data; "
            "correct it, or name it with --missing"
        )
    is_irregular = is_unparsed | is_bound
    if is_irregular.any() and not spec.kind and not _is_value_column(factorized, is_parsed & ~is_bound, is_unparsed):
        column = parse_levels(factorized, spec)
        if is_parsed.sum() > MIN_DISTINCT_NUMBERS:
            column.conversions[Conversion.MIXED_TYPES] = len(column.values.categories)
        return column
    column = _select_convention(factorized, candidates, kind, spec)
    parsed_texts = pc.if_else(pa.array(is_parsed), texts, None)
    symbols = pc.struct_field(pc.extract_regex(parsed_texts, f"(?P<symbol>{numbers.CURRENCY_PATTERN})"), 0)
    currency = Conversion.MIXED_CURRENCIES if pc.count_distinct(symbols).as_py() > 1 else Conversion.CURRENCY
    column.conversions = _count_missing_conversions(factorized, is_missing, spec) | {
        Conversion.PERCENT: factorized.count_rows(is_parsed & match_regex(texts, "%")),
        currency: factorized.count_rows(np.asarray(symbols.is_valid())),
    }
    for conversion, mask in ((Conversion.UNPARSED, is_unparsed), (Conversion.BOUND, is_bound)):
        column.conversions[conversion] = factorized.count_rows(mask)
        if text := factorized.find_most_frequent(mask):
            column.details[conversion] = f"The commonest is {text[:40]!r}."
    if token := factorized.find_most_frequent(is_unparsed & match_regex(texts, numbers.CENSORED_PATTERN)):
        column.censoring_token = token
        column.details[Conversion.UNPARSED] = f"{token!r} may mean “beyond what can be measured”, and not “unknown”."
    if (is_expanded := ~np.isnan(expanded_years)).any():
        years = expanded_years[is_expanded]
        column.century_start = spec.century_start or dates.infer_century_start(years % 100)
        if dates.is_century_uncertain(years):
            column.conversions[Conversion.TWO_DIGIT_YEAR] = factorized.count_rows(is_expanded)
            column.details[Conversion.TWO_DIGIT_YEAR] = (
                f"They were read as {years.min():.0f} to {years.max():.0f}; if that is wrong, write them in full."
            )
    return column


def _is_value_column(factorized: FactorizedText, is_parsed: BoolArray, is_unparsed: BoolArray) -> bool:
    """Return whether the unparsed texts are bad entries in a column of numbers or dates, and not levels or codes."""
    value_count = int(is_parsed.sum())
    code_count = (is_unparsed & match_regex(factorized.texts, r"^[A-Za-z]*\d[\w./-]*$")).sum()  # V57 among 401 and 250
    # With a letter prefix, they cannot be amounts with units, so fewer suffice.
    prefixed_count = (is_unparsed & match_regex(factorized.texts, r"^[A-Za-z]+\d+$")).sum()
    if code_count > max(MAX_UNPARSED_TOKENS, value_count / 50) or prefixed_count > max(2, value_count / 50):
        return False
    if is_unparsed.sum() <= MAX_UNPARSED_TOKENS and value_count > 2 * MIN_DISTINCT_NUMBERS:
        return True
    parsed_rows, unparsed_rows = factorized.count_rows(is_parsed), factorized.count_rows(is_unparsed)
    is_varied = value_count >= max(4, min(MIN_DISTINCT_NUMBERS, 0.8 * parsed_rows))
    return is_varied and unparsed_rows <= max(1, 0.1 * (parsed_rows + unparsed_rows))


def _select_convention(
    factorized: FactorizedText, candidates: dict[str, Array], kind: ColumnKind, spec: ColumnSpec
) -> TypedColumn:
    """Choose between two `candidates` by a vote of the rows that are valid under only one, such as 1,5 or 31/01/24."""
    (first_name, first), (second_name, second) = candidates.items()
    is_first_valid, is_second_valid = pd.notna(first), pd.notna(second)
    votes = {
        first_name: factorized.count_rows(is_first_valid & ~is_second_valid),
        second_name: factorized.count_rows(is_second_valid & ~is_first_valid),
    }
    convention = next((name for name, count in votes.items() if count > 0.9 * sum(votes.values())), spec.convention)
    selected = np.where(is_second_valid if convention == second_name else ~is_first_valid, second, first)
    values = numbers.to_integers_if_exact(factorized.to_rows(selected, np.nan if kind == "numeric" else "NaT"))
    is_ambiguous = is_first_valid & is_second_valid & (first != second)
    ambiguous_cell = factorized.find_first(is_ambiguous) if not convention and is_ambiguous.any() else None
    return TypedColumn(values, kind, convention=convention, ambiguous_cell=ambiguous_cell)
