"""Univariate screening of a wide table's features, for callers that search it many times."""

import numpy as np
import pandas as pd

from whywhere.io.column_types import get_column_kind, to_float_array
from whywhere.stats.arrays import Array
from whywhere.stats.binning import assign_bins

MAX_SCREENED_FEATURES = 40
SCREENING_BIN_COUNT = 8


def screen_features(features: pd.DataFrame, signal: Array) -> tuple[pd.DataFrame, float]:
    """Return the features most associated with `signal`, and the fraction of alpha that a search of them may use.

    The fraction is that of the three-condition rules which remain. Each rule then needs at least as small a p-value
    as in a search of all features, so selecting the features by `signal` does not raise the false positive rate.
    """
    feature_count = features.shape[1]
    if feature_count <= MAX_SCREENED_FEATURES:
        return features, 1.0
    residuals = (signal - signal.mean(axis=0)).reshape(len(signal), -1).T
    statistics = np.array([_compute_association(_bin_column(column), residuals) for _, column in features.items()])
    indices = np.sort(np.argsort(-statistics, kind="stable")[:MAX_SCREENED_FEATURES])
    return features.iloc[:, indices], ((MAX_SCREENED_FEATURES - 2) / (feature_count - 2)) ** 3


def _bin_column(column: pd.Series) -> Array:
    """Return each row's level or quantile bin, counted from 1, or 0 where it is missing."""
    if get_column_kind(column) == "categorical":
        return pd.factorize(column)[0] + 1
    values = to_float_array(column)
    return assign_bins(values, np.sort(values)[np.arange(1, SCREENING_BIN_COUNT) * len(values) // SCREENING_BIN_COUNT])


def _compute_association(bins: Array, residuals: Array) -> float:
    """Return the standardised chi-squared statistic of the sums of `residuals`, of shape (output, row), by bin."""
    sums, squares = (np.concatenate([np.bincount(bins, output**power) for output in residuals]) for power in (1, 2))
    terms = sums[squares > 0] ** 2 / squares[squares > 0]
    return float((terms - 1).sum() / np.sqrt(2 * max(len(terms), 1)))
