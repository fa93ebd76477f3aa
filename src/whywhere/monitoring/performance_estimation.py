"""Estimates of the metrics on rows whose labels have not arrived.

With probabilities, each row counts as each class by its repaired probability, as in NannyML's confidence-based
performance estimation (CBPE). Otherwise it gets the mean error of the run's rows with a similar score in the same
segment. Only the change from the same estimate on the run's test rows is used, so that a constant bias cancels.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from whywhere.display.section import Item, Section
from whywhere.formatting import capitalize_first
from whywhere.monitoring.check_part import CheckPart
from whywhere.monitoring.metrics import MetricFormat, MetricKind, Segment, compute_means
from whywhere.monitoring.row_sample import BottomKSample
from whywhere.repairs.results import Repair
from whywhere.scoring.rows import ScoredRows
from whywhere.scoring.tasks import Task
from whywhere.stats.arrays import Array
from whywhere.stats.binning import compute_quantile_edges
from whywhere.stats.block_means import BlockMean, compute_block_sums
from whywhere.stats.distributions import Z_95, compute_t_tail
from whywhere.stats.means import compute_auc_by_row
from whywhere.stats.weights import fill_weights

MAX_SCORE_BIN_COUNT = 10
PRIOR_ROW_COUNT = 20  # the strength of the shrinkage of each cell of an ErrorTable
ESTIMATE_TOLERANCE_FACTOR = 2  # times the tolerance, because a harder population is not a defect of the model


@dataclass(frozen=True)
class MetricEstimate:
    metric: MetricFormat
    reference_value: float
    current_value: float
    interval: tuple[float, float]  # the 95% prediction interval of the metric on these rows' labels
    is_worse: bool

    def to_json(self) -> dict[str, Any]:
        """Return the record for check.json, on the reported scale."""
        return {
            "then": self.metric.convert(self.reference_value),
            "now": self.metric.convert(self.current_value),
            "fell": self.is_worse,
            "interval": sorted(map(self.metric.convert, self.interval)),
        }

    def build_item(self) -> Item:
        low, high = map(self.metric.format, sorted(self.interval, key=self.metric.convert))
        return Item(
            tag="falls" if self.is_worse else "expect",
            name=capitalize_first(self.metric.name),
            text=f"About {self.metric.format(self.current_value)} ({low} to {high}); "
            f"in the report it was {self.metric.format(self.reference_value)}.",
            is_fault=self.is_worse,
        )


@dataclass(frozen=True)
class PerformanceEstimates(CheckPart):
    """The estimates or, if there are none, the reason."""

    estimates: tuple[MetricEstimate, ...] = ()
    declined_reason: str = ""
    caveats: tuple[str, ...] = ()

    @property
    def is_worse(self) -> bool:
        return any(estimate.is_worse for estimate in self.estimates)

    def to_json(self) -> dict[str, Any]:
        """Return the record for check.json."""
        return {
            "declined": self.declined_reason or None,
            "estimates": {estimate.metric.key: estimate.to_json() for estimate in self.estimates},
        }

    def build_section(self) -> Section:
        question = "What should be expected?"
        if self.declined_reason:
            return Section(question, f"No estimate is given. {self.declined_reason}")
        assumption = (
            "The intervals are 95%. "
            "This assumes that outcomes relate to the features as they did; only labels can show that they do not."
        )
        return Section(
            question,
            lead="Clearly worse results than in the report." if self.is_worse else "No clear, material fall.",
            detail=" ".join([assumption, *self.caveats]),
            items=tuple(estimate.build_item() for estimate in self.estimates),
            warning=self.is_worse,
        )


@dataclass(frozen=True)
class ErrorTable:
    """The mean error by segment and score bin. Row 0 is for the rows in no segment."""

    score_edges: Sequence[float]
    mean_errors: Sequence[Sequence[float]]

    @classmethod
    def fit(cls, rows: ScoredRows, segments: Sequence[Segment]) -> Self:
        """Average the loss of `rows` in each cell, shrinking it towards a multiplicative model of segment and bin."""
        scores = rows.task.decide(rows.predictions)
        edges = compute_quantile_edges(scores, int(np.clip(len(rows) // (5 * PRIOR_ROW_COUNT), 2, MAX_SCORE_BIN_COUNT)))
        shape = (len(segments) + 1, len(edges) + 1)
        cells = np.ravel_multi_index((_assign_segments(rows.features, segments), edges.searchsorted(scores)), shape)
        counts, totals = (
            np.bincount(cells, rows.normalized_weights * values, math.prod(shape)).reshape(shape)
            for values in (1, rows.loss)
        )
        overall_mean = totals.sum() / counts.sum() or 1.0
        bin_means = (totals.sum(axis=0) + PRIOR_ROW_COUNT * overall_mean) / (counts.sum(axis=0) + PRIOR_ROW_COUNT)
        prior = np.outer((totals.sum(axis=1) + overall_mean) / (counts @ bin_means + overall_mean), bin_means)
        return cls(edges.tolist(), ((totals + PRIOR_ROW_COUNT * prior) / (counts + PRIOR_ROW_COUNT)).tolist())

    def predict(self, features: pd.DataFrame, scores: Array, segments: Sequence[Segment]) -> Array:
        """Return the mean error of each row's cell."""
        return np.array(self.mean_errors)[
            _assign_segments(features, segments), np.searchsorted(self.score_edges, scores)
        ]


