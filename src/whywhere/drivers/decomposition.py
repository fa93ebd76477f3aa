"""Decomposition of a model into preprocessing steps, an additive final estimator, and a map from margins to scores.

Effects are averaged on the margin scale, which lets tree ensembles and linear models compute them in one pass. For a
model that cannot be decomposed, the scores serve as the margins.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, TypeGuard

import numpy as np
import pandas as pd

from whywhere.drivers.column_lineage import SourceColumns, trace_columns
from whywhere.drivers.effects import EffectArrays, Margins, compute_effects
from whywhere.drivers.final_estimator import FinalEstimator, TreeEstimator, drop_negative_class, wrap_final_estimator
from whywhere.models.adapters.sklearn import SklearnModel
from whywhere.models.base import Model, wrap_external_errors
from whywhere.models.matrix import MatrixModel
from whywhere.models.sklearn_state import get_steps
from whywhere.scoring.links import Link
from whywhere.stats.arrays import FloatArray
from whywhere.warning_filters import suppress_data_warnings

# The meta-estimators that pass rows and scores through unchanged, and the attribute that holds their estimator
WRAPPED_ESTIMATOR_ATTRIBUTES = {
    "FrozenEstimator": "estimator",
    "FixedThresholdClassifier": "estimator_",
    "TunedThresholdClassifierCV": "estimator_",
}

type Postprocessor = Callable[[Link, FloatArray], FloatArray]  # from margins to scores, with the output axis first


@dataclass(frozen=True, eq=False)
class Submodel:
    """A final estimator with its own steps. A calibrated model has one per fold, and averages their scores."""

    steps: Sequence[Any]
    estimator: FinalEstimator
    source_columns: SourceColumns  # of the estimator's matrix
    postprocessor: Postprocessor | None = None  # replaces the inverse link

    def convert_to_scores(self, margins: FloatArray) -> FloatArray:
        return (self.postprocessor or Link.to_predictions)(self.estimator.link, margins)


@dataclass(frozen=True, eq=False)
class DecomposedModel:
    model: Model
    shared_steps: Sequence[Any]
    submodels: Sequence[Submodel]

    @property
    def is_columnwise(self) -> bool:
        """Whether each matrix column depends on a single table column."""
        is_traced = all(submodel.source_columns is not None for submodel in self.submodels)
        return is_traced and all(estimator.accepts_matrix for estimator in self.tree_estimators)

    @property
    def tree_estimators(self) -> list[TreeEstimator]:
        return [submodel.estimator for submodel in self.submodels if isinstance(submodel.estimator, TreeEstimator)]

    @property
    def link(self) -> Link | None:
        """The link from scores to margins, or None if the margins are calibrated or inverse-transformed."""
        return None if self.submodels[0].postprocessor else self.submodels[0].estimator.link

    def preprocess(self, frame: pd.DataFrame) -> list[Any]:
        """Return the input of each submodel's final estimator."""
        if not _has_sklearn_steps(self.model):
            return [frame]
        with wrap_external_errors(f"the {self.model.name} could not score these rows"):
            data = _apply_steps(self.shared_steps, self.model.prepare_inputs(frame))
            return [_apply_steps(submodel.steps, data) for submodel in self.submodels]

    def encode(self, frame: pd.DataFrame) -> list[Any]:
        """Return the matrix of each submodel's final estimator."""
        with wrap_external_errors(f"the {self.model.name} could not score these rows"):
            return [
                submodel.estimator.encode(data)
                for submodel, data in zip(self.submodels, self.preprocess(frame), strict=True)
            ]

    def predict_margins(self, frame: pd.DataFrame) -> FloatArray:
        """Return the margins by row and output, with the outputs of all submodels concatenated."""
        return np.hstack(
            [
                submodel.estimator.predict_margins(matrix)
                for submodel, matrix in zip(self.submodels, self.encode(frame), strict=True)
            ]
        )

    def compute_effects(self, margins: Sequence[Margins], output: int | None) -> EffectArrays:
        """Convert each submodel's `margins` to effects on class `output`, and average over the submodels."""
        if link := self.link:
            return compute_effects(link, margins[0], output)
        scores, deltas = [], np.zeros(1)
        for submodel, submodel_margins in zip(self.submodels, margins, strict=True):
            scores.append(submodel.convert_to_scores(submodel_margins.totals))
            neutralised = submodel.convert_to_scores(submodel_margins.totals[:, None] - submodel_margins.deltas)
            deltas = deltas + np.where(submodel_margins.deltas.any(axis=0), scores[-1][:, None] - neutralised, 0)
        return compute_effects(Link.IDENTITY, Margins(np.mean(scores, axis=0), np.divide(deltas, len(scores))), output)


