"""Binary and multiclass classification."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from whywhere import formatting
from whywhere.errors import InputError, format_names
from whywhere.scoring.labels import encode_labels
from whywhere.scoring.measures import LOG_LOSS
from whywhere.scoring.tasks.base import Task, Wording
from whywhere.stats.arrays import Array
from whywhere.stats.means import compute_auc_by_row
from whywhere.stats.weights import fill_weights


@dataclass(frozen=True)
class Classification(Task):
    """What the two classification tasks share. `measure` selects the headline metric, and never the proper loss."""

    measure_names: ClassVar[tuple[str, ...]] = ("accuracy", "log-loss")
    loss_function = LOG_LOSS
    wording = Wording(
        score_verb="scored",
        units="percentage points",
        is_percent=True,
        coefficient_units="log-odds",
        outcome_axis="how often it came true",
        worst_rows_title="Most confidently wrong",
    )

    def encode_outcomes(self, column: pd.Series) -> Array:
        codes = encode_labels(column, self.classes)
        if (codes < 0).any():
            raise InputError(
                f"column {column.name!r} holds {format_names(column[codes < 0].unique(), 3)}, "
                f"but the classes are {format_names(self.classes)}"
            )
        return codes

    def decode_outcomes(self, outcomes: Array) -> Array:
        return np.array(self.classes, dtype=object)[outcomes]

    def to_certain_predictions(self, outcomes: Array) -> Array:
        """Return the predictions that give `outcomes` a probability of 1."""
        return self.from_probability_table(np.eye(len(self.classes))[outcomes])

    def to_target_columns(self, outcomes: Array) -> Array:
        return self.to_certain_predictions(outcomes).reshape(len(outcomes), -1)

    def select_probabilities(self, outcomes: Array, predictions: Array) -> Array:
        """Return each row's predicted probability of its class in `outcomes`."""
        return self.to_probability_table(predictions)[np.arange(len(outcomes)), outcomes]

    def compute_loss(self, outcomes: Array, predictions: Array) -> Array:
        """Return whether each row is misclassified or, with a binary task's `cost_ratio`, the cost of its error."""
        is_wrong = self.decide(predictions) != outcomes
        return is_wrong * np.where(outcomes == 1, self.cost_ratio, 1.0) if self.cost_ratio else is_wrong

    def proper_loss(self, outcomes: Array, predictions: Array) -> Array:
        if self.has_scores:
            return super().proper_loss(outcomes, self.to_probability_table(predictions))
        return self.compute_loss(outcomes, predictions).astype(np.float64)

    def compute_row_scores(self, outcomes: Array, predictions: Array, weights: Array | None = None) -> Array:
        if self.measure == "log-loss":
            return -self.proper_loss(outcomes, predictions)
        return -(self.decide(predictions) != outcomes).astype(np.float64)

    def compute_expected_loss(self, predictions: Array) -> Array | None:
        if not self.has_scores:
            return None
        decisions = self.decide(predictions)
        error_costs = np.where(decisions == 0, self.cost_ratio, 1.0) if self.cost_ratio else 1
        return (1 - self.select_probabilities(decisions, predictions)) * error_costs

    def compute_metrics(self, outcomes: Array, predictions: Array, weights: Array | None = None) -> dict[str, float]:
        counts = self.compute_confusion_matrix(outcomes, predictions, weights)
        correct, totals = counts.diagonal(), counts.sum(axis=1)
        recalls = correct[totals > 0] / totals[totals > 0]
        metrics = {"accuracy": float(correct.sum() / totals.sum()), "balanced_accuracy": float(recalls.mean())}
        if self.has_scores:
            metrics["log_loss"] = float(np.average(self.proper_loss(outcomes, predictions), weights=weights))
        return metrics

    def compute_confusion_matrix(self, outcomes: Array, predictions: Array, weights: Array | None = None) -> Array:
        """Return the weighted row counts by actual class and predicted class."""
        size = len(self.classes)
        return np.bincount(outcomes * size + self.decide(predictions), weights, minlength=size**2).reshape(size, size)

    def select_headline_metric(self, metrics: Mapping[str, float]) -> str:
        if self.measure == "log-loss" and "log_loss" in metrics:
            return "log_loss"
        return "auc" if "average_precision" in metrics and self.measure != "accuracy" else "accuracy"

    def compute_group_values(self, outcomes: Array, predictions: Array) -> dict[str, tuple[Array, Any]]:
        scores, targets = self.select_scores_and_targets(outcomes, predictions, self.focus_class)
        values = {} if self.is_score_confidence else {"outcome": (targets == 1, True)}
        if self.has_scores:
            values |= {"score": (scores, True), "bias": (targets - scores, True)}
        return values | {"error_rate": (self.decide(predictions) != outcomes, True)}

    def fit_naive_prediction(self, outcomes: Array, weights: Array | None = None) -> Array:
        totals = np.bincount(outcomes, weights, minlength=len(self.classes))
        return self.from_probability_table(totals[None] / totals.sum())[0]

    def assign_strata(self, outcomes: Array, groups: Array) -> Array:
        rarity_ranks = np.argsort(np.argsort(-np.bincount(outcomes), kind="stable")).astype(np.int16)
        strata = np.zeros(groups.max() + 1, dtype=np.int16)
        np.maximum.at(strata, groups, rarity_ranks[outcomes])
        is_singleton = np.bincount(strata)[strata] == 1  # a stratum of one group cannot be split, so those are pooled
        return np.where(is_singleton, len(rarity_ranks), strata).astype(np.int16)

    def bin_outcomes(self, outcomes: Array) -> tuple[Array, list[str]]:
        return outcomes, list(self.classes)

    @property
    def loss_name(self) -> str:
        return "cost per row" if self.cost_ratio else "error rate"

    def describe_score(self) -> str:
        if self.has_scores:
            return f"A row's score is the model's estimate of the {self.get_score_name()}."
        return "The predictions are classes, with no probabilities."

    def get_score_name(self, label: str | None = None) -> str:
        label = self.positive or label or self.focus_class
        if label is None:
            return "chance of the predicted class"
        return f"chance of {formatting.shorten(self.target)} = {formatting.shorten(label)}"