def estimate_metrics(
    sample: BottomKSample,
    task: Task,
    segments: Sequence[Segment] = (),
    repair: Repair | None = None,
    error_table: ErrorTable | None = None,
) -> dict[MetricKind, BlockMean]:
    """Estimate the metrics of `sample` without labels or bias correction: from `error_table` if given, else by CBPE."""
    predictions, groups = sample.arrays["predictions"], sample.arrays["groups"]
    weights = fill_weights(sample.weights, len(sample))
    sums: dict[MetricKind, Array] = {}
    if error_table:
        errors = error_table.predict(sample.features, task.decide(predictions), segments)
    else:
        probabilities = repair.predict(sample.features, predictions) if repair else predictions
        if task.positive:
            probabilities = probabilities.clip(1e-9, 1 - 1e-9)
            negative_loss, positive_loss = task.compute_loss_by_class(predictions).T
            errors = probabilities * positive_loss + (1 - probabilities) * negative_loss
            # Each row occurs twice: as a positive, and then as a negative.
            copy_weights = np.concatenate([weights * probabilities, weights * (1 - probabilities)])
            auc = compute_auc_by_row(np.repeat([True, False], len(sample)), np.tile(predictions, 2), copy_weights)
            sums["ranking"] = compute_block_sums(1 - auc, copy_weights, np.tile(groups, 2))
        else:
            errors = 1 - probabilities[np.arange(len(sample)), task.decide(predictions)]
    sums["error"] = compute_block_sums(errors, weights, groups)
    return compute_means(sums)


@dataclass(frozen=True)
class EstimatorBias:
    """One metric on the run's test rows: as measured, and as `estimate_metrics` estimated it.

    In its methods, `variance_inflation` is that of reweighting the run's rows to the new population.
    """

    actual: BlockMean
    estimated: BlockMean

    def correct(self, current: BlockMean, row_count: int, variance_inflation: float = 1.0) -> BlockMean:
        """Return the estimate `current` without the bias, and with the predictive variance for `row_count` labels."""
        value = max(current.value + self.actual.value - self.estimated.value, 0.0)
        return replace(
            current,
            value=value,
            variance=self._scale_variance(value) * (variance_inflation + self.actual.row_count / row_count),
        )

    def test_estimate(
        self,
        metric: MetricFormat,
        current: BlockMean,
        row_count: int,
        variance_inflation: float,
        tolerance: float,
        alpha: float,
    ) -> MetricEstimate:
        """Correct the estimate `current`, and test whether it is materially above the run's (one-sided t-test)."""
        corrected = self.correct(current, row_count, variance_inflation)
        half_width = Z_95 * math.sqrt(corrected.variance)
        p_value = compute_t_tail(
            corrected.value - self.actual.value * (1 + ESTIMATE_TOLERANCE_FACTOR * tolerance),
            current.variance
            + self.estimated.variance
            + self._scale_variance(corrected.value) * (variance_inflation - 1),
            min(current.effective_block_count, self.actual.effective_block_count),
        )
        return MetricEstimate(
            metric,
            reference_value=self.actual.value,
            current_value=corrected.value,
            interval=(max(corrected.value - half_width, 0.0), corrected.value + half_width),
            is_worse=p_value <= alpha,
        )

    def _scale_variance(self, value: float) -> float:
        """Return the variance of the measured metric, scaled up in proportion if `value` is a larger loss."""
        return self.actual.variance * max(value / (self.actual.value or 1), 1.0)


def _assign_segments(features: pd.DataFrame, segments: Sequence[Segment]) -> Array:
    """Return the number, from 1, of the first of `segments` that contains each row, or 0 if none does."""
    numbers = np.zeros(len(features), dtype=np.intp)
    for number, segment in reversed(list(enumerate(segments, start=1))):
        numbers[segment.mask(features)] = number
    return numbers
