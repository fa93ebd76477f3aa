"""Conversion of in-memory tables to pandas: pandas, polars and Arrow tables, arrays and single rows."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from whywhere.errors import InputError
from whywhere.io.partitions import is_dask
from whywhere.name_matching import make_names_unique


def is_array_like(table: Any) -> bool:
    return isinstance(table, np.ndarray | list | tuple)


def to_dataframe(table: Any, argument_name: str, *, names: Sequence[Hashable] | None = None) -> Any:
    """Convert `table` to a pandas frame, or return a Dask frame. An array's columns get `names`, if given."""
    if hasattr(table, "collect") and hasattr(table, "collect_schema"):  # a lazy polars frame
        table = table.collect()
    if hasattr(table, "to_pandas") and not isinstance(table, pd.DataFrame | pd.Series):
        table = table.to_pandas()
    if is_array_like(table) and np.ndim(table) == 2:
        table = pd.DataFrame(table).infer_objects()
        if names is not None and len(names) != table.shape[1]:
            raise InputError(f"the {argument_name} array has {table.shape[1]} columns where {len(names)} are expected")
        table = table if names is None else table.set_axis(list(names), axis="columns")
    if not isinstance(table, pd.DataFrame) and not (is_dask(table) and table.ndim == 2):
        raise InputError(
            f"{argument_name} must be a DataFrame or a two-dimensional array, not this {type(table).__name__}"
        )
    if not len(table.columns):
        raise InputError(f"{argument_name} must have at least one column")
    return table


def to_unique_frame(table: Any, argument_name: str, *, names: Sequence[Hashable] | None = None) -> Any:
    """Apply `to_dataframe`, and number any repeated column names. A Series is one row."""
    table = to_dataframe(
        table.to_frame().T.infer_objects() if isinstance(table, pd.Series) else table, argument_name, names=names
    )
    return table if table.columns.is_unique else table.set_axis(make_names_unique(list(table.columns)), axis="columns")


def to_named_frame(table: Any, argument_name: str = "features") -> pd.DataFrame:
    """Return a view of `table` with unique text names, as the reader gives. A Series or a 1-D array is one column."""
    is_unnamed = is_array_like(table)
    is_columns = isinstance(table, dict | pd.Series) or (is_unnamed and np.ndim(table) == 1)
    table = pd.DataFrame(table).infer_objects() if is_columns else to_dataframe(table, argument_name)
    labels = table.columns.tolist()
    names = make_names_unique(["" if is_unnamed and isinstance(label, int) else str(label) for label in labels])
    return table if names == labels else table.set_axis(names, axis="columns")


def select_columns(frame: pd.DataFrame, names: Sequence[Hashable]) -> pd.DataFrame:
    """Return `frame[names]` for unique column names. pandas' lookup of text labels takes almost a millisecond."""
    column_names = frame.columns.tolist()
    if list(names) == column_names:
        return frame
    index_by_name = {name: index for index, name in enumerate(column_names)}
    return frame.take([index_by_name[name] for name in names], axis="columns")


def build_frame(columns: Mapping[Any, Any], index: pd.Index) -> pd.DataFrame:
    """Join arrays and Series by position, without a copy. A Series keeps its copy-on-write link to its frame."""
    aligned = {
        name: values.set_axis(index) if isinstance(values, pd.Series) and not values.index.is_(index) else values
        for name, values in columns.items()
    }
    return pd.DataFrame(aligned, index=index, copy=False)


def load_column(frame: Any, name: Hashable) -> pd.Series:
    """Return one column in memory. A Dask frame is loaded by column, so that statistics on it are exact."""
    return frame[name].compute() if is_dask(frame) else frame[name]
