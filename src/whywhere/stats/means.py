"""Large-sample estimates and z-tests of weighted means. Rows of one group need not be independent."""

import math

import numpy as np
from numpy.typing import ArrayLike

from whywhere.stats.arrays import Array
from whywhere.stats.weights import fill_weights


def estimate_mean(values: ArrayLike, weights: Array | None = None, groups: Array | None = None) -> tuple[float, float]:
    """Return the weighted mean of `values` and its sandwich standard error, clustered by `groups` (codes from 0)."""
    numbers = np.asarray(values, dtype=np.float64)
    mean = float(np.average(numbers, weights=weights))
    influence = (numbers - mean) * (1 / len(numbers) if weights is None else weights / weights.sum())
    if groups is not None:
        influence = np.bincount(groups, influence)[np.bincount(groups) > 0]
    unit_count = len(influence)
    return mean, math.sqrt(influence @ influence * unit_count / (unit_count - 1)) if unit_count > 1 else math.inf


def compute_z_score(values: ArrayLike, weights: Array | None = None, groups: Array | None = None) -> float:
    """Return the mean of `values` in standard errors; 0 for fewer than two. Paired differences give a paired test."""
    return _standardize(*estimate_mean(values, weights, groups)) if np.size(values) > 1 else 0.0


def compute_difference_z_score(
    first: ArrayLike, second: ArrayLike, first_weights: Array | None = None, second_weights: Array | None = None
) -> float:
    """Return Welch's statistic for the mean of `first` minus that of `second`; 0 if either has under two values."""
    if min(np.size(first), np.size(second)) < 2:
        return 0.0
    first_mean, first_error = estimate_mean(first, first_weights)
    second_mean, second_error = estimate_mean(second, second_weights)
    return _standardize(first_mean - second_mean, math.hypot(first_error, second_error))


def _standardize(estimate: float, standard_error: float) -> float:
    if standard_error > 0:
        return estimate / standard_error
    return math.copysign(math.inf, estimate) if estimate else 0.0


def compute_effective_sample_size(weights: Array) -> float:
    """Return Kish's effective sample size: the number of equally weighted rows that would be as informative."""
    return float(weights.sum() ** 2 / (weights @ weights))


def compute_quantile(values: Array, fraction: ArrayLike, weights: Array | None = None) -> Array:
    """Return the smallest of `values` that has at least `fraction` of the weight at or below it."""
    return np.asarray(np.quantile(values, np.asarray(fraction), weights=weights, method="inverted_cdf"))


def compute_auc_by_row(is_positive: Array, scores: Array, weights: Array | None = None) -> Array:
    """Return one value a row, such that their weighted mean is the AUC and its standard error is DeLong's."""
    weights = fill_weights(weights, len(scores))
    values = np.empty(len(scores))
    order = np.argsort(scores)
    for label in (True, False):
        indices, other_indices = order[is_positive[order] == label], order[is_positive[order] != label]
        class_scores, other_scores = scores[indices], scores[other_indices]
        cumulative = np.append(0, weights[other_indices].cumsum())
        below, at_or_below = (cumulative[other_scores.searchsorted(class_scores, side)] for side in ("left", "right"))
        midranks = (below + at_or_below) / (2 * cumulative[-1])
        placements = midranks if label else 1 - midranks  # the fraction of the other class that is ranked correctly
        auc = np.average(placements, weights=weights[indices])
        values[indices] = auc + (placements - auc) * weights.sum() / weights[indices].sum()
    return values
