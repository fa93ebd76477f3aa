"""The feature values of each row's top drivers, gathered once for all ranks."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from whywhere.formatting import format_exact_values, join_texts
from whywhere.stats.arrays import Array, IndexArray

type ColumnFormatter = Callable[[pd.Series], pa.Array]


class TopValues:
    """`driver_indices` has shape (rank_count, row_count), and indexes `names`; -1 stands for no driver."""

    def __init__(
        self,
        values: pd.DataFrame,
        names: Sequence[Hashable],
        groups: Mapping[Hashable, Sequence[Hashable]],
        driver_indices: IndexArray,
    ) -> None:
        self._shape = driver_indices.shape
        codes = driver_indices.ravel() + 1
        order = np.argsort(codes.astype(np.min_scalar_type(len(names))), kind="stable")
        ends = np.bincount(codes, minlength=1).cumsum()
        # For each driver that occurs, its columns' values in the cells that name it, and whether it is a group
        self._drivers: list[tuple[list[pd.Series], bool]] = []
        for index in np.flatnonzero(np.diff(ends)).tolist():
            rows = order[ends[index] : ends[index + 1]] % self._shape[1]
            columns = [values[column].take(rows) for column in groups.get(names[index], [names[index]])]
            self._drivers.append((columns, names[index] in groups))
        # Each cell's index into those values, concatenated; negative for a cell without a driver
        self._value_indices = np.empty(len(codes), np.intp)
        self._value_indices[order] = np.arange(len(codes)) - ends[0]

    def get_values(self, dtype: Any) -> Array:
        """Return the values by rank and row, with NaN for no driver. Those of a group are joined as text."""
        arrays = [
            np.asarray(_join_columns(columns, format_exact_values), dtype)
            if is_group
            else columns[0].astype(dtype).to_numpy()
            for columns, is_group in self._drivers
        ]
        return np.concatenate([*arrays, [np.nan]], dtype=dtype)[np.maximum(self._value_indices, -1)].reshape(
            self._shape
        )

    def format_values(self, formatter: ColumnFormatter, *, is_elementwise: bool = True) -> list[pa.Array]:
        """Return the values as text, one array per rank, with null for no driver.

        An elementwise `formatter` gets all float64 columns in one call, since each call has a fixed cost.
        """
        values = [
            pd.Series(_join_columns(columns, formatter), dtype="str") if is_group else columns[0]
            for columns, is_group in self._drivers
        ]
        floats = {
            index: column.to_numpy()
            for index, column in enumerate(values)
            if is_elementwise and column.dtype == np.float64
        }
        arrays = [None if index in floats else formatter(column) for index, column in enumerate(values)]
        if floats:
            float_texts = formatter(pd.Series(np.concatenate(list(floats.values())), copy=False))
            for index, numbers in floats.items():
                arrays[index], float_texts = float_texts.slice(0, len(numbers)), float_texts.slice(len(numbers))
        texts = pa.concat_arrays([*arrays, pa.array([], pa.large_string())])
        cells = texts.take(pa.array(self._value_indices, mask=self._value_indices < 0))
        return [cells.slice(rank * self._shape[1], self._shape[1]) for rank in range(self._shape[0])]


def _join_columns(columns: list[pd.Series], formatter: ColumnFormatter) -> pa.Array:
    return join_texts(*(formatter(column).fill_null("missing") for column in columns), separator=", ")
