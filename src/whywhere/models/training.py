"""The default XGBoost fit, with early stopping by cross-validation or on a validation set."""

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import xgboost

from whywhere.data.splitters import assign_folds
from whywhere.errors import InputError, format_names
from whywhere.jit import get_cpu_count
from whywhere.models.adapters.xgboost import TARGET_OFFSET_ATTRIBUTE
from whywhere.models.default_model import DefaultModel
from whywhere.models.encoding import Encoding
from whywhere.models.learning_curve import Learning
from whywhere.progress import log_progress
from whywhere.scoring.links import Link
from whywhere.scoring.measures import MEASURE_BY_XGBOOST_OBJECTIVE
from whywhere.scoring.rows import Rows, ScoredRows
from whywhere.scoring.tasks import Task
from whywhere.settings import Settings
from whywhere.stats.arrays import Array, IndexArray
from whywhere.stats.sampling import sample_indices

MIN_VALIDATION_SPLIT_ROW_COUNT = 10_000  # with fewer training rows, a tenth is too few to stop on
MAX_MEASURED_ROW_COUNT = 50_000  # with more, the training metric is computed only at powers of two
BINNING_SAMPLE_SIZE = 100_000
FOLD_COUNT = 5
MAX_REFIT_COST = 30_000_000  # rows times rounds
EARLY_STOPPING_ROUNDS = 20
DEFAULT_PARAMETERS = {"eta": 0.2, "max_depth": 4, "subsample": 0.9, "colsample_bytree": 0.9}
PARAMETER_ALIASES = {"learning_rate": "eta", "n_estimators": "rounds", "reg_lambda": "lambda", "reg_alpha": "alpha"}


@dataclass(frozen=True)
class Recipe:
    """How XGBoost is fitted: its `parameters`, the maximum of `rounds`, and the early-stopping `patience` in rounds.

    `stopping` is "cross-validation", "validation" (a tenth of the rows), "none", or "auto" to choose by the row count.

    >>> ww.Recipe({"eta": 0.2, "max_depth": 4}).overridden_by(ww.Settings(xgboost={"eta": 0.1})).parameters["eta"]
    '0.1'
    """

    parameters: dict[str, Any] = field(default_factory=DEFAULT_PARAMETERS.copy)
    rounds: int = 3_000
    patience: int = EARLY_STOPPING_ROUNDS
    stopping: Literal["auto", "cross-validation", "validation", "none"] = "auto"
    seed: int = Settings.seed
    stops_on_auc: bool = False

    def overridden_by(self, settings: Settings) -> "Recipe":
        """Return a copy with the `recipe`, `xgboost` and `seed` options of `settings` applied."""
        recipe = {
            "default": self,
            "reference": Recipe(stopping="validation", stops_on_auc=True),
            "plain": Recipe({}, rounds=100, stopping="none"),
        }[settings.recipe]
        parameters = {
            PARAMETER_ALIASES.get(name, name): value
            for name, value in (*recipe.parameters.items(), *settings.xgboost.items())
        }
        rounds = str(parameters.pop("rounds", recipe.rounds))
        if not rounds.isdigit() or int(rounds) < 1:
            raise InputError(f"--xgboost rounds must be a whole number above 0, not {rounds!r}")
        return replace(
            recipe,
            parameters=parameters,
            rounds=int(rounds),
            seed=recipe.seed if settings.seed == Settings.seed else settings.seed,
        )


@dataclass(frozen=True, eq=False)
class Fit:
    """An XGBoost model that whywhere fitted, with its learning curve and out-of-fold predictions.

    >>> fit = ww.Study().fit
    >>> fit.model.booster.num_boosted_rounds() == fit.learning.rounds
    True
    """

    model: DefaultModel
    learning: Learning
    recipe: Recipe  # with all parameters, and the best number of rounds
    unseen_rows: Array  # the indexes of the training rows that have an out-of-fold prediction
    unseen_predictions: Array

    def out_of_fold(self, training: Rows, task: Task) -> ScoredRows:
        """Return those of the `training` rows that have an out-of-fold prediction, scored with it."""
        return training.bare().take(self.unseen_rows).scored(self.unseen_predictions, task)

    def is_quick(self, rows: int) -> bool:
        """Return whether a refit on this number of `rows` is cheap enough for trying a remedy."""
        return self.recipe.rounds * rows <= MAX_REFIT_COST

    def refit(self, rows: Rows, weights: Array | None = None) -> Callable[[pd.DataFrame], Array]:
        """Fit the same recipe to `rows`, with their own weights times `weights`, and return a prediction function."""
        encoding = self.model.encoding
        data = _TrainingData.from_rows(rows, encoding, self.recipe.parameters, 1 if weights is None else weights)
        booster = xgboost.train(self.recipe.parameters, data.to_dmatrix(), self.recipe.rounds)
        offset = data.target_offset  # so that the function does not keep the training matrix alive
        return lambda frame: booster.inplace_predict(encoding.encode(frame)).astype(np.float64) + offset


