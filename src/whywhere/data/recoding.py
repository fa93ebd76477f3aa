"""Recoding of features for the search and the report: numeric codes to categoricals, and redaction for --no-rows."""

from dataclasses import replace

import numpy as np
import pandas as pd

from whywhere.data.dataset import Dataset
from whywhere.data.privacy import pool_sensitive_levels
from whywhere.io.levels import format_level
from whywhere.settings import Settings


def recode_features(dataset: Dataset, settings: Settings) -> Dataset:
    """Return `dataset` with recoded features. The inputs of a supplied model are unchanged."""
    rows, roles = dataset.rows, dataset.roles
    features, context = rows.features.copy(deep=False), dataset.context.copy(deep=False)
    for name in roles.code_columns:
        codes, numbers = pd.factorize(features[name], sort=True)
        features[name] = pd.Categorical.from_codes(codes, pd.Index(map(format_level, np.asarray(numbers)), dtype="str"))
    if not settings.rows:
        for frame, names in ((features, roles.features), (context, set(roles.by) - {roles.group})):
            for name in names:
                frame[name] = pool_sensitive_levels(frame[name])
    if rows.as_given is None and roles.inputs != roles.features:  # no model was supplied, and a feature is protected
        rows = replace(rows, as_given=features[list(roles.inputs)])
    recoded_names = [name for name in features if features[name].dtype != rows.features[name].dtype]
    schema = replace(
        dataset.schema,
        kinds=dataset.schema.kinds | dict.fromkeys(recoded_names, "categorical"),
        levels=dataset.schema.levels | {name: tuple(features[name].cat.categories) for name in recoded_names},
    )
    return replace(dataset, rows=replace(rows, features=features), context=context, schema=schema)
