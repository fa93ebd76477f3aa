"""Neutral values: for each column, one central value, or a background sample to average over."""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from whywhere.drivers.background import BackgroundSample, is_observed
from whywhere.errors import InputError, format_names
from whywhere.io.column_types import get_column_kind, to_float_array
from whywhere.models.base import to_python_scalar
from whywhere.stats.arrays import FloatArray
from whywhere.stats.means import compute_quantile


class NeutralValues(dict[Hashable, Any]):
    """One value per column. For a column with a sample in `backgrounds`, that value is only a typical one."""

    def __init__(self, values: Any = (), backgrounds: Iterable[BackgroundSample] = ()) -> None:
        super().__init__(values)
        self.backgrounds = tuple(backgrounds)
        self.background_by_column = {column: sample for sample in self.backgrounds for column in sample.values}

    def get_weights(self, columns: Sequence[Hashable]) -> FloatArray:
        """Return the weights of the background rows of the driver that consists of `columns`."""
        samples = [self.background_by_column[column] for column in columns if column in self.background_by_column]
        if any(sample is not samples[0] for sample in samples):
            raise InputError(f"neutral= has no joint sample of {format_names(columns)}; pass reference= instead")
        return np.array(samples[0].weights if samples else [1.0])

    def to_frame(self, template: pd.DataFrame) -> pd.DataFrame:
        """Return the background rows, with the columns of `template`, and its dtypes where they can hold the values.

        A column with fewer values than others is padded with its first value.
        """
        samples = self.background_by_column
        values = {name: samples[name].values[name] if name in samples else [self[name]] for name in template}
        row_count = max(map(len, values.values()))
        columns = {}
        for name, dtype in template.dtypes.items():
            try:
                columns[name] = _cast_values(values[name] + values[name][:1] * (row_count - len(values[name])), dtype)
            except TypeError, ValueError:
                raise InputError(
                    f"the neutral value {values[name][0]!r} does not suit column {str(name)!r}, whose dtype is {dtype}"
                ) from None
        return pd.DataFrame(columns).set_axis(template.columns, axis="columns")


def compute_neutral_value(
    column: pd.Series, statistic: str, missing_value: float | None = None, weights: FloatArray | None = None
) -> Any:
    """Return the weighted `statistic` ("mean", "median" or "mode") of `column`, or NaN if over half of it is missing.

    A categorical column always gives its mode. `missing_value` is a number that the model reads as missing.
    """
    kind = get_column_kind(column)
    is_plain_mean = kind == "numeric" and statistic == "mean" and missing_value is None and weights is None
    if is_plain_mean and math.isfinite(mean := _compute_mean(column)):  # one pass, if no value is missing
        return mean
    mask = is_observed(to_float_array(column), missing_value) if kind == "numeric" else column.notna().to_numpy()
    if np.average(mask, weights=weights) < 0.5:
        return np.nan
    column, weights = column[mask], None if weights is None else weights[mask]
    if kind == "categorical" or statistic == "mode":
        codes, levels = pd.factorize(column)
        counts = np.bincount(codes, weights)
        return to_python_scalar(min(levels[counts == counts.max()], key=str))  # ties must not depend on row order
    if weights is not None:
        return _compute_weighted_statistic(column, statistic, weights)
    if kind == "date":
        return column.agg(statistic)
    return _compute_mean(column) if statistic == "mean" else float(np.median(to_float_array(column)))


def _compute_weighted_statistic(column: pd.Series, statistic: str, weights: FloatArray) -> Any:
    """Return the weighted mean or median, computed as an offset from the first value so that a constant is exact."""
    numbers = to_float_array(column)
    offsets = numbers - numbers[0]
    if statistic == "mean":
        offset = float(np.average(offsets, weights=weights))
    else:  # the midpoint of the lower and upper medians
        offset = float(compute_quantile(offsets, 0.5, weights) - compute_quantile(-offsets, 0.5, weights)) / 2
    return (
        column.iloc[0] + pd.Timedelta(days=offset) if get_column_kind(column) == "date" else float(numbers[0] + offset)
    )


def _compute_mean(column: pd.Series) -> float:
    """Return the float64 mean without copying `column`. It is not finite if any value is not."""
    numbers = column.to_numpy() if isinstance(column.dtype, np.dtype) else to_float_array(column)
    with np.errstate(invalid="ignore", over="ignore"):
        mean = float(numbers.mean(dtype=np.float64))
    # The mean of a constant column can differ from the constant by rounding error.
    return float(numbers[0]) if math.isclose(mean, float(numbers[0]), rel_tol=1e-14) else mean


def _cast_values(values: list[Any], dtype: Any) -> Any:
    """Return `values` as an array of `dtype`, whose categories are extended if necessary."""
    if dtype.kind in "iufb":
        return _cast_numbers(values, dtype)
    values = [np.nan if pd.isna(value) else value for value in values]
    if isinstance(dtype, pd.CategoricalDtype):
        new_levels = [value for value in dict.fromkeys(values) if not pd.isna(value) and value not in dtype.categories]
        levels = [*dtype.categories, *new_levels] if new_levels else dtype.categories
        return pd.Categorical(np.array(values, dtype=object), categories=levels, ordered=dtype.ordered)
    return pd.Series([pd.Timestamp(value).round("s") for value in values] if dtype.kind == "M" else values, dtype=dtype)


def _cast_numbers(values: list[Any], dtype: Any) -> Any:
    """Return `values` as an array of `dtype`, or of float64 if `dtype` cannot represent them."""
    numbers = np.array([np.nan if value is None or value is pd.NA else value for value in values], dtype=np.float64)
    if isinstance(dtype, np.dtype):  # integers are cast from `values`, since float64 rounds large ones
        return np.array(values if dtype.kind in "iu" else numbers, dtype) if _can_represent(dtype, numbers) else numbers
    is_missing = np.isnan(numbers)
    nullable = pd.Series(numbers, dtype="Float64").mask(is_missing)
    return nullable.astype(dtype) if _can_represent(dtype, numbers[~is_missing]) else nullable


def _can_represent(dtype: Any, numbers: FloatArray) -> bool:
    if dtype.kind in "fb":
        return dtype.kind == "f" or bool(np.isin(numbers, (0, 1)).all())
    limits = np.iinfo(getattr(dtype, "numpy_dtype", dtype))
    return bool(((numbers == numbers.round()) & (limits.min <= numbers) & (numbers <= limits.max)).all())