def fit_xgboost(rows: Rows, recipe: Recipe | None = None) -> Fit:
    """Fit XGBoost to the training `rows`, and keep the number of rounds that does best on validation rows among them.

    >>> study = ww.Study()
    >>> study.fit = ww.fit_xgboost(study.training_rows, ww.Recipe({"eta": 0.1, "max_depth": 2}, patience=10))
    >>> study.learning.parameters["max_depth"]
    2
    """
    log_progress("Fitting the model")
    return _fit_with_validated_parameters(rows, recipe or Recipe())


def validate_parameters(rows: Rows, settings: Settings) -> None:
    """Fit one round to the first 100 `rows`, so that an invalid `settings.xgboost` fails before any other work."""
    recipe = replace(Recipe().overridden_by(settings), rounds=1, stopping="none")
    _fit_with_validated_parameters(rows.take(np.arange(min(len(rows), 100))), recipe)


@dataclass(frozen=True, eq=False)
class _TrainingData:
    """Encoded rows, ready for conversion to a DMatrix."""

    matrix: Array
    labels: Array  # the outcomes minus `target_offset`
    weights: Array  # their mean is 1, so that parameters such as min_child_weight keep their meaning
    target_offset: float  # for a large target of small variance, whose values float32 could not distinguish
    feature_types: list[str]
    parameters: dict[str, Any]

    @classmethod
    def from_rows(cls, rows: Rows, encoding: Encoding, parameters: dict[str, Any], weight_factors: Any = 1) -> Self:
        median = float(np.median(rows.outcomes))
        offset = median if rows.task.link == Link.IDENTITY and abs(median) > 1e4 * rows.outcomes.std() else 0.0
        return cls(
            encoding.encode(rows.inputs),
            rows.outcomes - offset,
            rows.normalized_weights * weight_factors,
            offset,
            encoding.feature_types,
            parameters,
        )

    def take(self, selection: Array) -> Self:
        return replace(
            self, matrix=self.matrix[selection], labels=self.labels[selection], weights=self.weights[selection]
        )

    def to_dmatrix(self, *, is_binned: bool = True) -> Any:
        """Return a QuantileDMatrix or, unless `is_binned`, a DMatrix, from which XGBoost predicts much faster."""
        options: dict[str, Any] = {
            "label": self.labels,
            "weight": self.weights if np.ptp(self.weights) else None,
            "feature_types": self.feature_types,
            "enable_categorical": True,
            "nthread": int(self.parameters["nthread"]),
        }
        if not is_binned:
            return xgboost.DMatrix(self.matrix, **options)
        if len(self.matrix) > 2 * BINNING_SAMPLE_SIZE:
            # The sample includes each column's extremes, so that no level or rare flag is lost.
            indexes = sample_indices(len(self.matrix), BINNING_SAMPLE_SIZE, int(self.parameters["seed"]))
            sample = np.vstack([self.matrix[indexes], np.fmin.reduce(self.matrix), np.fmax.reduce(self.matrix)])
            options["ref"] = replace(
                self, matrix=sample, labels=np.zeros(len(sample)), weights=np.ones(len(sample))
            ).to_dmatrix()
        return xgboost.QuantileDMatrix(self.matrix, max_bin=int(self.parameters.get("max_bin", 256)), **options)


class _FoldBooster:
    """A booster that is trained, one round at a time, on all of `data` but the rows at `validation_indexes`."""

    def __init__(self, data: _TrainingData, validation_indexes: IndexArray) -> None:
        self.validation_indexes = validation_indexes
        self._training = data.take(np.delete(np.arange(len(data.matrix)), validation_indexes)).to_dmatrix()
        self._eval_sets = [(self._training, "training")]
        if len(validation_indexes):
            self._eval_sets.append((data.take(validation_indexes).to_dmatrix(is_binned=False), "validation"))
        self.booster = xgboost.Booster(data.parameters, [dmatrix for dmatrix, _ in self._eval_sets])

    def add_round(self, round_index: int) -> list[float]:
        """Train one round, and return `evaluate()`, with NaN for a training metric that is skipped."""
        self.booster.update(self._training, round_index)
        # Only a chart reads the training metric, and on a large table it costs a third as much as the round.
        is_large = len(self._eval_sets) > 1 and self._training.num_row() > MAX_MEASURED_ROW_COUNT
        if is_large and (round_index + 1).bit_count() > 1:
            return [np.nan, *self.evaluate(first_set=1)]
        return self.evaluate()

    def evaluate(self, first_set: int = 0) -> list[float]:
        """Return the metric on the training rows and on any validation rows, from index `first_set` on."""
        report = self.booster.eval_set(self._eval_sets[first_set:])
        return [float(entry.rsplit(":", 1)[1]) for entry in report.split()[1:]]


