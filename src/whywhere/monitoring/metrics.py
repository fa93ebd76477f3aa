"""The monitored metrics of each segment, and their display formats. Each is a mean over rows, and lower is better."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from whywhere.formatting import format_number, format_percent
from whywhere.scoring.rows import ScoredRows
from whywhere.scoring.tasks import Task
from whywhere.search.results import RuleResult
from whywhere.search.rules import Rule
from whywhere.slices.row_statistic import compute_row_statistic
from whywhere.stats.arrays import Array
from whywhere.stats.block_means import BlockMean, compute_block_sums
from whywhere.stats.means import compute_auc_by_row

# These strings are saved in reference.parquet.
type MetricKind = Literal[
    "ranking",  # 1 - AUC
    "balanced",  # 1 - balanced accuracy
    "proper",  # the task's proper loss
    "error",  # the task's own error or cost
    "searched",  # the same, among the rows at risk of the errors that the run searched
    "gap",  # the bias: the mean of outcome - prediction
]
type MetricKey = tuple[str, MetricKind]  # with a segment's name
type MetricSums = dict[MetricKey, Array]  # block sums

ADDITIVE_KINDS: tuple[MetricKind, ...] = ("proper", "error", "searched", "gap")  # their sums add up over partitions
NONADDITIVE_KINDS: tuple[MetricKind, ...] = ("ranking", "balanced")  # a row's value depends on the other rows
DEFAULT_TOLERANCE = 0.05  # the fraction of a loss by which it may change and count as unchanged


@dataclass(frozen=True)
class Segment(RuleResult):
    """A monitored set of rows: the whole table, a weak slice or a blind spot."""

    name: str
    is_blind_spot: bool = False
    label: str | None = None  # the class of a blind spot, in a multiclass task

    @property
    def metric_kinds(self) -> tuple[MetricKind, ...]:
        """The whole table is tested on all of these; a slice, on the first that is available."""
        if not self.definition.conditions:
            return "ranking", "balanced", "proper", "error", "gap"
        return ("gap", "proper") if self.is_blind_spot else ("proper", "balanced", "searched")

    @property
    def search_kind(self) -> MetricKind:
        """The metric by which the search found it."""
        return "gap" if self.is_blind_spot else "searched"


OVERALL_SEGMENT = Segment(Rule(), "Overall")


@dataclass(frozen=True)
class ReferenceMetric:
    """One metric of one segment in the run."""

    observed: BlockMean  # the reference for "worse"
    selection_adjusted: BlockMean | None  # the reference for "better": of the final model, without selection bias
    tolerance_scale: float  # what the tolerance multiplies: the loss itself or, for a bias, the RMSE or the mean
    null_value: float = 0.0  # its value if the segment had no weakness
    naive_baseline: float | None = None  # its value for a constant prediction


@dataclass(frozen=True)
class MetricFormat:
    """How a metric is reported. Losses are converted to the scales that readers know, such as AUC and accuracy."""

    key: str  # in check.json
    name: str
    formatter: Callable[[float], str]
    is_complement: bool = False
    exponent: float = 1.0

    def convert(self, loss: float) -> float:
        """Return `loss` on the reported scale."""
        return max(1 - loss, 0.0) if self.is_complement else loss**self.exponent

    def format(self, loss: float) -> str:
        return self.formatter(self.convert(loss))


def get_metric_format(kind: MetricKind, task: Task) -> MetricFormat:
    percent = partial(format_percent, precise=True)
    formats = {
        "ranking": MetricFormat("auc", "ranking (AUC)", percent, is_complement=True),
        "balanced": MetricFormat(
            "balanced_accuracy", "accuracy with each class counted equally", percent, is_complement=True
        ),
        "gap": MetricFormat("gap", "actual minus predicted", task.format_effect),
    }
    if kind in formats:
        return formats[kind]
    if kind == "error" and task.is_classification and not task.cost_ratio:
        return MetricFormat("accuracy", "accuracy", percent, is_complement=True)
    if kind != "proper" or not task.predicts_mean:
        return MetricFormat(task.loss_name.replace(" ", "_"), task.loss_name, task.show_loss)
    if task.loss_function.is_shown_as_root:
        return MetricFormat("rmse", "root mean square error", format_number, exponent=0.5)
    return MetricFormat(task.proper_loss_name.replace(" ", "_"), task.proper_loss_name, format_number)


def load_segments(summary: Mapping[str, Any]) -> dict[Segment, dict[str, Any]]:
    """Return the slices and blind spots of the run with this `summary`, each with its record there."""
    return {
        Segment(Rule.from_json(record["definition"]), f"{noun} {number}", key == "blind_spots", record["label"]): record
        for key, noun in (("slices", "Slice"), ("blind_spots", "Blind spot"))
        for number, record in enumerate(summary[key], start=1)
        if record["definition"]  # miscalibration of the whole table is not a slice
    }


def compute_metric_sums(
    rows: ScoredRows,
    segments: Iterable[Segment],
    errors: str,
    kinds: Collection[MetricKind] = ADDITIVE_KINDS + NONADDITIVE_KINDS,
) -> MetricSums:
    """Return the block sums of each of `kinds` that the task of `rows` supports, in each segment that uses it."""
    is_supported = {
        "ranking": rows.task.has_threshold,
        "balanced": rows.task.is_classification,
        "proper": rows.task.has_scores,
        "gap": rows.task.predicts_mean,
    }
    numeric_rows = replace(rows.numbers_only(), groups=rows.group_numbers)
    sums: MetricSums = {}
    for segment in segments:
        segment_kinds = [kind for kind in kinds if kind in segment.metric_kinds and is_supported.get(kind, True)]
        needs_mask = segment_kinds and segment.definition.conditions
        segment_rows = numeric_rows.take(segment.mask(rows.features)) if needs_mask else numeric_rows
        if len(segment_rows):
            sums |= {(segment.name, kind): _sum_metric(segment_rows, kind, segment, errors) for kind in segment_kinds}
    return sums


def compute_means[Key](sums: Mapping[Key, Array]) -> dict[Key, BlockMean]:
    """Return the mean of each of the block sums in `sums`, omitting those with too few blocks."""
    return {key: mean for key, block_sums in sums.items() if (mean := BlockMean.from_sums(block_sums))}


def compute_reference_metrics(
    rows: ScoredRows, segments: Sequence[Segment], errors: str
) -> dict[MetricKey, ReferenceMetric]:
    """Return every metric of `segments` on `rows` with its tolerance scale, before any adjustment for selection."""
    return {
        key: ReferenceMetric(mean, None, _compute_bias_scale(rows, segment) if key[1] == "gap" else mean.value)
        for segment in segments
        for key, mean in compute_means(compute_metric_sums(rows, [segment], errors)).items()
    }


def _compute_bias_scale(rows: ScoredRows, segment: Segment) -> float:
    """Return the RMSE in `segment` or the mean prediction if lower: a rare event's residuals are mostly noise."""
    # On a cluster, the rows of the overall segment have no features to mask.
    weights = rows.sample_weights * (segment.mask(rows.features) if segment.definition.conditions else 1)
    rmse = float(np.average(rows.residuals(segment.label) ** 2, weights=weights) ** 0.5)
    is_rate = rows.task.positive or (not rows.task.is_classification and rows.outcomes.min() >= 0)
    return min(rmse, abs(float(np.average(rows.predictions, weights=weights)))) if is_rate else rmse