def decompose_model(model: Model, probe_rows: pd.DataFrame) -> DecomposedModel | None:
    """Return the decomposition of `model`, or None unless it has one that reproduces its scores on `probe_rows`."""
    columns = model.get_source_columns(probe_rows) if isinstance(model, MatrixModel) else list(probe_rows.columns)
    *shared_steps, last_step = _get_prediction_steps(model.estimator) if _has_sklearn_steps(model) else [model]
    with suppress_data_warnings:
        sources = trace_columns(shared_steps, columns)
        submodels = []
        for steps, final_step, postprocessor in _unwrap_estimator(last_step):
            if (estimator := wrap_final_estimator(final_step)) is None:
                return None
            submodels.append(Submodel(steps, estimator, trace_columns(steps, sources), postprocessor))
        decomposed = DecomposedModel(model, shared_steps, submodels)
        return decomposed if _matches_model(decomposed, probe_rows) else None


def _has_sklearn_steps(model: Model) -> TypeGuard[SklearnModel]:
    return isinstance(model, SklearnModel) and not isinstance(model, MatrixModel)


def _unwrap_estimator(estimator: Any) -> Iterator[tuple[list[Any], Any, Postprocessor | None]]:
    """Yield (preceding steps, final estimator, postprocessor) for each final estimator nested in `estimator`."""
    *steps, last_step = _get_prediction_steps(estimator)
    class_name = type(last_step).__name__
    children: list[tuple[Any, Postprocessor | None]]
    if class_name == "CalibratedClassifierCV":
        from whywhere.drivers.calibration import calibrate_margins  # imports scikit-learn

        children = [(fold.estimator, partial(calibrate_margins, fold)) for fold in last_step.calibrated_classifiers_]
    elif class_name == "TransformedTargetRegressor":
        children = [(last_step.regressor_, partial(_invert_target_transform, last_step.transformer_))]
    elif class_name in WRAPPED_ESTIMATOR_ATTRIBUTES or hasattr(last_step, "best_estimator_"):
        children = [(getattr(last_step, WRAPPED_ESTIMATOR_ATTRIBUTES.get(class_name, "best_estimator_")), None)]
    else:
        yield steps, last_step, None
        return
    for child, postprocessor in children:
        for child_steps, final_step, child_postprocessor in _unwrap_estimator(child):
            yield [*steps, *child_steps], final_step, postprocessor or child_postprocessor


def _get_prediction_steps(estimator: Any) -> list[Any]:
    """Return the steps of `estimator` without its resamplers, which apply only in training."""
    if type(estimator).__name__ == "FrozenEstimator":  # it forwards the attributes of the pipeline that it wraps
        return [estimator]
    return [step for step in get_steps(estimator) if not hasattr(step, "fit_resample")]


def _apply_steps(steps: Sequence[Any], data: Any) -> Any:
    return reduce(lambda output, step: step.transform(output), steps, data)


def _invert_target_transform(transformer: Any, link: Link, margins: FloatArray) -> FloatArray:
    scores = link.to_predictions(margins)
    return np.asarray(transformer.inverse_transform(scores.reshape(-1, 1)), np.float64).reshape(scores.shape)


def _matches_model(decomposed: DecomposedModel, probe_rows: pd.DataFrame) -> bool:
    """Return whether the traced columns have the width of each matrix, and the scores equal the model's."""
    expected = drop_negative_class(decomposed.model.predict(probe_rows)).T
    scores = []
    for submodel, matrix in zip(decomposed.submodels, decomposed.encode(probe_rows), strict=True):
        if submodel.source_columns is not None and len(submodel.source_columns) != matrix.shape[1]:
            return False
        scores.append(submodel.convert_to_scores(submodel.estimator.predict_margins(matrix).T))
    actual = np.mean(scores, axis=0)
    return actual.shape == expected.shape and np.allclose(
        actual, expected, rtol=1e-4, atol=1e-4 * np.ptp(expected) + 1e-12
    )
