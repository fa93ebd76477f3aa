"""Binary classification by a score that is not a probability, such as a margin, an anomaly score or a credit score.

A strictly monotone calibration curve maps the score to a probability. The AUC and the flagged rows are therefore the
score's own, and every method that needs a probability has one. Drivers stay in the score's units.
"""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from whywhere.scoring.links import Link
from whywhere.scoring.tasks.base import Task
from whywhere.scoring.tasks.classification import Binary, Classification
from whywhere.stats.arrays import Array
from whywhere.stats.means import compute_quantile
from whywhere.stats.weights import normalize_weights

MAX_SEGMENT_COUNT = 5
MIN_SEGMENT_ROW_COUNT = 50  # of the minority class
MIN_SEGMENT_INCREMENT = 0.01  # in log-odds, so that no two scores get the same probability
MAX_TOTAL_INCREMENT = 25  # in log-odds, over all segments


@dataclass(frozen=True)
class RawScoreBinary(Binary):
    """Predictions are probabilities, piecewise linear in log-odds between `knots`. One segment is Platt scaling."""

    knots: tuple[float, ...] = ()
    log_odds: tuple[float, ...] = ()  # at each knot

    has_raw_scores = True
    field_by_saved_key = Task.field_by_saved_key | {"knots": "knots", "log_odds": "log_odds"}

    @classmethod
    def fit(cls, task: Task, outcomes: Array, scores: Array, weights: Array | None, *, is_increasing: bool) -> Self:
        """Fit the curve by bounded logistic regression. `is_increasing` says that high scores are positive."""
        from scipy.optimize import minimize

        class_counts = np.bincount(outcomes, minlength=2)
        segment_count = int(np.clip(class_counts.min() // MIN_SEGMENT_ROW_COUNT, 1, MAX_SEGMENT_COUNT))
        # The knots are class-balanced quantiles, because most rows have low scores when the positive class is rare.
        knots = np.unique(compute_quantile(scores, np.linspace(0, 1, segment_count + 1), 1 / class_counts[outcomes]))
        if len(knots) == 1:
            knots = knots[0] + np.array([-1.0, 1.0])
        sign = 1 if is_increasing else -1
        weights = normalize_weights(weights, len(scores))
        ramps = ((scores[:, None] - knots[:-1]) / np.diff(knots)).clip(0, 1)
        design = np.column_stack([np.ones(len(scores)), sign * ramps])
        # Platt's smoothed targets keep the curve finite when the score separates the classes.
        targets = np.where(outcomes == 1, (class_counts[1] + 1) / (class_counts[1] + 2), 1 / (class_counts[0] + 2))

        def compute_objective(coefficients: Array) -> tuple[float, Array]:
            margins = design @ coefficients
            loss = weights @ (np.logaddexp(0, margins) - targets * margins)
            return loss, design.T @ (weights * (Link.LOGIT.to_predictions(margins) - targets))

        bounds = [(None, None), *((MIN_SEGMENT_INCREMENT, MAX_TOTAL_INCREMENT / segment_count) for _ in knots[1:])]
        solution = minimize(compute_objective, np.ones(len(knots)), jac=True, bounds=bounds, method="L-BFGS-B").x
        log_odds = solution[0] + sign * np.cumsum([0, *solution[1:]])
        return cls(**_get_task_fields(task), knots=tuple(knots.tolist()), log_odds=tuple(log_odds.tolist()))

    @property
    def is_increasing(self) -> bool:
        return self.log_odds[-1] > self.log_odds[0]

    def calibrate(self, scores: Array) -> Array:
        """Return the probabilities of `scores`. Beyond the outer knots, the log-odds change by less than 1 more."""
        excess = (scores - np.clip(scores, self.knots[0], self.knots[-1])) / (self.knots[-1] - self.knots[0])
        extrapolation = excess / (1 + np.abs(excess)) * (1 if self.is_increasing else -1)
        return 1 / (1 + np.exp(-np.interp(scores, self.knots, self.log_odds) - extrapolation))

    def to_score_units(self) -> RawUnitBinary:
        return RawUnitBinary(**_get_task_fields(self), knots=self.knots, log_odds=self.log_odds)

    def describe_score(self) -> str:
        return (
            "The model gives a score that is no probability. Drivers are in its own units; elsewhere it is shown as "
            f"the {self.get_score_name()} that rows with such a score have here."
        )


@dataclass(frozen=True)
class RawUnitBinary(RawScoreBinary):
    """The same task for showing drivers: its predictions are the uncalibrated scores."""

    wording = replace(Classification.wording, units="units of the score", is_percent=False)

    def decide(self, predictions: Array) -> Array:
        return super().decide(self.calibrate(predictions))

    def get_score_name(self, label: str | None = None) -> str:
        return "score"

    def describe_score(self) -> str:
        direction = "higher" if self.is_increasing else "lower"
        return (
            f"A row's score is in the model's own units; a {direction} one means a greater {super().get_score_name()}."
        )

    def format_effect_label(self, text: str) -> str:
        return f"{text}, in {self.wording.units}"


def remove_calibration(task: Task) -> Task:
    """Return `task` without its calibration curve, if it has one."""
    return Binary(**_get_task_fields(task)) if task.has_raw_scores else task


def _get_task_fields(task: Task) -> dict[str, Any]:
    return {field.name: getattr(task, field.name) for field in fields(Task)}