def _sum_metric(rows: ScoredRows, kind: MetricKind, segment: Segment, errors: str) -> Array:
    if kind in NONADDITIVE_KINDS:
        class_counts = np.bincount(rows.outcomes)
        if np.count_nonzero(class_counts) < 2:
            return compute_block_sums(np.empty(0), None, rows.group_numbers[:0])
        values = (
            1 - compute_auc_by_row(rows.outcomes == 1, rows.predictions, rows.weights)
            if kind == "ranking"
            else _compute_balanced_error_by_row(rows)
        )
        return compute_block_sums(values, rows.weights, rows.group_numbers, rows.outcomes != class_counts.argmax())
    if kind == "proper":
        return compute_block_sums(rows.proper_loss, rows.weights, rows.group_numbers)
    values, mask = compute_row_statistic(
        rows, segment.label, errors if kind == "searched" else "all", is_blind_spot=kind == "gap"
    )
    return compute_block_sums(values[mask], rows.sample_weights[mask], rows.group_numbers[mask])


def _compute_balanced_error_by_row(rows: ScoredRows) -> Array:
    """Return pseudo-values whose weighted mean and standard error are those of the mean error rate over the classes."""
    classes = np.unique(rows.outcomes, return_inverse=True)[1]
    is_wrong = rows.task.decide(rows.predictions) != rows.outcomes
    class_weights = np.bincount(classes, rows.sample_weights)
    error_rates = np.bincount(classes, rows.sample_weights * is_wrong) / class_weights
    return error_rates.mean() + (is_wrong - error_rates[classes]) * class_weights.mean() / class_weights[classes]
