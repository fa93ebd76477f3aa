"""Wrapping of a user's fitted object as a `Model`.

To support another library, define a `Model` subclass and an `ADAPTER` in a new module here, and list it in `ADAPTERS`.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from whywhere.errors import InputError
from whywhere.models.adapters import catboost, lightgbm, statsmodels, xgboost_files
from whywhere.models.adapters.sklearn import TREE_ENSEMBLES, SklearnModel, SklearnTextModel, SklearnTreeModel
from whywhere.models.base import Model, wrap_external_errors
from whywhere.models.pipeline_levels import find_categorical_specs
from whywhere.models.sklearn_state import get_steps
from whywhere.stats.arrays import FloatArray

# scikit-learn has no entry: its interface is the fallback for an estimator of any other package.
ADAPTERS = (xgboost_files.ADAPTER, lightgbm.ADAPTER, catboost.ADAPTER, statsmodels.ADAPTER)


@dataclass(eq=False)
class FunctionModel(Model):
    """A function from a frame to one score a row, or to one probability a row and class."""

    function: Callable[[pd.DataFrame], Any]
    column_names: Mapping[str, Hashable] = field(default_factory=dict)  # original column labels, by their `str`
    name = "prediction function"

    def predict(self, frame: pd.DataFrame) -> FloatArray:
        # Either call returns a new frame, so the function cannot alter the caller's.
        inputs = frame.rename(columns=self.column_names) if self.column_names else frame.copy(deep=False)
        with wrap_external_errors("the prediction function failed"):
            result = self.function(inputs)
        with wrap_external_errors("the prediction function must return numbers, such as probabilities"):
            scores = np.array(result, dtype=np.float64)
        if scores.ndim not in (1, 2) or len(scores) != len(frame):
            raise InputError(
                f"the prediction function must return one score a row, but gave shape {scores.shape} "
                f"for {len(frame):,} rows"
            )
        return scores[:, 0] if scores.shape[1:] == (1,) else scores


def as_model(obj: Any) -> Model:
    """Wrap a fitted model of a library in `ADAPTERS`, a scikit-learn estimator, or a function of a DataFrame."""
    if isinstance(obj, Model):
        return obj
    if isinstance(obj, str | PurePath):
        raise InputError(f"{str(obj)!r} is a path, not a model; read the file with load_model first")
    if isinstance(obj, type):
        raise InputError(f"{obj.__name__} is a class, not a model; create one and fit it first")
    with wrap_external_errors(f"this {type(obj).__name__} cannot be used as a model"):
        if hasattr(obj, "predict"):
            return _wrap_predictor(obj)
    if callable(obj):
        return FunctionModel(obj)
    raise InputError(f"a {type(obj).__name__} cannot predict; supply a fitted model or a function of a DataFrame")


def as_tree_model(obj: Any) -> Model | None:
    """Wrap a scikit-learn tree ensemble or a model of a library in `ADAPTERS`; return None for anything else."""
    if _get_package(obj) == "sklearn" and type(obj).__name__ in TREE_ENSEMBLES:
        return SklearnTreeModel(obj)
    return _apply_adapter(obj)


def _wrap_predictor(predictor: Any) -> Model:
    _require_fitted(predictor)
    predictor = getattr(predictor, "best_estimator_", predictor)
    if len(steps := get_steps(predictor)) == 1:
        predictor = steps[0]
    if model := as_tree_model(predictor):
        return model
    if not hasattr(predictor, "get_params") and not hasattr(predictor, "classes_"):
        return FunctionModel(getattr(predictor, "predict_proba", predictor.predict))
    model_class = SklearnTextModel if hasattr(steps[0], "build_analyzer") else SklearnModel
    model = model_class(predictor, find_categorical_specs(predictor, _apply_adapter))
    if final_model := _apply_adapter(steps[-1]):
        model.objective = final_model.objective
    return model


def _require_fitted(predictor: Any) -> None:
    """Raise InputError for an unfitted estimator of scikit-learn, or of an adapted library with its protocol."""
    package = _get_package(predictor)
    follows_protocol = hasattr(predictor, "__sklearn_is_fitted__") and package in {
        adapter.package for adapter in ADAPTERS
    }
    if follows_protocol or (package == "sklearn" and hasattr(predictor, "fit")):
        from sklearn.exceptions import NotFittedError
        from sklearn.utils.validation import check_is_fitted

        try:
            check_is_fitted(predictor)
        except NotFittedError:
            raise InputError(
                f"this {type(predictor).__name__} has not been fitted; call its fit method first"
            ) from None


def _apply_adapter(obj: Any) -> Model | None:
    return next((adapter.wrap(obj) for adapter in ADAPTERS if adapter.package == _get_package(obj)), None)


def _get_package(obj: Any) -> str:
    """Return the package of the exact class. That imports nothing, and leaves a subclass to its own `predict`."""
    return type(obj).__module__.partition(".")[0]
