"""The interface of a task.

Outcomes are class indices or numbers. Predictions are P(positive), one probability a class, or numbers.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from whywhere import formatting
from whywhere.scoring.links import MAX_LOG_RATE, MIN_PROBABILITY, MIN_RATE, Link
from whywhere.scoring.measures import METRICS, Measure
from whywhere.stats.arrays import Array


@dataclass(frozen=True)
class Wording:
    """The report's phrases that differ between tasks."""

    score_verb: str  # what the model did to a row
    units: str  # of an effect
    is_percent: bool  # whether scores and effects are fractions, shown times 100
    coefficient_units: str  # of the GLM
    outcome_axis: str
    worst_rows_title: str


@dataclass(frozen=True)
class Task(ABC):
    """What is predicted, how a prediction is evaluated, and how both are shown."""

    target: str
    classes: tuple[str, ...] = ()
    reason: str = ""  # why this task was chosen, as a sentence
    threshold: float = 0.5
    has_scores: bool = True  # false for a classifier that gives only labels
    focus_class: str | None = None  # in multiclass, the class explained in place of each row's predicted class
    output_classes: tuple[str, ...] = ()  # the class of each output of a model that does not name them
    measure: str = ""  # one of `measure_names`; empty for the default
    quantile: float | None = None  # if predictions are of a quantile, and not of the mean
    power: float = 0.0  # of the Tweedie variance function: 1 for Poisson, 2 for gamma
    exposure: str | None = None  # the column per unit of which outcomes and predictions are rates
    cost_ratio: float | None = None  # the cost of a false negative, in false positives
    model_threshold: float | None = None  # the threshold that a supplied model uses itself
    flags_ties: bool = True  # whether a score equal to the threshold is flagged; most libraries do not
    prediction_format: str = ""  # of supplied predictions that need converting: "count", "offset" or "confidence"
    input_format: str = "written"  # how a supplied model takes its columns; see data/raw_inputs.py

    kind: ClassVar[str]
    measure_names: ClassVar[tuple[str, ...]]
    has_raw_scores: ClassVar[bool] = False  # whether the task converts uncalibrated scores to probabilities
    field_by_saved_key: ClassVar[dict[str, str]] = {  # the format in scoring.json and repair.json
        "target": "target",
        "classes": "classes",
        "reason": "reason",
        "threshold": "threshold",
        "probabilities": "has_scores",
        "focus": "focus_class",
        "output_order": "output_classes",
        "measure": "measure",
        "quantile": "quantile",
        "power": "power",
        "exposure": "exposure",
        "cost_ratio": "cost_ratio",
        "own_threshold": "model_threshold",
        "flags_ties": "flags_ties",
        "given_as": "prediction_format",
        "columns_as": "input_format",
    }

    def to_json(self) -> dict[str, Any]:
        return {"kind": self.kind} | {key: getattr(self, field) for key, field in self.field_by_saved_key.items()}

    # What kind of task this is.

    @property
    def is_classification(self) -> bool:
        return bool(self.classes)

    @property
    def positive(self) -> str | None:
        """The class that scores refer to, in binary classification."""
        return None

    @property
    def has_probabilities(self) -> bool:
        """Whether the predictions are class probabilities."""
        return self.is_classification and self.has_scores

    @property
    def has_threshold(self) -> bool:
        """Whether the predictions are probabilities of two classes, which `threshold` turns into decisions."""
        return bool(self.positive) and self.has_scores

    @property
    def is_score_confidence(self) -> bool:
        """Whether a row's score is the probability of its predicted class, and not of one class for all rows."""
        return False

    @property
    def aim(self) -> float | None:
        """The target quantile: that of the outcome which a perfect prediction equals. None for the mean."""
        return self.loss_function.target_quantile

    @property
    def predicts_mean(self) -> bool:
        """Whether a prediction is an expected value, and neither a quantile nor a label."""
        return self.has_scores and self.aim is None

    # Conversions of outcomes and predictions.

    @abstractmethod
    def encode_outcomes(self, column: pd.Series) -> Array:
        """Convert a target `column` with no missing values to outcomes."""

    def decode_outcomes(self, outcomes: Array) -> Array:
        """Invert `encode_outcomes`."""
        return outcomes

    def decide(self, predictions: Array) -> Array:
        """Return the outcome that each prediction stands for."""
        return predictions

    def to_probability_table(self, predictions: Array) -> Array:
        """Return a classifier's `predictions` with one column a class."""
        return predictions

    def from_probability_table(self, table: Array) -> Array:
        """Invert `to_probability_table`."""
        return table

    @property
    def column_labels(self) -> tuple[str | None, ...]:
        """The class of each output in multiclass; otherwise None, for the single output."""
        return (None,)

    def to_target_columns(self, outcomes: Array) -> Array:
        """Return a perfect model's predictions of `outcomes`, with shape (row_count, output_count)."""
        return outcomes.reshape(-1, 1)

    def from_columns(self, columns: Array) -> Array:
        """Return predictions from `columns`, which holds a separate estimate of each output."""
        return columns[:, 0]

    def select_scores_and_targets(
        self, outcomes: Array, predictions: Array, label: str | None = None
    ) -> tuple[Array, Array]:
        """Return each row's score, and a perfect model's. In multiclass, for `label` or else the predicted class."""
        return predictions, outcomes

    def to_score_units(self) -> Task:
        """Return the task whose predictions are the model's own outputs, for showing drivers."""
        return self

    # Margins.

    @property
    def link(self) -> Link:
        """The scale on which a GLM, or a correction, adds its terms: "logit", "log" or "identity"."""
        return self.loss_function.link

    @property
    def margin_floor(self) -> float:
        """The least prediction of which `to_margins` takes the logarithm."""
        return MIN_PROBABILITY if self.is_classification else MIN_RATE

    def to_margins(self, predictions: Array) -> Array:
        """Return the margins of `predictions`, with shape (row_count, output_count)."""
        if predictions.ndim == 2:
            return Link.SOFTMAX.to_margins(predictions, self.margin_floor)
        return self.link.to_margins(predictions, self.margin_floor)[:, None]

    def from_margins(self, margins: Array) -> Array:
        """Invert `to_margins`."""
        if margins.shape[1] > 1:
            return Link.SOFTMAX.to_predictions(margins, class_axis=1)
        column = margins[:, 0]
        return self.link.to_predictions(column.clip(max=MAX_LOG_RATE) if self.link is Link.LOG else column)

    def shift_margins(self, predictions: Array, shifts: Array) -> Array:
        """Return `predictions` with `shifts` added to their margins. A row with no shift is returned exactly."""
        shifted = predictions.copy()
        mask = shifts.any(axis=1)
        shifted[mask] = self.from_margins(self.to_margins(predictions[mask]) + shifts[mask])
        return shifted

    # Losses and metrics.

    @property
    @abstractmethod
    def loss_function(self) -> Measure:
        """The proper loss."""

    @property
    def is_loss_redundant(self) -> bool:
        """Whether `compute_loss` adds nothing to `proper_loss`: it equals it, or rewards predicting too few events."""
        return not self.is_classification and bool(self.aim or self.link is Link.LOG or self.exposure)

    def proper_loss(self, outcomes: Array, predictions: Array) -> Array:
        """Return each row's loss under `loss_function`."""
        return self.loss_function.compute_loss(outcomes, predictions)

    def compute_negative_gradient(self, outcomes: Array, predictions: Array) -> Array:
        """Return the negative gradient of `proper_loss` with respect to the margins, in the margins' shape."""
        return self.loss_function.compute_negative_gradient(
            self.to_target_columns(outcomes), predictions.reshape(len(outcomes), -1)
        )

    def compute_hessian(self, outcomes: Array, predictions: Array) -> Array:
        """Return the diagonal of the expected Hessian of `proper_loss`, in the margins' shape."""
        return self.loss_function.compute_hessian(
            self.to_target_columns(outcomes), predictions.reshape(len(outcomes), -1)
        )

    def compute_loss(self, outcomes: Array, predictions: Array) -> Array:
        """Return each row's error, by which weak slices are found: whether it is wrong, its cost, or by how much."""
        return self.loss_function.compute_error(outcomes, predictions)

    def compute_loss_by_class(self, predictions: Array) -> Array:
        """Return each row's `compute_loss` under every possible outcome, with shape (row_count, class_count)."""
        return np.column_stack(
            [self.compute_loss(np.full(len(predictions), code), predictions) for code in range(len(self.classes))]
        )

    def compute_expected_loss(self, predictions: Array) -> Array | None:
        """Return the expectation of `compute_loss` under the predicted probabilities; None if there are none."""
        return None

    def compute_squared_error(self, outcomes: Array, predictions: Array) -> Array:
        """Return each row's squared error, summed over outputs: for a classifier, the Brier score."""
        return (predictions - outcomes) ** 2

    def compute_row_scores(self, outcomes: Array, predictions: Array, weights: Array | None = None) -> Array:
        """Return one value a row, higher when better, whose weighted mean ranks models as the headline metric does."""
        return -self.proper_loss(outcomes, predictions)

    @abstractmethod
    def compute_metrics(self, outcomes: Array, predictions: Array, weights: Array | None = None) -> dict[str, float]:
        """Return the metrics that are defined on these rows."""

    def select_headline_metric(self, metrics: Mapping[str, float]) -> str:
        """Return the key in `metrics` by which models are compared."""
        return self.loss_function.metric_key

    @abstractmethod
    def compute_group_values(self, outcomes: Array, predictions: Array) -> dict[str, tuple[Array, Any]]:
        """Return, for each metric by which groups are compared, the values to average and the mask of their rows."""

    @abstractmethod
    def fit_naive_prediction(self, outcomes: Array, weights: Array | None = None) -> Array:
        """Return the constant prediction with the least proper loss."""

    def get_xgboost_parameters(self) -> dict[str, Any]:
        """Return the parameters that make XGBoost minimize `proper_loss`."""
        return self.loss_function.get_xgboost_parameters()

    @abstractmethod
    def assign_strata(self, outcomes: Array, groups: Array) -> Array:
        """Return each group's stratum for a split: its rarest class, or the quantile bin of its mean outcome."""

    @abstractmethod
    def bin_outcomes(self, outcomes: Array) -> tuple[Array, list[str]]:
        """Return each row's class or histogram bin, and the labels of those."""

    # Text for the report.

    @property
    @abstractmethod
    def wording(self) -> Wording: ...

    @property
    def loss_name(self) -> str:
        """The display name of the mean of `compute_loss`."""
        return self.loss_function.error_name

    @property
    def proper_loss_name(self) -> str:
        """The display name of the mean of `proper_loss`."""
        return self.loss_function.display_name if self.has_scores else self.loss_name

    @abstractmethod
    def describe(self) -> str:
        """Describe the task in a sentence."""

    @abstractmethod
    def describe_score(self) -> str:
        """Describe what a score means in a sentence."""

    @abstractmethod
    def get_score_name(self, label: str | None = None) -> str:
        """Return what a row's score is, as a noun phrase."""

    def get_metric_label(self, key: str) -> str:
        """Return the label of the metric `key` in a table."""
        if key == "deviance":
            return f"{self.measure.capitalize()} deviance"
        if key == "auc" and not self.positive:
            return "Pairs ranked correctly, averaged over classes (AUC)"
        if METRICS[key].has_target_units:
            return f"{METRICS[key].label}, in {formatting.shorten(self.target, 30)}"
        return METRICS[key].label

    def show(self, score: float) -> str:
        """Format a `score`."""
        return formatting.format_percent(score) if self.wording.is_percent else formatting.format_number(score)

    def show_loss(self, mean: float) -> str:
        """Format a `mean` of `compute_loss`."""
        return formatting.format_number(mean) if self.cost_ratio else self.show(mean)

    def format_threshold(self, score: float | None = None) -> str:
        """Format `score`, by default the threshold, to three significant digits."""
        score = self.threshold if score is None else score
        return f"{100 * score:.3g}%" if self.wording.is_percent else formatting.format_number(score)

    def format_outcome(self, outcome: Any) -> str:
        """Format a decoded `outcome`."""
        return formatting.shorten(outcome) if self.is_classification else formatting.format_number(outcome)

    def format_effect_number(self, effect: float) -> str:
        """Format `effect` in `wording.units`, without the units."""
        if self.wording.is_percent:
            return formatting.format_number(100 * effect, digits=2)
        return formatting.format_number(effect)

    def format_effect(self, effect: float) -> str:
        """Format `effect`, with its units if they are percentage points."""
        text = self.format_effect_number(effect)
        if not self.wording.is_percent:
            return text
        return "1 point" if text == "1" else f"{text} points"

    def format_effect_label(self, text: str) -> str:
        """Append the units of effects to the axis label `text`."""
        return f"{text}, in {'points' if self.wording.is_percent else self.target}"
