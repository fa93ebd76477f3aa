"""Redaction of saved neutral values in a run without rows, so that they name no level that identifies people.

Such a level is saved as its code among the model's levels. If the model lists none, it is saved as an unseen level.
"""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import pandas as pd

from whywhere.data.privacy import REDACTED_LEVEL, list_redacted_inputs
from whywhere.io.levels import UNSEEN_CODE
from whywhere.models.base import Model, to_python_scalar
from whywhere.scoring.rows import Rows

type Converter = Callable[[str, Any], Any]  # takes a column's name and one of its values


def make_redactor(model: Model, rows: Rows) -> Converter:
    """Return the converter for saving. `rows` are all those that a value may have been drawn from."""
    sensitive_levels = {
        name: set(rows.inputs[name][(rows.features[name] == REDACTED_LEVEL).to_numpy()])
        for name in list_redacted_inputs(rows)
        if name in rows.features and rows.as_given is not None
    }
    model_levels = model.get_levels(rows.inputs) if sensitive_levels else {}

    def redact_value(name: str, value: Any) -> Any:
        if value not in sensitive_levels.get(name, ()):
            return value
        code = model_levels[name].find_code(value) if name in model_levels else UNSEEN_CODE
        return REDACTED_LEVEL if code == UNSEEN_CODE else {"level": code}

    return redact_value


def make_restorer(model: Model, columns: list[str]) -> Converter:
    """Return the inverse of `make_redactor` for a model that reads `columns`."""
    get_model_levels = cache(lambda: model.get_levels(pd.DataFrame(columns=columns)))

    def restore_value(name: str, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        levels = get_model_levels()[name].values if name in get_model_levels() else ()
        return to_python_scalar(levels[value["level"]]) if value["level"] < len(levels) else REDACTED_LEVEL

    return restore_value


def convert_neutral_values(record: Mapping[str, Any], convert: Converter) -> dict[str, Any]:
    """Apply `convert` to each neutral value and each background value in an explainer's saved `record`."""
    draws = [
        draw | {"values": {name: [convert(name, value) for value in values] for name, values in draw["values"].items()}}
        for draw in record.get("draws", ())
    ]
    return {
        **record,
        "neutral": {name: convert(name, value) for name, value in record["neutral"].items()},
        "draws": draws,
    }
