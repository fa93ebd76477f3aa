"""Diagnosis of why a slice is weak. Each cause has one test, and the first cause whose test passes is reported."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from whywhere.data.roles import Roles
from whywhere.diagnosis.residual_regression import (
    MIN_Z_SCORE,
    compute_learnable_fraction,
    compute_residual_columns,
    has_concept_shift,
)
from whywhere.repairs.corrections import apply_corrections, build_recalibration_specs, fit_corrections
from whywhere.scoring.rows import Rows, ScoredRows
from whywhere.search.results import Slice
from whywhere.stats.arrays import Array
from whywhere.stats.means import compute_z_score, estimate_mean
from whywhere.stats.sampling import sample_indices

Cause = Literal["thin", "shifted", "biased", "missed", "hard", "miscalibrated"]
BiasDirection = Literal["high", "low", "extreme", "timid"]

BLIND_SPOT_ALPHA = 0.05
MIN_TRAINING_ROW_COUNT = 30  # a slice with fewer is "thin"
MIN_EXPLAINED_FRACTION = 0.2  # of the squared error, for a linear or ridge fit to count as a fault
MAX_RECALIBRATION_ROW_COUNT = 20_000


@dataclass(frozen=True)
class DiagnosisInputs:
    """The rows and model outputs that a diagnosis can use."""

    search_rows: ScoredRows  # with out-of-sample predictions
    training_rows: Rows | None = None
    scored_training_rows: ScoredRows | None = None  # a sample of them, with in-sample predictions
    may_have_shift: bool = False  # the training and test rows are not a random split of one table
    effects: pd.DataFrame | None = None  # the drivers, indexed like the searched rows that they cover
    roles: Roles | None = None  # if None, scores may be adjusted by any column


@dataclass(frozen=True)
class Diagnosis:
    """The cause of a slice's weakness, and the supporting statistics. Those that are unavailable are None.

    >>> ww.Study().slices.cases[0].diagnosis.cause
    'hard'
    """

    cause: Cause
    lean: BiasDirection  # meaningful if the scores are biased
    loss: float  # mean over all rows of the slice
    expected_loss: float | None  # under the model's probabilities, recalibrated if `is_globally_miscalibrated`
    mean_score: float  # for a quantile, the nominal coverage
    mean_outcome: float  # for a quantile, the actual coverage
    label: str | None  # multiclass: the class that those two means refer to
    share: float  # fraction of the searched rows
    training_rows: int | None
    training_share: float | None
    training_loss: float | None
    training_outcome: float | None
    misleading_features: tuple[str, ...]  # whose effects increase the slice's errors, largest first
    learnable_fraction: float | None  # of the squared error, removed by a ridge regression
    outcome_std: float = 0.0
    has_systematic_error: bool = False  # the scores are biased in the slice, or miss a pattern
    is_globally_miscalibrated: bool = False  # a recalibration of the other rows also corrects the slice
    recalibrated_loss: float | None = None  # in that case, the loss of the decisions after that recalibration


def serialize_diagnosis(diagnosis: Diagnosis) -> dict[str, Any]:
    """Return `diagnosis` with the keys of summary.json."""
    return {
        "cause": diagnosis.cause,
        "lean": diagnosis.lean,
        "loss": diagnosis.loss,
        "expected_loss": diagnosis.expected_loss,
        "mean_score": diagnosis.mean_score,
        "mean_outcome": diagnosis.mean_outcome,
        "label": diagnosis.label,
        "share": diagnosis.share,
        "training_rows": diagnosis.training_rows,
        "training_share": diagnosis.training_share,
        "training_loss": diagnosis.training_loss,
        "training_outcome": diagnosis.training_outcome,
        "misleading": diagnosis.misleading_features,
        "learnable": diagnosis.learnable_fraction,
        "outcome_spread": diagnosis.outcome_std,
        "overclaims": diagnosis.has_systematic_error,
        "recalibrated": diagnosis.is_globally_miscalibrated,
        "mended_loss": diagnosis.recalibrated_loss,
    }


def diagnose_slice(item: Slice, inputs: DiagnosisInputs, *, is_blind_spot: bool = False) -> Diagnosis:
    """Return the diagnosis of `item`, a slice of `inputs.search_rows`. A blind spot is biased by definition."""
    task = inputs.search_rows.task
    mask = item.mask(inputs.search_rows.features)
    rows = recalibrated_rows = inputs.search_rows.take(mask)
    class_biases = np.average(compute_residual_columns(rows), axis=0, weights=rows.weights)
    label = item.label or task.column_labels[int(np.abs(class_biases).argmax())]

    if is_blind_spot:
        is_biased = True
        direction: BiasDirection = "high" if (item.excess < 0) == (task.quantile is None) else "low"
    else:
        # The z-score at which a blind spot with this rule would be significant.
        min_z_score = max(MIN_Z_SCORE, math.sqrt(2 * (item.cost - math.log(BLIND_SPOT_ALPHA))))
        is_biased, direction = detect_linear_bias(
            rows, inputs.search_rows.numbers_only().take(~mask), label, min_z_score
        )
        if task.predicts_mean:
            # A bias that a recalibration of the other rows also corrects is not specific to this slice.
            other_indices = np.flatnonzero(~mask)
            other_rows = inputs.search_rows.take(
                other_indices[sample_indices(len(other_indices), MAX_RECALIBRATION_ROW_COUNT)]
            )
            recalibration = fit_corrections(build_recalibration_specs(task), other_rows)
            recalibrated_rows = apply_corrections(recalibration, rows)
            if is_biased:
                is_biased, _ = detect_linear_bias(
                    recalibrated_rows, apply_corrections(recalibration, other_rows), label, min_z_score
                )

    learnable_fraction = None if is_biased else compute_learnable_fraction(rows)
    has_missed_pattern = (
        learnable_fraction is not None
        and learnable_fraction > MIN_EXPLAINED_FRACTION
        and (compute_learnable_fraction(recalibrated_rows) or 0) > MIN_EXPLAINED_FRACTION
    )

    expected_loss = task.compute_expected_loss(rows.predictions)
    recalibrated_loss = None
    if not is_biased and expected_loss is not None and recalibrated_rows is not rows:
        # The expected loss of the model's decisions, if the outcomes follow the recalibrated probabilities.
        probabilities = task.to_probability_table(recalibrated_rows.predictions)
        recalibrated_expectation = (probabilities * task.compute_loss_by_class(rows.predictions)).sum(axis=1)
        z_before = abs(compute_z_score(rows.loss - expected_loss, rows.weights))
        if z_before > MIN_Z_SCORE > abs(compute_z_score(rows.loss - recalibrated_expectation, rows.weights)):
            expected_loss = recalibrated_expectation
            recalibrated_loss = rows.average(recalibrated_rows.loss)

    training, scored_training = (
        _select_rows(item, inputs.training_rows),
        _select_rows(item, inputs.scored_training_rows),
    )
    training_fraction = (
        len(training) / len(inputs.training_rows) if inputs.training_rows and training is not None else None
    )
    if not item.definition.conditions:
        cause: Cause = "miscalibrated"
    elif training is not None and (
        len(training) < MIN_TRAINING_ROW_COUNT or (training_fraction or 0) < mask.mean() / 2
    ):
        cause = "thin"
    elif training and inputs.may_have_shift and has_concept_shift(training, rows):
        cause = "shifted"
    elif is_biased or has_missed_pattern:
        cause = "biased" if is_biased else "missed"
    else:
        is_mostly_global = recalibrated_loss is not None and recalibrated_loss < rows.average(rows.loss) / 2
        cause = "miscalibrated" if is_mostly_global else "hard"

    scores, targets = _select_scores_and_targets(rows, label)
    return Diagnosis(
        cause=cause,
        lean=direction,
        loss=rows.average(rows.loss),
        expected_loss=None if expected_loss is None else rows.average(expected_loss),
        mean_score=rows.average(scores),
        mean_outcome=rows.average(targets),
        label=label,
        share=float(mask.mean()),
        training_rows=None if training is None else len(training),
        training_share=training_fraction,
        training_loss=scored_training.average(scored_training.loss) if scored_training else None,
        training_outcome=_compute_mean_outcome(training, label) if training else None,
        misleading_features=() if inputs.effects is None else _find_misleading_features(rows, inputs.effects),
        learnable_fraction=learnable_fraction,
        outcome_std=rows.average((targets - rows.average(targets)) ** 2) ** 0.5,
        has_systematic_error=is_biased or has_missed_pattern,
        is_globally_miscalibrated=recalibrated_loss is not None,
        recalibrated_loss=recalibrated_loss,
    )


def _select_rows[RowsType: Rows](item: Slice, rows: RowsType | None) -> RowsType | None:
    return rows.take(item.mask(rows.features)) if rows else None


def _compute_mean_outcome(rows: Rows, label: str | None) -> float:
    return rows.average(rows.outcomes if label is None else rows.outcomes == rows.task.classes.index(label))


def _select_scores_and_targets(rows: ScoredRows, label: str | None) -> tuple[Array, Array]:
    """Return each row's score and target for `label`; for a quantile, the nominal coverage and its indicator."""
    quantile = rows.task.aim
    if quantile is None:
        return rows.score_and_truth(label)
    is_tied = rows.outcomes == rows.predictions  # a tie is consistent with any quantile
    return np.full(len(rows), quantile), np.where(is_tied, quantile, rows.outcomes < rows.predictions)


