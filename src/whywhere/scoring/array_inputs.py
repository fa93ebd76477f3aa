"""Validation of the outcomes and predictions that a caller gives as arrays, and inference of their task."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from whywhere.errors import InputError, format_names
from whywhere.io.frame_conversion import to_named_frame
from whywhere.io.partitions import is_dask
from whywhere.scoring.measures import REGRESSION_MEASURES
from whywhere.scoring.rows import ScoredRows, encode_groups
from whywhere.scoring.tasks import Binary, Multiclass, Regression, Task
from whywhere.stats.arrays import Array
from whywhere.stats.weights import validate_weights

MAX_PROBABILITY_SUM_ERROR = 0.05  # the distance from 1 that rounded probabilities of all classes may sum to


def build_scored_rows(
    features: Any,
    outcome: Any,
    predictions: dict[str, Any],
    *,
    weights: Any,
    groups: Any,
    task: Task | None,
    classes: Sequence[object] | None,
    measure: str | None,
    quantile: float | None,
) -> list[ScoredRows]:
    """Return the rows of nonzero weight, once for each of `predictions`, whose keys are the caller's parameters."""
    if is_dask(features):
        raise InputError("`features` must be in memory; call compute() on a sample of the rows")
    frame = to_named_frame(features)
    if len(frame) < 2:
        raise InputError(f"`features` must have at least two rows, got {len(frame)}")
    outcomes = to_finite_array("outcome", outcome, len(frame), allow_columns=False)
    for name, values in {"outcome": outcome, **predictions, "weights": weights, "groups": groups}.items():
        _validate_index_order(name, values, features)
    column_order = classes if classes is not None else getattr(next(iter(predictions.values())), "columns", ())
    arrays = {
        name: to_finite_array(name, _reorder_columns(values, column_order), len(frame))
        for name, values in predictions.items()
    }
    task = task or _infer_array_task(outcomes, list(arrays.values()), classes, measure, quantile)
    if task.is_classification:
        if not np.isin(outcomes, np.arange(len(task.classes))).all():
            raise InputError(f"`outcome` must hold the codes 0 to {len(task.classes) - 1}, one a class")
        outcomes = outcomes.astype(np.int64)
    if not task.loss_function.is_defined_for(outcomes):
        raise InputError(f"`outcome` goes down to {outcomes.min():g}, which the {task.measure} measure does not allow")
    if weights is not None:
        weights = to_finite_array("weights", weights, len(frame), allow_columns=False)
        validate_weights(weights)
        if np.count_nonzero(weights) < 2:
            raise InputError(f"`weights` must be above zero in at least two rows, got {np.count_nonzero(weights)}")
    if groups is not None:
        if np.shape(groups) != (len(frame),):
            raise InputError(
                f"`groups` has shape {np.shape(groups)} but the features have {len(frame):,} rows; pass one a row"
            )
        groups = encode_groups(groups)
    scored_rows = [
        ScoredRows(task, frame, outcomes, to_task_predictions(task, name, array), weights=weights, groups=groups)
        for name, array in arrays.items()
    ]
    return scored_rows if weights is None or weights.all() else [rows.take(weights > 0) for rows in scored_rows]


def validate_fraction(name: str, value: float) -> None:
    """Raise InputError unless `value`, of the parameter `name`, is strictly between 0 and 1."""
    if not 0 < value < 1:
        raise InputError(f"{name} is {value!r}; pass a number between 0 and 1")


def to_finite_array(name: str, values: Any, row_count: int, *, allow_columns: bool = True) -> Array:
    """Convert the parameter `name` to one finite float a row or, with `allow_columns`, several."""
    try:
        array = np.asarray(values, dtype=np.float64)
    except TypeError, ValueError:
        raise InputError(f"`{name}` does not hold numbers; pass numbers or True and False") from None
    if array.shape[1:] == (1,):
        array = array[:, 0]
    if not 1 <= array.ndim <= (2 if allow_columns else 1) or len(array) != row_count:
        raise InputError(
            f"`{name}` has shape {array.shape} but the features have {row_count:,} rows; pass one value a row"
        )
    if not np.isfinite(array).all():
        raise InputError(f"`{name}` has missing or infinite values; drop those rows first")
    return array


def to_task_predictions(task: Task, name: str, array: Array) -> Array:
    """Validate `array`, the parameter `name`, as predictions of `task`. For two classes, keep the positive column."""
    class_count = len(task.classes)
    if array.shape[1:] != (class_count,) and (array.ndim == 2 or class_count > 2):
        expected = f"{class_count} columns" if class_count > 2 else "one column"
        raise InputError(f"`{name}` has shape {array.shape}; pass {expected}")
    sums_to_one = array.ndim == 1 or np.allclose(array.sum(axis=1), 1, atol=MAX_PROBABILITY_SUM_ERROR)
    if task.is_classification and not (_is_in_unit_interval(array) and sums_to_one):
        raise InputError(f"`{name}` must hold probabilities from 0 to 1, which add to 1 if there is one column a class")
    return task.from_probability_table(array) if array.ndim == 2 else array


def _validate_index_order(name: str, values: Any, features: Any) -> None:
    """Reject an index that is a permutation of that of `features`, because rows are matched by position."""
    if (
        isinstance(values, pd.Series | pd.DataFrame)
        and isinstance(features, pd.DataFrame)
        and len(values) == len(features)
        and not values.index.equals(features.index)
        and values.index.isin(features.index).all()
    ):
        raise InputError(
            f"`{name}` has the features' index in another order; match them by label with "
            ".reindex(features.index), or by position with .to_numpy()"
        )


def _reorder_columns(values: Any, classes: Sequence[object]) -> Any:
    """Put the columns of `values` in the order of `classes`, if it is a frame whose columns are named for them."""
    columns = {str(name): name for name in values.columns} if isinstance(values, pd.DataFrame) else {}
    names = list(map(str, classes))
    return values[[columns[name] for name in names]] if columns and sorted(columns) == sorted(names) else values


def _is_in_unit_interval(array: Array) -> bool:
    return bool(array.min(initial=0) >= 0 and array.max(initial=0) <= 1 + 1e-6)


def _infer_array_task(
    outcomes: Array, arrays: list[Array], classes: Sequence[object] | None, measure: str | None, quantile: float | None
) -> Task:
    """Return the task that `measure` or `quantile` names, or else that the predictions in `arrays` imply."""
    if quantile is not None:
        validate_fraction("quantile", quantile)
        return Regression("outcome", measure="quantile", quantile=quantile)
    if measure is not None:
        choices = [name for name in REGRESSION_MEASURES if name != "quantile"]
        if measure not in choices:
            raise InputError(f"there is no measure {measure!r}; pass one of {format_names(choices)}")
        return Regression("outcome", measure=measure, power=REGRESSION_MEASURES[measure].power)
    is_binary = np.isin(outcomes, (0, 1)).all() and any(map(_is_in_unit_interval, arrays))
    if all(array.ndim == 1 for array in arrays) and not is_binary:
        return Regression("outcome")
    class_count = max(array.shape[1] if array.ndim == 2 else 2 for array in arrays)
    names = tuple(map(str, range(class_count) if classes is None else classes))
    if len(names) != class_count:
        raise InputError(f"`classes` has {len(names)} names but the predictions are for {class_count} classes")
    has_scores = all(((array > 0) & (array < 1)).any() for array in arrays)
    return (Binary if class_count == 2 else Multiclass)("outcome", names, has_scores=has_scores)
