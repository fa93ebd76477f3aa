"""A study of a Parquet table on a Dask cluster.

Scores, slices, blind spots and drivers.csv cover every row, through the same code as in memory, applied per partition.
Everything else is computed in this process, from a sample.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from operator import attrgetter
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from whywhere.data.dataset import get_row_ids
from whywhere.data.overview import Overview
from whywhere.data.row_selection import select_labelled_rows
from whywhere.data.sources import Source, load_frame_partitions
from whywhere.drivers.explainer import Explainer
from whywhere.drivers.tables import build_driver_table
from whywhere.errors import InputError
from whywhere.io.dask_client import distribute_ranges, list_row_group_ranges
from whywhere.io.parquet import RowGroupRange
from whywhere.io.partitions import DaskPartitions
from whywhere.io.writers import CsvChunk, encode_csv
from whywhere.models.partition_scorer import PartitionScorer
from whywhere.name_matching import match_name
from whywhere.progress import log_progress
from whywhere.runs.study import Study
from whywhere.scoring.rows import Rows, ScoredRows
from whywhere.scoring.task_inference import MAX_CLASSES
from whywhere.scoring.tasks import Task
from whywhere.search.results import Slices
from whywhere.settings import Settings
from whywhere.slices.search_rows import SearchRows, search_blind_spots, search_weak_slices
from whywhere.stages import stage
from whywhere.stats.arrays import Array
from whywhere.stats.sampling import sample_indices

MAX_SAMPLE_ROWS = 200_000
MAX_SAMPLE_CELLS = 10_000_000


@dataclass(frozen=True)
class _ScoredPartition:
    """The per-row results of one partition, without its features."""

    index: pd.Index
    outcomes: Array
    predictions: Array
    loss: Array
    weights: Array | None
    exposure: Array | None
    left_out: dict[str, int]  # the number of excluded rows, by reason


@dataclass(frozen=True)
class _LazyRows:
    """Scored rows as Dask collections."""

    task: Task
    features: Any
    outcomes: Any
    predictions: Any
    loss: Any
    weights: Any = None
    exposure: Any = None
    groups: Any = None

    at_risk = Rows.at_risk


class ClusterStudy(Study):
    """A study whose scoring and searches run on the active Dask client."""

    def __init__(self, settings: Settings) -> None:
        if settings.data is None or not settings.target or not (settings.model or settings.prediction):
            raise InputError("--scheduler needs DATA in Parquet, --target, and your own --model or --prediction")
        super().__init__(**asdict(replace(settings, scheduler=None)))
        self._settings = replace(self.settings, scheduler=settings.scheduler)
        self._path = Path(self.settings.test or str(self.settings.data))

    @stage
    def data(self) -> Source:
        return _sample_table(Path(str(self.settings.data)), self.settings)

    @stage
    def test(self) -> Source | None:
        return _sample_table(self._path, self.settings) if self.settings.test else None

    @stage
    def overview(self) -> Overview:
        overview = Study.overview.compute(self)
        row_count = len(self._all_test_rows)
        excluded_counts = sum(map(Counter, self._scored.gather(attrgetter("left_out"))), Counter[str]())
        note = (
            f"The table was read from Parquet on a Dask cluster. Scores, slices, blind spots and drivers.csv cover all "
            f"{row_count:,} rows judged; charts, diagnoses, neutral values and the GLM use "
            f"{len(self.test_rows):,} of them."
        )
        split = f"All {row_count:,} rows{' of the test table' if self.settings.test else ''} are judged."
        return replace(
            overview, rows=row_count, left_out=dict(excluded_counts), notes=(note, *overview.notes), split=split
        )

    @stage
    def _all_test_rows(self) -> ScoredRows:
        names = [name for name in ("outcomes", "predictions", "weights") if getattr(self.test_rows, name) is not None]
        columns = {name: np.concatenate(self._scored.gather(attrgetter(name))) for name in names}
        return ScoredRows(self.task, pd.DataFrame(index=pd.RangeIndex(len(columns["outcomes"]))), **columns)

    @stage
    def _search_basis(self) -> SearchRows:
        description = f"The search covered all {len(self._all_test_rows):,} rows judged."
        return replace(Study._search_basis.compute(self), description=description)

    @stage
    def found_slices(self) -> Slices:
        return search_weak_slices(self._build_lazy_rows(), self.settings)

    @stage
    def found_blind_spots(self) -> Slices:
        return search_blind_spots(self._build_lazy_rows(), self.settings)

    def _get_finished_stage_names(self) -> list[str]:
        """Include the searches, which run on the cluster, so that no notebook computes them from the sample."""
        return [*super()._get_finished_stage_names(), "found_slices", "found_blind_spots"]

    def _assign(self, name: str, value: Any) -> None:
        super()._assign(name, value)
        if self.stage_names.index(name) <= self.stage_names.index("test_rows"):
            vars(self).pop("_scored", None)

    @property
    def _partitions(self) -> DaskPartitions:
        roles = self.dataset.roles
        column_names = [
            *roles.features,
            *roles.inputs,
            roles.target,
            *filter(None, (roles.id, roles.weight, roles.exposure)),
        ]
        scorer = self._partition_scorer.scorer
        read_partitions = scorer.read_partitions if scorer else load_frame_partitions
        return cast(
            DaskPartitions, read_partitions(self._path, self.settings, self.dataset.schema.select(column_names))
        )

    @property
    def _partition_scorer(self) -> PartitionScorer:
        scorer = replace(self.scorer, columns=self.dataset.roles.inputs) if self.scorer else None
        return PartitionScorer(self.settings, self.task, scorer)

    @cached_property
    def _scored(self) -> DaskPartitions:
        log_progress("Scoring every row")
        return self._partitions.map(partial(_score_partition, self._partition_scorer))

    def _build_lazy_rows(self) -> _LazyRows:
        """Return all scored rows as Dask collections, for the searches."""
        empty_rows = self.test_rows.take(np.arange(0))
        features = self._partitions.map_lazily(
            partial(_select_features, self._partition_scorer, list(empty_rows.features))
        ).to_collection(empty_rows.features)
        columns = {
            name: self._scored.map_lazily(partial(_get_pandas_column, name)).to_collection(
                _attach_index(getattr(empty_rows, name), pd.RangeIndex(0))
            )
            for name in ("outcomes", "predictions", "loss", "weights", "exposure")
            if getattr(empty_rows, name) is not None
        }
        return _LazyRows(self.task, features, **columns)

    def _iter_driver_tables(self) -> Iterator[CsvChunk]:
        assert self.explainer is not None
        return self._partitions.stream(partial(_encode_drivers, self._partition_scorer, self.explainer))

    def _list_in_memory_inputs(self) -> list[str]:
        return [name for name in super()._list_in_memory_inputs() if name == "model"]


def _sample_table(path: Path, settings: Settings) -> pd.DataFrame:
    """Sample rows by their global index, so that the sample does not depend on the partitioning.

    One row is added for each class that the sample missed.
    """
    row_ranges = list_row_group_ranges(path)
    row_count = sum(row_range.row_count for row_range in row_ranges)
    column_count = len(replace(row_ranges[0], row_groups=row_ranges[0].row_groups[:1]).read().columns)
    row_numbers = 1 + sample_indices(row_count, min(MAX_SAMPLE_ROWS, MAX_SAMPLE_CELLS // column_count), settings.seed)
    range_samples = distribute_ranges(row_ranges).gather(partial(_sample_range, row_numbers, str(settings.target)))
    sample, first_rows = (pd.concat(frames) for frames in zip(*range_samples, strict=True))
    target = match_name(settings.target, sample.columns)
    labels, candidates = (frame[target].astype(object) for frame in (sample, first_rows))
    if labels.nunique() > MAX_CLASSES:
        return sample
    is_unsampled_class = (
        candidates.notna() & ~candidates.isin(labels.dropna()) & ~candidates.duplicated()
    )  # very rare classes
    return pd.concat([sample, first_rows[is_unsampled_class]]).sort_index()


def _sample_range(row_numbers: Array, target: str, row_range: RowGroupRange) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the rows of `row_range` whose number is in `row_numbers`, and its first row of each class."""
    frame = row_range.read()
    first_rows = np.flatnonzero(~frame[match_name(target, frame.columns)].duplicated())[: MAX_CLASSES + 1]
    in_range = (row_numbers > row_range.row_offset) & (row_numbers <= row_range.row_offset + row_range.row_count)
    return frame.loc[row_numbers[in_range]], frame.take(first_rows)