@dataclass(frozen=True)
class Binary(Classification):
    """`classes` is (negative, positive), and a prediction is the probability of the positive class."""

    kind = "binary"
    measure_names = ("auc", "accuracy", "log-loss")

    @property
    def positive(self) -> str:
        return self.classes[1]

    def describe(self) -> str:
        return f"It has two classes, and rows with “{formatting.shorten(self.positive)}” are called positive."

    def to_probability_table(self, predictions: Array) -> Array:
        return np.column_stack([1 - predictions, predictions])

    def from_probability_table(self, table: Array) -> Array:
        return table[:, 1]

    def decide(self, predictions: Array) -> Array:
        return (predictions >= self.threshold if self.flags_ties else predictions > self.threshold).astype(np.int64)

    def compute_row_scores(self, outcomes: Array, predictions: Array, weights: Array | None = None) -> Array:
        if self.measure in ("", "auc") and self.has_scores and 0 < outcomes.sum() < len(outcomes):
            return compute_auc_by_row(outcomes == 1, predictions, weights)
        return super().compute_row_scores(outcomes, predictions)

    def compute_metrics(self, outcomes: Array, predictions: Array, weights: Array | None = None) -> dict[str, float]:
        from sklearn.metrics import average_precision_score, roc_auc_score

        is_positive, is_flagged = outcomes == 1, self.decide(predictions) == 1
        metrics = super().compute_metrics(outcomes, predictions, weights)
        if self.has_scores and 0 < is_positive.sum() < len(outcomes):
            metrics["auc"] = roc_auc_score(is_positive, predictions, sample_weight=weights)
            metrics["average_precision"] = average_precision_score(is_positive, predictions, sample_weight=weights)
        weights = fill_weights(weights, len(outcomes))
        if is_flagged.any():
            metrics["precision"] = np.average(is_positive, weights=is_flagged * weights)
        if is_positive.any():
            metrics["recall"] = np.average(is_flagged, weights=is_positive * weights)
        if self.cost_ratio:
            metrics["cost"] = np.average(self.compute_loss(outcomes, predictions), weights=weights)
        return {key: float(value) for key, value in metrics.items()}

    def compute_group_values(self, outcomes: Array, predictions: Array) -> dict[str, tuple[Array, Any]]:
        is_flagged = self.decide(predictions) == 1
        values = super().compute_group_values(outcomes, predictions) | {
            "flagged": (is_flagged, True),
            "false_positive_rate": (is_flagged, outcomes == 0),
            "false_negative_rate": (~is_flagged, outcomes == 1),
        }
        if self.cost_ratio:
            values["cost"] = (self.compute_loss(outcomes, predictions), True)
        return values


@dataclass(frozen=True)
class Multiclass(Classification):
    """Predictions have one column of probabilities a class."""

    kind = "multiclass"

    @property
    def is_score_confidence(self) -> bool:
        return self.focus_class is None

    @property
    def column_labels(self) -> tuple[str | None, ...]:
        return self.classes

    def describe(self) -> str:
        return f"The task is to choose among {len(self.classes)} classes (multiclass)."

    def from_columns(self, columns: Array) -> Array:
        return columns / columns.sum(axis=1, keepdims=True)

    def decide(self, predictions: Array) -> Array:
        return predictions.argmax(axis=1)

    def select_scores_and_targets(
        self, outcomes: Array, predictions: Array, label: str | None = None
    ) -> tuple[Array, Array]:
        codes = self.decide(predictions) if label is None else np.full(len(outcomes), self.classes.index(label))
        return self.select_probabilities(codes, predictions), (outcomes == codes).astype(np.float64)

    def compute_squared_error(self, outcomes: Array, predictions: Array) -> Array:
        return ((predictions - self.to_certain_predictions(outcomes)) ** 2).sum(axis=1)

    def compute_metrics(self, outcomes: Array, predictions: Array, weights: Array | None = None) -> dict[str, float]:
        from sklearn.metrics import roc_auc_score

        metrics = super().compute_metrics(outcomes, predictions, weights)
        codes = np.unique(outcomes)
        if self.has_scores and len(codes) > 1:
            aucs = [roc_auc_score(outcomes == code, predictions[:, code], sample_weight=weights) for code in codes]
            metrics["auc"] = float(np.mean(aucs))
        return metrics

    def get_xgboost_parameters(self) -> dict[str, Any]:
        return {"objective": "multi:softprob", "eval_metric": "mlogloss", "num_class": len(self.classes)}
