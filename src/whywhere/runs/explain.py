"""Scoring and explanation of new rows with a saved run."""

import operator
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd

from whywhere.data.dataset import get_row_ids
from whywhere.data.sample_weights import read_numeric_column, read_prediction_exposure
from whywhere.data.sources import Source, load_frame_partitions
from whywhere.drivers.explainer import Explainer
from whywhere.drivers.reason_codes import ReasonCodeMap
from whywhere.drivers.tables import build_driver_table
from whywhere.errors import InputError, format_names
from whywhere.formatting import format_count
from whywhere.io.dask_client import connect_to_cluster
from whywhere.io.partitions import Partitions
from whywhere.io.schema import Schema
from whywhere.io.writers import CsvChunk, encode_csv
from whywhere.models.input_mismatch import MIN_MISMATCH_ROW_COUNT, detect_input_mismatch
from whywhere.monitoring.data_quality import DataQualityBaseline
from whywhere.monitoring.row_sample import BottomKSample
from whywhere.name_matching import find_names, match_name
from whywhere.progress import log_progress
from whywhere.repairs.results import Repair, describe_repair_caution
from whywhere.runs.input_validation import list_input_warnings, sample_inputs
from whywhere.runs.output_file import validate_output_path, write_output
from whywhere.runs.repair_io import insert_repaired_scores
from whywhere.scoring.predictions import read_predictions
from whywhere.scoring.tasks import Task
from whywhere.settings import Settings
from whywhere.slices.conformal import Ranges
from whywhere.stats.arrays import Array

PROGRESS_ROW_INTERVAL = 1_000_000


class ExplainableRun(Protocol):
    """The members of `SavedRun` that this module uses. `SavedRun` imports this module, and documents them."""

    @property
    def summary(self) -> dict[str, Any]: ...
    @property
    def task(self) -> Task: ...
    @property
    def schema(self) -> Schema: ...
    @property
    def ranges(self) -> Ranges | None: ...
    @property
    def repair(self) -> Repair | None: ...
    def settings_for_new_rows(self, options: dict[str, Any], /) -> Settings: ...
    def _select_explainer(self, settings: Settings, model: Any, /) -> Explainer: ...
    def _load_baseline(self) -> DataQualityBaseline | None: ...


@dataclass(frozen=True)
class _Diagnostics:
    """The counts and warnings of one partition, which are summed over all partitions for the terminal messages."""

    sample: BottomKSample
    mismatches: list[str]  # input-mismatch warnings, from the first partition that has any
    input_row_count: int
    output_row_count: int
    unexplained_row_count: int  # flagged rows that have no reason
    unseen_level_counts: Counter[Any]  # rows with a level unseen in training, by column
    unmapped_drivers: set[str]  # drivers that have no reason text, and are written by name

    def __add__(self, other: _Diagnostics) -> _Diagnostics:
        return _Diagnostics(
            self.sample + other.sample,
            self.mismatches or other.mismatches,
            self.input_row_count + other.input_row_count,
            self.output_row_count + other.output_row_count,
            self.unexplained_row_count + other.unexplained_row_count,
            self.unseen_level_counts + other.unseen_level_counts,
            self.unmapped_drivers | other.unmapped_drivers,
        )


