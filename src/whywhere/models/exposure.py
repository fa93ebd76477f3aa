"""A model of counts, wrapped as a model of the rate for one unit of exposure."""

from collections.abc import Hashable

import pandas as pd

from whywhere.data.sample_weights import read_positive_column
from whywhere.io.levels import Levels
from whywhere.models.base import Model
from whywhere.name_matching import find_names, match_name
from whywhere.stats.arrays import FloatArray


class ExposureRateModel(Model):
    """Divides the predictions of `count_model` by the `exposure` column, which that model need not read."""

    task_kind = "regression"

    def __init__(self, count_model: Model, exposure: str, *, reads_exposure: bool) -> None:
        self.count_model = count_model
        self.exposure = exposure
        self.name = count_model.name
        self.objective = count_model.objective
        self.options = count_model.options
        self.uses_typed_table = count_model.uses_typed_table
        self._drops_exposure = not reads_exposure and count_model.features is None
        if (features := count_model.features) is not None:
            self.features = features if find_names([exposure], features) else (*features, exposure)
        elif count_model.feature_count is not None:
            self.feature_count = count_model.feature_count + int(self._drops_exposure)

    @property
    def original(self) -> Model:
        return self.count_model

    def select_count_inputs(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Drop the exposure from `frame` if `count_model` takes its columns by position, and not that one."""
        return frame.drop(columns=match_name(self.exposure, frame.columns)) if self._drops_exposure else frame

    def predict(self, frame: pd.DataFrame) -> FloatArray:
        counts = self.count_model.predict(self.select_count_inputs(frame))
        return counts / read_positive_column(frame, self.exposure, "--exposure")

    def get_levels(self, frame: pd.DataFrame) -> dict[Hashable, Levels]:
        return self.count_model.get_levels(self.select_count_inputs(frame))

    def get_categorical_columns(self, frame: pd.DataFrame) -> list[Hashable]:
        return self.count_model.get_categorical_columns(self.select_count_inputs(frame))
