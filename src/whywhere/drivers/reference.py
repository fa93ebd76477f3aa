"""The reference (training) rows, from which correlated groups and neutral values are estimated."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from whywhere.drivers.background import (
    MAX_NUMERIC_BACKGROUND_SIZE,
    BackgroundSample,
    sample_joint_background,
    sample_numeric_background,
)
from whywhere.drivers.correlated_features import find_correlated_groups
from whywhere.drivers.feature_groups import DriverLayout, restrict_groups
from whywhere.drivers.neutral import NeutralValues, compute_neutral_value
from whywhere.drivers.one_hot import ColumnGroups, encode_indicator, find_modal_row, is_hot
from whywhere.errors import InputError
from whywhere.io.frame_conversion import is_array_like, load_column, to_unique_frame
from whywhere.io.partitions import is_dask
from whywhere.models.base import Model
from whywhere.name_matching import match_columns
from whywhere.stats.arrays import FloatArray
from whywhere.stats.sampling import sample_indices

MAX_REFERENCE_SAMPLE_SIZE = 10_000


@dataclass(frozen=True, eq=False)
class ReferenceData:
    rows: Any  # a pandas or Dask frame of the model's columns, named as in the explained rows
    weights: FloatArray | None
    categorical_columns: list[Hashable]  # those that the model reads as categories, even if they are numeric
    missing_value: float | None  # a number that the model reads as missing
    is_private: bool = False  # whether the background must not disclose even part of a row

    @classmethod
    def from_table(cls, model: Model, table: Any, weights: Any, inputs: pd.DataFrame, columns: pd.Index) -> Self:
        """Align `table` with `inputs`, the model's columns of the explained rows. `columns` lists all their columns."""
        has_all_columns = is_array_like(table) and np.shape(table)[1:] == (len(columns),)
        frame = to_unique_frame(table, "reference", names=list(columns if has_all_columns else inputs.columns))
        try:
            names = match_columns(tuple(map(str, inputs.columns)), list(frame.columns))
        except InputError as error:
            raise InputError(f"in the reference, {error}") from None
        frame = frame if names == list(frame.columns) else frame[names]
        if names != list(inputs.columns):
            frame = frame.rename(columns=dict(zip(names, inputs.columns, strict=True)))
        if not (row_count := len(frame)):
            raise InputError("reference has no rows; pass the training rows")
        weights = None if weights is None else _validate_weights(weights, row_count)
        return cls(frame, weights, model.get_categorical_columns(inputs), model.missing_value)

    @cached_property
    def sample(self) -> ReferenceData:
        """An in-memory sample of the rows with positive weight, which is the same for pandas and Dask."""
        indices = np.arange(len(self.rows)) if self.weights is None else np.flatnonzero(self.weights)
        indices = indices[sample_indices(len(indices), MAX_REFERENCE_SAMPLE_SIZE)]
        if is_dask(self.rows):
            rows = pd.DataFrame({name: load_column(self.rows, name).array[indices] for name in self.rows.columns})
        else:
            rows = self.rows.take(indices)
        return replace(self, rows=rows, weights=None if self.weights is None else self.weights[indices])

    def find_groups(self, one_hot: ColumnGroups) -> ColumnGroups:
        """Find the groups of correlated columns among those outside the `one_hot` blocks."""
        dummies = {column for block in one_hot.values() for column in block}
        candidates = [name for name in self.rows if name not in dummies]
        return find_correlated_groups(self.sample.rows, candidates, self.categorical_columns)

    def compute_neutral_values(
        self, strategy: str, fixed_values: Mapping[Hashable, Any], one_hot: ColumnGroups, layout: DriverLayout
    ) -> NeutralValues:
        """Estimate by `strategy` ("average", "mean" or "median") the neutral values that `fixed_values` does not give.

        A dummy that is fixed at 1 fixes the others of its block at 0.
        """
        source = self.sample if strategy == "average" else self
        blocks = restrict_groups(one_hot, self.rows.columns)
        for name, block in blocks.items():
            if any(is_hot(fixed_values.get(column)) for column in one_hot[name]):
                fixed_values = {column: encode_indicator(source.rows, column, False) for column in block} | dict(
                    fixed_values
                )
        drivers = ([name for name in columns if name not in fixed_values] for columns in layout.driver_columns.values())
        backgrounds = [source._sample_background(columns) for columns in drivers if columns and strategy == "average"]
        values = {name: sample.mean for sample in backgrounds if sample.mean is not None for name in sample.values}
        for block in blocks.values():
            values |= find_modal_row(source.rows, block, source.weights)
        values |= fixed_values
        return NeutralValues(
            {
                name: values[name] if name in values else source._compute_value(name, strategy)
                for name in self.rows.columns
            },
            backgrounds,
        )

    def _compute_value(self, name: Hashable, strategy: str) -> Any:
        numeric_statistic = "median" if strategy == "median" else "mean"
        statistic = "mode" if name in self.categorical_columns else numeric_statistic
        return compute_neutral_value(load_column(self.rows, name), statistic, self.missing_value, self.weights)

    def _sample_background(self, columns: list[Hashable]) -> BackgroundSample:
        """Sample the background of the driver that consists of `columns`."""
        first = self.rows[columns[0]]
        if len(columns) == 1 and first.dtype.kind in "iuf" and columns[0] not in self.categorical_columns:
            return sample_numeric_background(first, self.weights, self.missing_value)
        would_disclose_rows = self.is_private or len(columns) == self.rows.shape[1]
        averaged_columns = [name for name in columns if would_disclose_rows and self._is_continuous(self.rows[name])]
        return sample_joint_background(self.rows[columns], self.weights, averaged_columns)

    def _is_continuous(self, column: pd.Series) -> bool:
        """Return whether `column` has many distinct dates or numbers, with no infinity or missing-value sentinel."""
        if (
            column.dtype.kind not in "iufM"
            or column.name in self.categorical_columns
            or column.nunique() <= MAX_NUMERIC_BACKGROUND_SIZE
        ):
            return False
        return (
            column.dtype.kind == "M"
            or not column.isin([np.inf, -np.inf, np.inf if self.missing_value is None else self.missing_value]).any()
        )


def _validate_weights(weights: Any, row_count: int) -> FloatArray:
    with suppress(TypeError, ValueError):
        numbers = np.asarray(weights, dtype=np.float64)
        if numbers.shape == (row_count,) and np.isfinite(numbers).all() and numbers.min() >= 0 and numbers.any():
            return numbers
    raise InputError(f"weights must give each of the {row_count:,} reference rows a non-negative number, not all 0")
