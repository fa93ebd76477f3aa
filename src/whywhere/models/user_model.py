"""Reading of a table for a user's model, which constrains the columns, their format and the task."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from whywhere.cautions import Caution
from whywhere.data.dataset import Dataset, build_dataset, read_tables, with_input_format
from whywhere.data.raw_inputs import INPUT_FORMATS, build_model_inputs, restore_model_levels
from whywhere.data.recoding import recode_features
from whywhere.data.sources import Source
from whywhere.errors import InputError, format_names
from whywhere.io.schema import Table
from whywhere.models.adapters.registry import FunctionModel, as_model
from whywhere.models.base import Model
from whywhere.models.loading import load_model
from whywhere.models.output_inference import compute_sample_errors, infer_model_task, infer_prediction_options
from whywhere.models.scorer import Scorer, make_class_mismatch_error
from whywhere.name_matching import find_names
from whywhere.scoring.class_order import is_significantly_lower, recode_outcomes
from whywhere.scoring.rows import Rows
from whywhere.scoring.task_inference import MAX_INTEGER_CLASSES
from whywhere.settings import Settings

MAX_COMPARED_ROW_COUNT = 5_000  # on which two input formats are tested for equality
MAX_TRIAL_ROW_COUNT = 500  # that are predicted to test whether the model accepts an input format
FORMAT_DESCRIPTIONS = {
    "written": "with dates parsed and the signs taken off numbers, so that 12.5% is 12.5",
    "tidied": "as the report reads it, so that 12.5% is 0.125",
}


def load_user_model(source: Any, data: Source, settings: Settings) -> Model | None:
    """Return the model in `source`, which is a path, a fitted object, a function or None."""
    if isinstance(source, str | Path):
        return load_model(
            source, trust_pickle=settings.trust_pickle, allow_version_mismatch=settings.allow_version_mismatch
        )
    model = None if source is None else copy.copy(as_model(source))  # `read_dataset` modifies it
    if isinstance(model, FunctionModel) and isinstance(data, pd.DataFrame):
        model.column_names = {str(name): name for name in data.columns}  # the reader converts names to strings
    return model


def read_dataset(
    data: Source, settings: Settings, *, test: Source | None = None, model: Model | None = None
) -> Dataset:
    """Read and type a file or DataFrame, select its labelled rows, and infer the task and each column's role.

    `test` is a second table, read like the first. With a `model`, the columns and classes are matched to its own, and
    the prediction options that its file does not store are inferred from the rows and set on it.

    >>> ww.read_dataset(ww.pima(), ww.Settings(target="outcome")).task.kind
    'binary'
    """
    if model is None:
        return recode_features(build_dataset(read_tables(data, test, settings), settings), settings)
    tables = read_tables(data, test, settings, () if model.uses_typed_table else model.features or True)
    excluded = find_names([settings.target, *settings.drop], tables[0].frame.columns)
    model.infer_features(tables[0].frame.drop(columns=list(excluded)))
    tables = [restore_model_levels(table, model) for table in tables] if model.features else tables
    selector = _InputFormatSelector(tables, settings, model, build_dataset(tables, settings, model, "tidied"))
    dataset = selector.select_format(is_file=not isinstance(data, pd.DataFrame))
    task, notices = infer_model_task(
        model, dataset.last_rows, is_positive_fixed=settings.positive is not None, seed=settings.seed
    )
    if task.prediction_format == "count without exposure":  # the exposure becomes an input, to divide the counts by
        exposure_settings = replace(selector.settings, keep=(*settings.keep, str(settings.exposure)))
        dataset = build_dataset(tables, exposure_settings, Scorer.from_model(model, task).model, task.input_format)
    cautions = (*dataset.cautions, *selector.notices, *notices)
    return recode_features(replace(dataset, rows=recode_outcomes(dataset.rows, task), cautions=cautions), settings)


def infer_scorer(model: Model, rows: Rows) -> Scorer:
    """Return a scorer, with its own threshold, for another `model` of `rows`, whose classes are already fixed."""
    model = model.original
    list(infer_prediction_options(model, rows, is_positive_fixed=True))
    task, _ = infer_model_task(model, rows, is_positive_fixed=True)
    if task.classes != rows.task.classes:
        raise make_class_mismatch_error(task.classes, rows.task)
    return Scorer.from_model(model, task)


@dataclass
class _InputFormatSelector:
    """Finds which of `INPUT_FORMATS`, from the rawest to the most processed, `model` was fitted on."""

    tables: list[Table]
    settings: Settings
    model: Model
    dataset: Dataset  # built with `settings`; only the model's inputs depend on the format
    notices: list[Caution] = field(default_factory=list)

    def select_format(self, *, is_file: bool) -> Dataset:
        """Return the dataset in the first format that the model accepts or, for a file, a later one that is better."""
        formats = iter(("tidied",) if self.model.uses_typed_table else INPUT_FORMATS)
        best = self._find_accepted_format(formats)
        accepted = best.task.input_format
        if accepted == "text":
            if not self._find_differing_columns("text", "written"):  # they may differ in later files
                best = replace(best, rows=replace(best.rows, task=replace(best.task, input_format="written")))
        elif not self.model.uses_typed_table and (names := self._find_differing_columns("text", accepted)):
            self.notices.append(
                Caution(
                    "notice",
                    f"The model does not take {format_names(names, 3)} as text.",
                    f"It was given the table {FORMAT_DESCRIPTIONS[accepted]}.",
                )
            )
        compute_errors = cache(
            lambda dataset: compute_sample_errors(
                self.model,
                dataset.last_rows,
                is_positive_fixed=self.settings.positive is not None,
                seed=self.settings.seed,
            )
        )
        for input_format in formats if is_file else ():
            if not (names := self._find_differing_columns(best.task.input_format, input_format)):
                continue
            best_errors = compute_errors(best)
            try:
                candidate = with_input_format(self.dataset, self.tables, self.model, self.settings, input_format)
                errors = compute_errors(candidate)
            except InputError:
                continue
            if is_significantly_lower(errors, best_errors):
                self.notices.append(
                    Caution(
                        "notice",
                        f"The model does not seem to take {format_names(names, 3)} as written.",
                        f"It predicts clearly better from the table {FORMAT_DESCRIPTIONS[input_format]}, "
                        "so that was used.",
                    )
                )
                best = candidate
            elif input_format == "written" and np.array_equal(errors, best_errors):
                best = candidate
        return best

    def _find_accepted_format(self, formats: Iterator[str]) -> Dataset:
        """Consume `formats` until the model accepts one. If it accepts none, raise the error of the first."""
        errors = []
        for input_format in formats:
            try:
                return self._try_format(input_format)
            except InputError as error:
                errors.append(error)
        raise errors[0]

    def _try_format(self, input_format: str) -> Dataset:
        """Return the dataset in `input_format`, after inferring the model's options and any implied settings."""
        dataset = with_input_format(self.dataset, self.tables, self.model, self.settings, input_format)
        self.notices.extend(
            infer_prediction_options(
                self.model, dataset.last_rows, is_positive_fixed=self.settings.positive is not None
            )
        )
        if (settings := self._infer_settings(dataset)) is None:
            return dataset
        self.dataset = build_dataset(self.tables, settings, self.model, "tidied")
        self.settings = settings
        return self._try_format(input_format)

    def _infer_settings(self, dataset: Dataset) -> Settings | None:
        """Predict some rows, and return revised settings if the model needs the exposure or implies another task.

        A prediction function reveals these only through its errors and the shape of its outputs.
        """
        try:
            outputs = self.model.predict(dataset.rows.inputs.iloc[dataset.last_table[:MAX_TRIAL_ROW_COUNT]])
        except InputError as error:
            exposure = dataset.roles.exposure
            if exposure and exposure not in self.settings.keep and exposure in str(error.__cause__):
                return replace(self.settings, keep=(*self.settings.keep, exposure))
            raise
        if self.settings.task or self.model.task_kind or dataset.schema.kinds[dataset.task.target] != "numeric":
            return None
        if outputs.ndim == 1 and len(dataset.task.classes) > 2:  # such as ratings
            return replace(self.settings, task="regression")
        if (
            outputs.ndim > 1
            and not dataset.task.is_classification
            and len(np.unique(dataset.rows.outcomes)) <= min(MAX_INTEGER_CLASSES, outputs.shape[1])
        ):
            return replace(self.settings, task="multiclass")
        return None

    def _find_differing_columns(self, *formats: str) -> list[str]:
        """Return the model's inputs whose values differ between two `formats`, on evenly spaced rows."""
        table = self.tables[-1]
        step = 1 + len(table.frame) // MAX_COMPARED_ROW_COUNT
        sample = replace(table, frame=table.frame.iloc[::step], written=table.written.iloc[::step])
        first, second = (
            build_model_inputs(sample, list(self.dataset.rows.inputs), self.model, input_format)
            for input_format in formats
        )
        return [name for name in first if not first[name].equals(second[name])]


def infer_training_row_count(model: Model | None, rows: Rows) -> int | None:
    """Return the model's training row count; None if it equals `len(rows)`, but the first tree shows other rows."""
    row_count = model.training_row_count if model else None
    if model is None or row_count != len(rows) or (leaves := model.get_first_tree_leaves(rows.inputs)) is None:
        return row_count
    leaf_weights, row_leaves = leaves
    counts = np.bincount(row_leaves.reshape(len(rows), -1)[:, 0].astype(np.intp), minlength=len(leaf_weights))
    distance = np.abs(leaf_weights * len(rows) / leaf_weights.sum() - counts).sum()
    return row_count if distance < np.sqrt(len(rows)) / 4 else None  # an independent sample is over 4 times as far


def describe_training_overlap(model: Model | None, row_count: int) -> str:
    """Return a sentence on why the scores of `model` on `row_count` rows may not be test scores."""
    if model is not None and model.training_row_count == row_count:
        return f"The model was trained on exactly {row_count:,} rows, so these are probably its own training rows."
    return "The model may have been trained on some of these rows."
