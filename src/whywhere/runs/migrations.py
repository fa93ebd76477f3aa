"""Migration, in memory, of a run directory of format 1, which has no reference.parquet."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from whywhere.drift.histograms import Histogram
from whywhere.io.schema import Schema
from whywhere.monitoring.data_quality import ASSUMED_MODE_FRACTION, DataQualityBaseline
from whywhere.monitoring.feature_importance import normalize_driver_importance
from whywhere.monitoring.metrics import OVERALL_SEGMENT, MetricKey, MetricKind, ReferenceMetric, Segment, load_segments
from whywhere.monitoring.performance_estimation import estimate_metrics
from whywhere.monitoring.reference import Reference, pair_estimates
from whywhere.monitoring.row_sample import BottomKSample
from whywhere.runs.run_directory import hash_file
from whywhere.scoring.tasks import Task
from whywhere.stats.block_means import BlockMean

MAX_DRIVER_ROW_COUNT = 200_000  # read from drivers.csv


def migrate_scoring(scoring: dict[str, Any], format_version: int) -> dict[str, Any]:
    """Return the contents of a scoring.json of `format_version` in the current format."""
    if format_version == 1:  # its models were trained with censored values such as "90+" parsed as missing
        return scoring | {"schema": scoring["schema"] | {"bounds_missing": True}}
    return scoring


def reconstruct_reference(
    run_directory: Path, summary: dict[str, Any], scoring: dict[str, Any], task: Task, schema: Schema
) -> Reference:
    """Approximate a run's reference from its `summary`, its `scoring` record and its drivers.csv."""
    drivers = _read_drivers(run_directory / "drivers.csv", summary)
    segments = load_segments(summary)
    metrics = _reconstruct_overall_metrics(summary) | {
        (segment.name, segment.search_kind): _reconstruct_segment_metric(segment, record, summary)
        for segment, record in segments.items()
    }
    estimates = {}
    if drivers is not None and task.has_threshold:
        arrays = {"predictions": drivers["prediction"].to_numpy(), "groups": np.arange(len(drivers))}
        estimates = estimate_metrics(BottomKSample(drivers.iloc[:, :0], len(drivers), arrays), task)
    return Reference(
        _reconstruct_baseline(summary, scoring, schema, drivers),
        metrics,
        segment_fractions={
            segment.name: _create_mean(
                record["share"], record["share"] * (1 - record["share"]), summary["searched_rows"]
            )
            for segment, record in segments.items()
            if segment.is_blind_spot or summary["settings"]["errors"] == "all"
        },
        estimator_biases=pair_estimates(metrics, estimates),
        group_column=summary["settings"]["group"],
        time_column=summary["settings"]["time"],
    )


def _create_mean(value: float, row_variance: float, row_count: float) -> BlockMean:
    """Return the mean of independent rows. With a `row_variance` of 0, for unknown, tests use that of the new rows."""
    row_count = max(row_count, 2)
    return BlockMean(value, row_variance / row_count, round(row_count), row_count, row_count)


def _reconstruct_overall_metrics(summary: dict[str, Any]) -> dict[MetricKey, ReferenceMetric]:
    saved_metrics, naive_metrics = summary["metrics"], summary["baselines"]["naive"]
    metrics: dict[MetricKey, ReferenceMetric] = {}

    def add_metric(
        kind: MetricKind, value: float, row_variance: float, row_fraction: float = 1, baseline: float | None = None
    ) -> None:
        mean = _create_mean(value, row_variance, summary["test_rows"] * row_fraction)
        metrics[OVERALL_SEGMENT.name, kind] = ReferenceMetric(
            observed=mean,
            selection_adjusted=mean if row_variance else None,
            tolerance_scale=value,
            naive_baseline=baseline,
        )

    if summary["classes"]:
        minority_fraction = 1 - naive_metrics["accuracy"]
        add_metric("error", 1 - saved_metrics["accuracy"], saved_metrics["accuracy"] * (1 - saved_metrics["accuracy"]))
        balanced_accuracy = saved_metrics["balanced_accuracy"]
        add_metric(
            "balanced",
            1 - balanced_accuracy,
            balanced_accuracy * (1 - balanced_accuracy) / 2,
            minority_fraction,
            1 - 1 / len(summary["classes"]),
        )
        if "log_loss" in saved_metrics:
            add_metric("proper", saved_metrics["log_loss"], 0.0)
        if "average_precision" in saved_metrics:  # only a binary task has it
            add_metric(
                "ranking",
                1 - saved_metrics["auc"],
                saved_metrics["auc"] * (1 - saved_metrics["auc"]) / 2,
                minority_fraction,
                0.5,
            )
    else:
        add_metric("error", saved_metrics["mae"], max(saved_metrics["rmse"] ** 2 - saved_metrics["mae"] ** 2, 0))
        add_metric("proper", saved_metrics["rmse"] ** 2, 0.0, baseline=naive_metrics["rmse"] ** 2)
    return metrics


