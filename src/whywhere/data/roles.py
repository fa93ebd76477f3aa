"""Assignment of a role to each column: target, feature, model input, group, time, or dropped."""

from collections.abc import Collection
from dataclasses import dataclass

import pandas as pd

from whywhere.data.identifiers import find_repeated_identifiers, find_unnamed_identifier, has_assigned_codes
from whywhere.data.model_protocol import ModelMetadata
from whywhere.data.name_patterns import (
    CODE_NAME,
    ID_NAME,
    INDIVIDUAL_NAME,
    NUMBER_SUFFIX_NAME,
    QUANTITY_WORDS,
    TIME_WORDS,
    contains_word,
    matches_name,
)
from whywhere.data.privacy import identifies_people
from whywhere.data.screening import IDENTIFIER_REASON, find_unusable_columns, has_fixed_width, is_integer_valued
from whywhere.data.time_columns import find_time_columns
from whywhere.errors import InputError, format_names
from whywhere.io.column_types import get_column_kind
from whywhere.name_matching import find_names, match_name
from whywhere.settings import Settings

# Each key is a field of both `Settings` and `Roles`. The value is the reason why that column is not a feature.
REASON_BY_ROLE = {
    "id": "names the rows",
    "group": "marks groups of related rows",
    "time": "sets the order of the split",
    "weight": "weights the rows",
    "exposure": "is the exposure",
}


@dataclass(frozen=True)
class Roles:
    """The column names in each role, as the table spells them."""

    target: str
    predictions: tuple[str, ...]
    features: tuple[str, ...]  # searched for slices, whether or not the model reads them
    inputs: tuple[str, ...]  # passed to the model
    dropped: dict[str, str]  # every other column, with the reason
    by: tuple[str, ...] = ()  # evaluated per group; includes `protected`
    protected: tuple[str, ...] = ()  # searched, but excluded from the default model and from repairs
    id: str | None = None
    group: str | None = None
    time: str | None = None
    weight: str | None = None
    exposure: str | None = None
    is_group_inferred: bool = False  # `group` is a repeated identifier that was detected
    time_columns: tuple[str, ...] = ()  # columns that record when a row was observed, most probable first
    nonstationary_columns: tuple[str, ...] = ()  # times and identifiers, whose change in new rows is not drift
    code_columns: tuple[str, ...] = ()  # numeric features that are labels, and are converted to categoricals


