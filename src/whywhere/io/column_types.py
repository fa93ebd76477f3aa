"""The three kinds of column, and conversion of their values to floats."""

from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from whywhere.stats.arrays import FloatArray

ColumnKind = Literal["numeric", "categorical", "date"]

UNIX_EPOCH = np.datetime64("1970-01-01")
MIN_EPOCH_SECONDS, MAX_EPOCH_SECONDS = -62_135_596_800, 253_402_300_799  # the years 1 and 9999


def get_column_kind(column: pd.Series) -> ColumnKind:
    dtype = column.dtype
    if dtype.kind == "M":
        return "date"
    is_decimal = isinstance(dtype, pd.ArrowDtype) and pa.types.is_decimal(dtype.pyarrow_dtype)
    return "numeric" if dtype.kind in "iufc" or is_decimal else "categorical"


def to_float_array(column: pd.Series) -> FloatArray:
    """Convert a numeric or date `column` to floats, with NaN for missing. Dates become days since the Unix epoch."""
    if column.dtype.kind != "M":
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    if isinstance(column.dtype, pd.ArrowDtype) and "date" in str(column.dtype):
        column = column.astype("datetime64[s]")
    return (column.dt.tz_localize(None).astype("datetime64[us]").to_numpy() - UNIX_EPOCH) / np.timedelta64(1, "D")


def to_timestamp(days: float) -> pd.Timestamp:
    """Invert `to_float_array`, to the second. `days` is clipped to the years 1 to 9999, which an axis may exceed."""
    return pd.Timestamp(np.datetime64(round(min(max(days * 86_400, MIN_EPOCH_SECONDS), MAX_EPOCH_SECONDS)), "s"))
