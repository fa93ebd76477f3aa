"""The inputs of a supplied model, in the format in which it was fitted.

The report uses a typed table, but the model was fitted on the raw one. Run directories record one of three formats:

    text     as pandas reads the file, or as the user's frame holds the values
    written  the same, but with dates parsed and unit symbols stripped, so that 12.5% is 12.5
    tidied   the typed table

In the first two, a column whose levels the model knows keeps its raw spelling.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
import pyarrow as pa

from whywhere.data.model_protocol import ModelMetadata
from whywhere.io.column_types import get_column_kind
from whywhere.io.frame_conversion import build_frame, select_columns
from whywhere.io.levels import PANDAS_NA_VALUES
from whywhere.io.numbers import try_cast
from whywhere.io.schema import Schema, Table
from whywhere.name_matching import fold_text

INPUT_FORMATS = ("text", "written", "tidied")
PANDAS_BOOLEANS = {"True": True, "TRUE": True, "true": True, "False": False, "FALSE": False, "false": False}


def build_model_inputs(
    table: Table, names: Sequence[Any], model: ModelMetadata, input_format: str, missing: Sequence[str] = ()
) -> pd.DataFrame:
    """Return the columns `names` of `table` in `input_format`. `missing` holds the values of --missing."""
    typed = select_columns(table.frame, names)
    converted = convert_differing_columns(table, names, model, input_format, missing)
    if not converted:
        return typed
    return build_frame({name: converted[name] if name in converted else typed[name] for name in names}, typed.index)


def convert_differing_columns(
    table: Table, names: Sequence[Any], model: ModelMetadata, input_format: str, missing: Sequence[str]
) -> dict[str, pd.Series]:
    """Return the columns of `build_model_inputs` that may differ from those of the typed table."""
    if input_format == "tidied" or table.unchanged_columns.issuperset(names):
        return {}
    typed = select_columns(table.frame, names)
    known_levels = model.get_levels(typed)
    categorical_names = set(model.get_categorical_columns(typed))
    columns = {}
    for name in (name for name in names if name not in table.unchanged_columns):
        column = _mask_missing_values(table.written[name], missing) if name in table.written else typed[name]
        if _is_text(column):
            column_format = "text" if name in categorical_names else input_format
            column = _convert_text(column, typed[name], table.schema, column_format, keep_spelling=name in known_levels)
        elif column.dtype == object and table.schema.separator is None and name not in known_levels:
            column = column.infer_objects()  # a spreadsheet's cells
        columns[name] = column
    return columns


def restore_model_levels(table: Table, model: ModelMetadata) -> Table:
    """Retype as categorical the columns, such as 2024-01 or 10%, that `model` treats as levels."""
    if table.written.empty:
        return table
    columns: dict[str, Any] = {
        name: table.written[name].astype("category")
        for name in map(str, model.get_categorical_columns(table.frame))
        if get_column_kind(table.frame[name]) != "categorical"
        and _is_text(table.written[name])
        and not _is_plain_numeric(table.written[name], table.schema.decimal)
    }
    schema = replace(table.schema, kinds=table.schema.kinds | dict.fromkeys(columns, "categorical"))
    return replace(table, frame=table.frame.assign(**columns), schema=schema) if columns else table


def _is_text(column: pd.Series) -> bool:
    return not isinstance(column.dtype, pd.CategoricalDtype) and pd.api.types.infer_dtype(column) in ("string", "empty")


def _mask_missing_values(column: pd.Series, missing: Sequence[str]) -> pd.Series:
    if not missing:
        return column
    missing_keys = {fold_text(value).removesuffix(".0") for value in missing}
    matches = [value for value in column.dropna().unique() if fold_text(value).removesuffix(".0") in missing_keys]
    return column.mask(column.isin(matches)) if matches else column


def _convert_text(
    text: pd.Series, typed: pd.Series, schema: Schema, input_format: str, *, keep_spelling: bool
) -> pd.Series:
    """Return one column in `input_format`, given its raw `text` and its `typed` values."""
    is_from_text_file = schema.separator is not None
    kind = get_column_kind(typed)
    if kind == "numeric" and is_from_text_file and _is_plain_numeric(text, schema.decimal):
        return text.astype("category") if keep_spelling and (typed % 1 > 0).any() else typed
    if input_format == "written" and kind == "date":
        return typed
    if input_format == "written" and kind == "numeric":
        is_percent = text.str.contains("%", regex=False, na=False).to_numpy()
        return typed.mask(is_percent, (typed * 100).round(10)) if is_percent.any() else typed
    if not is_from_text_file:
        return text
    column = text.astype("category")
    return column if keep_spelling else _convert_like_pandas(column, schema.levels.get(str(text.name), ()))


def _is_plain_numeric(text: pd.Series, decimal: str | None) -> bool:
    """Return whether pandas would parse `text` as numbers, given the `decimal` mark."""
    if try_cast(pa.array(text, pa.large_string(), from_pandas=True), pa.float64()) is not None:
        return True
    values = pd.Series(text.dropna().unique())
    values = values[~values.isin(PANDAS_NA_VALUES)].str.replace(decimal or ".", ".", regex=False)
    return bool(pd.to_numeric(values, errors="coerce").notna().all())


def _convert_like_pandas(column: pd.Series, saved_levels: Sequence[str]) -> pd.Series:
    """Type a categorical as `pandas.read_csv` would. `saved_levels` count too, so new rows get the original type."""
    column = column.cat.remove_categories(column.cat.categories.intersection(PANDAS_NA_VALUES))
    values = pd.Index([*column.cat.categories, *saved_levels], dtype=object).difference(PANDAS_NA_VALUES)
    if len(values) and values.isin(list(PANDAS_BOOLEANS)).all():
        return column.astype(object).map(PANDAS_BOOLEANS)
    if pd.to_numeric(values, errors="coerce").notna().all():
        return pd.to_numeric(column.astype(object))
    return column
