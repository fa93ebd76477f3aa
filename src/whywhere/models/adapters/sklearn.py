"""scikit-learn estimators and pipelines."""

import copy
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from whywhere.errors import InputError, format_names
from whywhere.io.column_types import get_column_kind
from whywhere.io.levels import Levels, has_boolean_levels
from whywhere.models.base import MULTI_TARGET_MESSAGE, Model, wrap_external_errors
from whywhere.models.categorical_spec import CategoricalSpec
from whywhere.models.forest import Forest
from whywhere.models.matrix import SECOND_OUTPUT, Matrix, MatrixModel
from whywhere.models.sklearn_state import count_training_rows, get_native_categories, get_steps, remove_preprocessor
from whywhere.models.skops_format import dump_estimator
from whywhere.models.treelite_import import read_forest
from whywhere.scoring.measures import Objective
from whywhere.stats.arrays import Array, BoolArray, FloatArray, IndexArray

TREE_ENSEMBLES = {
    f"{family}{role}"
    for family in ("RandomForest", "ExtraTrees", "GradientBoosting", "HistGradientBoosting")
    for role in ("Classifier", "Regressor")
}
LOSS_BY_CLASS_NAME = {  # of the regressors that have neither a `loss` nor a `criterion` parameter
    "PoissonRegressor": "poisson",
    "GammaRegressor": "gamma",
    "TweedieRegressor": "tweedie",
    "QuantileRegressor": "quantile",
    **dict.fromkeys(
        ["LinearRegression", "Ridge", "RidgeCV", "Lasso", "LassoCV", "ElasticNet", "ElasticNetCV"], "squared_error"
    ),
}


class SklearnModel(Model):
    """Any fitted estimator, called through its public methods. `specs` are by column index."""

    file_name = "model.skops"

    def __init__(self, estimator: Any, specs: dict[int, CategoricalSpec]) -> None:
        self.estimator = estimator
        self._specs = specs
        if (names := getattr(estimator, "feature_names_in_", None)) is not None:
            self.features = tuple(map(str, names))
        self.feature_count = getattr(estimator, "n_features_in_", self.feature_count)
        classes: Any = getattr(estimator, "classes_", ())
        if len(classes) and np.ndim(classes[0]):
            raise InputError(MULTI_TARGET_MESSAGE.format("model"))
        self._set_classes("scikit-learn", classes)
        final_step = get_steps(estimator)[-1]
        self.name = type(estimator).__name__ if final_step is estimator else f"{type(final_step).__name__} pipeline"
        self.has_probabilities = self.classes is None or hasattr(estimator, "predict_proba")
        if hasattr(final_step, "offset_") and hasattr(final_step, "score_samples"):  # an outlier detector
            self.task_kind = "binary"
            self.has_raw_scores = True
            self.threshold = -float(np.squeeze(final_step.offset_))
        elif self.classes is None:
            self.objective = get_estimator_objective(final_step)
        elif self.task_kind == "binary" and self.has_probabilities:
            threshold = getattr(final_step, "best_threshold_", getattr(final_step, "threshold", None))
            self.is_threshold_inclusive = threshold is not None  # as in scikit-learn's threshold classifiers
            self.threshold = float(threshold) if isinstance(threshold, float) and 0 < threshold < 1 else 0.5
        elif self.task_kind == "binary" and hasattr(estimator, "decision_function"):
            self.ranked_classes, self.classes = self.classes, None
            self.has_raw_scores = self.has_probabilities = True
            self.threshold = 0.0

    def predict(self, frame: pd.DataFrame) -> FloatArray:
        try:
            return self._call_library(lambda rows: self._call_estimator(self.prepare_inputs(rows)), frame)
        except InputError as error:
            names = [str(name) for name, column in self.select_columns(frame).items() if column.hasnans]
            if names and "NaN" in str(error):
                raise InputError(f"{error}; values are missing in {format_names(names)}") from error
            raise

    def prepare_inputs(self, frame: pd.DataFrame) -> Any:
        """Return the frame or array that is passed to the estimator."""
        inputs = self.select_columns(frame).copy(deep=False)
        for index, spec in self._specs.items():
            inputs.isetitem(index, spec.convert(inputs.iloc[:, index]))
        for index in np.flatnonzero(inputs.dtypes == "category").tolist():
            if index not in self._specs and has_boolean_levels(column := inputs.iloc[:, index]):
                codes = Levels([False, True]).encode(column)
                inputs.isetitem(index, np.where(codes < 0, np.nan, codes) if column.hasnans else codes == 1)
        return self._apply_feature_names(inputs)

    def _apply_feature_names(self, inputs: pd.DataFrame) -> Any:
        """Return `inputs` under the training names, or as an array if the estimator was fitted on one."""
        if self.features is not None:
            return inputs.set_axis(list(self.features), axis="columns")
        # A pipeline that starts with a custom step does not record whether it was fitted on a frame.
        return inputs if self.feature_count is None else inputs.to_numpy()

    def _call_estimator(self, data: Any) -> Array:
        """Return the estimator's scores for the result of `prepare_inputs`."""
        if self.has_raw_scores:  # `score_samples` is lower for outliers
            return (
                self.estimator.decision_function(data) if self.ranked_classes else -self.estimator.score_samples(data)
            )
        if self.classes is None:
            scores = np.asarray(self.estimator.predict(data))
            return scores[:, 0] if self.objective.has_variance_output else scores
        return self.estimator.predict_proba(data) if self.has_probabilities else self._predict_one_hot(data)

    def _predict_one_hot(self, data: Any) -> BoolArray:
        labels = np.asarray(self.estimator.predict(data), dtype=object).reshape(-1, 1)
        return labels == np.array(self.classes or self.ranked_classes, dtype=object)

    def predict_class_indexes(self, frame: pd.DataFrame) -> IndexArray | None:
        if not (self.classes or self.ranked_classes) or not self.has_probabilities:
            return None
        with wrap_external_errors(f"the {self.name} could not classify these rows"):
            one_hot = self._predict_one_hot(self.prepare_inputs(frame))
        return one_hot.argmax(axis=1) if len(one_hot) == len(frame) and one_hot.any(axis=1).all() else None

    @cached_property
    def training_row_count(self) -> int | None:
        return count_training_rows(self.estimator)

    def to_bytes(self) -> bytes | None:
        return dump_estimator(self.estimator)


