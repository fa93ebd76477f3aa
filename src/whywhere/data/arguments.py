"""Normalisation of the arguments of `Study` to tables, models and settings."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from whywhere.data.example import PIMA_PATH
from whywhere.data.sources import Source
from whywhere.errors import InputError
from whywhere.io.frame_conversion import is_array_like, to_dataframe, to_named_frame
from whywhere.io.partitions import is_dask
from whywhere.io.table_typing import tidy_frame
from whywhere.name_matching import make_names_unique, match_name
from whywhere.scoring.class_order import infer_output_classes
from whywhere.scoring.labels import list_distinct_labels
from whywhere.scoring.predictions import is_probability_table
from whywhere.settings import PATH_SETTINGS, Settings


@dataclass(frozen=True, eq=False)
class StudyInputs:
    data: Source
    test: Source | None
    model: Any
    explicit_settings: Settings  # as the caller passed them
    against: Any = None  # the champion model, if it is in memory

    @property
    def settings(self) -> Settings:
        """`explicit_settings`, with the target and title of the Pima example if they name no data and no target."""
        if self.explicit_settings.data or self.explicit_settings.target or "data" in self.get_in_memory_inputs():
            return self.explicit_settings
        title = self.explicit_settings.title or "Predicting diabetes in the Pima study"
        return replace(self.explicit_settings, target="outcome", title=title)

    def get_in_memory_inputs(self) -> dict[str, Any]:
        """Return the inputs that are objects and not paths, which `Settings` cannot hold."""
        inputs = {"data": self.data, "test": self.test, "model": self.model, "against": self.against}
        return {name: value for name, value in inputs.items() if not isinstance(value, str | Path | None)}


def resolve_arguments(arguments: dict[str, Any]) -> StudyInputs:
    """Split the `arguments` of `Study` into inputs and settings. Arrays of targets or predictions become columns."""
    options = dict(arguments)
    data, test, model, target = (options.pop(name) for name in ("data", "test", "model", "target"))
    test, test_target = test if isinstance(test, tuple) and len(test) == 2 else (test, None)
    data = _convert_table(data, "data", getattr(model, "feature_names_in_", None) if is_array_like(data) else None)
    inherits_names = is_array_like(test) and isinstance(data, pd.DataFrame) and _is_row_values(target)
    test = _convert_table(test, "test", list(data) if inherits_names else None)
    if _is_row_values(target):
        name = str(getattr(target, "name", None) or "target")
        if isinstance(data, pd.DataFrame) and name in data.columns and not is_array_like(target):
            raise InputError(f"the data also holds the target {name!r}; give its name alone, or drop that column")
        data, (target,) = _append_columns(data, _align_values(data, target, "the target"), [name])
    if test_target is not None:
        test, _ = _append_columns(test, _align_values(test, test_target, "the test target"), [str(target)])

    inputs = {"data": data, "test": test, "model": model}
    if callable(options["against"]) or any(hasattr(options["against"], name) for name in ("predict", "predict_proba")):
        inputs["against"] = options.pop("against")
    last_table = "data" if test is None else "test"
    for option, prefix in (("prediction", "prediction"), ("against", "champion")):
        if _is_row_values(options.get(option)):
            inputs[last_table], options[option] = _append_predictions(
                inputs[last_table], options[option], target, prefix
            )

    paths = {name: inputs[name] for name in PATH_SETTINGS if isinstance(inputs[name], str | os.PathLike)}
    settings = Settings.from_mapping(options | paths | {"target": target}).anchored(Path.cwd())
    if model is not None and settings.prediction:
        raise InputError("give either a model or a prediction column, not both")
    inputs |= {name: getattr(settings, name) for name in paths}
    if inputs["data"] is None:
        inputs["data"] = PIMA_PATH
    return StudyInputs(**inputs, explicit_settings=settings)


def _convert_table(table: Any, parameter: str, column_names: Any) -> Any:
    """Return `table` as a DataFrame, unless it is a path or None. `parameter` names it in error messages."""
    if isinstance(table, str | os.PathLike | None):
        return table
    if is_dask(table):
        raise InputError(f"{parameter} must be in memory; call compute() on it, or use `whywhere report` on a cluster")
    if is_array_like(table) and column_names is None and np.ndim(table) == 2:
        return to_named_frame(table, parameter)
    # A shallow copy, so that later changes to the caller's frame do not affect stages that are not yet computed.
    return to_dataframe(table, parameter, names=column_names).copy(deep=False)


def _is_row_values(argument: Any) -> bool:
    """Return whether `argument` has one value per row, as opposed to column names."""
    if isinstance(argument, list | tuple):
        return not all(isinstance(item, str) for item in argument) or len(set(argument)) < len(argument)
    return hasattr(argument, "__len__") and not isinstance(argument, str | set)


def _align_values(table: Source | None, values: Any, parameter: str, max_columns: float = 1) -> pd.DataFrame:
    """Return `values` in the row order of `table`: by index label where that is meaningful, else by position."""
    values = values.to_pandas() if hasattr(values, "to_pandas") else values
    if not isinstance(table, pd.DataFrame) or np.ndim(values) not in (1, 2) or len(values) != len(table):
        raise InputError(
            f"{parameter}, given as values, must have one for each row of a table in memory; or name a column"
        )
    frame = pd.DataFrame(values)
    if frame.shape[1] > max_columns:
        raise InputError(f"{parameter} must be one column, not {frame.shape[1]}")
    # Every new Series has a RangeIndex, so that does not identify rows.
    has_labels = not frame.index.equals(pd.RangeIndex(len(frame))) and frame.index.is_unique
    return frame.loc[table.index] if has_labels and table.index.isin(frame.index).all() else frame


def _append_columns(table: Any, columns: pd.DataFrame, names: list[str]) -> tuple[pd.DataFrame, list[str]]:
    """Return `table` with `columns` appended, and their `names` after those were made unique."""
    names = make_names_unique([*map(str, table.columns), *names])[table.shape[1] :]
    return pd.concat([table, columns.set_axis(names, axis="columns").set_axis(table.index)], axis="columns"), names


def _append_predictions(table: Any, values: Any, target: Any, prefix: str) -> tuple[pd.DataFrame, list[str]]:
    """Append `values` as one column named `prefix`, or as one column per class."""
    predictions = _align_values(table, values, "the predictions", max_columns=np.inf)
    prefix = f"supplied {prefix}" if prefix in table.columns else prefix
    if predictions.shape[1] == 1:
        return _append_columns(table, predictions, [prefix])
    names = [f"{prefix} {label}" for label in _infer_prediction_classes(predictions, table, target)]
    return _append_columns(table, predictions, names)


def _infer_prediction_classes(predictions: pd.DataFrame, table: pd.DataFrame, target: Any) -> list[Any]:
    """Return the class of each column of `predictions`. Unnamed columns are in the order of `predict_proba`."""
    if not isinstance(predictions.columns, pd.RangeIndex):
        return list(predictions.columns)
    name = match_name(target, map(str, table.columns))
    labels = tidy_frame(table.rename(columns=str)[name].reset_index(drop=True).to_frame()).frame[name]
    classes = list_distinct_labels(labels)
    if len(classes) < predictions.shape[1] and is_probability_table(predictions):
        return infer_output_classes(labels, predictions.to_numpy(np.float64)[labels.index])
    if len(classes) != predictions.shape[1]:
        raise InputError(
            f"the predictions have {predictions.shape[1]} columns for {len(classes)} classes; "
            "give a DataFrame with the classes as its column names"
        )
    return classes
