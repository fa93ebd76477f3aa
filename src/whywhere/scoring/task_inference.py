"""Inference of the task from the target column, the user's options and the model's classes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from whywhere.errors import InputError, format_names
from whywhere.io.column_types import get_column_kind, to_float_array
from whywhere.io.levels import Levels
from whywhere.scoring.labels import (
    are_known_labels,
    encode_labels,
    find_affirmative_label,
    find_label,
    format_label,
    list_distinct_labels,
)
from whywhere.scoring.predictions import is_probability_column
from whywhere.scoring.tasks import Binary, Multiclass, Regression, Task

MAX_CLASSES = 500
MAX_INTEGER_CLASSES = 10  # an integer target with more distinct values is a regression target
MAX_NEW_CLASS_FRACTION = 0.1  # of the rows; more unknown labels are an error, and not rare classes
MAX_COUNT_TAIL_FRACTION = 0.03  # of the rows, at the highest value of a count


def infer_task(
    labels: pd.Series,
    *,
    kind: str | None,
    positive: str | None,
    model_classes: Sequence[object] | None = None,
    prefer_minority: bool = False,
) -> Task:
    """Return the task of `labels`, the target column without missing values.

    The positive class is `positive`, else the model's second class, else an affirmative label, else the minority class.
    `prefer_minority` skips the affirmative label.
    """
    target, distinct_count = str(labels.name), labels.nunique()
    if get_column_kind(labels) == "date":
        raise InputError(f"the target {target!r} holds dates; predict a class or a number, such as a count of days")
    if distinct_count < 2:
        raise InputError(f"the target {target!r} has only one value, {format_label(labels.iloc[0])!r}; two are needed")
    reason = ""
    if not kind and distinct_count > 2:
        reason = f"That was inferred from its {distinct_count:,} different values; --task overrides it."
    kind = kind or _infer_kind(labels, distinct_count)
    if kind == "regression":
        if positive is not None:
            raise InputError(f"--positive names a class, but {target!r} is read as a number; see --task")
        return Regression(target, reason=reason)
    if distinct_count > MAX_CLASSES or distinct_count > max(20, len(labels) / 2):
        raise InputError(
            f"the target {target!r} has {distinct_count:,} classes in {len(labels):,} rows; "
            f"the limit is {MAX_CLASSES} classes, with two rows a class on average"
        )

    classes = list_distinct_labels(labels)
    default_positive = None if prefer_minority else find_affirmative_label(classes)
    if model_classes is not None and are_known_labels(classes, model_classes):
        codes = Levels(classes).find_codes(model_classes, are_distinct=True)
        classes = [
            classes[code] if code >= 0 else format_label(label)
            for label, code in zip(model_classes, codes, strict=True)
        ]
        default_positive = classes[-1]
    if positive is not None:
        positive = find_label(positive, classes, target)
    if kind == "multiclass" and len(classes) > 2:
        return Multiclass(target, tuple(classes), reason, focus_class=positive)
    if len(classes) != 2:
        raise InputError(f"a binary task needs two classes, but {target!r} has {len(classes)}: {format_names(classes)}")
    positive = positive or default_positive
    if positive is None:
        positive = classes[int(encode_labels(labels, classes).mean() <= 0.5)]
        reason = "It was taken because it is the rarer one; --positive overrides that."
    return Binary(target, (classes[1 - classes.index(positive)], positive), reason)


def _infer_kind(labels: pd.Series, distinct_count: int) -> str:
    if distinct_count == 2:
        return "binary"
    if get_column_kind(labels) == "categorical":
        return "multiclass"
    is_class_code = distinct_count <= MAX_INTEGER_CLASSES and _is_integer(labels) and not _is_count(labels)
    return "multiclass" if is_class_code else "regression"


def _is_count(labels: pd.Series) -> bool:
    """Return whether integer `labels` start at 0, are unimodal, and have a tail at least as long as a Poisson's."""
    values = to_float_array(labels)
    if values.min() != 0 or values.max() > 2 * MAX_INTEGER_CLASSES:
        return False
    counts = np.bincount(values.astype(np.intp))
    # Twice the change in a count's square root is in standard errors. A positive one moves against a single mode.
    z_scores = 2 * np.diff(np.sqrt(counts)) * np.where(np.arange(len(counts) - 1) < counts.argmax(), -1, 1)
    has_thin_tail = counts[-1] <= max(MAX_COUNT_TAIL_FRACTION * len(values), 2)
    return bool(z_scores.max() < 3 and has_thin_tail and values.var() > 0.7 * values.mean())


def _is_integer(column: pd.Series) -> bool:
    return bool((to_float_array(column.dropna()) % 1 == 0).all())


def is_fractional_target(labels: pd.Series) -> bool:
    """Return whether `labels` are fractions from 0 to 1, to which a binary classifier can also be fitted."""
    return is_probability_column(labels) and labels.nunique() > 2


def infer_kind_from_predictions(labels: pd.Series, columns: pd.DataFrame) -> str | None:
    """Return "regression" if numeric `labels` that may be classes have fractional predictions, as ratings do."""
    is_numeric = all(get_column_kind(column) == "numeric" for column in (labels, columns.iloc[:, 0]))
    is_fractional = is_numeric and columns.shape[1] == 1 and not _is_integer(columns.iloc[:, 0])
    return "regression" if is_fractional and labels.nunique() > 2 else None


def add_rare_classes(task: Task, column: pd.Series) -> Task:
    """Add to a multiclass `task` the rare classes that only `column`, of test labels or predictions, has."""
    if not isinstance(task, Multiclass):
        return task
    is_unknown = encode_labels(column, task.classes) < 0
    if not 0 < is_unknown.mean() < MAX_NEW_CLASS_FRACTION:
        return task
    return replace(task, classes=(*task.classes, *list_distinct_labels(column[is_unknown])))


def validate_task_options(task: Task, threshold: float | None, errors: str) -> None:
    """Raise InputError if --threshold or --errors does not apply to `task`."""
    if errors != "all" and not task.positive:
        raise InputError(f"--errors {errors} needs a target with two classes")
    if threshold is not None and not task.has_threshold:
        raise InputError("--threshold applies only to probabilities of two classes")