class SklearnTextModel(SklearnModel):
    """A pipeline that starts with a text vectorizer, and so takes one column and no frame."""

    feature_count = 1
    categorical_indexes = (0,)

    def infer_features(self, frame: pd.DataFrame) -> None:
        """Select the text column in whose first 200 rows the vectorizer finds the most terms."""
        vectorizer = get_steps(self.estimator)[0]
        texts = {name: column for name, column in frame.head(200).items() if get_column_kind(column) == "categorical"}
        if texts and self.features is None:
            self.features = (str(max(texts, key=lambda name: vectorizer.transform(_to_strings(texts[name])).nnz)),)

    def prepare_inputs(self, frame: pd.DataFrame) -> Any:
        return _to_strings(self.select_columns(frame).iloc[:, 0])


def _to_strings(column: pd.Series) -> pd.Series:
    return column.astype(object).where(column.notna(), "").map(str)


class SklearnTreeModel(MatrixModel, SklearnModel):
    """One of scikit-learn's `TREE_ENSEMBLES`."""

    def __init__(self, estimator: Any) -> None:
        super().__init__(estimator, get_native_specs(estimator))
        is_histogram = not hasattr(estimator, "estimators_")
        is_forest = hasattr(estimator, "bootstrap")
        self.dtype = np.float64 if is_histogram else np.float32
        self.output_weights = SECOND_OUTPUT if is_forest and self.task_kind == "binary" else None
        self.nanoseconds_per_tree = 60 if is_forest else 20
        if getattr(estimator, "is_categorical_", None) is not None and not (is_histogram and self._specs):
            self.unreadable_tree_option = "categorical_features"
        elif getattr(estimator, "init", None) not in (None, "zero"):
            self.unreadable_tree_option = "an init estimator"
        elif not isinstance(getattr(estimator, "loss", ""), str):
            self.unreadable_tree_option = "a custom loss"
        else:
            self.tree_count = (
                estimator.n_iter_ * estimator.n_trees_per_iteration_ if is_histogram else len(estimator.estimators_)
            )

    def predict_class_indexes(self, frame: pd.DataFrame) -> None:
        return None  # always the most probable class

    def _predict_native(self, matrix: Matrix) -> Array:
        inputs = pd.DataFrame(matrix, copy=False)
        for index, spec in self._specs.items():
            inputs.isetitem(index, spec.levels.decode(matrix[:, index]))
        return self._call_estimator(self._apply_feature_names(inputs))

    def _import_forest(self) -> Forest:
        from treelite.sklearn import import_model

        estimator = copy.copy(self.estimator)
        remove_preprocessor(estimator)
        if hasattr(estimator, "estimators_"):  # after early stopping, treelite would read past the last tree
            estimator.n_estimators = len(estimator.estimators_)
        # Histogram boosting moves its categorical columns to the front.
        column_order = sorted(range(estimator.n_features_in_), key=lambda index: index not in self._specs)
        return read_forest(import_model(estimator), column_order).combine_outputs(self.output_weights)


def get_native_specs(estimator: Any) -> dict[int, CategoricalSpec]:
    """Return the spec of each column that a tree estimator splits as a category, by column index."""
    return {
        index: CategoricalSpec(Levels(levels), needs_category_dtype=True)
        for index, levels in get_native_categories(estimator).items()
    }


def get_estimator_objective(estimator: Any) -> Objective:
    """Return the loss that a regressor was fitted to. `estimator` is no pipeline."""
    loss = getattr(estimator, "loss", None) or getattr(estimator, "criterion", None)
    return Objective.from_name(
        LOSS_BY_CLASS_NAME.get(type(estimator).__name__, loss),
        quantile=getattr(estimator, "quantile", None) or getattr(estimator, "alpha", 0.5),
        power=getattr(estimator, "power", 0),
    )
