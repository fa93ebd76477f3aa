"""The statistics that a run saves for checking new rows, and their file format (reference.parquet)."""

import json
from collections.abc import Container, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from whywhere.drift.histograms import Histogram
from whywhere.monitoring.data_quality import DataQualityBaseline
from whywhere.monitoring.metrics import OVERALL_SEGMENT, MetricKey, MetricKind, ReferenceMetric
from whywhere.monitoring.performance_estimation import ErrorTable, EstimatorBias
from whywhere.monitoring.row_sample import BottomKSample
from whywhere.stats.block_means import BlockMean

METADATA_KEY = b"whywhere"
FEATURE_PREFIX = "bin of "  # so that a feature's name cannot collide with that of another column
# For each saved class, its JSON keys and the fields that they hold. The keys must never change.
FIELD_BY_SAVED_KEY: dict[type, dict[str, str]] = {
    BlockMean: {
        "value": "value",
        "variance": "variance",
        "rows": "row_count",
        "size": "effective_row_count",
        "units": "effective_block_count",
    },
    Histogram: {"name": "name", "kind": "kind", "edges": "edges", "levels": "levels", "counts": "counts"},
    DataQualityBaseline: {
        "profiles": "histograms",
        "reliance": "feature_importance",
        "rows": "row_count",
        "means": "means",
        "tied": "score_mode_fraction",
    },
    ReferenceMetric: {
        "seen": "observed",
        "fair": "selection_adjusted",
        "scale": "tolerance_scale",
        "healthy": "null_value",
        "guess": "naive_baseline",
    },
    EstimatorBias: {"actual": "actual", "estimated": "estimated"},
    ErrorTable: {"edges": "score_edges", "means": "mean_errors"},
}


@dataclass(frozen=True, eq=False)
class Reference:
    """Counts and means, which identify no row; and a binned sample, unless the run had --no-rows."""

    baseline: DataQualityBaseline
    metrics: Mapping[MetricKey, ReferenceMetric]
    segment_fractions: Mapping[str, BlockMean]
    estimator_biases: Mapping[MetricKind, EstimatorBias]
    error_table: ErrorTable | None = None  # only for a model without probabilities
    group_column: str | None = None
    time_column: str | None = None
    sample: BottomKSample | None = None  # its features are quantized to the histograms' bins

    def select_histograms(self, columns: Container[str]) -> list[Histogram]:
        """Return the histograms of those of `columns` that can be tested for drift."""
        return [
            histogram
            for histogram in self.baseline.histograms
            if histogram.name in columns and histogram.kind != "moving" and histogram.counts
        ]

    def write(self, path: Path) -> None:
        """Write a Parquet file with the sample as its rows, and all else as JSON in its metadata."""
        record = {
            "baseline": self.baseline,
            "standards": [[*key, metric] for key, metric in self.metrics.items()],
            "shares": self.segment_fractions,
            "anchors": self.estimator_biases,
            "table": self.error_table,
            "group": self.group_column,
            "time": self.time_column,
        }
        columns: dict[str, Any] = {"groups": np.empty(0, dtype=np.int32)}
        if self.sample:
            columns = {
                FEATURE_PREFIX + histogram.name: histogram.encode(self.sample.features[histogram.name])
                for histogram in self.select_histograms(self.sample.features.columns)
            } | {
                name: array if array.ndim == 1 else pa.array(list(array)) for name, array in self.sample.arrays.items()
            }
        table = pa.table(columns, metadata={METADATA_KEY: json.dumps(record, default=_encode)})
        parquet.write_table(table, path, compression="zstd", write_statistics=False)

    @classmethod
    def from_bytes(cls, contents: bytes) -> Self:
        """Parse the `contents` of a file from `write`."""
        table = parquet.ParquetFile(pa.BufferReader(contents)).read()
        record = json.loads(table.schema.metadata[METADATA_KEY])
        histograms = [_decode(Histogram, saved) for saved in record["baseline"]["profiles"]]
        return cls(
            _decode(DataQualityBaseline, record["baseline"] | {"profiles": histograms}),
            {(name, kind): _decode(ReferenceMetric, _decode_means(saved)) for name, kind, saved in record["standards"]},
            _decode_means(record["shares"]),
            {kind: _decode(EstimatorBias, _decode_means(saved)) for kind, saved in record["anchors"].items()},
            _decode(ErrorTable, record["table"]) if record["table"] else None,
            record["group"],
            record["time"],
            _read_sample(table, histograms) if len(table) else None,
        )


def pair_estimates(
    metrics: Mapping[MetricKey, ReferenceMetric], estimates: Mapping[MetricKind, BlockMean]
) -> dict[MetricKind, EstimatorBias]:
    """Pair each of `estimates` with the measured metric of the whole table, where `metrics` has one."""
    return {
        kind: EstimatorBias(metric.observed, estimate)
        for kind, estimate in estimates.items()
        if (metric := metrics.get((OVERALL_SEGMENT.name, kind)))
    }


def _encode(instance: object) -> dict[str, Any]:
    return {key: getattr(instance, field) for key, field in FIELD_BY_SAVED_KEY[type(instance)].items()}


def _decode[Saved](cls: type[Saved], record: Mapping[str, Any]) -> Saved:
    """Construct `cls` from the saved keys of `record`, with lists as tuples."""
    values = {field: record[key] for key, field in FIELD_BY_SAVED_KEY[cls].items()}
    return cls(**{field: tuple(value) if isinstance(value, list) else value for field, value in values.items()})


def _decode_means(record: Mapping[str, Any]) -> dict[str, Any]:
    """Return `record` with each nested object as a `BlockMean`."""
    return {key: _decode(BlockMean, value) if isinstance(value, dict) else value for key, value in record.items()}


def _read_sample(table: pa.Table, histograms: list[Histogram]) -> BottomKSample:
    columns = {name: table[name].to_numpy() for name in table.column_names}
    features = {
        histogram.name: histogram.decode(columns.pop(FEATURE_PREFIX + histogram.name))
        for histogram in histograms
        if FEATURE_PREFIX + histogram.name in columns
    }
    return BottomKSample(
        pd.DataFrame(features, index=pd.RangeIndex(len(table))),
        max_rows=len(table),
        arrays={name: np.stack(column) if column.dtype == object else column for name, column in columns.items()},
    )
