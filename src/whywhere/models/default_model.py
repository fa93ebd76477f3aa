"""The model that whywhere fits by default: an XGBoost booster with its encoding."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from whywhere.io.levels import Levels
from whywhere.models.adapters.xgboost import XGBoostModel
from whywhere.models.encoding import EncodedColumn, Encoding
from whywhere.models.matrix import Matrix
from whywhere.stats.arrays import Array


class DefaultModel(XGBoostModel):
    """A booster that was fitted on `encoding.encode(frame)`. A date has several columns in that matrix."""

    uses_typed_table = True

    def __init__(self, booster: Any, encoding: Encoding, classes: Sequence[str]) -> None:
        super().__init__(booster, classes)
        self.encoding = encoding
        self.threshold = None
        self.has_inferred_options = True  # the encoding is known
        self.features = tuple(column.name for column in encoding.columns)
        self.categorical_indexes = [index for index, column in enumerate(encoding.columns) if column.is_categorical]

    @classmethod
    def from_bytes(cls, data: bytes, encoding: Encoding, classes: Sequence[str]) -> Self:
        """Load a booster, whose file need not store `encoding` and `classes`."""
        import xgboost

        return cls(xgboost.Booster(model_file=bytearray(data)), encoding, classes)

    def _build_metadata(self) -> dict[str, Any]:
        return {"classes": self.classes or (), "encoding": self.encoding.to_json()}

    def _match_encoded_columns(self, frame: pd.DataFrame) -> dict[Hashable, EncodedColumn]:
        """Return the encoding of each column, by its name in `frame`."""
        return dict(zip(self.match_columns(frame), self.encoding.columns, strict=True))

    def encode(self, frame: pd.DataFrame) -> Matrix:
        return self.encoding.encode(self.select_columns(frame).set_axis(list(self.features or ()), axis="columns"))

    def get_source_columns(self, frame: pd.DataFrame) -> list[Hashable]:
        return [name for name, column in self._match_encoded_columns(frame).items() for _ in column.feature_types]

    def get_levels_by_index(self, frame: pd.DataFrame) -> dict[int, Levels]:
        return {index: self.encoding.columns[index].known_levels for index in self.categorical_indexes}

    def count_unseen_levels(self, frame: pd.DataFrame) -> dict[Any, int]:
        counts = {
            column.name: int(column.find_unseen(frame[name]).sum())
            for name, column in self._match_encoded_columns(frame).items()
            if column.is_categorical
        }
        return {name: count for name, count in counts.items() if count}

    def iterate_numeric_splits(self, frame: pd.DataFrame) -> Iterator[tuple[Hashable, Array, Array]]:
        columns = self._match_encoded_columns(frame)
        for name, values, thresholds in super().iterate_numeric_splits(frame):
            yield name, values.astype(np.float64) + columns[name].offset, thresholds + columns[name].offset
