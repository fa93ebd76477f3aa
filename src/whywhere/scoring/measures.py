"""The losses by which a model is fitted and evaluated, and the metrics that the report shows.

To add a regression measure, subclass `Measure`, add an instance to `REGRESSION_MEASURES`, add its `metric_key` to
`METRICS`, and add its name to the choices of `Settings.measure`.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from whywhere import formatting
from whywhere.scoring.links import MIN_RATE, Link
from whywhere.stats.arrays import Array

MIN_LOG_LOSS_PROBABILITY = 1e-7  # bounds one row's log loss at about 16
MIN_LOG_LOSS_HESSIAN = 1e-4  # keeps a Newton step finite where the model is certain


@dataclass(frozen=True)
class Metric:
    """How one key of `Task.compute_metrics` is shown."""

    label: str
    short_name: str = ""  # for the index of a batch; the key itself if empty
    is_loss: bool = False  # a number for which lower is better; any other metric is a fraction, shown in percent
    has_target_units: bool = False


METRICS = {  # in the order of the report's table
    "auc": Metric("Pairs ranked correctly (AUC)", "AUC"),
    "log_loss": Metric("Error of its probabilities (log loss)", "log loss", is_loss=True),
    "cost": Metric("Cost per row", "cost per row", is_loss=True),
    "accuracy": Metric("Rows predicted correctly (accuracy)"),
    "recall": Metric("Positive rows caught (recall)"),
    "precision": Metric("Flagged rows that are positive (precision)"),
    "balanced_accuracy": Metric("Accuracy with each class counted equally"),
    "deviance": Metric("Deviance", is_loss=True),
    "actual_to_expected": Metric("Actual total, as a share of the expected"),
    "pinball": Metric("Pinball loss", "pinball loss", is_loss=True, has_target_units=True),
    "coverage": Metric("Outcomes at or below the prediction"),
    "rmse": Metric("Root mean square error", "root mean square error", is_loss=True, has_target_units=True),
    "mae": Metric("Average error", "average error", is_loss=True, has_target_units=True),
    "r2": Metric("Variation accounted for (R²)"),
}


def format_metric(key: str, metrics: Mapping[str, float], digits: int = 3) -> str:
    """Format `metrics[key]`: a loss to `digits` significant digits, a fraction in percent, and a dash if absent."""
    if key not in metrics:
        return "–"
    if METRICS[key].is_loss:
        return formatting.format_number(metrics[key], digits)
    if key == "r2" and abs(metrics[key]) < 0.001:
        return "0.0%"
    return formatting.format_percent(metrics[key], precise=True)


def format_metric_values(key: str, metrics_by_model: Sequence[Mapping[str, float]]) -> list[str]:
    """Format one metric of several models, with one more digit if any two would look equal."""
    texts = [format_metric(key, metrics) for metrics in metrics_by_model]
    if len(set(texts)) == len(texts):
        return texts
    return [format_metric(key, metrics, digits=4) for metrics in metrics_by_model]


@dataclass(frozen=True, kw_only=True)
class Measure(ABC):
    """A proper loss, with its derivatives with respect to the margin, which is `link` of the prediction.

    The derivatives take and return arrays of shape (row_count, output_count).
    """

    display_name: str  # of the mean of `compute_loss`
    metric_key: str  # of that mean in `METRICS`
    xgboost_objectives: tuple[str, ...]  # accepted by --xgboost objective; the first is the default
    xgboost_metric: str  # XGBoost's eval_metric, in which {power} is substituted
    library_names: tuple[str, ...] = ()  # of this loss in a supplied model, in lower case
    link: Link = Link.IDENTITY
    target_quantile: float | None = None  # the quantile of the outcome that minimizes the loss; None for the mean
    power: float = 0.0  # of the Tweedie variance function
    is_shown_as_root: bool = False  # whether the metric is the square root of the mean loss
    error_name: str = "average error"  # of the mean of `compute_error`
    misleading_metrics: tuple[str, ...] = ()  # they reward another kind of prediction, so are not shown

    @abstractmethod
    def compute_loss(self, outcomes: Array, predictions: Array) -> Array:
        """Return each row's loss."""

    @abstractmethod
    def compute_negative_gradient(self, outcomes: Array, predictions: Array) -> Array:
        """Return the negative gradient of each row's loss."""

    @abstractmethod
    def compute_hessian(self, outcomes: Array, predictions: Array) -> Array:
        """Return the diagonal of the expected Hessian of each row's loss."""

    def compute_error(self, outcomes: Array, predictions: Array) -> Array:
        """Return each row's error in the target's units, by which weak slices are found."""
        return np.abs(outcomes - predictions)

    def is_defined_for(self, outcomes: Array) -> bool:
        """Return whether all `outcomes` are in the loss's domain."""
        return True

    def get_xgboost_parameters(self) -> dict[str, Any]:
        """Return the parameters that make XGBoost minimize this loss."""
        objective = self.xgboost_objectives[0]
        options: dict[str, dict[str, Any]] = {
            "reg:quantileerror": {"quantile_alpha": self.target_quantile},
            "reg:tweedie": {"tweedie_variance_power": self.power},
        }
        return {"objective": objective, "eval_metric": self.xgboost_metric.format(power=self.power)} | options.get(
            objective, {}
        )


