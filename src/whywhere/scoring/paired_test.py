"""Paired tests of two models' predictions for the same rows."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.special import ndtri, stdtrit

from whywhere.scoring.rows import ScoredRows
from whywhere.stats.arrays import Array
from whywhere.stats.distributions import compute_t_tail
from whywhere.stats.means import compute_auc_by_row, compute_effective_sample_size, compute_z_score, estimate_mean

Verdict = Literal["better", "worse", "level"]

MIN_RANKING_LOSS_INCREASE = 0.02  # relative; a smaller increase does not matter in practice


@dataclass(frozen=True)
class Difference:
    """The mean loss of two models on the same rows. `change` is negative where the challenger is better."""

    rows: int
    champion: float
    challenger: float
    interval: tuple[float, float]  # 95%, of `change`
    p_value: float  # two-sided

    @property
    def change(self) -> float:
        """The challenger's mean loss minus the champion's."""
        return self.challenger - self.champion

    def verdict(self, alpha: float = 0.05) -> Verdict:
        """Return whether the challenger is better or worse at the significance level `alpha`, or else "level"."""
        if self.p_value > alpha:
            return "level"
        return "better" if self.change < 0 else "worse"


class PairedLossTest:
    """A paired t-test of two models' losses, on any subset of the rows.

    A small subset may lack the rare outcomes on which one model wins by a large margin, so that the other seems to win
    consistently. The variance therefore has a floor, which the disagreement between the two models implies.

    decisions: for a classifier, compare the errors at the threshold, and not the log loss.
    """

    def __init__(self, champion: ScoredRows, challenger: ScoredRows, *, decisions: bool = False) -> None:
        task = challenger.task
        self.weights, self.groups = challenger.sample_weights, challenger.groups
        uses_decisions = task.is_classification and (decisions or not task.has_scores)
        compute_loss = task.compute_loss if uses_decisions else task.proper_loss
        self.champion_loss, self.challenger_loss = (
            compute_loss(rows.outcomes, rows.predictions).astype(np.float64) for rows in (champion, challenger)
        )
        self.margin_differences = task.to_margins(challenger.predictions) - task.to_margins(champion.predictions)
        if uses_decisions:
            disagreement = task.decide(champion.predictions) != task.decide(challenger.predictions)
        else:  # Jeffreys' divergence, which for probabilities is the variance itself
            differences = (challenger.predictions - champion.predictions).reshape(self.margin_differences.shape)
            disagreement = np.abs(differences * self.margin_differences).sum(axis=1)
        self._min_variances = disagreement.astype(np.float64)
        if uses_decisions or not task.is_classification:  # scale to the observed sum of squares
            observed = (self.weights**2 * (self.challenger_loss - self.champion_loss) ** 2).sum()
            self._min_variances *= observed / ((self.weights**2 * disagreement).sum() or 1)

    def test(self, indices: Any = slice(None)) -> Difference:
        """Test the rows that `indices` selects, by default all."""
        losses = self.champion_loss[indices], self.challenger_loss[indices]
        weights = self.weights[indices]
        groups = None if self.groups is None else self.groups[indices]
        change, error = estimate_mean(losses[1] - losses[0], weights, groups)
        error = max(error, math.sqrt(weights**2 @ self._min_variances[indices]) / float(weights.sum()))
        sample_size = max(compute_effective_sample_size(weights if groups is None else np.bincount(groups, weights)), 2)
        half_width = float(stdtrit(sample_size - 1, 0.975)) * error
        p_value = 2 * compute_t_tail(abs(change), error**2, sample_size) if error else 1.0
        champion, challenger = (float(np.average(loss, weights=weights)) for loss in losses)
        return Difference(len(weights), champion, challenger, (change - half_width, change + half_width), p_value)


def is_ranking_worse(champion: ScoredRows, challenger: ScoredRows, alpha: float) -> bool:
    """Return whether the challenger's ranking loss, which ignores calibration, is higher by a one-sided z-test."""
    if not challenger.task.predicts_mean:
        return False
    champion_loss = _compute_ranking_loss(champion)
    tolerance = MIN_RANKING_LOSS_INCREASE * champion.average(champion_loss)
    excess = _compute_ranking_loss(challenger) - champion_loss - tolerance
    return bool(compute_z_score(excess, champion.weights, champion.groups) > ndtri(1 - alpha))


def _compute_ranking_loss(rows: ScoredRows) -> Array:
    """Return by row 1 - AUC, averaged over classes; in regression, the squared error of the best increasing line."""
    if not rows.task.is_classification:
        scores, outcomes = (values - rows.average(values) for values in (rows.predictions, rows.outcomes))
        slope = rows.average(scores * outcomes) / (rows.average(scores**2) or 1)
        return (outcomes - max(slope, 0) * scores) ** 2
    codes = np.unique(rows.outcomes)
    if len(codes) < 2:
        return np.zeros(len(rows))
    table = rows.task.to_probability_table(rows.predictions)
    aucs = [compute_auc_by_row(rows.outcomes == code, table[:, code], rows.weights) for code in codes]
    return 1 - np.mean(aucs, axis=0)
