"""Selection of what scores the rows of a check (the run's model, a challenger or a column), and of its champion."""

from dataclasses import replace
from typing import Any

import pandas as pd

from whywhere.cautions import Caution
from whywhere.data.sample_weights import read_weighted_outcomes
from whywhere.data.sources import Source, load_frame_partitions
from whywhere.errors import ModelVersionError
from whywhere.io.partitions import Partitions
from whywhere.io.schema import Schema
from whywhere.models.input_mismatch import detect_input_mismatch
from whywhere.models.partition_scorer import PartitionScorer
from whywhere.models.scorer import Scorer
from whywhere.models.user_model import infer_scorer
from whywhere.monitoring.run_protocol import MonitoredRun
from whywhere.name_matching import find_names, match_name
from whywhere.scoring.predictions import attach_predictions
from whywhere.scoring.rows import Rows
from whywhere.scoring.tasks import Task
from whywhere.settings import Settings


class CheckScorers:
    """The scorer under test (`primary`) and, if it is a challenger that can be paired, the run's model (`champion`).

    `is_training_data` says that the run's model was fitted on `source`, where it would beat any challenger.
    """

    def __init__(
        self, run: MonitoredRun, source: Source, settings: Settings, model: Any, *, is_training_data: bool
    ) -> None:
        scorer = None if settings.prediction else run._select_scorer(settings, model)
        self.primary = PartitionScorer(settings, scorer.task if scorer else run.task, scorer)
        self.champion: Scorer | None = None
        self.has_challenger = scorer is not None and model is not None
        self.cautions: tuple[Caution, ...] = ()  # evidence that the challenger was fitted on other kinds of rows
        self._notes: list[str] = []
        partitions = self.read_partitions(source, replace(settings, scheduler=None), run.schema)
        self.first_partition: pd.DataFrame = next(iter(partitions.items))
        if scorer and self.has_challenger:
            self._adapt_challenger(scorer, run.task)
            if run.scoring["model"] and not is_training_data:
                self._load_champion(run)
        elif settings.prediction and list(settings.prediction) != list(run.summary["settings"]["prediction"]):
            self._infer_prediction_format()

    def list_notes(self) -> list[str]:
        """Return what was inferred about the predictions, and then the warnings of the models."""
        scorers = filter(None, (self.primary.scorer, self.champion))
        return [*filter(None, self._notes), *(text for scorer in scorers for text in scorer.model.warnings)]

    def has_column(self, name: str) -> bool:
        return bool(find_names([name], self.first_partition.columns))

    def read_partitions(self, source: Source, settings: Settings, schema: Schema) -> Partitions:
        """Return the frames of `source`, with the raw columns that either model reads."""
        if self.primary.scorer:
            return self.primary.scorer.read_partitions(source, settings, schema, self.champion)
        return load_frame_partitions(source, settings, schema)

    def measure_case_mismatches(self) -> dict[str, float]:
        """Return, by column, the fraction of the first rows whose level a user's model knows only in another case."""
        scorer, frame = self.primary.scorer, self.first_partition
        if not scorer or scorer.model.uses_typed_table or not len(frame):
            return {}
        raw_inputs = scorer.select_inputs(frame)
        return {
            str(name): float(
                (levels.find_case_mismatches(raw_inputs[name]) & ~levels.find_case_mismatches(frame[name])).mean()
            )
            for name, levels in scorer.model.get_levels(raw_inputs).items()
            if name in frame
        }

    def _select_labelled_rows(self) -> Rows | None:
        """Return the labelled rows of the first partition, or None if it has none."""
        task = self.primary.task
        if not self.has_column(task.target) or not len(frame := self.primary.select_usable_rows(self.first_partition)):
            return None
        return Rows(
            task,
            frame,
            as_given=self.primary.scorer.select_inputs(frame) if self.primary.scorer else None,
            **read_weighted_outcomes(frame, task, self.primary.settings),
        )

    def _adapt_challenger(self, scorer: Scorer, run_task: Task) -> None:
        """Infer from labelled rows what the model's file omits, such as its class order, and check its inputs."""
        if rows := self._select_labelled_rows():
            scorer = replace(infer_scorer(scorer.model, rows), columns=scorer.columns, token=scorer.token)
        scorer = replace(scorer, task=_copy_threshold(scorer.task, run_task)).as_challenger()
        self.primary = replace(self.primary, task=scorer.task, scorer=scorer)
        self.cautions = detect_input_mismatch(scorer, scorer.select_inputs(self.first_partition))
        self._notes.append(scorer.class_order_note)

    def _load_champion(self, run: MonitoredRun) -> None:
        try:
            champion = run._select_scorer(replace(self.primary.settings, model=None), None)
        except ModelVersionError as error:
            self._notes.append(f"This model was not compared with the run's, as {error}.")
        else:
            has_inputs = all(map(self.has_column, champion.model.features or champion.columns))
            if has_inputs and champion.task.has_scores == self.primary.task.has_scores:
                self.champion = champion

    def _infer_prediction_format(self) -> None:
        """Adapt the task to another prediction column, which may hold raw scores or counts where the run's did not."""
        if rows := self._select_labelled_rows():
            names = [match_name(name, rows.features.columns) for name in self.primary.settings.prediction]
            scored_rows, cautions = attach_predictions(rows, rows.features[names], is_positive_explicit=True)
            self.primary = replace(self.primary, task=_copy_threshold(scored_rows.task, rows.task))
            self._notes += [caution.text for caution in cautions]


def _copy_threshold(task: Task, source_task: Task) -> Task:
    return replace(task, threshold=source_task.threshold, flags_ties=source_task.flags_ties)
