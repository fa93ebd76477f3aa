"""Redaction of the levels that identify a person or a few rows, for --no-rows."""

import pandas as pd

from whywhere.data.identifiers import MIN_INDIVIDUAL_COUNT, has_personal_identifiers
from whywhere.data.name_patterns import PERSON_NAME, matches_name
from whywhere.io.column_types import get_column_kind
from whywhere.scoring.rows import Rows

MIN_VISIBLE_LEVEL_ROW_COUNT = 10
REDACTED_LEVEL = "(not named)"


def identifies_people(column: pd.Series) -> bool:
    return get_column_kind(column) == "categorical" and (
        has_personal_identifiers(column)
        or (matches_name(column.name, PERSON_NAME) and column.nunique() >= MIN_INDIVIDUAL_COUNT)
    )


def pool_sensitive_levels(column: pd.Series) -> pd.Series:
    """Return `column` with REDACTED_LEVEL in place of each level that identifies a person or is rare."""
    if get_column_kind(column) != "categorical" or column.dtype == bool:
        return column
    counts = column.value_counts()
    sensitive = counts.index if identifies_people(column) else counts.index[counts < MIN_VISIBLE_LEVEL_ROW_COUNT]
    if not len(sensitive):
        return column
    categorical = column.astype("category")
    levels = [*categorical.cat.categories.difference([*sensitive, REDACTED_LEVEL], sort=False), REDACTED_LEVEL]
    return (
        categorical.cat.set_categories(levels)
        .mask(column.isin(sensitive), REDACTED_LEVEL)
        .cat.remove_unused_categories()
    )


def list_hidden_inputs(rows: Rows) -> tuple[str, ...]:
    """Return the inputs of a supplied model that are not features, or whose mode is redacted."""
    return tuple(
        name
        for name, column in rows.inputs.items()
        if name not in rows.features
        or (get_column_kind(column) == "categorical" and REDACTED_LEVEL in rows.features[name].mode().tolist())
    )


def list_redacted_inputs(rows: Rows) -> list[str]:
    """Return the inputs of a supplied model that are not features, or that have a redacted level."""
    return [
        name
        for name in rows.inputs
        if name not in rows.features
        or (rows.features[name].dtype == "category" and REDACTED_LEVEL in rows.features[name].cat.categories)
    ]