def _reconstruct_segment_metric(segment: Segment, record: dict[str, Any], summary: dict[str, Any]) -> ReferenceMetric:
    offset = record["baseline"] if segment.is_blind_spot else 0.0
    observed = _create_mean(record["observed"] - offset, record["spread"] ** 2, record["rows"])
    test_fraction = min(summary["test_rows"] / summary["searched_rows"], 1)  # the other rows are out-of-fold
    return ReferenceMetric(
        observed,
        selection_adjusted=_create_mean(
            record["estimate"] - offset, record["spread"] ** 2, record["rows"] * test_fraction
        ),
        tolerance_scale=float(np.hypot(record["spread"], observed.value)) if segment.is_blind_spot else observed.value,
        null_value=record["baseline"] - offset,
    )


def _read_drivers(path: Path, summary: dict[str, Any]) -> pd.DataFrame | None:
    """Return the predictions, drivers and effects in drivers.csv, or None if it is missing or was edited."""
    if not path.is_file() or hash_file(path) != summary["files"].get(path.name):
        return None
    names = [f"{sign}_{rank}" for sign in ("pos", "neg") for rank in range(1, summary["settings"]["top"] + 1)]
    dtypes = dict.fromkeys(names, "str") | dict.fromkeys(["prediction", *(f"{name}_effect" for name in names)], "float")
    return pd.read_csv(
        path, usecols=list(dtypes), dtype=dtypes, nrows=MAX_DRIVER_ROW_COUNT, keep_default_na=False, na_values=""
    )


def _reconstruct_baseline(
    summary: dict[str, Any], scoring: dict[str, Any], schema: Schema, drivers: pd.DataFrame | None
) -> DataQualityBaseline:
    neutral_values = scoring.get("neutral", {})
    histograms = []
    for name, kind in summary["features"].items():
        if name in schema.levels:
            histograms.append(Histogram(name, "categorical", levels=tuple(map(str, schema.levels[name]))))
        else:
            histograms.append(Histogram(name, "numeric" if kind == "numeric" else "moving"))
    importance = dict.fromkeys(neutral_values or summary["features"], 1.0)  # without drivers, any column may matter
    if drivers is not None:
        effects = pd.concat(
            drivers[f"{name}_effect"].set_axis(drivers[name].str.removeprefix("'"))
            for name in drivers
            if f"{name}_effect" in drivers
        )
        importance = normalize_driver_importance(
            effects.abs().groupby(level=0).sum() / len(drivers),
            scoring["one_hot"] | scoring["groups"],
            drivers["prediction"].to_numpy(),
        )
    are_neutral_values_means = summary["settings"]["neutral"] == "mean" and not summary["settings"]["neutral_value"]
    return DataQualityBaseline(
        histograms,
        importance,
        summary["rows"],
        means={
            name: value
            for name, value in neutral_values.items()
            if are_neutral_values_means and isinstance(value, float)
        },
        score_mode_fraction=max(ASSUMED_MODE_FRACTION, summary["baselines"]["naive"].get("accuracy", 0)),
    )
