"""Regression."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from whywhere import formatting
from whywhere.errors import InputError, format_names
from whywhere.io.column_types import get_column_kind, to_float_array
from whywhere.scoring.links import Link
from whywhere.scoring.measures import REGRESSION_MEASURES, Measure
from whywhere.scoring.tasks.base import Task, Wording
from whywhere.stats.arrays import Array
from whywhere.stats.means import compute_quantile

MAX_STRATA = 10


@dataclass(frozen=True)
class Regression(Task):
    """Outcomes and predictions are numbers, and `measure` selects the proper loss."""

    kind = "regression"
    measure_names = tuple(REGRESSION_MEASURES)

    @cached_property
    def loss_function(self) -> Measure:
        measure = REGRESSION_MEASURES[self.measure or "squared"]
        return replace(
            measure, target_quantile=self.quantile or measure.target_quantile, power=self.power or measure.power
        )

    @cached_property  # it is read for every formatted value
    def wording(self) -> Wording:
        statistic = f"{formatting.format_ordinal(100 * self.aim)} percentile" if self.aim else "average"
        return Wording(
            score_verb="predicted",
            units="the same units",
            is_percent=False,
            coefficient_units="log scale" if self.link is Link.LOG else "target's units",
            outcome_axis=f"actual {statistic}",
            worst_rows_title="Largest errors",
        )

    def encode_outcomes(self, column: pd.Series) -> Array:
        if get_column_kind(column) != "numeric":
            raise InputError(
                f"regression needs numbers, but column {column.name!r} holds {format_names(column.unique(), 3)}"
            )
        return to_float_array(column)

    def compute_metrics(self, outcomes: Array, predictions: Array, weights: Array | None = None) -> dict[str, float]:
        from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

        metrics = {"r2": r2_score(outcomes, predictions, sample_weight=weights)} if np.ptp(outcomes) else {}
        metrics["mae"] = mean_absolute_error(outcomes, predictions, sample_weight=weights)
        metrics["rmse"] = root_mean_squared_error(outcomes, predictions, sample_weight=weights)
        if (key := self.loss_function.metric_key) not in metrics:
            metrics[key] = np.average(self.proper_loss(outcomes, predictions), weights=weights)
        if self.quantile:
            metrics["coverage"] = np.average(outcomes <= predictions, weights=weights)
        if (self.link is Link.LOG or self.exposure) and (expected := np.average(predictions, weights=weights)) > 0:
            metrics["actual_to_expected"] = np.average(outcomes, weights=weights) / expected
        return {key: float(value) for key, value in metrics.items()}

    def compute_group_values(self, outcomes: Array, predictions: Array) -> dict[str, tuple[Array, Any]]:
        residuals = outcomes - predictions
        values = {"outcome": (outcomes, True), "score": (predictions, True)}
        if self.quantile:
            return values | {"coverage": (residuals <= 0, True)}
        return values | {"bias": (residuals, True), "average_error": (np.abs(residuals), True)}

    def fit_naive_prediction(self, outcomes: Array, weights: Array | None = None) -> Array:
        if self.aim:
            return compute_quantile(outcomes, self.aim, weights)
        return np.asarray(np.average(outcomes, weights=weights))

    def assign_strata(self, outcomes: Array, groups: Array) -> Array:
        means = np.bincount(groups, outcomes) / np.bincount(groups)
        # Not `compute_quantile_edges`: its fractions differ in the last bit, which would change existing splits.
        fractions = np.linspace(0, 1, int(np.clip(len(means) // 10, 1, MAX_STRATA)) + 1)[1:-1]
        return np.quantile(means, fractions).searchsorted(means).astype(np.int16)

    def bin_outcomes(self, outcomes: Array) -> tuple[Array, list[str]]:
        low, high = np.quantile(outcomes, [0.01, 0.99])
        edges = np.unique([float(f"{edge:.3g}") for edge in np.linspace(low, high, 7)[1:-1]])
        return np.searchsorted(edges, outcomes), [
            f"up to {formatting.format_number(edges[0])}",
            *(formatting.format_range(*pair) for pair in pairwise(edges)),
            f"over {formatting.format_number(edges[-1])}",
        ]

    def describe(self) -> str:
        return "The task is to predict a number (regression)."

    def describe_score(self) -> str:
        return f"A row's score is its {self.get_score_name()}; errors and effects are in the same units."

    def get_score_name(self, label: str | None = None) -> str:
        prefix = f"{formatting.format_ordinal(100 * self.quantile)} percentile of " if self.quantile else ""
        suffix = f" per unit of {formatting.shorten(self.exposure)}" if self.exposure else ""
        return f"predicted {prefix}{formatting.shorten(self.target)}{suffix}"
