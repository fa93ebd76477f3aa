"""Encoding of features as the float32 matrix on which whywhere fits XGBoost.

XGBoost gets integer codes and no names: it mishandles unseen levels, non-ASCII levels and brackets in names.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from whywhere.data.privacy import REDACTED_LEVEL
from whywhere.io.column_types import get_column_kind, to_float_array
from whywhere.io.levels import Levels, format_level
from whywhere.stats.arrays import Array

MAX_UNPOOLED_LEVEL_COUNT = 32  # in a column with no more levels, even a rare one has its own code
MIN_LEVEL_ROW_COUNT = 10  # for a level's own code in any other column
MAX_CODE_COUNT = 1_000
MAX_FLOAT32 = float(np.finfo(np.float32).max)
FIELD_BY_SAVED_KEY = {
    "name": "name",
    "kind": "kind",
    "origin": "offset",
    "levels": "levels",
    "coded": "pooled_code",
    "calendar": "date_parts",
}


@dataclass(frozen=True)
class EncodedColumn:
    """The encoding of one feature."""

    name: str
    kind: str
    offset: float = 0.0  # subtracted first, as float32 cannot distinguish large neighbouring values
    levels: Sequence[str] = ()  # most frequent first
    pooled_code: int = 0  # shared by the levels from this index on
    date_parts: Sequence[str] = ()  # those that vary in training; each adds a matrix column

    @classmethod
    def fit(cls, name: str, values: pd.Series) -> Self:
        kind = get_column_kind(values)
        if kind == "categorical":
            counts = values.value_counts().loc[lambda counts: counts > 0]
            frequent_count = min(int((counts >= MIN_LEVEL_ROW_COUNT).sum()), MAX_CODE_COUNT)
            return cls(
                name,
                kind,
                levels=[format_level(level).strip() for level in counts.index],
                pooled_code=len(counts) if len(counts) <= MAX_UNPOOLED_LEVEL_COUNT else frequent_count,
            )
        sample = to_float_array(values.iloc[:: 1 + len(values) // 10_000].dropna())
        median = float(np.median(sample)) if len(sample) else 0.0
        if kind == "date":
            parts = [part for part in ("month", "day_of_week", "hour") if getattr(values.dt, part).nunique() > 1]
            return cls(name, kind, median, date_parts=parts)
        return cls(name, kind, median if abs(median) > 1e6 and np.ptp(sample) < abs(median) else 0.0)

    @property
    def is_categorical(self) -> bool:
        return self.kind == "categorical"

    @property
    def feature_types(self) -> list[str]:
        """XGBoost's type of each matrix column."""
        return ["c"] if self.is_categorical else ["q"] * (1 + len(self.date_parts))

    @cached_property
    def known_levels(self) -> Levels:
        return Levels([*self.levels, None])  # with None, a missing value never matches a level such as "?"

    def find_unseen(self, values: pd.Series) -> Array:
        """Return a mask of the `values` that are present and match no training level."""
        return (self.known_levels.encode(values, are_distinct=True) < 0) & values.notna().to_numpy()

    def encode(self, values: pd.Series) -> Iterator[Array]:
        """Yield the matrix columns of `values`. An unseen level is missing, unless some levels were redacted."""
        if self.is_categorical:
            codes = self.known_levels.encode(values, are_distinct=True)
            if REDACTED_LEVEL in self.levels:  # the levels that it replaces were not saved
                codes[(codes < 0) & values.notna().to_numpy()] = self.levels.index(REDACTED_LEVEL)
            yield np.where(codes < 0, np.nan, np.minimum(codes, self.pooled_code))
        else:
            yield (to_float_array(values) - self.offset).clip(-MAX_FLOAT32, MAX_FLOAT32)
            yield from (to_float_array(getattr(values.dt, part)) for part in self.date_parts)


@dataclass(frozen=True)
class Encoding:
    """The encodings of all features."""

    columns: tuple[EncodedColumn, ...]

    @classmethod
    def fit(cls, features: pd.DataFrame) -> Self:
        return cls(tuple(EncodedColumn.fit(name, features[name]) for name in features.columns))

    @classmethod
    def from_json(cls, records: Sequence[Mapping[str, Any]]) -> Self:
        return cls(
            tuple(
                EncodedColumn(**{field: record[key] for key, field in FIELD_BY_SAVED_KEY.items()}) for record in records
            )
        )

    def to_json(self) -> list[dict[str, Any]]:
        return [{key: getattr(column, field) for key, field in FIELD_BY_SAVED_KEY.items()} for column in self.columns]

    @cached_property
    def feature_types(self) -> list[str]:
        """XGBoost's type of each matrix column."""
        return [feature_type for column in self.columns for feature_type in column.feature_types]

    def encode(self, frame: pd.DataFrame) -> NDArray[np.float32]:
        matrix = np.empty((len(frame), len(self.feature_types)), dtype=np.float32, order="F")
        for index, values in enumerate(
            values for column in self.columns for values in column.encode(frame[column.name])
        ):
            matrix[:, index] = values
        return matrix
