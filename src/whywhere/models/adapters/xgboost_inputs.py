"""Hypotheses about how an XGBoost model's training data was encoded, which its file does not store."""

from collections.abc import Container, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from whywhere import formatting
from whywhere.io.column_types import get_column_kind
from whywhere.models.base import InputHypothesis
from whywhere.models.matrix import MatrixModel

MAX_SCANNED_ROW_COUNT = 20_000
MISSING_SENTINELS = (-99999.0, -9999.0, -999.0, -99.0, 99999.0, 9999.0, 999.0, -1.0)


def generate_level_hypotheses(
    model: MatrixModel, inputs: pd.DataFrame, known_indexes: Container[int]
) -> Iterator[InputHypothesis]:
    """Propose the levels of `inputs` for the categorical columns of `model` that are not in `known_indexes`.

    Before version 3.1, and in a slice of a model, XGBoost stores no levels and takes pandas' codes.
    """
    for index in (index for index in model.categorical_indexes if index not in known_indexes):
        column = inputs.iloc[:, index]
        levels = column.astype("category").cat.categories.tolist()
        hypothesis = InputHypothesis(
            replace(model.options, assumed_levels=model.options.assumed_levels | {index: levels}),
            f"The model keeps no levels for {formatting.shorten(column.name)}.",
            f"The {len(levels):,} in this table were numbered as pandas does, which holds only if it has them all.",
            "Its values were taken to be the model's own codes.",
            prior="certain",
        )
        if get_column_kind(column) != "numeric":
            yield hypothesis
        elif levels != list(range(len(levels))):
            forest = model.forest
            split_codes = () if forest is None else forest.category_code[forest.column[forest.category_node] == index]
            may_be_codes = set(split_codes) <= set(levels) and all(level >= 0 and level % 1 == 0 for level in levels)
            yield replace(hypothesis, prior="unlikely" if may_be_codes else "likely")


def generate_missing_value_hypotheses(model: MatrixModel, inputs: pd.DataFrame) -> Iterator[InputHypothesis]:
    """Propose a number that meant "missing" in training: zero in a sparse matrix, or XGBoost's `missing` option."""
    if model.missing_value is not None or model.forest is None:
        return
    matrix = model.encode(inputs.head(MAX_SCANNED_ROW_COUNT))
    matrix = np.where(np.isnan(matrix).any(axis=0), np.nan, matrix)  # a column that has NaN needs no sentinel
    lowest, highest = matrix.min(axis=0), matrix.max(axis=0)
    columns, thresholds, missing_left = model.forest.select_numeric_splits()
    if (matrix == 0).any() and not model.categorical_indexes:
        # A split that only separates stored from absent entries lies just below zero or, on a 0/1 column, above 2.
        is_below_zero = (thresholds > -1e-4) & (thresholds < -1e-30) & (lowest[columns] == 0)
        is_above_one = (abs(thresholds - 2.00001) < 1e-6) & (highest[columns] == 1)
        yield InputHypothesis(
            replace(model.options, missing_value=0.0),
            "The model seems to have been fitted on a sparse matrix.",
            "XGBoost takes the zeros of one as missing, so they were given as missing here too.",
            prior="likely" if (is_below_zero | is_above_one).any() else "unlikely",
        )
    # Splits on one column send missing values in both directions only if that column had some in training.
    columns_with_missing = np.intersect1d(columns[missing_left], columns[~missing_left])
    for sentinel in MISSING_SENTINELS if model.missing_value is None else ():  # the caller may have accepted zero
        has_sentinel = ((lowest if sentinel < 0 else highest) == sentinel) & (np.abs(highest - lowest) > 2)
        if has_sentinel.any():
            yield InputHypothesis(
                replace(model.options, missing_value=sentinel),
                f"The model seems to take {sentinel:.0f} as missing.",
                "XGBoost's files do not keep that option, so it was set again here.",
                prior="likely" if sentinel != -1 and has_sentinel[columns_with_missing].any() else "unlikely",
            )
            return