def _score_partition(scorer: PartitionScorer, frame: pd.DataFrame) -> _ScoredPartition:
    selection = select_labelled_rows(frame, scorer.settings, scorer.task.target, scorer.settings.prediction)
    rows = scorer.score(selection.frame)
    return _ScoredPartition(
        selection.frame.index,
        rows.outcomes,
        rows.predictions,
        rows.loss,
        rows.weights,
        rows.exposure,
        selection.left_out,
    )


def _select_features(scorer: PartitionScorer, names: list[str], frame: pd.DataFrame) -> pd.DataFrame:
    return scorer.select_usable_rows(frame)[names]


def _get_pandas_column(name: str, partition: _ScoredPartition) -> pd.Series | pd.DataFrame:
    return _attach_index(getattr(partition, name), partition.index)


def _attach_index(values: Array, index: pd.Index) -> pd.Series | pd.DataFrame:
    return pd.Series(values, index) if values.ndim == 1 else pd.DataFrame(values, index)


def _encode_drivers(scorer: PartitionScorer, explainer: Explainer, frame: pd.DataFrame) -> CsvChunk:
    assert scorer.scorer is not None
    rows = scorer.select_usable_rows(frame)
    drivers = explainer.drivers(scorer.scorer.select_inputs(rows), exact_scores=True)
    return encode_csv(build_driver_table(drivers, get_row_ids(rows, scorer.settings.id), scorer.settings.top))