class LogLoss(Measure):
    """Cross-entropy. The derivatives take `outcomes` as 0 or 1, one-hot encoded in multiclass."""

    def compute_loss(self, outcomes: Array, predictions: Array) -> Array:
        """Return each row's loss, from class indices and one column of probabilities a class."""
        return -np.log(predictions[np.arange(len(outcomes)), outcomes].clip(MIN_LOG_LOSS_PROBABILITY, 1))

    def compute_negative_gradient(self, outcomes: Array, predictions: Array) -> Array:
        return outcomes - predictions

    def compute_hessian(self, outcomes: Array, predictions: Array) -> Array:
        return (predictions * (1 - predictions)).clip(MIN_LOG_LOSS_HESSIAN)


class SquaredError(Measure):
    def compute_loss(self, outcomes: Array, predictions: Array) -> Array:
        return (predictions - outcomes) ** 2

    def compute_negative_gradient(self, outcomes: Array, predictions: Array) -> Array:
        return 2 * (outcomes - predictions)

    def compute_hessian(self, outcomes: Array, predictions: Array) -> Array:
        return np.full(predictions.shape, 2.0)


@dataclass(frozen=True, kw_only=True)
class PinballLoss(Measure):
    """The piecewise-linear loss that `target_quantile` minimizes. For the median, twice that is the absolute error."""

    target_quantile: float = 0.5
    scale: float = 1.0

    def compute_loss(self, outcomes: Array, predictions: Array) -> Array:
        return (outcomes - predictions) * self.compute_negative_gradient(outcomes, predictions)

    compute_error = compute_loss

    def compute_negative_gradient(self, outcomes: Array, predictions: Array) -> Array:
        return self.scale * (self.target_quantile - (outcomes < predictions))

    def compute_hessian(self, outcomes: Array, predictions: Array) -> Array:
        """Approximate the density of the outcomes at the prediction from the mean absolute residual."""
        mean_error = np.abs(outcomes - predictions).mean() or 1.0
        return np.full(predictions.shape, self.target_quantile * (1 - self.target_quantile) / mean_error)


@dataclass(frozen=True, kw_only=True)
class Deviance(Measure):
    """The unit deviance of the Tweedie family, whose variance is the mean to the `power`."""

    display_name: str = "deviance"
    metric_key: str = "deviance"
    link: Link = Link.LOG
    misleading_metrics: tuple[str, ...] = ("mae", "r2")

    def compute_loss(self, outcomes: Array, predictions: Array) -> Array:
        from scipy.special import xlogy

        # scikit-learn's public functions give only the mean over rows.
        y, mean = outcomes, np.maximum(predictions, MIN_RATE)
        if self.power == 1:
            return 2 * (xlogy(y, y / mean) - y + mean)
        if self.power == 2:
            return 2 * (np.log(mean / y) + y / mean - 1)
        low, high = 1 - self.power, 2 - self.power
        return 2 * (y**high / (low * high) - y * mean**low / low + mean**high / high)

    def compute_negative_gradient(self, outcomes: Array, predictions: Array) -> Array:
        return 2 * (outcomes - predictions) * np.maximum(predictions, MIN_RATE) ** (1 - self.power)

    def compute_hessian(self, outcomes: Array, predictions: Array) -> Array:
        return 2 * np.maximum(predictions, MIN_RATE) ** (2 - self.power)

    def is_defined_for(self, outcomes: Array) -> bool:
        return bool((outcomes > 0 if self.power >= 2 else outcomes >= 0).all())


