"""Detection of a few columns that determine the target through a sum, a difference, a product or a ratio.

Products and ratios are linear in the logarithms, so each search runs on the values and then on their logarithms.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from whywhere.io.column_types import get_column_kind, to_float_array
from whywhere.scoring.logistic import make_logistic_regression
from whywhere.stats.arrays import Array, BoolArray, FloatArray
from whywhere.stats.sampling import shuffle_indices
from whywhere.warning_filters import suppress_data_warnings

MAX_FORMULA_ROW_COUNT = 2_000
MIN_FORMULA_ROW_COUNT = 30
MAX_CANDIDATE_COUNT = 100
MAX_REGRESSION_TERM_COUNT = 8
MAX_CLASSIFICATION_TERM_COUNT = 3  # more terms can separate classes by chance
MAX_FORMULA_CLASS_COUNT = 10
MIN_COMPLETE_FRACTION = 0.25  # of the rows, which must have a value for every term
MIN_EXACT_FRACTION = 0.9  # of the rows; the rest may have been corrected manually
MAX_ROUNDING_ERROR = 0.05  # as a fraction of the target's median absolute deviation
MAX_BOUNDARY_DISTANCE = 0.25  # in standard deviations of the decision function; both classes need rows this close
MIN_BOUNDARY_ROW_COUNT = 5


def find_regression_formula(features: pd.DataFrame, y: FloatArray) -> list[str]:
    """Return the columns that determine `y` up to rounding. The rows must be in random order."""
    values, counts = np.unique(y, return_counts=True)
    is_majority = (y == values[counts.argmax()]) & (counts.max() > len(y) / 2)  # any formula fits a constant
    indices = np.flatnonzero(~is_majority)[:MAX_FORMULA_ROW_COUNT]
    targets, log_targets = (
        [target] if len(np.unique(target)) > MAX_REGRESSION_TERM_COUNT else []
        for target in (y[indices], _take_logarithm(y[indices]))
    )
    return _search_formula(features.iloc[indices], targets, log_targets, MAX_REGRESSION_TERM_COUNT, _is_exact_fit)


def find_classification_formula(features: pd.DataFrame, y: Array) -> list[str]:
    """Return the columns whose weighted sum or product, once binned, gives `y`. Both outer bins must separate."""
    classes = np.unique(y)
    if len(classes) > MAX_FORMULA_CLASS_COUNT:
        return []
    indices = shuffle_indices(len(y))[:MAX_FORMULA_ROW_COUNT]
    indicators = [(y[indices] == code).astype(np.float64) for code in (classes[1:] if len(classes) == 2 else classes)]
    return _search_formula(
        features.iloc[indices], indicators, indicators, MAX_CLASSIFICATION_TERM_COUNT, _is_thresholded
    )


@np.errstate(divide="ignore", invalid="ignore")
def _take_logarithm(numbers: FloatArray) -> FloatArray:
    return np.log(numbers)


def _search_formula(
    features: pd.DataFrame,
    targets: list[FloatArray],
    log_targets: list[FloatArray],
    max_terms: int,
    is_determined: Callable[[FloatArray, FloatArray], bool],
) -> list[str]:
    """Return the columns whose values determine `targets`, or whose logarithms determine `log_targets`.

    With several targets, two of them must select the same columns.
    """
    names = [name for name, column in features.items() if get_column_kind(column) != "categorical"]
    matrix = np.array([to_float_array(features[name]) for name in names]).reshape(len(names), len(features)).T
    for columns, responses in ((matrix, targets), (_take_logarithm(matrix), log_targets)):
        formulas = [terms for y in responses if (terms := _select_terms(columns, y, max_terms, is_determined))]
        if formulas and formulas.count(formulas[0]) >= min(len(responses), 2):
            return [names[index] for index in formulas[0]]
    return []


def _select_terms(
    matrix: FloatArray, y: FloatArray, max_terms: int, is_determined: Callable[[FloatArray, FloatArray], bool]
) -> list[int]:
    """Return the indices of a minimal set of columns for which `is_determined(columns, y)` holds, or an empty list.

    It starts from the `max_terms` largest standardised least-squares coefficients, and eliminates backwards.
    """
    matrix, y = matrix[np.isfinite(y)], y[np.isfinite(y)]
    is_finite = np.isfinite(matrix)
    usable = np.flatnonzero(is_finite.sum(axis=0) >= max(len(y) / 2, MIN_FORMULA_ROW_COUNT))
    if len(usable) < 2:
        return []
    scaled = _standardize(np.where(is_finite, matrix, np.nan)[:, usable])
    candidates = np.argsort(-np.abs(scaled.T @ (y - y.mean())))[: min(MAX_CANDIDATE_COUNT, len(y) // 4)]
    slopes, _ = _fit_least_squares(scaled[:, candidates], y)
    terms: list[int] = []
    for index in usable[candidates[np.argsort(-np.abs(slopes))[:max_terms]]]:
        if is_finite[:, [*terms, index]].all(axis=1).mean() >= MIN_COMPLETE_FRACTION:
            terms.append(int(index))

    def is_sufficient(indices: list[int]) -> bool:
        mask = is_finite[:, indices].all(axis=1)
        return int(mask.sum()) >= MIN_FORMULA_ROW_COUNT and is_determined(
            _standardize(matrix[mask][:, indices]), y[mask]
        )

    if not is_sufficient(terms):
        return []
    for term in terms[::-1]:
        if len(terms) > 1 and is_sufficient([index for index in terms if index != term]):
            terms.remove(term)
    return sorted(terms)


def _standardize(matrix: FloatArray) -> FloatArray:
    """Scale each column to zero mean and unit variance. Missing values become the mean."""
    centred = np.nan_to_num(matrix - np.nanmean(matrix, axis=0))
    centred /= np.abs(centred).max(axis=0).clip(min=1e-300)  # so that squares do not overflow
    return centred / centred.std(axis=0).clip(min=1e-300)


def _fit_least_squares(
    matrix: FloatArray, y: FloatArray, mask: BoolArray | slice = slice(None)
) -> tuple[FloatArray, FloatArray]:
    """Fit the rows in `mask`, with an intercept. Return the slopes, and the fitted values of all rows."""
    design = np.column_stack([matrix, np.ones(len(y))])
    coefficients = np.linalg.lstsq(design[mask], y[mask], rcond=1e-9)[0]
    return coefficients[:-1], design @ coefficients


def _is_exact_fit(matrix: FloatArray, y: FloatArray) -> bool:
    """Return whether trimmed least squares fits MIN_EXACT_FRACTION of the rows up to rounding."""
    errors = np.zeros(len(y))  # so the first fit uses every row
    for _ in range(3):
        errors = np.abs(y - _fit_least_squares(matrix, y, errors <= np.quantile(errors, MIN_EXACT_FRACTION))[1])
    return bool(np.quantile(errors, MIN_EXACT_FRACTION) < MAX_ROUNDING_ERROR * np.median(np.abs(y - np.median(y))))


def _is_thresholded(matrix: FloatArray, y: FloatArray) -> bool:
    """Return whether a hyperplane separates the classes with no margin. Naturally distinct classes have a margin."""
    is_positive = y == 1
    minority_count = min(is_positive.sum(), (~is_positive).sum())
    top_rows = np.argsort(-_fit_least_squares(matrix, y)[1])[: is_positive.sum()]
    if minority_count < MIN_FORMULA_ROW_COUNT or (~is_positive[top_rows]).sum() > minority_count / 5:
        return False
    with suppress_data_warnings:  # the fit does not converge on separable classes
        scores = make_logistic_regression(1e-6, max_iter=1_000).fit(matrix, is_positive).decision_function(matrix)
    boundary_counts = np.bincount(is_positive[np.abs(scores) < MAX_BOUNDARY_DISTANCE * scores.std()], minlength=2)
    is_separated = ((scores > 0) == is_positive).all()
    return bool(is_separated and boundary_counts.min() >= max(MIN_BOUNDARY_ROW_COUNT, minority_count / 20))
