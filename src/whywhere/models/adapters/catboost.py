"""CatBoost models."""

from collections.abc import Hashable, Iterator
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from whywhere.errors import InputError, format_names
from whywhere.models.base import MULTI_TARGET_MESSAGE, Adapter, FileFormat, InputHypothesis, Model, wrap_external_errors
from whywhere.models.matrix import convert_to_numbers
from whywhere.scoring.measures import Objective
from whywhere.stats.arrays import Array, FloatArray


class CatBoostModel(Model):
    """CatBoost stores only hashes of its levels, so they are passed as the table spells them."""

    file_name = "model.cbm"
    supports_rate_targets = True
    nanoseconds_per_tree = 2

    def __init__(self, booster: Any) -> None:
        if not booster.is_fitted():
            raise InputError(f"this {type(booster).__name__} has not been fitted; call its fit method first")
        if booster.get_embedding_feature_indices():
            raise InputError("the CatBoost model reads embeddings; supply a function that builds them")
        self._loss, _, arguments = booster.get_all_params().get("loss_function", "").partition(":")
        if self._loss in ("MultiLogloss", "MultiCrossEntropy"):
            raise InputError(MULTI_TARGET_MESSAGE.format("CatBoost model"))
        self.booster = booster
        names = tuple(booster.feature_names_)
        self.feature_count = len(names)
        self.features = None if names == tuple(map(str, range(len(names)))) else names
        self.categorical_indexes = sorted([*booster.get_cat_feature_indices(), *booster.get_text_feature_indices()])
        parameters = dict(argument.split("=") for argument in arguments.split(";") if argument)
        self.objective = Objective.from_name(
            self._loss, quantile=parameters.get("alpha", 0.5), power=parameters.get("variance_power")
        )
        self.is_logistic = self._loss in ("Logloss", "CrossEntropy")
        self._set_classes("CatBoost", list(booster.classes_) or range(2 if self.is_logistic else 0))
        self.threshold = float(booster.get_metadata().get("binclass_probability_threshold") or 0.5)
        regression_type = "Exponent" if self._loss in ("Poisson", "Tweedie") else "RawFormulaVal"
        self._prediction_type = "Probability" if self.classes else regression_type
        self.tree_count = booster.tree_count_
        # The kernel takes one margin, or one a class if there are three or more.
        has_two_margins = self._loss == "MultiClass" and self.task_kind != "multiclass"
        self.has_standard_link = not has_two_margins and self._loss not in ("MultiClassOneVsAll", "RMSEWithUncertainty")

    def predict(self, frame: pd.DataFrame) -> FloatArray:
        return self._call_library(self._predict_native, frame)

    def _predict_native(self, frame: pd.DataFrame) -> Array:
        scores = self.booster.predict(self.make_pool(frame), prediction_type=self._prediction_type)
        if self.classes:
            return scores / scores.sum(axis=1, keepdims=True) if self._loss == "MultiClassOneVsAll" else scores
        if self._prediction_type == "Probability":  # a classifier that is used as a regressor of rates
            return scores[:, 1]
        return scores[:, 0] if self._loss == "RMSEWithUncertainty" else scores

    def make_pool(self, frame: pd.DataFrame) -> Any:
        """Return the model's columns of `frame` as a catboost.Pool."""
        import catboost

        text_indexes = self.booster.get_text_feature_indices()
        columns = [
            _format_levels(column, is_text=index in text_indexes)
            if index in self.categorical_indexes
            else convert_to_numbers(column, np.float32, self.name)
            for index, (_, column) in enumerate(self.select_columns(frame).items())
        ]
        return catboost.Pool(
            pd.DataFrame(dict(zip(self.booster.feature_names_, columns, strict=True))),
            cat_features=self.booster.get_cat_feature_indices(),
            text_features=text_indexes,
        )

    def generate_hypotheses(self, frame: pd.DataFrame) -> Iterator[InputHypothesis]:
        categorical = self.select_columns(frame).iloc[:, self.booster.get_cat_feature_indices()]
        if names := categorical.columns[categorical.isna().any()].tolist():
            yield InputHypothesis(
                self.options,
                f"Some levels of {format_names(names, 3)} are missing.",
                "CatBoost takes no gaps, so they were given as “nan”. Fill them as for training, if that differs.",
                prior="certain",
            )

    def iterate_numeric_splits(self, frame: pd.DataFrame) -> Iterator[tuple[Hashable, Array, Array]]:
        inputs = self.select_columns(frame)
        for index, borders in self.booster.get_borders().items():
            # The border that separates missing values lies at the end of float32's range.
            thresholds = np.array([border for border in borders if abs(border) < 1e38])
            yield inputs.columns[index], convert_to_numbers(inputs.iloc[:, index], np.float32, self.name), thresholds

    @cached_property
    def training_row_count(self) -> int | None:
        """The total leaf weight of the first tree. If that is no integer, the rows were weighted."""
        weight = float(self.booster.get_leaf_weights()[: self.booster.get_tree_leaf_counts()[0]].sum())
        return int(weight) if weight and weight.is_integer() else None

    def to_bytes(self) -> bytes:
        with TemporaryDirectory() as directory:  # CatBoost's public interface writes only to a path
            self.booster.save_model(str(Path(directory, self.file_name)))
            return Path(directory, self.file_name).read_bytes()


def _format_levels(column: pd.Series, *, is_text: bool) -> Any:
    """Convert `column` to strings as CatBoost hashes them: 7 as "7" and True as "1". It refuses 7.0 and NaN."""
    value_indexes, values = pd.factorize(column)
    names = [
        str(int(value) if isinstance(value, bool | float) and value % 1 == 0 else value) for value in values.tolist()
    ]
    codes, levels = pd.factorize(np.array([*names, "" if is_text else "nan"], dtype=object))
    return levels[codes[value_indexes]] if is_text else pd.Categorical.from_codes(codes[value_indexes], levels)


def _load_file(data: bytes, path: Path) -> Model:
    try:
        import catboost
    except ModuleNotFoundError:
        raise InputError(f"{path} is a CatBoost model; install whywhere[catboost] on Python 3.14 to read it") from None
    with wrap_external_errors(f"CatBoost {catboost.__version__} cannot read the model {path}"):
        return CatBoostModel(catboost.CatBoost().load_model(str(path)))


ADAPTER = Adapter("catboost", CatBoostModel, FileFormat("CatBoost (.cbm)", b"CBM1", _load_file))
