"""Ridge regressions within one slice, which detect a missed pattern or a shift from the training rows."""

import numpy as np
import pandas as pd

from whywhere.directions.terms import build_design_matrix, build_terms
from whywhere.scoring.rows import Rows, ScoredRows
from whywhere.stats.arrays import Array
from whywhere.stats.means import compute_difference_z_score

MIN_Z_SCORE = 4.0  # above the usual 2, because the slice was selected for its high loss
MIN_RIDGE_ROW_COUNT = 50
MAX_RIDGE_ROW_COUNT = 2_000
MAX_RIDGE_TERM_COUNT = 100
MIN_SHIFT_ERROR_RATIO = 1.5  # mean squared error on the test rows, over that on the training rows
FOLD_COUNT = 5


def has_concept_shift(training_rows: Rows, test_rows: ScoredRows) -> bool:
    """Return whether a ridge fit to `training_rows` has a much higher error on `test_rows` than in cross-validation."""
    if len(training_rows) < MIN_RIDGE_ROW_COUNT:
        return False
    train, test = training_rows.sample(MAX_RIDGE_ROW_COUNT), test_rows.sample(MAX_RIDGE_ROW_COUNT)
    matrix = _build_matrix(pd.concat([train.features, test.features]))
    targets = test.task.to_target_columns(np.concatenate([train.outcomes, test.outcomes]))
    is_test = np.arange(len(matrix)) >= len(train)
    train_errors = _cross_validate(matrix[~is_test], targets[~is_test], train)
    test_errors = _compute_holdout_errors(matrix, targets, is_test, train.normalized_weights)
    z_score = compute_difference_z_score(test_errors, train_errors, test.weights, train.weights)
    return z_score > MIN_Z_SCORE and test.average(test_errors) > MIN_SHIFT_ERROR_RATIO * train.average(train_errors)


def compute_learnable_fraction(rows: ScoredRows) -> float | None:
    """Return the cross-validated fraction of the squared residuals of `rows` that a ridge regression removes."""
    if len(rows) < MIN_RIDGE_ROW_COUNT or not rows.task.predicts_mean:
        return None
    rows = rows.sample(MAX_RIDGE_ROW_COUNT)
    residuals = compute_residual_columns(rows)
    errors = _cross_validate(_build_matrix(rows.features), residuals, rows)
    return max(1 - rows.average(errors) / (rows.average(np.square(residuals).sum(axis=1)) or 1), 0.0)


def compute_residual_columns(rows: ScoredRows) -> Array:
    """Return outcome minus prediction, with one column for each class of a multiclass task and otherwise one."""
    return rows.task.to_target_columns(rows.outcomes) - rows.predictions.reshape(len(rows), -1)


def _build_matrix(features: pd.DataFrame) -> Array:
    """Return the GLM's design matrix, clipped so that one outlier cannot dominate the fit."""
    return build_design_matrix(features, build_terms(features)).clip(-3, 3)


def _cross_validate(matrix: Array, targets: Array, rows: Rows) -> Array:
    """Return each row's out-of-fold squared error, with the weights and whole groups of `rows`.

    With only one group there is nothing to fit on, and the prediction is zero.
    """
    errors = np.square(targets).sum(axis=1)
    folds = pd.factorize(rows.group_numbers)[0] % FOLD_COUNT
    for fold in np.unique(folds) if folds.any() else ():
        holdout_mask = folds == fold
        errors[holdout_mask] = _compute_holdout_errors(
            matrix, targets, holdout_mask, rows.normalized_weights[~holdout_mask]
        )
    return errors


def _compute_holdout_errors(matrix: Array, targets: Array, holdout_mask: Array, train_weights: Array) -> Array:
    """Return the squared errors in `holdout_mask` of a ridge fit to the other rows.

    The fit uses the columns of `matrix` with the largest covariance with `targets`, at most one for every five rows.
    """
    from sklearn.linear_model import RidgeCV

    train_matrix, train_targets = matrix[~holdout_mask], targets[~holdout_mask]
    predictions = np.average(train_targets, axis=0, weights=train_weights)
    covariances = train_matrix.T @ ((train_targets - predictions) * train_weights[:, None])
    columns = np.argsort(-np.square(covariances).sum(axis=1))[: min(MAX_RIDGE_TERM_COUNT, len(train_matrix) // 5)]
    if len(columns):
        ridge = RidgeCV(alphas=np.logspace(0, 4, 5)).fit(train_matrix[:, columns], train_targets, train_weights)
        predictions = ridge.predict(matrix[holdout_mask][:, columns]).reshape(-1, targets.shape[1])
    return np.square(targets[holdout_mask] - predictions).sum(axis=1)