def _complete_recipe(recipe: Recipe, rows: Rows) -> Recipe:
    """Return `recipe` with the task's objective and metric, the seed, the thread count and a concrete `stopping`."""
    defaults = rows.task.get_xgboost_parameters() | {
        "seed": recipe.seed,
        "nthread": 1 if rows.features.size < 1e6 else get_cpu_count(),  # threads only add overhead on a small table
    }
    if recipe.stops_on_auc and rows.task.is_classification:
        defaults["eval_metric"] = "auc"
    parameters = defaults | recipe.parameters
    allowed = [defaults["objective"], "reg:logistic"] if rows.task.is_classification else MEASURE_BY_XGBOOST_OBJECTIVE
    if parameters["objective"] not in allowed:
        raise InputError(
            f"--xgboost objective {parameters['objective']!r} does not suit this target; use {format_names(allowed)}"
        )
    automatic: Any = "cross-validation" if len(rows) < MIN_VALIDATION_SPLIT_ROW_COUNT else "validation"
    return replace(recipe, parameters=parameters, stopping=automatic if recipe.stopping == "auto" else recipe.stopping)


def _fit_with_validated_parameters(rows: Rows, recipe: Recipe) -> Fit:
    """Fit `recipe` to `rows`, and convert XGBoost's errors and its warning of an unknown parameter to InputError."""
    recipe = _complete_recipe(recipe, rows)
    # A global verbosity of 0 would suppress that warning.
    with warnings.catch_warnings(record=True, action="always") as caught, xgboost.config_context(verbosity=1):
        try:
            fit = _fit_recipe(rows, recipe)
        except xgboost.core.XGBoostError as error:
            cause = " ".join(str(error).split("Stack trace")[0].split())[-200:]
            parameters = ", ".join(f"{name}={value}" for name, value in recipe.parameters.items())
            raise InputError(f"XGBoost could not fit with {parameters}: {cause}") from None
    for warning in caught:
        if match := re.search(r"Parameters: { (.*) } are not used", str(warning.message)):
            raise InputError(f"--xgboost: XGBoost has no parameter {match[1]}")
        warnings.warn(warning.message, stacklevel=2)
    return fit


def _select_validation_sets(rows: Rows, recipe: Recipe) -> list[IndexArray]:
    """Return the row indexes of each validation set. Without early stopping there is one, which is empty."""
    if recipe.stopping == "none":
        return [np.arange(0)]
    fold_count, used_count = (FOLD_COUNT, FOLD_COUNT) if recipe.stopping == "cross-validation" else (10, 1)
    folds = assign_folds(rows, fold_count=fold_count, seed=int(recipe.parameters["seed"]))
    return [np.flatnonzero(folds == fold) for fold in np.unique(folds)[:used_count]]


def _train_until_stopped(folds: list[_FoldBooster], recipe: Recipe, row_count: int) -> Learning:
    """Add a round to all `folds` until their mean validation metric has not improved for `recipe.patience` rounds."""
    metric = str(recipe.parameters["eval_metric"])
    sign = -1 if metric.startswith(("auc", "map", "ndcg", "pre")) else 1  # for these, higher is better
    history: list[Array] = []
    best_index = 0
    for index in range(recipe.rounds):
        history.append(np.mean([fold.add_round(index) for fold in folds], axis=0))
        best_value = history[best_index][-1]
        if recipe.stopping == "none" or sign * (best_value - history[index][-1]) > 1e-6 * abs(best_value):
            best_index = index
        if index - best_index >= recipe.patience:
            break
        if index % 100 == 99 and row_count >= 100_000:
            log_progress(f"{index + 1:,} rounds grown")
    curves = np.array(history)
    curves[-1, 0] = np.mean([fold.evaluate()[0] for fold in folds])  # it may have been skipped
    return Learning(
        metric=metric,
        stopping=recipe.stopping,
        rounds=best_index + 1,
        training=curves[:, 0],
        checking=None if recipe.stopping == "none" else curves[:, 1],
        parameters={name: value for name, value in recipe.parameters.items() if name != "nthread"},
    )


def _fit_recipe(rows: Rows, recipe: Recipe) -> Fit:
    encoding = Encoding.fit(rows.inputs)
    data = _TrainingData.from_rows(rows, encoding, recipe.parameters)
    folds = [_FoldBooster(data, indexes) for indexes in _select_validation_sets(rows, recipe)]
    learning = _train_until_stopped(folds, recipe, len(rows))
    if len(folds) > 1:
        booster = xgboost.train(recipe.parameters, data.to_dmatrix(), learning.rounds)
    else:
        booster = folds[0].booster[: learning.rounds]  # safe to slice, as its categories are plain codes
    if data.target_offset:
        booster.set_attr(**{TARGET_OFFSET_ATTRIBUTE: repr(data.target_offset)})
    predictions = [
        fold.booster.inplace_predict(data.matrix[fold.validation_indexes], iteration_range=(0, learning.rounds))
        for fold in folds
        if len(fold.validation_indexes)
    ]
    return Fit(
        DefaultModel(booster, encoding, rows.task.classes),
        learning,
        replace(recipe, rounds=learning.rounds),
        np.concatenate([fold.validation_indexes for fold in folds]),
        np.concatenate(predictions).astype(np.float64) + data.target_offset if predictions else np.empty(0),
    )
