"""The final estimator of a model, if it is additive in its margins: a linear model or a tree ensemble."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from whywhere.models.adapters.catboost import CatBoostModel
from whywhere.models.adapters.lightgbm import LightGBMModel
from whywhere.models.adapters.registry import as_tree_model
from whywhere.models.adapters.sklearn import get_estimator_objective
from whywhere.models.adapters.xgboost import XGBoostModel
from whywhere.models.base import Model
from whywhere.models.matrix import MatrixModel, convert_to_numbers
from whywhere.scoring.links import Link
from whywhere.stats.arrays import Array, FloatArray

MAX_DENSE_COLUMN_COUNT = 20_000  # a pipeline's sparse output is densified for trees only up to this width


@dataclass(frozen=True, eq=False)
class LinearEstimator:
    coefficients: FloatArray  # (output_count, column_count)
    intercepts: FloatArray
    link: Link

    def encode(self, data: Any) -> Any:
        """Convert a pipeline's output to a CSR or float matrix. float32 is widened later, one chunk at a time."""
        if _is_sparse(data):
            return data.tocsr()
        matrix = np.asarray(data)
        return matrix if matrix.dtype.kind == "f" else np.asarray(data, dtype=np.float64)

    def predict_margins(self, matrix: Any) -> FloatArray:
        return matrix @ self.coefficients.T + self.intercepts


@dataclass(frozen=True, eq=False)
class TreeEstimator:
    model: MatrixModel | CatBoostModel
    link: Link

    @property
    def accepts_matrix(self) -> bool:
        """False for CatBoost with categorical features, which it encodes jointly with other columns from a frame."""
        return isinstance(self.model, MatrixModel) or not self.model.categorical_indexes

    def _to_frame(self, data: Any) -> pd.DataFrame:
        """Convert a pipeline's output to a frame with the model's column names."""
        if isinstance(data, pd.DataFrame):
            return data
        if _is_sparse(data):
            entries = data.tocoo()
            fill_value = np.nan if isinstance(self.model, XGBoostModel) else 0  # as each library reads absent entries
            dtype = self.model.dtype if isinstance(self.model, MatrixModel) else np.float32
            data = np.full(entries.shape, fill_value, dtype, order="F")
            data[entries.row, entries.col] = entries.data
        return pd.DataFrame(data, columns=self.model.features, copy=False)

    def encode(self, data: Any) -> Any:
        """Convert a pipeline's output to a float matrix, or to a frame unless `accepts_matrix`."""
        frame = self._to_frame(data)
        if isinstance(self.model, MatrixModel):
            return self.model.encode(frame)
        if not self.accepts_matrix:
            return frame
        inputs = self.model.select_columns(frame)
        if set(inputs.dtypes) <= {np.dtype("f4"), np.dtype("f8")}:
            return inputs.to_numpy()
        return np.array([convert_to_numbers(column, np.float32, self.model.name) for _, column in inputs.items()]).T

    def predict_margins(self, matrix: Any) -> FloatArray:
        """Return the margins of the result of `encode`, with shape (row_count, output_count)."""
        model = self.model
        if isinstance(model, XGBoostModel) and model.tree_count:  # its float32 probabilities saturate at large margins
            margins = np.asarray(model.predict_margins(model.cast_matrix(matrix)), np.float64)
            return margins.reshape(len(matrix), -1) + model.target_offset
        scores = (
            model.predict_matrix(matrix) if isinstance(model, MatrixModel) else model.predict(self._to_frame(matrix))
        )
        return self.link.to_margins(drop_negative_class(scores))

    def compute_tree_shap(self, data: Any) -> Array | None:
        """Return the library's SHAP values with shape (row_count, output_count, column_count), or None without any."""
        model, frame = self.model, self._to_frame(data)
        shape = (len(frame), -1, (model.feature_count or 0) + 1)  # the last column is the expected value
        if isinstance(model, CatBoostModel):
            return model.booster.get_feature_importance(model.make_pool(frame), type="ShapValues").reshape(shape)[
                ..., :-1
            ]
        if isinstance(model, LightGBMModel) and model.tree_count:
            shap = model.booster.predict(model.encode(frame), pred_contrib=True).reshape(shape)[..., :-1]
        else:
            shap = model.compute_tree_shap(frame) if isinstance(model, XGBoostModel) else None
        return shap if shap is None or model.output_weights is None else model.output_weights[None] @ shap


type FinalEstimator = LinearEstimator | TreeEstimator


def wrap_final_estimator(estimator: Any) -> FinalEstimator | None:
    """Wrap a `Model`, or the last step of a pipeline. Return None unless it is linear or a tree ensemble."""
    if (
        type(estimator).__module__.startswith("sklearn.")
        and hasattr(estimator, "coef_")
        and hasattr(estimator, "intercept_")
    ):
        coefficients = np.atleast_2d(estimator.coef_.toarray() if _is_sparse(estimator.coef_) else estimator.coef_)
        return LinearEstimator(
            coefficients.astype(np.float64),
            np.atleast_1d(estimator.intercept_).astype(np.float64),
            _infer_linear_link(estimator, len(coefficients)),
        )
    model = estimator if isinstance(estimator, Model) else as_tree_model(estimator)
    if isinstance(model, MatrixModel | CatBoostModel) and (
        model is estimator or (model.feature_count or 0) <= MAX_DENSE_COLUMN_COUNT
    ):
        return TreeEstimator(model, _infer_tree_link(model))
    return None


def drop_negative_class(scores: FloatArray) -> FloatArray:
    """Return `scores` with shape (row_count, output_count), without the first of exactly two classes."""
    if scores.ndim == 1:
        return scores[:, None]
    return scores[:, 1:] if scores.shape[1] == 2 else scores


def _infer_linear_link(estimator: Any, output_count: int) -> Link:
    if hasattr(estimator, "predict_proba"):
        return Link.LOGIT if output_count == 1 else Link.SOFTMAX
    link_name = getattr(estimator, "link", "auto")
    has_log_link = link_name == "log" or (link_name != "identity" and get_estimator_objective(estimator).has_log_link)
    return Link.LOG if has_log_link else Link.IDENTITY


def _infer_tree_link(model: MatrixModel | CatBoostModel) -> Link:
    """Return the scale on which the trees add: scores for bagging; for boosting, log-odds of classes or log counts."""
    if hasattr(getattr(model, "estimator", None), "bootstrap"):
        return Link.IDENTITY
    if model.classes and len(model.classes) != 2:
        return Link.SOFTMAX
    if model.classes or model.is_logistic:
        return Link.LOGIT
    if isinstance(model, XGBoostModel) and model.tree_count:  # it has many objectives, so test each link on one row
        row = np.zeros((1, model.feature_count or 0), np.float32)
        margin, score = TreeEstimator(model, Link.IDENTITY).predict_margins(row), model.predict_matrix(row)
        links = (Link.IDENTITY, Link.LOG, Link.LOG1P, Link.LOGIT)
        return min(links, key=lambda link: np.abs(link.to_predictions(margin) - score).max())
    return Link.LOG if model.objective.has_log_link else Link.IDENTITY


def _is_sparse(data: Any) -> bool:
    return hasattr(data, "tocsr")
