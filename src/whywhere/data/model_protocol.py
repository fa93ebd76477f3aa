"""The part of `models.base.Model` that data preparation reads. This package cannot import `models`."""

from collections.abc import Hashable, Mapping
from typing import Any, Literal, Protocol

import pandas as pd

from whywhere.scoring.measures import Objective


class ModelMetadata(Protocol):
    """What a supplied model declares about its inputs and its task. `Model` documents each member."""

    features: tuple[str, ...] | None
    feature_count: int | None
    classes: tuple[Any, ...] | None
    ranked_classes: tuple[Any, ...]
    task_kind: Literal["binary", "multiclass", "regression"] | None
    objective: Objective
    has_raw_scores: bool
    supports_rate_targets: bool

    def match_columns(self, frame: pd.DataFrame) -> list[Any]: ...
    def get_levels(self, frame: pd.DataFrame) -> Mapping[Hashable, Any]: ...
    def get_categorical_columns(self, frame: pd.DataFrame) -> list[Hashable]: ...