class _ExplainJob:
    """Builds the output table of one partition. It is sent to Dask workers, so it keeps no reference to the run."""

    def __init__(self, run: ExplainableRun, options: dict[str, Any]) -> None:
        self.settings = run.settings_for_new_rows(
            {name: value for name, value in options.items() if name not in ("flagged", "reasons", "repaired")}
        )
        self.repair = run.repair if options.get("repaired") else None
        if options.get("repaired") and self.repair is None:
            raise InputError(
                "--repaired needs a run that tried a repair; its report says why not, or run the report again"
            )
        # The predictions of a run without a model can be repaired, though not explained.
        is_repair_only = self.repair is not None and self.settings.prediction and "reasons" not in options
        self.explainer = None if is_repair_only else run._select_explainer(self.settings, options.get("model"))
        self.flagged_class = (run.task.positive or run.task.focus_class) if options.get("flagged") else None
        if options.get("flagged") and not self.flagged_class:
            raise InputError("--flagged needs a run with two classes, or one whose report named a class by --positive")
        self.reasons = (
            ReasonCodeMap.load(options["reasons"], self.explainer) if self.explainer and "reasons" in options else None
        )
        self.ranges = None if "model" in options or self.repair else run.ranges
        self.is_id_required = "id" in options

    def read_partitions(self, source: Source, schema: Schema) -> Partitions:
        read = self.explainer.scorer.read_partitions if self.explainer else load_frame_partitions
        return read(source, self.settings, schema)

    def build_table(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the scores and drivers of the rows of `frame`, or only of its flagged rows."""
        if self.explainer is None:
            return self._repair_prediction_columns(frame)
        scorer = self.explainer.scorer
        inputs = scorer.select_inputs(frame)
        if self.repair is not None or self.flagged_class:  # otherwise the drivers' own predictions suffice
            original = scorer.predict(inputs)
            repaired = self._apply_repair(frame, original)
        if self.flagged_class:
            is_flagged = scorer.task.decide(repaired) == scorer.task.classes.index(self.flagged_class)
            frame, inputs, original, repaired = (rows[is_flagged] for rows in (frame, inputs, original, repaired))
        drivers = self.explainer.restrict_to_columns(inputs.columns.tolist()).drivers(inputs, exact_scores=True)
        table = build_driver_table(drivers, self._get_ids(frame), self.settings.top, include_explanation=True)
        if self.repair is not None:
            table = insert_repaired_scores(table, self.repair.task, original, repaired)
        if self.flagged_class:  # also where the closed-form score rounds to the other side of the threshold
            table["class"] = self.flagged_class
        if self.reasons:
            reasons = self.reasons.build_table(drivers, self.settings.top)
            table = pd.concat([table.iloc[:, :-1], reasons, table.iloc[:, -1:]], axis=1)
        return self._insert_range_columns(table.set_axis(frame.index), frame)

    def encode_partition(self, frame: pd.DataFrame) -> tuple[CsvChunk, _Diagnostics]:
        table = self.build_table(frame)
        scorer = self.explainer.scorer if self.explainer else None
        return encode_csv(table), _Diagnostics(
            sample_inputs(frame),
            self.list_mismatches(frame),
            input_row_count=len(frame),
            output_row_count=len(table),
            unexplained_row_count=int(table["reason_1"].isna().sum()) if self.reasons and self.flagged_class else 0,
            unseen_level_counts=Counter(
                scorer.model.count_unseen_levels(scorer.select_inputs(frame)) if scorer else {}
            ),
            unmapped_drivers=self.reasons.find_unmapped_drivers(table) if self.reasons else set(),
        )

    def list_mismatches(self, frame: pd.DataFrame) -> list[str]:
        """Return the text of each blocking caution that the inputs in `frame` do not match the model."""
        if self.explainer is None or len(frame) < MIN_MISMATCH_ROW_COUNT:
            return []
        return [
            f"{caution.lead} {caution.detail} {caution.recommendation}"
            for caution in detect_input_mismatch(self.explainer.scorer, self.explainer.scorer.select_inputs(frame))
            if caution.level == "blocking"
        ]

    def list_warnings(self, run: ExplainableRun, sample: BottomKSample) -> list[str]:
        """Return the warnings about the input columns of `sample`, the repair and the model."""
        messages = list_input_warnings(run._load_baseline(), sample)
        if self.repair and (caution := describe_repair_caution(self.repair)):
            messages.append(caution)
        if self.explainer:
            messages += filter(None, self.explainer.scorer.model.warnings)
            protected = find_names(run.summary["settings"].get("protected") or [], self.explainer.neutral)
            if protected and self.reasons:
                messages.append(
                    f"The model reads the protected {format_names(protected)}, which may be given as a reason."
                )
        return messages

    def _get_ids(self, frame: pd.DataFrame) -> pd.Series:
        """Return the row ids. The run's id column is optional in new rows, but one from the options is not."""
        name = self.settings.id
        return get_row_ids(frame, name if name and (self.is_id_required or find_names([name], frame.columns)) else None)

    def _apply_repair(self, frame: pd.DataFrame, predictions: Array) -> Array:
        if self.repair is None:
            return predictions
        return self.repair.predict(frame.rename(columns=find_names(self.repair.features, frame.columns)), predictions)

    def _repair_prediction_columns(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the table of a run without a model: the repaired prediction columns of `frame`, without drivers."""
        assert self.repair is not None
        task = self.repair.task
        columns = frame[[match_name(name, frame.columns) for name in self.settings.prediction]]
        if columns.isna().any(axis=None):
            raise InputError(
                f"{format_names(columns.columns)} has missing values; only rows with a prediction can be repaired"
            )
        original = read_predictions(task, columns, read_prediction_exposure(task, frame))
        repaired = self._apply_repair(frame, original)
        ids = self._get_ids(frame)
        table = pd.DataFrame(
            {"id" if ids.name in ("prediction", "class") else ids.name: ids.array, "prediction": np.nan}
        )
        table = self._insert_range_columns(
            insert_repaired_scores(table, task, original, repaired).set_axis(frame.index), frame
        )
        return table[task.decide(repaired) == task.classes.index(self.flagged_class)] if self.flagged_class else table

    def _insert_range_columns(self, table: pd.DataFrame, frame: pd.DataFrame) -> pd.DataFrame:
        """Insert `low` and `high`, and a rate's `expected` count. They are NaN in a row with an invalid exposure."""
        predictions = table["prediction"].to_numpy()
        positive_exposure = None
        for name in find_names(filter(None, [self.settings.exposure]), frame.columns):
            exposure = read_numeric_column(frame[name])
            table.insert(2, "expected", predictions * np.where(exposure >= 0, exposure, np.nan), allow_duplicates=True)
            positive_exposure = np.where(exposure > 0, exposure, np.nan)
        if self.ranges:
            low, high = self.ranges.predict(frame, predictions, positive_exposure)
            table.insert(2, "low", low, allow_duplicates=True)
            table.insert(3, "high", high, allow_duplicates=True)
        return table


def explain_rows(run: ExplainableRun, source: Source, options: dict[str, Any]) -> pd.DataFrame:
    """Return the table of `SavedRun.explain`, and issue its warnings."""
    job = _ExplainJob(run, options)
    partitions = job.read_partitions(source, run.schema)
    apply = partitions.gather if isinstance(source, pd.DataFrame) else partitions.stream  # a frame needs no thread
    results = apply(lambda frame: (job.build_table(frame), job.list_mismatches(frame), sample_inputs(frame)))
    tables, mismatches, samples = zip(*results, strict=True)
    for message in [*next(filter(None, mismatches), ()), *job.list_warnings(run, reduce(operator.add, samples))]:
        warnings.warn(message, stacklevel=3)
    return pd.concat(tables) if len(tables) > 1 else tables[0]


def explain_to_file(run: ExplainableRun, input_path: Path, output_path: Path, options: dict[str, Any]) -> list[str]:
    """Stream the table of `explain_rows` to `output_path` as CSV, and return the messages for the terminal."""
    job = _ExplainJob(run, options)
    validate_output_path(output_path, input_path)
    total = _Diagnostics(sample_inputs(pd.DataFrame()), [], 0, 0, 0, Counter(), set())

    def iter_chunks() -> Iterator[CsvChunk]:
        nonlocal total
        for chunk, diagnostics in job.read_partitions(input_path, run.schema).stream(job.encode_partition):
            total += diagnostics
            if total.input_row_count % PROGRESS_ROW_INTERVAL < diagnostics.input_row_count:
                log_progress(f"{total.input_row_count:,} rows scored")
            yield chunk

    with connect_to_cluster(job.settings.scheduler):
        backup_path = write_output(output_path, iter_chunks())
    messages = [f"Warning: {text}" for text in (*total.mismatches, *job.list_warnings(run, total.sample))]
    if backup_path:
        messages.append(f"{output_path.name} may have been edited, so it was kept as {backup_path.name}.")
    return [
        *messages,
        *_iter_notes(job, total),
        f"Explained {format_count(total.output_row_count, 'row')}: {output_path}",
    ]


def _iter_notes(job: _ExplainJob, total: _Diagnostics) -> Iterator[str]:
    if job.repair is not None and not job.repair:
        yield "No repair helped this model, so its scores are unchanged."
    if job.settings.model and job.explainer and (note := job.explainer.scorer.class_order_note):
        yield note
    for name, value in job.settings.where.items():
        yield f"Every row was scored, but the run covered only those where {name} is {value}."
    for name, row_count in total.unseen_level_counts.items():
        yield (
            f"{format_count(row_count, 'row')} had a level of {name} unseen in training; "
            "the model knows nothing about it."
        )
    if total.unmapped_drivers:
        yield f"--reasons has no text for {format_names(sorted(total.unmapped_drivers))}, so the names were written."
    if total.unexplained_row_count:
        yield (
            f"Warning: no one feature raises the score of {format_count(total.unexplained_row_count, 'flagged row')}, "
            "so no reason was written."
        )
    if job.flagged_class:
        yield f"Of {format_count(total.input_row_count, 'row')}, only those flagged as {job.flagged_class} were kept."
