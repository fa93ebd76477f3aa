"""One pass over new rows, which accumulates the metric sums of all of them and a bounded sample."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from whywhere.data.dataset import MIN_DATA_ROW_COUNT
from whywhere.data.row_selection import compute_segment_mask, select_labelled_rows
from whywhere.data.sample_weights import read_positive_column, read_weighted_outcomes
from whywhere.formatting import format_exact_values
from whywhere.models.partition_scorer import PartitionScorer
from whywhere.models.scorer import Scorer
from whywhere.monitoring.metrics import ADDITIVE_KINDS, MetricSums, Segment, compute_metric_sums
from whywhere.monitoring.periods import encode_time_column
from whywhere.monitoring.row_sample import BottomKSample
from whywhere.name_matching import find_names, match_name
from whywhere.scoring.tasks import Task
from whywhere.stats.arrays import Array

MAX_SAMPLE_ROW_COUNT = 200_000
MAX_SAMPLE_CELL_COUNT = 5_000_000


@dataclass(frozen=True, eq=False, repr=False)
class NewRows:
    """The summary of one or more partitions of the new table. `+` combines two summaries."""

    task: Task  # its `has_scores` describes these predictions
    columns: tuple[str, ...]
    excluded_count: int
    row_count: int = 0  # of the usable rows
    labelled_count: int = 0
    sums: MetricSums = field(default_factory=dict)  # of the labelled rows
    champion_sums: MetricSums = field(default_factory=dict)
    sample: BottomKSample = field(default_factory=lambda: BottomKSample(pd.DataFrame(), MAX_SAMPLE_ROW_COUNT))

    @property
    def is_mostly_unlabelled(self) -> bool:
        return self.labelled_count < max(self.row_count / 2, MIN_DATA_ROW_COUNT)

    def __add__(self, other: Self) -> Self:
        return replace(
            # One partition's probabilities may all be 0 or 1, and look like labels.
            max(self, other, key=lambda rows: (rows.row_count > 0, rows.task.has_scores)),
            excluded_count=self.excluded_count + other.excluded_count,
            row_count=self.row_count + other.row_count,
            labelled_count=self.labelled_count + other.labelled_count,
            sums=_add_sums(self.sums, other.sums),
            champion_sums=_add_sums(self.champion_sums, other.champion_sums),
            sample=self.sample + other.sample,
        )


@dataclass(frozen=True)
class PartitionSummarizer:
    """The function that is applied to each partition, locally or on a Dask worker."""

    scorer: PartitionScorer
    champion: Scorer | None
    features: Sequence[str]
    segments: Sequence[Segment]
    group_column: str | None
    time_column: str | None
    needs_row_numbers: bool  # a file's rows are already numbered from 1

    def __call__(self, partition: pd.DataFrame) -> NewRows:
        settings = self.scorer.settings
        if self.needs_row_numbers:
            partition = partition.set_axis(pd.RangeIndex(1, len(partition) + 1))
        if settings.prediction:
            frame = select_labelled_rows(partition, settings, settings.prediction[0], settings.prediction).frame
        else:
            frame = partition[compute_segment_mask(partition, settings)]
        empty_summary = NewRows(self.scorer.task, tuple(partition.columns), len(partition) - len(frame))
        if not len(frame):
            return empty_summary
        task, predictions = self.scorer.predict(frame)
        arrays = {"predictions": predictions, "groups": self._hash_groups(frame), **self._read_labels(frame, task)}
        if self.champion and "outcomes" in arrays:
            arrays["champion"] = self.champion.predict(self.champion.select_inputs(frame))
        if self.time_column:
            arrays |= encode_time_column(frame[match_name(self.time_column, frame.columns)])
        features = frame[[name for name in self.features if name in frame]]
        sample = BottomKSample(
            features,
            max_rows=min(MAX_SAMPLE_ROW_COUNT, MAX_SAMPLE_CELL_COUNT // (features.shape[1] + predictions[:1].size)),
            arrays=arrays,
        )
        return replace(
            empty_summary,
            task=task,
            row_count=len(frame),
            labelled_count=int(arrays["labelled"].sum()),
            sums=self._sum_metrics(sample, task, "predictions"),
            champion_sums=self._sum_metrics(sample, self.champion.task, "champion") if self.champion else {},
            sample=sample.truncate(),
        )

    def _sum_metrics(self, sample: BottomKSample, task: Task, prediction_key: str) -> MetricSums:
        """Return the additive metric sums of the labelled rows, for the predictions in `arrays[prediction_key]`."""
        if not sample.arrays["labelled"].any():
            return {}
        return compute_metric_sums(
            sample.to_scored_rows(task, prediction_key), self.segments, self.scorer.settings.errors, ADDITIVE_KINDS
        )

    def _read_labels(self, frame: pd.DataFrame, task: Task) -> dict[str, Array]:
        """Return the mask of the labelled rows and, where `frame` has their columns, the outcomes and the weights."""
        settings = self.scorer.settings
        arrays: dict[str, Array] = {"labelled": np.zeros(len(frame), dtype=bool)}
        if find_names([task.target], frame.columns):
            selection = select_labelled_rows(frame, settings, task.target)
            arrays["labelled"][selection.positions] = True
            arrays["outcomes"] = np.zeros(len(frame), dtype=np.int64 if task.is_classification else np.float64)
            if len(selection.frame):
                outcomes = read_weighted_outcomes(selection.frame, task, settings)["outcomes"]
                arrays["outcomes"][selection.positions] = outcomes
        for name, flag in ((settings.weight, "--weight"), (settings.exposure, "--exposure")):
            if name and find_names([name], frame.columns):  # unlabelled rows may lack the column
                arrays["weights"] = arrays.get("weights", 1.0) * read_positive_column(frame, name, flag)
        return arrays

    def _hash_groups(self, frame: pd.DataFrame) -> Array:
        """Return a group number that is the same in every partition. A row without a group gets its row number."""
        row_numbers = frame.index.to_numpy().astype(np.int64)
        if not self.group_column or not (matches := find_names([self.group_column], frame.columns)):
            return row_numbers
        codes, groups = pd.factorize(frame[next(iter(matches))])
        hashes = pd.util.hash_array(format_exact_values(pd.Series(groups)).to_numpy(zero_copy_only=False)) >> 1
        return np.where(codes < 0, row_numbers, np.append(hashes.astype(np.int64), 0)[codes])


def _add_sums(first: MetricSums, second: MetricSums) -> MetricSums:
    return first | {key: first.get(key, 0) + sums for key, sums in second.items()}
