"""Conversion of a column of any pandas dtype to numbers, dates or levels. `type_inference` parses text."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from whywhere.io import cells, dates
from whywhere.io.column_types import get_column_kind
from whywhere.io.conversion_log import Conversion
from whywhere.io.factorized_text import FactorizedText
from whywhere.io.type_inference import ColumnSpec, TypedColumn, parse_levels, parse_text


def type_column(column: pd.Series | pa.ChunkedArray, spec: ColumnSpec) -> TypedColumn:
    """Convert `column` as `spec` directs, and make infinities and declared values missing, copying only if needed."""
    typed = parse_text(column, spec) if isinstance(column, pa.ChunkedArray) else _convert_series(column, spec)
    if typed.kind == "categorical":
        return typed
    values = np.asarray(typed.values)
    masks = {Conversion.INFINITE: np.isinf(values)} if values.dtype.kind == "f" else {}
    if sentinels := _parse_sentinels(spec.missing_tokens, values.dtype):
        masks[Conversion.DECLARED_MISSING] = np.isin(values, sentinels)
    for conversion, mask in masks.items():
        if mask.any():
            typed.conversions[conversion] = typed.conversions.get(conversion, 0) + int(mask.sum())
            typed.values = np.where(mask, np.datetime64("NaT", "s") if typed.kind == "date" else np.nan, typed.values)
    if isinstance(typed.values, np.ndarray) and not typed.values.flags.writeable:  # a view of Arrow's memory
        typed.values = typed.values.copy()
    return typed


def _convert_series(column: pd.Series, spec: ColumnSpec) -> TypedColumn:
    column = _normalize_dtype(column)
    if (levels := _match_known_levels(column, spec)) is not None:
        return TypedColumn(levels, "categorical")
    kind = get_column_kind(column)
    if isinstance(column.dtype, pd.CategoricalDtype) and not spec.is_verbatim and spec.kind in (None, kind):
        texts = pa.array([cells.format_cell(level) for level in column.cat.categories], pa.string())
        typed = parse_levels(FactorizedText(texts, column.cat.codes.to_numpy()), spec, sort=False)
        return replace(typed, values=typed.values.as_ordered()) if column.cat.ordered else typed
    if column.dtype.kind == "m" and not spec.is_verbatim:
        typed = _convert_series(column.dt.total_seconds(), spec)
        return replace(typed, conversions={Conversion.DURATION: int(column.count())})
    if spec.is_verbatim or kind == "categorical" or spec.kind not in (None, kind) or column.dtype.kind == "c":
        return parse_text(_to_text(column, is_verbatim=spec.is_verbatim or spec.kind == "categorical"), spec)
    if kind == "date":
        return TypedColumn(column.dt.tz_localize(None).to_numpy("datetime64[us]"), kind)
    if isinstance(column.dtype, np.dtype):
        return TypedColumn(column, kind)
    if column.dtype.kind in "iu" and not column.hasnans:
        return TypedColumn(column.to_numpy(column.dtype.numpy_dtype), kind)
    is_float32 = column.dtype.kind == "f" and column.dtype.itemsize <= 4
    return TypedColumn(column.to_numpy(np.float32 if is_float32 else np.float64, na_value=np.nan), kind)


def _match_known_levels(column: pd.Series, spec: ColumnSpec) -> pd.Categorical | None:
    """Return `column` as a categorical if every value is exactly one of `spec.levels`, and so needs no cleaning."""
    if not spec.levels or spec.is_verbatim or not isinstance(column.dtype, pd.CategoricalDtype | pd.StringDtype):
        return None
    values = pd.Categorical(column.array)
    known_levels = set(spec.levels)
    missing_tokens = {*cells.AMBIGUOUS_MISSING, *spec.missing_tokens}
    is_clean = all(
        level in known_levels and level.lower() not in missing_tokens for level in values.categories.tolist()
    )
    return values if is_clean and values.categories.dtype == "str" else None


def _normalize_dtype(column: pd.Series) -> pd.Series:
    """Convert sparse, period, object, float16 and uncommon Arrow dtypes to the nearest common dtype."""
    dtype = column.dtype
    if isinstance(dtype, pd.SparseDtype):
        return column.sparse.to_dense()
    if isinstance(dtype, pd.PeriodDtype):
        return column.dt.to_timestamp()
    if isinstance(dtype, pd.ArrowDtype):
        if pa.types.is_string_view(dtype.pyarrow_dtype):
            return pa.chunked_array(pa.array(column)).cast(pa.large_string()).to_pandas()
        if pa.types.is_dictionary(dtype.pyarrow_dtype) or pa.types.is_temporal(dtype.pyarrow_dtype):
            return pa.chunked_array(pa.array(column)).to_pandas(date_as_object=False)
    if dtype == np.dtype(object):
        with suppress(UnicodeError):  # an unpaired surrogate
            return column.infer_objects()
    return column.astype(np.float32) if dtype == np.dtype(np.float16) else column


def _to_text(column: pd.Series, *, is_verbatim: bool) -> pa.ChunkedArray:
    """Format `column` as text. Unless `is_verbatim`, a float is written so that it parses unambiguously."""
    if column.dtype != np.dtype(object) and (column.dtype.kind in "Uiub" or isinstance(column.dtype, pd.StringDtype)):
        texts = pa.chunked_array(pa.array(column))
        return texts if pa.types.is_string(texts.type) else texts.cast(pa.large_string())
    formatter = cells.format_cell if is_verbatim else cells.format_cell_unambiguously
    try:
        codes, values = pd.factorize(column)
    except TypeError, NotImplementedError:  # unhashable values, such as lists and dicts
        codes, values = np.where(column.isna(), -1, np.arange(len(column))), column.array
    texts = pa.array([formatter(value).encode(errors="replace") for value in values], pa.large_string())
    return pa.chunked_array([texts.take(pa.array(codes, mask=codes < 0))])


def _parse_sentinels(tokens: tuple[str, ...], dtype: np.dtype) -> list[Any]:
    """Parse those of `tokens` that are values of `dtype`."""
    values: list[Any] = []
    for token in tokens:
        with suppress(ValueError), np.errstate(over="ignore"):
            if dtype.kind != "M":
                number = float(token.replace(",", ".").replace("−", "-"))
                values.append(dtype.type(number) if dtype.kind == "f" else number)
            elif cells.classify_cell(token) == "date":
                values.append(dates.parse_dates(pa.array([token]))[0]["dmy"][0])
    return values
