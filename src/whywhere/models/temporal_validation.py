"""A test of performance on the latest rows, since a random split lets a model interpolate between training times."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from whywhere import formatting
from whywhere.cautions import Caution
from whywhere.data.roles import Roles
from whywhere.io.column_types import to_float_array
from whywhere.scoring.rows import Rows, ScoredRows
from whywhere.stats.arrays import BoolArray
from whywhere.stats.means import estimate_mean

if TYPE_CHECKING:  # it imports XGBoost
    from whywhere.models.training import Fit

LATEST_FRACTION = 1 / 3
MIN_PERIOD_ROW_COUNT = 30
MAX_REFIT_ROW_COUNT = 10_000
MAX_REFIT_CELL_COUNT = 300_000
MAX_REFIT_ROUND_COUNT = 200
MIN_DECLINE_Z_SCORE = 3
MIN_LOST_SKILL_FRACTION = 0.1  # of the model's improvement over a naive prediction; a doubled loss also suffices
MIN_SHOWN_DECLINE = 0.02  # in the reported metric; relative for MAE
# The metrics that may be reported, by preference; AUC only for two classes. R² can hide a decline, if later
# outcomes vary more.
METRIC_NAMES = {"r2": "R²", "mae": "average error", "auc": "AUC", "accuracy": "accuracy"}


def check_latest_rows(test: ScoredRows, training: Rows, fit: Fit | None, roles: Roles) -> tuple[Caution, ...]:
    """Return a warning if the latest third of the rows, by the table's time column, scores significantly worse.

    With a `fit`, its recipe is refitted to the earlier rows. Otherwise the latest test rows are compared with the rest.
    """
    if roles.time or not roles.time_columns or roles.time_columns[0] not in test.features:
        return ()
    time_column = roles.time_columns[0]
    periods = _score_by_refitting(fit, training, test, time_column) if fit else _split_test_rows(test, time_column)
    if periods is None or not _is_significantly_worse(*periods) or not (decline := _describe_decline(*periods)):
        return ()
    name = formatting.shorten(time_column)
    if fit is None:
        return (
            Caution(
                "warning",
                f"{decline} on the earlier rows.",
                f"That is the score on the latest third of the rows by {name}. It is the better guide to future rows.",
                "If the model is to predict the future, find out what changed, or refit it.",
            ),
        )
    note = " Both scores come from quicker fits than the model's own." if _is_refit_reduced(fit, training) else ""
    return (
        Caution(
            "warning",
            f"{decline} on the test rows.",
            f"That is the score of a fit to the earlier rows, tested on the latest third by {name}. "
            f"It is the better guide to future rows.{note}",
            f"If the model is to predict the future, test it on the latest rows: name {name} in --time.",
        ),
    )


def _describe_decline(latest: ScoredRows, reference: ScoredRows) -> str:
    """Return the start of a sentence on the first metric that shows the decline; empty if none does."""
    latest_metrics, reference_metrics = latest.metrics(), reference.metrics()
    for key, name in METRIC_NAMES.items():
        after, before = latest_metrics.get(key, np.nan), reference_metrics.get(key, np.nan)
        decline = 1 - before / after if key == "mae" else before - after
        if decline > MIN_SHOWN_DECLINE and (key != "auc" or latest.task.positive):
            format_metric = formatting.format_number if key == "mae" else "{:.2f}".format
            return (
                f"It does clearly worse on later rows: {name} {format_metric(after)}, against {format_metric(before)}"
            )
    return ""


def _mark_latest_rows(rows: Rows, time_column: str) -> BoolArray | None:
    """Return a mask of the latest rows; None if a period is too small. Ties stay together, and NaN is early."""
    times = np.nan_to_num(to_float_array(rows.features[time_column]), nan=-np.inf)
    boundary = np.quantile(times, 1 - LATEST_FRACTION, method="lower")
    is_latest = min(times > boundary, times >= boundary, key=lambda mask: abs(mask.mean() - LATEST_FRACTION))
    return is_latest if min(is_latest.sum(), (~is_latest).sum()) >= MIN_PERIOD_ROW_COUNT else None


def _split_test_rows(test: ScoredRows, time_column: str) -> tuple[ScoredRows, ScoredRows] | None:
    is_latest = _mark_latest_rows(test, time_column)
    return None if is_latest is None else (test.bare().take(is_latest), test.bare().take(~is_latest))


def _compute_refit_fraction(training: Rows) -> float:
    return min(1, MAX_REFIT_ROW_COUNT / len(training), MAX_REFIT_CELL_COUNT / training.features.size)


def _is_refit_reduced(fit: Fit, training: Rows) -> bool:
    """Return whether a refit uses fewer rows or rounds than `fit`."""
    return _compute_refit_fraction(training) < 1 or fit.recipe.rounds > MAX_REFIT_ROUND_COUNT


def _score_by_refitting(
    fit: Fit, training: Rows, test: ScoredRows, time_column: str
) -> tuple[ScoredRows, ScoredRows] | None:
    """Return the latest rows scored by a fit to the earlier ones, and test rows scored by a comparable fit."""
    fraction = _compute_refit_fraction(training)
    training_sample = training.sample(int(fraction * len(training)))
    test_sample = test.sample(int(fraction * len(test)))
    rows = training_sample.followed_by(test_sample)
    is_latest = _mark_latest_rows(rows, time_column)
    if is_latest is None or is_latest[len(training_sample) :].mean() > 2 * LATEST_FRACTION:  # already split by time
        return None
    earlier, latest = rows.take(~is_latest), rows.take(is_latest)
    if rows.task.is_classification and not np.isin(latest.outcomes, earlier.outcomes).any():
        return None
    refit = replace(fit, recipe=replace(fit.recipe, rounds=min(fit.recipe.rounds, MAX_REFIT_ROUND_COUNT))).refit
    latest = latest.scored(refit(earlier)(latest.inputs), test.task)
    if _is_refit_reduced(fit, training) and _is_significantly_worse(latest, test_sample):
        # Otherwise the reduction itself would count as a decline.
        test_sample = test_sample.scored(refit(training_sample)(test_sample.inputs))
    return latest, test_sample


def _is_significantly_worse(latest: ScoredRows, reference: ScoredRows) -> bool:
    """Return whether the mean row score of `latest` is lower by a two-sample z-test, and by a material amount."""
    if latest.task.is_classification and not np.ptp(latest.outcomes):
        return False
    naive_prediction = reference.task.fit_naive_prediction(reference.outcomes, reference.weights)
    naive = reference.scored(np.broadcast_to(naive_prediction, reference.predictions.shape))
    (latest_score, latest_error), (score, error), (naive_score, _) = (
        estimate_mean(
            rows.task.compute_row_scores(rows.outcomes, rows.predictions, rows.weights), rows.weights, rows.groups
        )
        for rows in (latest, reference, naive)
    )
    loss = 1 - score if score > 0 else -score  # the score is an AUC or a negated loss
    min_decline = min(MIN_LOST_SKILL_FRACTION * (score - naive_score), loss)
    return score > naive_score and score - latest_score > max(
        min_decline, MIN_DECLINE_Z_SCORE * np.hypot(latest_error, error)
    )