def detect_linear_bias(
    rows: ScoredRows, other_rows: ScoredRows, label: str | None, min_z_score: float
) -> tuple[bool, BiasDirection]:
    """Regress the residuals of `rows` on their scores, and return whether the fit is significant, and its direction.

    The fit must remove `MIN_EXPLAINED_FRACTION` of the mean squared error in excess of that of `other_rows`. For rare
    events that error is mostly noise, so a relative bias of the same size suffices if it exceeds `min_z_score`.
    """
    scores, targets = _select_scores_and_targets(rows, label)
    residuals = targets - scores
    centered_scores = scores - rows.average(scores)
    score_variance = rows.average(centered_scores**2)
    bias = rows.average(residuals)
    slope = (
        rows.average(residuals * centered_scores) / score_variance if rows.task.has_scores and np.ptp(scores) else 0.0
    )
    fitted = bias + slope * centered_scores
    explained_error = bias**2 + slope**2 * score_variance
    total_error = rows.average(residuals**2)
    other_error = (
        other_rows.average(np.subtract(*_select_scores_and_targets(other_rows, label)) ** 2) if other_rows else 0.0
    )
    # A sandwich estimate, which allows for weights, groups and heteroscedasticity.
    _, standard_error = estimate_mean((residuals - fitted) * fitted, rows.weights, rows.groups)
    is_significant = bool(
        explained_error > MIN_EXPLAINED_FRACTION * max(total_error - other_error, total_error / 4)
        and explained_error > MIN_Z_SCORE * standard_error
    )
    has_relative_bias = (
        not is_significant
        and rows.task.predicts_mean
        and targets.min() >= 0
        and abs(bias) > MIN_EXPLAINED_FRACTION * rows.average(scores)
        and abs(compute_z_score(residuals, rows.weights, rows.groups)) > min_z_score
    )
    if has_relative_bias or bias**2 >= slope**2 * score_variance:
        return bool(is_significant or has_relative_bias), "high" if (bias < 0) == (rows.task.aim is None) else "low"
    return is_significant, "extreme" if slope < 0 else "timid"


def _find_misleading_features(rows: ScoredRows, effects: pd.DataFrame) -> tuple[str, ...]:
    """Return up to three features whose `effects` align most with the errors of the rows that have a loss."""
    error_rows = rows.take((rows.loss > 0) & rows.features.index.isin(effects.index))
    if len(error_rows) < 3:
        return ()
    scores, targets = _select_scores_and_targets(error_rows, rows.task.focus_class)
    overestimates = scores - targets if rows.task.aim is None else targets - scores
    products = effects.loc[error_rows.features.index].mul(overestimates * error_rows.normalized_weights, axis=0)
    alignment = products.mean().sort_values(ascending=False)
    return tuple(str(name) for name in alignment.index[alignment > max(alignment.iloc[0] / 4, 0)][:3])
