"""Construction of a run's `Reference` from its scored rows and findings."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from whywhere.data.roles import Roles
from whywhere.diagnosis.results import DiagnosedSlices
from whywhere.drift.histograms import Histogram
from whywhere.drift.search import DriftSample
from whywhere.drivers.results import Drivers
from whywhere.monitoring.data_quality import DataQualityBaseline
from whywhere.monitoring.feature_importance import compute_correlation_ratios, normalize_driver_importance
from whywhere.monitoring.metrics import (
    OVERALL_SEGMENT,
    MetricKey,
    ReferenceMetric,
    Segment,
    compute_means,
    compute_metric_sums,
    compute_reference_metrics,
)
from whywhere.monitoring.performance_estimation import ErrorTable, estimate_metrics
from whywhere.monitoring.population import compute_segment_fraction
from whywhere.monitoring.reference import Reference, pair_estimates
from whywhere.monitoring.row_sample import BottomKSample
from whywhere.repairs.results import Repair
from whywhere.scoring.rows import ScoredRows
from whywhere.search.results import Slice
from whywhere.search.rules import Rule
from whywhere.settings import Settings
from whywhere.stats.sampling import shuffle_indices

MIN_SAVED_ROW_COUNT = 1_000  # however wide the table is
MAX_SAVED_ROW_COUNT = 50_000
MAX_SAVED_CELL_COUNT = 2_000_000


def build_reference(
    *,
    test_rows: ScoredRows,
    all_test_rows: ScoredRows,
    search_rows: ScoredRows,
    findings: Iterable[DiagnosedSlices],
    drivers: Drivers | None,
    repair: Repair | None,
    roles: Roles,
    settings: Settings,
) -> Reference:
    """Return all that a check needs beyond the summary and the model. It holds no id and no dropped column.

    On a cluster, `test_rows` is a sample, and `all_test_rows` has every outcome and prediction but no features.
    """
    search_rows = max(search_rows, test_rows.bare(), key=len)
    slice_by_segment = {
        Segment(case.slice.definition, case.name, slices.kind == "blind_spot", case.slice.label): case.slice
        for slices in findings
        for case in slices.cases
        if case.slice.definition.conditions  # miscalibration of the whole table is not a slice
    }
    segments = list(slice_by_segment)
    metrics = _compute_overall_metrics(all_test_rows)
    for segment, slice_ in slice_by_segment.items():
        metrics |= _compute_segment_metrics(segment, slice_, search_rows, test_rows, settings.errors)
    column_count = search_rows.features.shape[1] + search_rows.predictions[:1].size
    max_rows = int(np.clip(MAX_SAVED_CELL_COUNT // column_count, MIN_SAVED_ROW_COUNT, MAX_SAVED_ROW_COUNT))
    sample = BottomKSample.from_rows(search_rows, max_rows).truncate()
    error_table = None if test_rows.task.has_probabilities else ErrorTable.fit(search_rows, segments)
    estimates = estimate_metrics(
        BottomKSample.from_rows(test_rows, len(test_rows)), test_rows.task, segments, repair, error_table
    )
    return Reference(
        _build_baseline(sample.to_drift_sample(test_rows.task), drivers, roles),
        metrics,
        {segment.name: mean for segment in segments if (mean := compute_segment_fraction(sample, segment))},
        pair_estimates(metrics, estimates),
        error_table,
        roles.group,
        roles.time,
        _anonymize_sample(sample) if settings.rows else None,
    )


def _build_baseline(sample: DriftSample, drivers: Drivers | None, roles: Roles) -> DataQualityBaseline:
    histograms = [
        Histogram.from_column(column, sample.weights, is_nonstationary=name in roles.nonstationary_columns)
        for name, column in sample.features.items()
    ]
    if drivers is None:
        importance = compute_correlation_ratios(histograms, sample)
    else:
        importance = normalize_driver_importance(
            drivers.importance,
            feature_groups={**drivers.one_hot, **drivers.groups},
            scores=drivers.predictions.to_numpy(),
        )
    return DataQualityBaseline(
        histograms,
        feature_importance={name: importance[name] for name in roles.features if name in importance},
        row_count=len(sample),
        means={},
        score_mode_fraction=float(pd.Series(sample.scores).value_counts(normalize=True).max()),
    )


def _compute_overall_metrics(rows: ScoredRows) -> dict[MetricKey, ReferenceMetric]:
    if rows.task.is_classification:
        naive_baselines = {"ranking": 0.5, "balanced": 1 - 1 / len(rows.task.classes)}
    else:
        naive_predictions = np.full(len(rows), rows.task.fit_naive_prediction(rows.outcomes, rows.weights))
        naive_baselines = {"proper": rows.scored(naive_predictions).mean_proper_loss}
    return {
        (name, kind): replace(metric, selection_adjusted=metric.observed, naive_baseline=naive_baselines.get(kind))
        for (name, kind), metric in compute_reference_metrics(rows, [OVERALL_SEGMENT], "all").items()
    }


def _compute_segment_metrics(
    segment: Segment, slice_: Slice, search_rows: ScoredRows, test_rows: ScoredRows, errors: str
) -> dict[MetricKey, ReferenceMetric]:
    """Return the metrics of `segment`, adjusted so that neither of two upward biases later counts as an improvement.

    Weaker fits scored the out-of-fold `search_rows`, and the search selected `slice_` for its high loss.
    """
    final_model_means = compute_means(compute_metric_sums(test_rows, [segment], errors))
    other_rows = search_rows.numbers_only().take(~segment.mask(search_rows.features))
    other_means = compute_means(compute_metric_sums(other_rows, [replace(segment, definition=Rule())], errors))
    shrinkage = float(np.clip((slice_.estimate - slice_.baseline) / (slice_.observed - slice_.baseline), 0, 1))
    metrics = compute_reference_metrics(search_rows, [segment], errors)
    for key, metric in metrics.items():
        null_value = other_means[key].value if key[1] != "gap" and key in other_means else 0.0
        if adjusted := final_model_means.get(key):
            shrunk_value = null_value + shrinkage * (abs(metric.observed.value) - null_value)
            adjusted = replace(adjusted, value=min(abs(adjusted.value), shrunk_value))
        metrics[key] = replace(metric, selection_adjusted=adjusted, null_value=null_value)
    return metrics


def _anonymize_sample(sample: BottomKSample) -> BottomKSample:
    """Shuffle the rows and renumber the groups, so that nothing identifies a row of the table."""
    shuffled = sample.take(shuffle_indices(len(sample)))
    arrays = {
        "groups": pd.factorize(shuffled.arrays["groups"])[0].astype(np.int32),
        "predictions": shuffled.arrays["predictions"].astype(np.float32),
    }
    return replace(shuffled, arrays=shuffled.arrays | arrays)
