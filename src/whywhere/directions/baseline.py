"""The GLM as a baseline predictor, ridge-penalized where the unpenalized fit would overfit."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from whywhere.data.splitters import assign_folds
from whywhere.directions.families import WEAK_PENALTY, Family, get_family
from whywhere.directions.terms import Term, build_design_matrix
from whywhere.scoring.rows import Rows, ScoredRows
from whywhere.scoring.tasks import Task
from whywhere.stats.arrays import FloatArray, IndexArray
from whywhere.stats.means import compute_quantile

FOLD_COUNT = 3
MAX_TERMS = 150
MIN_ROWS_PER_TERM = 4
MAX_BATCH_CELLS = 4_000_000  # of the design matrix in `predict`


@dataclass(frozen=True, eq=False, repr=False)
class GlmPredictor:
    terms: tuple[Term, ...]
    coefficients: FloatArray  # shape (1 + term_count, target_count), the intercepts first
    cross_validated: ScoredRows  # out-of-fold predictions

    def predict(self, frame: pd.DataFrame) -> FloatArray:
        """Return P(positive), each class's probability, or the target's value, for a typed `frame`."""
        used_indices = np.flatnonzero(self.coefficients[1:].any(axis=1))
        terms = [self.terms[index] for index in used_indices]
        batch_size = MAX_BATCH_CELLS // (len(terms) + 1)
        margins = np.tile(self.coefficients[0], (len(frame), 1))
        for start in range(0, len(frame), batch_size):
            batch = slice(start, start + batch_size)
            margins[batch] += build_design_matrix(frame.iloc[batch], terms) @ self.coefficients[used_indices + 1]
        return _to_predictions(self.cross_validated.task, margins)


def fit_predictor(
    rows: Rows,
    terms: tuple[Term, ...],
    matrix: FloatArray,
    targets: FloatArray,
    unpenalized_coefficients: dict[int, FloatArray],
    seed: int,
) -> GlmPredictor:
    """Fit and cross-validate a ridge GLM for each column of `targets`.

    `unpenalized_coefficients` replaces the ridge fit for the target columns whose unpenalized fit is stable.
    """
    weights = rows.normalized_weights
    coefficients = (
        _fit_screened_ridge(get_family(rows.task), matrix, targets, weights)
        if len(unpenalized_coefficients) < targets.shape[1]
        else np.zeros((matrix.shape[1] + 1, targets.shape[1]))
    )
    for column, values in unpenalized_coefficients.items():
        coefficients[:, column] = values
    margins = np.empty(targets.shape)
    folds = assign_folds(rows, fold_count=FOLD_COUNT, seed=seed)
    for fold in np.unique(folds):
        is_training = folds != fold
        fold_coefficients = _fit_screened_ridge(
            get_family(rows.task), matrix[is_training], targets[is_training], weights[is_training]
        )
        margins[~is_training] = fold_coefficients[0] + matrix[~is_training] @ fold_coefficients[1:]
    if target_quantile := rows.task.aim:  # the baseline for a quantile model must predict the same quantile
        shift = compute_quantile(targets[:, 0] - margins[:, 0], target_quantile, weights)
        coefficients[0] += shift
        margins += shift
    return GlmPredictor(terms, coefficients, rows.scored(_to_predictions(rows.task, margins)))


def screen_terms(matrix: FloatArray, targets: FloatArray) -> IndexArray:
    """Return the sorted indices of as many columns as the row count allows, by largest correlation with any target."""
    max_terms = min(MAX_TERMS, max(1, len(matrix) // MIN_ROWS_PER_TERM))
    if matrix.shape[1] <= max_terms:
        return np.arange(matrix.shape[1])
    standardized = (targets - targets.mean(axis=0)) / targets.std(axis=0).clip(min=1e-150)
    scores = np.abs(matrix.T @ standardized).max(axis=1) / matrix.std(axis=0).clip(min=1e-6)
    return np.sort(np.argsort(-scores, kind="stable")[:max_terms])


def _fit_screened_ridge(family: Family, matrix: FloatArray, targets: FloatArray, weights: FloatArray) -> FloatArray:
    """Screen the terms, then fit each target with a penalty that grows with the number of terms per event."""
    indices = screen_terms(matrix, targets)
    screened = matrix[:, indices]
    coefficients = np.zeros((matrix.shape[1] + 1, targets.shape[1]))
    for column, y in enumerate(targets.T):
        penalty = WEAK_PENALTY + 2 * len(coefficients) / family.count_events(y)
        coefficients[np.append(0, indices + 1), column] = family.fit_ridge(screened, y, weights, penalty, 1e-4)
    return coefficients


def _to_predictions(task: Task, margins: FloatArray) -> FloatArray:
    return task.from_columns(get_family(task).apply_inverse_link(margins))