def assign_roles(
    frame: pd.DataFrame, settings: Settings, target: str, predictions: tuple[str, ...], model: ModelMetadata | None
) -> Roles:
    """Assign each column of `frame` a role from `settings` and `model`, and infer the roles that they leave open."""
    outputs = {target, *predictions}
    keep = {match_name(name, frame.columns) for name in settings.keep}
    protected = tuple(match_name(name, frame.columns) for name in settings.protected)
    by = tuple(dict.fromkeys(match_name(name, frame.columns) for name in (*settings.protected, *settings.by)))
    drop = {match_name(name, frame.columns): "left out on request" for name in settings.drop}
    if conflicts := drop.keys() & {*outputs, *keep, *by}:
        raise InputError(f"{format_names(conflicts)} is needed, so it cannot also be named in --drop")
    model_columns = model.match_columns(frame) if model and model.features is not None else []
    if unavailable := [name for name in model_columns if name in drop or name in outputs]:
        raise InputError(
            f"the model reads {format_names(unavailable)}, so it cannot be the target or be named in --drop"
        )

    column_by_role = {
        role: match_name(name, frame.columns) for role in REASON_BY_ROLE if (name := getattr(settings, role))
    }
    dropped = {
        name: "holds the other model's predictions"
        for name in find_names(settings.against, frame.columns)
        if name not in {*model_columns, *outputs}
    } | drop
    for role, name in column_by_role.items():
        if name not in {*keep, *model_columns}:
            if name in outputs or (role == "id" and name in drop):
                raise InputError(f"--{role} names {name!r}, so it cannot also be the target, the prediction or dropped")
            dropped.setdefault(name, REASON_BY_ROLE[role])

    # A model without feature names takes the first of these lists that has its number of inputs.
    unnamed_input_count = model.feature_count if model and model.features is None else None
    candidates = [name for name in frame.columns if name not in outputs and name not in dropped]
    required = {*keep, *protected, *(candidates if unnamed_input_count == len(candidates) else model_columns)}
    dropped |= find_unusable_columns(frame[candidates], keep=required, target=frame[target])
    features = [name for name in candidates if name not in dropped]
    if unnamed_input_count == len(features):
        required.update(features)

    reserved = {*outputs, *keep, *by, *(name for role, name in column_by_role.items() if role != "id")}
    group, repeated_ids = _find_group(frame, target, features, dropped, reserved, column_by_role.get("id"))
    personal = [] if settings.rows else [name for name in features if identifies_people(frame[name])]
    dropped |= {
        name: IDENTIFIER_REASON for name in (*repeated_ids, *personal) if name in features and name not in required
    }
    features = [name for name in features if name not in dropped]
    if not features:
        reasons = format_names(f"{name}: {reason}" for name, reason in dropped.items())
        raise InputError(f"no feature is left ({reasons or 'the target is the only column'}); --keep restores a column")
    if group and not (settings.group or settings.time):
        column_by_role["group"] = group

    unprotected = [name for name in features if name not in protected]
    if not unprotected:
        raise InputError(f"every feature is protected ({format_names(features)}); remove one from --protected")
    if model is None or unnamed_input_count == len(unprotected):
        inputs = unprotected
    elif unnamed_input_count == len(features):
        inputs = features
    elif model.features is None:  # it may read any column that the user has not excluded
        inputs = candidates
    else:
        inputs = [name for name in frame.columns if name in model_columns]

    time_columns = find_time_columns(frame[features])
    nonstationary_columns = [
        *time_columns,
        *(name for name in features if get_column_kind(frame[name]) == "date"),
        *repeated_ids,
        *(
            name
            for name in features
            if matches_name(name, ID_NAME, INDIVIDUAL_NAME) and frame[name].nunique() > len(frame) / 2
        ),
        *(column_by_role[role] for role in ("id", "group", "time") if role in column_by_role),
    ]
    return Roles(
        target,
        predictions,
        tuple(features),
        tuple(inputs),
        dropped,
        by,
        protected,
        **column_by_role,
        is_group_inferred="group" in column_by_role and not settings.group,
        time_columns=time_columns,
        nonstationary_columns=tuple(dict.fromkeys(nonstationary_columns)),
        code_columns=()
        if model
        else tuple(name for name in features if name not in keep and _has_numeric_codes(frame[name])),
    )


def _find_group(
    frame: pd.DataFrame,
    target: str,
    features: list[str],
    dropped: dict[str, str],
    reserved: Collection[str],
    id_column: str | None,
) -> tuple[str | None, list[str]]:
    """Return the column that groups related rows, and all repeated identifiers. A `dropped` column qualifies too."""
    known_identifiers = [name for name, reason in dropped.items() if reason == IDENTIFIER_REASON]
    unreserved = frame[[name for name in frame.columns if name not in reserved]]
    if identifiers := find_repeated_identifiers(unreserved, known_identifiers, id_column):
        return identifiers[0], identifiers
    group = find_unnamed_identifier(frame[features], frame[target], reserved) if len(features) > 1 else None
    if group and (get_column_kind(frame[group]) == "categorical" or has_assigned_codes(frame[group])):
        return group, [group]
    return group, []


def _has_numeric_codes(column: pd.Series) -> bool:
    """Return whether the name and the values of `column` indicate numbers that are labels."""
    has_code_name = matches_name(column.name, CODE_NAME) and not contains_word(column.name, QUANTITY_WORDS, TIME_WORDS)
    if get_column_kind(column) != "numeric" or not (has_code_name or matches_name(column.name, NUMBER_SUFFIX_NAME)):
        return False
    level_count = column.nunique()
    # Frequent zeros indicate a count, such as stays in `hospital`.
    is_count = (column == 0).mean() > 2 / max(level_count, 4) and not matches_name(column.name, ID_NAME)
    if level_count <= 2 or is_count or column.min() < 0 or not is_integer_valued(column.dropna()):
        return False
    return has_code_name or has_fixed_width(column.min(), column.max(), min_digits=4)
