"""Removal of the weak slices of a classifier that has no skill.

Such a classifier is wrong wherever it predicts a rare class. Its errors then depend on the features, but a slice shows
only where it predicts that class.
"""

from dataclasses import replace

import numpy as np

from whywhere.scoring.rows import ScoredRows
from whywhere.search.results import Slice, Slices
from whywhere.stats.arrays import Array
from whywhere.stats.means import compute_z_score

MIN_SKILL_Z_SCORE = 3.0


def drop_no_skill_slices(slices: Slices, rows: ScoredRows) -> Slices:
    """Drop the weak slices whose loss is consistent with outcomes that are independent of the predicted classes."""
    if not slices or slices.kind != "loss" or not rows.task.is_classification or has_skill(rows):
        return slices
    loss_by_class = rows.task.compute_loss_by_class(rows.predictions)
    class_fractions = _compute_class_fractions(rows.outcomes, rows)
    null_loss = loss_by_class @ class_fractions
    excess = rows.sample_weights * (rows.loss - null_loss)
    variance = rows.sample_weights**2 * ((loss_by_class - null_loss[:, None]) ** 2 @ class_fractions)

    def is_informative(item: Slice) -> bool:
        mask = item.mask(rows.features)
        exceeds_null = excess[mask].sum() > np.sqrt(2 * item.cost * variance[mask].sum())
        return bool(exceeds_null or has_skill(rows.numbers_only().take(~mask)))

    return replace(slices, items=tuple(filter(is_informative, slices)))


def has_skill(rows: ScoredRows) -> bool:
    """Return whether the predicted classes match the outcomes significantly more often than under independence."""
    decisions = rows.task.decide(rows.predictions)
    null_accuracy = _compute_class_fractions(rows.outcomes, rows)[decisions]
    decision_frequency = _compute_class_fractions(decisions, rows)[rows.outcomes]
    # The influence values of the numerator of Cohen's kappa. With a constant decision they are only rounding error.
    influence = (decisions == rows.outcomes) - null_accuracy - decision_frequency + rows.average(null_accuracy)
    return compute_z_score(rows.sample_weights * influence.round(9)) > MIN_SKILL_Z_SCORE


def _compute_class_fractions(codes: Array, rows: ScoredRows) -> Array:
    """Return the weighted frequency of each class among `codes`, which has one entry for each of `rows`."""
    return np.bincount(codes, rows.sample_weights, len(rows.task.classes)) / rows.sample_weights.sum()
