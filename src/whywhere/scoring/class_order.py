"""Inference of what a model's unnamed outputs mean: the class of each, their scale, and the threshold."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from whywhere import formatting
from whywhere.cautions import Caution
from whywhere.io.levels import fold_level
from whywhere.scoring.labels import encode_labels, find_affirmative_label, list_distinct_labels, sort_labels
from whywhere.scoring.rows import Rows, ScoredRows
from whywhere.scoring.tasks import Task
from whywhere.scoring.tasks.raw_scores import RawScoreBinary, remove_calibration
from whywhere.stats.arrays import Array
from whywhere.stats.means import compute_auc_by_row, compute_z_score

MAX_CALIBRATION_ROW_COUNT = 100_000
MIN_IMPROVEMENT_Z_SCORE = 3  # for the outcomes to overrule the default interpretation of a model
MAX_REVERSED_AUC = 0.4  # below it, the scores probably refer to the other class


def reset_output_settings(task: Task) -> Task:
    """Return `task` without what was inferred about one model's outputs."""
    return replace(remove_calibration(task), model_threshold=None, flags_ties=True, prediction_format="")


def recode_outcomes(rows: Rows, task: Task) -> Rows:
    """Return `rows` under `task`, which may list their classes in another order, or list more."""
    if task.classes == rows.task.classes:
        return replace(rows, task=task)
    return replace(rows, task=task, outcomes=encode_labels(pd.Series(rows.task.classes), task.classes)[rows.outcomes])


def is_significantly_lower(errors: Array, other_errors: Array) -> bool:
    """Return whether a paired z-test finds `errors` lower than `other_errors`."""
    return compute_z_score(other_errors - errors) > MIN_IMPROVEMENT_Z_SCORE


def infer_positive_class(task: Task, outcomes: Array, scores: Array, *, is_explicit: bool) -> Task:
    """Make the class that `scores` rank first the positive one, unless it `is_explicit` or its label is affirmative."""
    if not task.positive or len(np.unique(outcomes)) < 2:
        return task
    auc = compute_auc_by_row(outcomes == 1, scores).mean()
    if is_explicit or find_affirmative_label(task.classes):
        reason = (
            f"The scores rank {formatting.shorten(task.classes[0])} first; if they are for it, name it with --positive."
        )
        return replace(task, reason=reason) if auc < MAX_REVERSED_AUC else task
    classes = task.classes if auc >= 0.5 else task.classes[::-1]
    return replace(
        task,
        classes=classes,
        reason=f"The scores are taken to be for {formatting.shorten(classes[1])}, the class that they rank first.",
    )


def match_outputs(outcomes: Array, table: Array, default_order: Array, *, has_prior: bool) -> Array:
    """Return each class's column of `table`, by the linear assignment that maximizes the true classes' scores.

    `default_order` wins a tie. With `has_prior`, it stands unless the best order is significantly better.
    """
    from scipy.optimize import linear_sum_assignment

    centered = table - table.mean(axis=0)
    best_order = linear_sum_assignment(_sum_by_class(outcomes, centered, len(default_order)), maximize=True)[1]
    indices = np.arange(len(outcomes))
    gains = centered[indices, best_order[outcomes]] - centered[indices, default_order[outcomes]]
    # The expected maximum over all orders under the null hypothesis, plus two standard errors.
    min_z_score = 2 + math.sqrt(2 * math.lgamma(len(default_order) + 1)) if has_prior else 0
    return best_order if gains.sum() > 1e-9 + min_z_score * gains.std() * math.sqrt(len(gains)) else default_order


def infer_output_classes(labels: pd.Series, table: Array) -> list[str]:
    """Return the class of each column of `table`, in sorted order, when some classes are absent from `labels`."""
    from scipy.optimize import linear_sum_assignment

    present = sort_labels(list_distinct_labels(labels))
    output_count = table.shape[1]
    codes = encode_labels(labels, present)
    sums = _sum_by_class(codes[codes >= 0], table[codes >= 0], len(present))
    if all(fold_level(label).isdecimal() for label in present):
        numbers = np.array([int(fold_level(label)) for label in present])
        if starts := [start for start in (0, 1) if numbers.min() >= start and numbers.max() < start + output_count]:
            best_start = max(starts, key=lambda start: sums[np.arange(len(numbers)), numbers - start].sum())
            return [str(best_start + index) for index in range(output_count)]
    class_by_output = dict(zip(sorted(linear_sum_assignment(sums, maximize=True)[1]), present, strict=True))
    return [class_by_output.get(index, f"(class {index + 1}, in no row)") for index in range(output_count)]


def _sum_by_class(codes: Array, table: Array, class_count: int) -> Array:
    return np.column_stack([np.bincount(codes, column, class_count) for column in table.T])


def calibrate_raw_scores(
    rows: Rows, scores: Array, *, high_score_class: str | None = None
) -> tuple[ScoredRows, list[Caution]]:
    """Score `rows` with calibrated `scores`, and return a notice. Without `high_score_class`, the AUC decides it."""
    sample = rows.numbers_only().scored(scores).sample(MAX_CALIBRATION_ROW_COUNT)
    is_increasing = not high_score_class or high_score_class == rows.task.positive
    if not high_score_class and np.ptp(sample.outcomes):
        is_increasing = bool(compute_auc_by_row(sample.outcomes == 1, sample.predictions).mean() >= 0.5)
    task = RawScoreBinary.fit(
        rows.task, sample.outcomes, sample.predictions, sample.weights, is_increasing=is_increasing
    )
    detail = (
        f"They run from {formatting.format_number(scores.min())} to {formatting.format_number(scores.max())}, and are "
        f"{'higher' if is_increasing else 'lower'} for {formatting.shorten(task.positive)}. They were calibrated on "
        "these rows, which keeps their order and their AUC; log loss and blind spots are of the calibrated scores."
    )
    return rows.scored(task.calibrate(scores), task), [Caution("notice", "The scores are not probabilities.", detail)]


def find_separating_threshold(scores: Array, is_flagged: Array) -> float | None:
    """Return the threshold with the fewest digits that flags exactly the rows in `is_flagged`, or None."""
    low, high = scores[~is_flagged].max(initial=0), scores[is_flagged].min(initial=1)
    candidates = [0.5, *(round(float(low + high) / 2, digits) for digits in range(1, 17)), float(high)]
    return next((threshold for threshold in candidates if low < threshold <= high), None)
