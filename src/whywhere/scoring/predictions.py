"""Parsing of the columns that hold a user's predictions."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from whywhere import formatting
from whywhere.cautions import Caution
from whywhere.errors import InputError, format_names
from whywhere.io.column_types import get_column_kind, to_float_array
from whywhere.name_matching import fold_text
from whywhere.scoring.array_inputs import MAX_PROBABILITY_SUM_ERROR
from whywhere.scoring.class_order import (
    calibrate_raw_scores,
    find_separating_threshold,
    infer_positive_class,
    recode_outcomes,
    reset_output_settings,
)
from whywhere.scoring.exposure import select_rates
from whywhere.scoring.labels import encode_labels
from whywhere.scoring.rows import Rows, ScoredRows
from whywhere.scoring.tasks import Classification, Task
from whywhere.scoring.tasks.raw_scores import RawScoreBinary
from whywhere.stats.arrays import Array

BINARY_CODES = ("0", "1")


def attach_predictions(
    rows: Rows, columns: pd.DataFrame, *, is_positive_explicit: bool
) -> tuple[ScoredRows, list[Caution]]:
    """Infer the format of the prediction `columns`, and return `rows` scored by them, with notices for the reader.

    The returned task records the format, so that `read_predictions` can parse new rows. With `is_positive_explicit`,
    the positive class is not inferred.
    """
    task = replace(reset_output_settings(rows.task), has_scores=not has_labels_only(rows.task, columns))
    rows = replace(rows, task=task)
    if rows.exposure is not None:
        values = read_predictions(task, columns)
        return select_rates(rows, {"": values, "count": values / rows.exposure})
    labels, scores = _split_labels_and_scores(task, columns)
    if not task.positive or scores.shape[1] != 1:
        return rows.scored(read_predictions(task, columns)), []
    values = to_float_array(scores.iloc[:, 0])
    notices: list[Caution] = []
    is_flagged = None if labels is None else _encode_predicted_labels(task, labels) == 1
    if not ((values >= 0) & (values <= 1)).all():
        scored, notices = calibrate_raw_scores(rows, values)
    elif is_flagged is not None and values.min() >= 0.5 and find_separating_threshold(values, is_flagged) is None:
        task = replace(task, prediction_format="confidence")
        scored = rows.scored(read_predictions(task, columns), task)
    else:
        task = infer_positive_class(task, rows.outcomes, values, is_explicit=is_positive_explicit)
        scored = recode_outcomes(rows, task).scored(values)
    if labels is None:
        return scored, notices
    threshold = find_separating_threshold(scored.predictions, _encode_predicted_labels(scored.task, labels) == 1)
    if threshold is not None:
        return replace(scored, task=replace(scored.task, model_threshold=threshold)), notices
    lead = (
        f"No threshold on {formatting.shorten(scores.columns[0])} gives the classes in "
        f"{formatting.shorten(labels.name)}."
    )
    return scored, [*notices, Caution("notice", lead, "The report goes by the scores.")]


def read_predictions(task: Task, columns: pd.DataFrame, exposure: Array | None = None) -> Array:
    """Convert prediction `columns`, which have no missing values, to predictions of `task`."""
    if not isinstance(task, Classification):
        if columns.shape[1] > 1:
            raise InputError(f"regression takes one --prediction column, got {columns.shape[1]}")
        values = task.encode_outcomes(columns.iloc[:, 0])
        return values / exposure if exposure is not None and task.prediction_format.startswith("count") else values
    labels, scores = _split_labels_and_scores(task, columns)
    if labels is not None and not scores.shape[1]:
        return task.to_certain_predictions(_encode_predicted_labels(task, labels))
    if scores.shape[1] == 1 and task.positive:
        if isinstance(task, RawScoreBinary):
            return task.calibrate(to_float_array(scores.iloc[:, 0]))
        values = _read_probabilities(scores.iloc[:, 0])
        if labels is not None and task.prediction_format == "confidence":
            return np.where(_encode_predicted_labels(task, labels) == 1, values, 1 - values)
        return values
    if scores.shape[1] != len(task.classes):
        raise InputError(
            f"{task.target!r} has {len(task.classes)} classes, so --prediction takes one column of labels "
            "or one column of probabilities for each class"
        )
    table = np.column_stack(
        [_read_probabilities(scores[_find_class_column(label, list(scores))]) for label in task.classes]
    )
    totals = table.sum(axis=1, keepdims=True)
    if np.abs(totals - 1).max(initial=0) > MAX_PROBABILITY_SUM_ERROR:
        raise InputError(f"the probabilities in {format_names(scores)} do not add up to 1 in every row")
    return task.from_probability_table(table / totals)


def has_labels_only(task: Task, columns: pd.DataFrame) -> bool:
    """Return whether the prediction `columns` give classes and no scores."""
    return task.is_classification and not _split_labels_and_scores(task, columns)[1].shape[1]


def is_probability_table(columns: pd.DataFrame) -> bool:
    """Return whether `columns` are numeric and sum to 1 in every row."""
    if any(get_column_kind(column) != "numeric" for _, column in columns.items()):
        return False
    return bool(np.abs(columns.to_numpy(np.float64).sum(axis=1) - 1).max(initial=0) <= MAX_PROBABILITY_SUM_ERROR)


def infer_column_classes(classes: list[str], columns: pd.DataFrame) -> list[str] | None:
    """Return the class of each probability column if there are more of those than `classes`, and otherwise None.

    A class that is not among `classes` is read from its column's name, without the prefix and suffix of the others.
    """
    names = [name for name in columns if is_probability_column(columns[name])]
    if len(names) <= len(classes) or not is_probability_table(columns[names]):
        return None
    class_by_column = {_find_class_column(label, names): label for label in classes}
    first_name, first_label = next(iter(class_by_column.items()))
    prefix, _, suffix = fold_text(first_name).rpartition(fold_text(first_label))
    return [class_by_column.get(name) or name[len(prefix) : len(name) - len(suffix)] or name for name in names]


def is_probability_column(column: pd.Series) -> bool:
    """Return whether `column` is numeric, with all values from 0 to 1."""
    return get_column_kind(column) == "numeric" and bool(column.between(0, 1).all())


def _split_labels_and_scores(task: Task, columns: pd.DataFrame) -> tuple[pd.Series | None, pd.DataFrame]:
    """Return the column of predicted classes, or None, and the columns of scores."""
    if not task.is_classification or (columns.shape[1] > 1 and is_probability_table(columns)):
        return None, columns
    for name, column in columns.items():
        if get_column_kind(column) != "numeric" or _has_binary_codes(task, column) or _has_only(column, task.classes):
            scores = columns.drop(columns=name)
            # In multiclass, a single score is the predicted class's, and says nothing about the other classes.
            return column, scores.iloc[:, :0] if scores.shape[1] == 1 and not task.positive else scores
    return None, columns


def _has_binary_codes(task: Task, column: pd.Series) -> bool:
    return bool(task.positive) and _has_only(column, BINARY_CODES)


def _has_only(column: pd.Series, classes: tuple[str, ...]) -> bool:
    return column.nunique() <= 2 * len(classes) and bool((encode_labels(column, classes) >= 0).all())


def _encode_predicted_labels(task: Task, column: pd.Series) -> Array:
    """Return the class indices of `column`, in which 0 and 1, or false and true, may stand for two other labels."""
    if _has_binary_codes(task, column) and not _has_only(column, task.classes):
        return encode_labels(column, BINARY_CODES)
    return task.encode_outcomes(column)


def _read_probabilities(column: pd.Series) -> Array:
    if not is_probability_column(column):
        raise InputError(
            f"prediction column {column.name!r} must hold the target's labels, or probabilities from 0 to 1"
        )
    return to_float_array(column)


def _find_class_column(label: str, names: list[str]) -> str:
    """Return the shortest of `names` that ends in `label`, else that does so ignoring case, else that contains it."""
    pattern = re.compile(rf"(?<![^\W_]){re.escape(fold_text(label))}(?![^\W_])")
    matches = (
        [name for name in names if name.rstrip(")]").endswith(label.rstrip(")]"))]
        or [name for name in names if fold_text(name).rstrip(")]").endswith(fold_text(label).rstrip(")]"))]
        or [name for name in names if pattern.search(fold_text(name))]
    )
    if not matches:
        raise InputError(f"no --prediction column has the class {label!r} in its name")
    return min(matches, key=len)
