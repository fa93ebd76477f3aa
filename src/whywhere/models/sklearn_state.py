"""What a fitted scikit-learn estimator records about its training data.

This is the only module that reads private attributes of scikit-learn, and only those without a public equivalent.
If one is absent the answer is "unknown", which changes no score; tests/models/test_sklearn_state.py fails in that case.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

# The fitted attributes that hold the number of training rows, each with the function that extracts it
ROW_COUNT_READERS: dict[str, Callable[[Any], Any]] = {
    "n_samples_seen_": np.max,
    "n_samples_fit_": np.max,
    "_n_samples": np.max,
    "shape_fit_": lambda shape: shape[0],
    "tree_": lambda tree: tree.n_node_samples[0],
    "_predictors": lambda predictors: predictors[0][0].nodes["count"][0],
}


def get_steps(estimator: Any) -> list[Any]:
    """Return the active steps of a pipeline, flattened if nested; any other estimator is its own only step."""
    if not hasattr(estimator, "steps"):
        return [estimator]
    return [inner for _, step in estimator.steps if step not in (None, "passthrough") for inner in get_steps(step)]


def get_branches(step: Any) -> list[tuple[Any, list[int], int]]:
    """Return each branch of a ColumnTransformer with its input indexes and output count; none for any other step."""
    from sklearn.compose import ColumnTransformer

    if not isinstance(step, ColumnTransformer):
        return []
    indexes = pd.Series(range(step.n_features_in_), getattr(step, "feature_names_in_", None))
    branches = []
    for name, branch, columns in step.transformers_:
        keys = [columns.start, columns.stop] if isinstance(columns, slice) else np.atleast_1d(columns).tolist()
        select = indexes.loc if any(isinstance(key, str) for key in keys) else indexes.iloc
        outputs = step.output_indices_[name]
        inputs = select[columns if isinstance(columns, slice) else keys].tolist()
        branches.append((branch, inputs, outputs.stop - outputs.start))
    return branches


def get_native_categories(estimator: Any) -> dict[int, NDArray[Any]]:
    """Return the levels of each column that a tree estimator splits as a category, by column index."""
    return {
        index: levels
        for branch, inputs, _ in get_branches(getattr(estimator, "_preprocessor", None))
        if hasattr(branch, "categories_")
        for index, levels in zip(inputs, branch.categories_, strict=True)
    }


def remove_preprocessor(estimator: Any) -> None:
    """Make treelite read histogram boosting as a model of category codes; it cannot convert text levels."""
    estimator._preprocessor = None


def count_training_rows(estimator: Any) -> int | None:
    """Return the row count of the first step that records one."""
    return next(filter(None, map(_count_step_rows, get_steps(estimator))), None)


def _count_step_rows(step: Any) -> int | None:
    """Return the training row count that `step`, its first tree or one of its branches records."""
    for attribute, read_count in ROW_COUNT_READERS.items():
        if hasattr(step, attribute):
            return int(read_count(getattr(step, attribute)))
    if hasattr(step, "train_score_") and hasattr(step, "estimators_"):
        return _count_step_rows(step.estimators_[0, 0])
    return next(filter(None, (count_training_rows(branch) for branch, _, _ in get_branches(step))), None)


def get_training_moments(estimator: Any) -> dict[int, tuple[float, float]]:
    """Return the training mean and standard deviation by input index, where the first step stores them."""
    first = next((step for step in get_steps(estimator) if type(step).__name__ != "SimpleImputer"), None)
    if first is None or getattr(first, "n_features_in_", None) != getattr(estimator, "n_features_in_", 0):
        return {}
    if type(first).__name__ == "StandardScaler" and first.var_ is not None:
        return dict(enumerate(zip(first.mean_, first.scale_, strict=True)))
    stored_rows = getattr(first, "support_vectors_", getattr(first, "_fit_X", None))
    if (
        isinstance(stored_rows, np.ndarray)
        and stored_rows.dtype.kind == "f"
        and stored_rows.shape[1:] == (first.n_features_in_,)
    ):
        return dict(enumerate(zip(stored_rows.mean(axis=0), stored_rows.std(axis=0), strict=True)))
    return {
        inputs[index]: moments
        for branch, inputs, _ in get_branches(first)
        for index, moments in get_training_moments(branch).items()
    }
