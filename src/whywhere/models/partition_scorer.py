"""Scoring of one partition of a table, in this process or on a Dask worker."""

from dataclasses import dataclass, replace

import pandas as pd

from whywhere.data.row_selection import select_labelled_rows
from whywhere.data.sample_weights import read_prediction_exposure, read_weighted_outcomes
from whywhere.models.scorer import Scorer
from whywhere.name_matching import match_name
from whywhere.scoring.predictions import has_labels_only, read_predictions
from whywhere.scoring.rows import ScoredRows
from whywhere.scoring.tasks import Task
from whywhere.settings import Settings
from whywhere.stats.arrays import Array


@dataclass(frozen=True)
class PartitionScorer:
    """Predicts with `scorer`, or reads the columns `settings.prediction` if that is None."""

    settings: Settings
    task: Task
    scorer: Scorer | None

    def select_usable_rows(self, frame: pd.DataFrame) -> pd.DataFrame:
        return select_labelled_rows(frame, self.settings, self.task.target, self.settings.prediction).frame

    def score(self, rows: pd.DataFrame) -> ScoredRows:
        """Return `rows`, which `select_usable_rows` returned, with their outcomes and predictions."""
        task, predictions = self.predict(rows)
        return ScoredRows(task, rows, predictions=predictions, **read_weighted_outcomes(rows, task, self.settings))

    def predict(self, rows: pd.DataFrame) -> tuple[Task, Array]:
        """Return the task, whose `has_scores` is false for bare labels, and the predictions of `rows`."""
        if self.scorer:
            return self.task, self.scorer.predict(self.scorer.select_inputs(rows))
        columns = rows[[match_name(name, rows.columns) for name in self.settings.prediction]]
        task = replace(self.task, has_scores=not has_labels_only(self.task, columns))
        return task, read_predictions(task, columns, read_prediction_exposure(task, rows))
