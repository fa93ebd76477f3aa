"""Sample weights and exposure. With an exposure, the outcome becomes a rate and the weight is multiplied by it."""

import numpy as np
import pandas as pd

from whywhere.errors import InputError
from whywhere.io.column_types import get_column_kind, to_float_array
from whywhere.name_matching import match_name
from whywhere.scoring.tasks import Task
from whywhere.settings import Settings
from whywhere.stats.arrays import Array, FloatArray


def read_weighted_outcomes(frame: pd.DataFrame, task: Task, settings: Settings) -> dict[str, Array]:
    """Return the `outcomes`, `weights` and `exposure` arguments of `Rows` for the labelled rows in `frame`."""
    arrays = {"outcomes": task.encode_outcomes(frame[match_name(task.target, frame.columns)])}
    if settings.weight:
        arrays["weights"] = read_positive_column(frame, settings.weight, "--weight")
    if not settings.exposure:
        return arrays
    if task.is_classification:
        raise InputError(f"--exposure needs a count or an amount, but {task.target!r} holds classes; use --weight")
    exposure = read_positive_column(frame, settings.exposure, "--exposure")
    return {
        "outcomes": arrays["outcomes"] / exposure,
        "weights": arrays.get("weights", 1) * exposure,
        "exposure": exposure,
    }


def read_numeric_column(column: pd.Series) -> FloatArray:
    """Return `column` as floats, all NaN if it is not numeric."""
    return to_float_array(column) if get_column_kind(column) == "numeric" else np.full(len(column), np.nan)


def read_positive_column(frame: pd.DataFrame, name: str, flag: str) -> FloatArray:
    """Return column `name` as floats. Raise InputError, naming `flag`, unless all are finite and positive."""
    column = frame[match_name(name, frame.columns)]
    numbers = read_numeric_column(column)
    if not (is_valid := np.isfinite(numbers) & (numbers > 0)).all():
        raise InputError(
            f"{flag} needs a number above zero in every row, but {column.name!r} lacks one in {(~is_valid).sum():,}, "
            f"such as row {frame.index[is_valid.argmin()]}"
        )
    return numbers


def read_prediction_exposure(task: Task, frame: pd.DataFrame) -> FloatArray | None:
    """Return the exposure that converts the prediction column to rates, or None if it holds rates already."""
    holds_totals = task.prediction_format.startswith("count")
    return read_positive_column(frame, task.exposure, "--exposure") if task.exposure and holds_totals else None
