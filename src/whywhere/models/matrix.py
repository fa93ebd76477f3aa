"""Tree models that read a numeric matrix, each column of which is derived from one column of the frame."""

from abc import abstractmethod
from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from whywhere.errors import InputError
from whywhere.io.column_types import get_column_kind
from whywhere.io.levels import fold_level
from whywhere.models.base import Model
from whywhere.models.forest import Forest
from whywhere.stats.arrays import Array, FloatArray

Matrix = NDArray[np.floating[Any]]

# Values of `MatrixModel.output_weights`
FIRST_OUTPUT, SECOND_OUTPUT, OUTPUT_DIFFERENCE = np.array([[1.0, 0.0], [0.0, 1.0], [-1.0, 1.0]])


class MatrixModel(Model):
    """A model whose columns can be neutralized in the matrix, without building a frame."""

    dtype: type[np.floating[Any]] = np.float32  # in which the model compares values with thresholds
    output_weights: FloatArray | None = None  # reduce the library's margins to the one behind the score

    @abstractmethod
    def _predict_native(self, matrix: Matrix) -> Array:
        """Return the library's prediction. For two classes, the second one's probability is enough."""

    @abstractmethod
    def _import_forest(self) -> Forest:
        """Convert the library's trees. Called only if `tree_count` is positive."""

    def predict(self, frame: pd.DataFrame) -> FloatArray:
        return self.predict_matrix(self.encode(frame))

    def predict_matrix(self, matrix: Matrix) -> FloatArray:
        """Return `predict` for rows that are already encoded."""
        return self._call_library(self._predict_native, self.cast_matrix(matrix))

    @np.errstate(over="ignore")
    def cast_matrix(self, matrix: Matrix) -> Matrix:
        """Cast `matrix` to `dtype`. Values beyond the range of float32 become infinite."""
        return matrix.astype(self.dtype, copy=False)

    def get_source_columns(self, frame: pd.DataFrame) -> list[Hashable]:
        """Return the name in `frame` of the source of each matrix column."""
        return self.match_columns(frame)

    def encode(self, frame: pd.DataFrame) -> Matrix:
        """Return numbers and category codes, with NaN for missing. It may be a view of `frame`: never write to it."""
        inputs, levels = self.select_columns(frame), self.get_levels_by_index(frame)
        if not levels and self.missing_value is None and set(inputs.dtypes) in ({np.dtype("f4")}, {np.dtype("f8")}):
            return inputs.to_numpy()
        matrix = np.empty(inputs.shape, dtype=self.dtype, order="F")
        for index, (_, column) in enumerate(inputs.items()):
            if index in levels:
                codes = levels[index].encode(column)
                matrix[:, index] = np.where(codes < 0, np.nan, codes)
            else:
                matrix[:, index] = convert_to_numbers(column, self.dtype, self.name)
        if self.missing_value is not None:
            matrix[matrix == self.dtype(self.missing_value)] = np.nan
        return matrix

    def iterate_numeric_splits(self, frame: pd.DataFrame) -> Iterator[tuple[Hashable, Array, Array]]:
        if self.forest is not None:
            columns, thresholds, _ = self.forest.select_numeric_splits()
            for index, (name, values) in enumerate(
                zip(self.get_source_columns(frame), self.encode(frame).T, strict=True)
            ):
                yield name, values, thresholds[columns == index]

    @cached_property
    def forest(self) -> Forest | None:
        """The trees as flat arrays, or None if they cannot be read."""
        return self._import_forest() if self.tree_count else None


@np.errstate(over="ignore")
def convert_to_numbers(column: pd.Series, dtype: type[np.floating[Any]], model_name: str) -> Array:
    """Return `column` as an array of `dtype`, parsing its levels if it was read as text."""
    if get_column_kind(column) == "numeric" or pd.api.types.is_bool_dtype(column):
        return column.to_numpy(dtype=dtype, na_value=np.nan)
    codes, values = pd.factorize(column)
    try:
        return np.array([*(float(fold_level(value) or "nan") for value in values), np.nan], dtype)[codes]
    except ValueError as error:
        raise InputError(
            f"the {model_name} takes numbers in column {str(column.name)!r} and stores no levels for it ({error}); "
            "encode it as for training, or supply the whole pipeline"
        ) from None
