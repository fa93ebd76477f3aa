"""A model bound to a task, so that its outputs follow the order of the task's classes."""

import copy
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self
from uuid import uuid4

import numpy as np
import pandas as pd

from whywhere import formatting
from whywhere.data.raw_inputs import convert_differing_columns
from whywhere.data.sources import Source, load_table_partitions
from whywhere.errors import InputError, format_names
from whywhere.io.frame_conversion import build_frame, select_columns
from whywhere.io.levels import Levels
from whywhere.io.partitions import Partitions
from whywhere.io.schema import Schema, Table
from whywhere.models.base import Model
from whywhere.models.exposure import ExposureRateModel
from whywhere.name_matching import match_columns
from whywhere.scoring.labels import are_known_labels, sort_labels
from whywhere.scoring.tasks import Binary, Task
from whywhere.scoring.tasks.raw_scores import RawScoreBinary
from whywhere.settings import Settings
from whywhere.stats.arrays import Array

# Starts the name of an extra column that holds a model's input in `Task.input_format`. No real name contains NUL.
RAW_COLUMN_PREFIX = "\0as given to "
PROBABILITY_TOLERANCE = 1e-6  # by which rounding may put a probability outside [0, 1]


@dataclass(frozen=True)
class Scorer:
    """Selects a model's inputs from a table, and converts its outputs to the predictions of `task`."""

    model: Model
    task: Task
    output_indexes: tuple[int, ...]  # of each of the task's classes among the model's outputs
    columns: tuple[str, ...] = ()  # those that a model without column names read in its run
    token: str = field(default_factory=lambda: uuid4().hex, repr=False, compare=False)  # in its raw columns' names

    @classmethod
    def from_model(cls, model: Model, task: Task) -> Self:
        """Bind `model` to `task`, and match their classes."""
        model = _derive_task_model(model.original, task)
        return cls(
            model, replace(task, has_scores=model.original.has_probabilities), match_output_indexes(model.classes, task)
        )

    @property
    def has_named_classes(self) -> bool:
        return are_known_labels(self.task.classes, self.model.classes or ())

    @property
    def class_order_note(self) -> str:
        """A sentence on the assumed order of the outputs, if the model does not name its classes."""
        if self.has_named_classes or self.task.has_raw_scores:
            return ""
        labels = [formatting.shorten(self.task.classes[index]) for index in np.argsort(self.output_indexes)]
        return f"The model does not name its classes; its outputs are taken to be, in order, {format_names(labels)}."

    def convert_to_task_units(self, effects: pd.DataFrame, scores: Array) -> pd.DataFrame:
        """Convert `effects` on the model's `scores` to effects on the task's predictions."""
        if not isinstance(self.task, RawScoreBinary):
            return effects
        scores = np.asarray(scores)[:, None]
        changes = self.task.calibrate(scores) - self.task.calibrate(scores - effects.to_numpy())
        return pd.DataFrame(changes, effects.index, effects.columns)

    def as_challenger(self) -> Self:
        """Return the scorer for a model that replaces a run's own: it keeps any threshold that was tuned for it."""
        return self if self.model.threshold == 0.5 and not self.model.has_raw_scores else self.with_model_threshold()

    def with_model_threshold(self) -> Self:
        """Return a scorer that flags the rows that the model does. The model's second class may be the negative."""
        threshold, flags_ties = self.model.threshold, self.model.is_threshold_inclusive
        if threshold is None or not isinstance(self.task, Binary):
            return self
        if isinstance(self.task, RawScoreBinary):
            threshold = float(self.task.calibrate(np.array(threshold)))
            flags_ties = flags_ties == self.task.is_increasing
        elif self.output_indexes == (1, 0):
            threshold, flags_ties = 1 - threshold, not flags_ties
        return replace(
            self, task=replace(self.task, threshold=threshold, model_threshold=threshold, flags_ties=flags_ties)
        )

    def read_partitions(
        self, source: Source, settings: Settings, schema: Schema, *other_scorers: Scorer | None
    ) -> Partitions:
        """Read `source` as typed frames, with the raw columns that this scorer and `other_scorers` need."""
        scorers = [scorer for scorer in (self, *other_scorers) if scorer and not scorer.model.uses_typed_table]
        raw_columns = [name for scorer in scorers for name in scorer.model.features or scorer.columns]
        return load_table_partitions(source, settings, schema, raw_columns).map_lazily(
            partial(_append_raw_columns, scorers, settings.missing)
        )

    def _get_raw_name(self, name: Hashable) -> str:
        return f"{RAW_COLUMN_PREFIX}{self.token}: {name}"

    def _match_input_names(self, frame: pd.DataFrame) -> list[Hashable]:
        names = [name for name in frame.columns.tolist() if not str(name).startswith(RAW_COLUMN_PREFIX)]
        return match_columns(self.columns if self.model.features is None else self.model.features, names)

    def select_inputs(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the model's columns of `frame`, taking each from its raw column if there is one."""
        names = self._match_input_names(frame)
        available = set(frame.columns.tolist())
        sources = [self._get_raw_name(name) if self._get_raw_name(name) in available else name for name in names]
        inputs = select_columns(frame, sources)
        return self.model.select_columns(inputs if sources == names else inputs.set_axis(names, axis="columns"))

    def predict(self, frame: pd.DataFrame) -> Array:
        """Return the task's predictions: rates if there is an exposure, and probabilities in place of raw scores."""
        return self.convert_outputs(self.model.predict(frame))

    def convert_outputs(self, outputs: Array) -> Array:
        """Validate the result of `Model.predict`, and convert it to the task's predictions."""
        if not np.isfinite(outputs).all():
            raise InputError("the model gave missing or infinite predictions; check how it handles missing values")
        if not self.task.is_classification:
            if outputs.ndim > 1:
                raise InputError(f"the model gives {outputs.shape[1]} numbers a row, but regression takes one")
            return outputs
        if isinstance(self.task, RawScoreBinary) and outputs.ndim == 1:
            return self.task.calibrate(outputs)
        if self.model.has_raw_scores:
            raise InputError(f"the {self.model.name} gives no probabilities; run a report with it, to calibrate them")
        class_count = outputs.shape[1] if outputs.ndim > 1 else 2
        if class_count != len(self.task.classes) or not are_probabilities(outputs):
            raise InputError(
                f"the model must give probabilities for the classes {format_names(self.task.classes)}; "
                "if it predicts a number, pass --task regression"
            )
        return outputs if outputs.ndim == 1 else self.task.from_probability_table(outputs[:, self.output_indexes])

    def score(self, frame: pd.DataFrame, label: str | None = None) -> Array:
        """Return one number a row: a value, or the probability of `label`, the positive or the most probable class."""
        if self.task.has_raw_scores:
            return self.model.predict(frame)
        return self.task.select_scores_and_targets(np.zeros(len(frame)), self.predict(frame), label)[0]


def are_probabilities(scores: Array) -> bool:
    return bool(scores.min(initial=0) >= -PROBABILITY_TOLERANCE and scores.max(initial=0) <= 1 + PROBABILITY_TOLERANCE)


def match_output_indexes(model_classes: Sequence[Any] | None, task: Task) -> tuple[int, ...]:
    """Return the index of each of `task.classes` in `model_classes`: by label or, for the codes 0, 1, ..., by order."""
    if model_classes is None:
        # The calibration curve of raw scores already has their direction.
        order = task.classes if task.has_raw_scores else task.output_classes or task.classes
    elif not task.is_classification:
        raise InputError(f"the model is a classifier, but {task.target!r} is read as a number")
    elif are_known_labels(task.classes, model_classes):
        return tuple(Levels(model_classes).find_codes(task.classes))
    elif len(model_classes) == len(task.classes) and are_known_labels(model_classes, range(len(task.classes))):
        order = task.output_classes or sort_labels(task.classes)
    else:
        raise make_class_mismatch_error(model_classes, task)
    return tuple(map(order.index, task.classes))


def make_class_mismatch_error(model_classes: Sequence[Any], task: Task) -> InputError:
    return InputError(
        f"the model's classes are {format_names(model_classes)}, but {task.target!r} has {format_names(task.classes)}"
    )


def _append_raw_columns(scorers: list[Scorer], missing_values: Sequence[str], table: Table) -> pd.DataFrame:
    """Return the typed frame of `table`, plus each input of `scorers` that differs in its `Task.input_format`."""
    raw_columns = {
        scorer._get_raw_name(name): column
        for scorer in scorers
        for name, column in convert_differing_columns(
            table, scorer._match_input_names(table.frame), scorer.model, scorer.task.input_format, missing_values
        ).items()
    }
    if not raw_columns:
        return table.frame
    return pd.concat([table.frame, build_frame(raw_columns, table.frame.index)], axis="columns")


def _derive_task_model(model: Model, task: Task) -> Model:
    """Return `model`, or for a regression task whose predictions are rates, a derived model of rates."""
    if model.needs_exposure and not task.exposure:
        raise InputError(
            f"the {model.name} was fitted with an exposure or offset; name its column with --exposure, "
            "or supply a function that passes it"
        )
    if task.is_classification:
        return model
    if model.supports_rate_targets and model.task_kind == "binary":
        model = copy.copy(model)
        model.classes, model.task_kind = None, "regression"
    elif task.exposure and task.prediction_format.startswith("count"):
        return ExposureRateModel(model, task.exposure, reads_exposure=task.prediction_format == "count")
    elif task.prediction_format == "offset":
        return model.with_zero_offset() or model
    return model