LOG_LOSS = LogLoss(
    display_name="log loss",
    metric_key="log_loss",
    xgboost_objectives=("binary:logistic",),
    xgboost_metric="logloss",
    link=Link.LOGIT,
)
REGRESSION_MEASURES: dict[str, Measure] = {  # by the value of --measure
    "squared": SquaredError(
        display_name="squared error",
        metric_key="rmse",
        xgboost_objectives=("reg:squarederror", "reg:pseudohubererror", "reg:squaredlogerror", "reg:logistic"),
        xgboost_metric="rmse",
        library_names=(
            "reg:squarederror",
            "reg:normal",
            "regression",
            "rmse",
            "rmsewithuncertainty",
            "squared_error",
            "gaussian",
        ),
        is_shown_as_root=True,
    ),
    "absolute": PinballLoss(
        scale=2.0,
        display_name="average error",
        metric_key="mae",
        xgboost_objectives=("reg:absoluteerror",),
        xgboost_metric="mae",
        library_names=("reg:absoluteerror", "regression_l1", "mae", "absolute_error"),
    ),
    "poisson": Deviance(
        xgboost_objectives=("count:poisson",),
        xgboost_metric="poisson-nloglik",
        library_names=("count:poisson", "poisson", "negativebinomial", "negativebinomialp"),
        power=1.0,
    ),
    "tweedie": Deviance(
        xgboost_objectives=("reg:tweedie",),
        xgboost_metric="tweedie-nloglik@{power:g}",
        library_names=("reg:tweedie", "tweedie"),
        power=1.5,
    ),
    "gamma": Deviance(
        xgboost_objectives=("reg:gamma",),
        xgboost_metric="gamma-deviance",
        library_names=("reg:gamma", "gamma"),
        power=2.0,
    ),
    "quantile": PinballLoss(
        display_name="pinball loss",
        metric_key="pinball",
        xgboost_objectives=("reg:quantileerror",),
        xgboost_metric="quantile",
        library_names=("reg:quantileerror", "quantile"),
        error_name="pinball loss",
        misleading_metrics=("rmse", "mae", "r2", "actual_to_expected"),
    ),
}
MEASURE_BY_XGBOOST_OBJECTIVE = {
    objective: name for name, measure in REGRESSION_MEASURES.items() for objective in measure.xgboost_objectives
}
# The names are unambiguous across libraries.
MEASURE_BY_LIBRARY_NAME = {
    alias: name for name, measure in REGRESSION_MEASURES.items() for alias in measure.library_names
}
MEASURE_BY_TWEEDIE_POWER = {0.0: "squared", 1.0: "poisson", 2.0: "gamma"}


@dataclass(frozen=True)
class Objective:
    """The loss that a supplied regressor was fitted to. `measure` is None for a classifier or an unknown loss."""

    measure: str | None = None
    quantile: float | None = None  # with "quantile"
    power: float | None = None  # with "tweedie"
    expectile: float = 0.5  # any other value is not the mean, and has no measure
    has_variance_output: bool = False  # the library predicts the mean in its first column, and a variance beside it

    @classmethod
    def from_name(cls, name: object, *, quantile: Any = None, power: Any = None) -> Self:
        """Parse a library's `name` for its loss. `quantile` and `power` are read only where they apply."""
        measure = MEASURE_BY_LIBRARY_NAME.get(str(name).lower())
        if measure == "quantile":
            return cls(measure, quantile=round(float(quantile), 6))  # XGBoost keeps both parameters in float32
        if measure != "tweedie":
            return cls(measure)
        power = round(float(power), 6)
        return cls(MEASURE_BY_TWEEDIE_POWER[power]) if power in MEASURE_BY_TWEEDIE_POWER else cls(measure, power=power)

    @property
    def has_log_link(self) -> bool:
        return self.measure is not None and REGRESSION_MEASURES[self.measure].link is Link.LOG
