"""Construction of a validated `Dataset` from tables and settings."""

import hashlib
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from whywhere.cautions import Caution
from whywhere.data.model_protocol import ModelMetadata
from whywhere.data.name_patterns import COUNT_NAME, matches_name
from whywhere.data.raw_inputs import build_model_inputs
from whywhere.data.roles import Roles, assign_roles
from whywhere.data.row_selection import RowSelection, select_labelled_rows
from whywhere.data.sample_weights import read_weighted_outcomes
from whywhere.data.sources import RawColumns, Source, load_table
from whywhere.errors import InputError, format_names
from whywhere.io.column_types import get_column_kind
from whywhere.io.schema import Schema, Table
from whywhere.name_matching import match_name
from whywhere.scoring.class_order import recode_outcomes
from whywhere.scoring.labels import list_distinct_labels
from whywhere.scoring.predictions import attach_predictions, infer_column_classes
from whywhere.scoring.rows import Rows
from whywhere.scoring.task_inference import (
    add_rare_classes,
    infer_kind_from_predictions,
    infer_task,
    is_fractional_target,
)
from whywhere.scoring.tasks import Regression, Task
from whywhere.settings import Settings
from whywhere.stats.arrays import Array, IndexArray

MIN_DATA_ROW_COUNT = 30
MIN_TEST_TABLE_ROW_COUNT = 10


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """All usable rows: those of the data, followed by those of a separate test table.

    >>> dataset = ww.Study(drop="age").dataset
    >>> len(dataset.rows), dataset.roles.dropped
    (768, {'age': 'left out on request'})
    """

    rows: Rows
    roles: Roles
    context: pd.DataFrame  # the group, time and `by` columns of the same rows
    data_row_count: int  # any further rows are those of the test table
    has_user_model: bool  # a model or its predictions were supplied, so no model is fitted
    predictions: Array | None  # of the last table's rows, if it has prediction columns
    left_out: dict[str, int]  # row count by reason
    notes: tuple[str, ...]  # how the files were read
    schema: Schema
    cautions: tuple[Caution, ...] = ()
    _selected_indices: tuple[IndexArray, ...] = ()  # of the usable rows in each table

    @property
    def task(self) -> Task:
        """The prediction task."""
        return self.rows.task

    @property
    def last_table(self) -> Array:
        """The indices of the test table's rows, or of all rows if there is one table."""
        return np.arange(self.data_row_count % len(self.rows), len(self.rows))

    @property
    def last_rows(self) -> Rows:
        """The rows at `last_table`."""
        return self.rows if self.data_row_count == len(self.rows) else self.rows.take(self.last_table)

    def predictions_at(self, positions: Array) -> Array:
        """Return the saved predictions of the rows at `positions`, which must be in the last table."""
        assert self.predictions is not None
        if positions.min() < (offset := self.last_table[0]):
            raise InputError("only the test table has predictions, so only its rows can be test rows")
        return self.predictions[positions - offset]

    def digest(self) -> str:
        """Return the SHA-256 hash of the features and outcomes."""
        row_hashes = pd.util.hash_pandas_object(self.rows.features, index=False).to_numpy()
        return hashlib.sha256(row_hashes.tobytes() + self.rows.outcomes.tobytes()).hexdigest()


def read_tables(data: Source, test: Source | None, settings: Settings, raw_columns: RawColumns = ()) -> list[Table]:
    """Read `data`, and then `test`, if there is one, with the same schema."""
    if not settings.target:
        raise InputError("name the column to predict with --target")
    table = load_table(data, settings, raw_columns=raw_columns)
    return [table] if test is None else [table, load_table(test, settings, table.schema, raw_columns)]


def build_dataset(
    tables: list[Table], settings: Settings, model: ModelMetadata | None = None, input_format: str = "written"
) -> Dataset:
    """Select the usable rows of `tables`, assign the roles and infer the task. `model` takes `input_format`."""
    target = match_name(settings.target, tables[0].frame.columns)
    prediction_names = tuple(match_name(name, tables[-1].frame.columns) for name in settings.prediction)
    if target in prediction_names:
        raise InputError(f"{target!r} cannot be both the target and the prediction")
    selections = [
        _select_usable_rows(table, settings, target, prediction_names if table is tables[-1] else (), index > 0)
        for index, table in enumerate(tables)
    ]
    frames = [selection.frame for selection in selections]
    roles = assign_roles(frames[0], settings, target, prediction_names, model)
    if absent := [name for name in roles.features if name not in frames[-1].columns]:
        raise InputError(f"the test table lacks {format_names(absent)}; add it, or leave it out with --drop")

    prediction_columns = frames[-1][list(prediction_names)]
    if model:
        task = _infer_model_task(frames[0][target], settings, model)
    else:
        task = _infer_data_task(frames[0][target], frames[-1][target], prediction_columns, settings)
    task = replace(task, exposure=roles.exposure)
    arrays = [read_weighted_outcomes(frame, task, settings) for frame in frames]
    rows = Rows(
        task,
        _concatenate_features([frame[list(roles.features)] for frame in frames]),
        **{name: np.concatenate([table_arrays[name] for table_arrays in arrays]) for name in arrays[0]},
        ids=pd.concat([get_row_ids(frame, settings.id) for frame in frames], ignore_index=True),
        labels=frames[0].index.append([frame.index for frame in frames[1:]]),
    )
    context_names = [name for name in (roles.group, roles.time, *roles.by) if name]
    results: list[Table | RowSelection] = [*tables, *selections]
    dataset = Dataset(
        rows=rows,
        roles=roles,
        context=pd.concat([frame[frame.columns.intersection(context_names)] for frame in frames], ignore_index=True),
        data_row_count=len(frames[0]),
        has_user_model=model is not None or bool(prediction_names),
        predictions=None,
        left_out=dict(sum((Counter(result.left_out) for result in results), Counter[str]())),
        notes=(*tables[0].notes, *(f"Test table: {note}" for table in tables[1:] for note in table.notes)),
        schema=tables[0].schema,
        cautions=tuple(caution for result in results for caution in result.cautions),
        _selected_indices=tuple(selection.positions for selection in selections),
    )
    if model:
        dataset = with_input_format(dataset, tables, model, settings, input_format)
    if not prediction_names:
        return dataset
    scored, notices = attach_predictions(
        dataset.last_rows, prediction_columns, is_positive_explicit=settings.positive is not None
    )
    rows = recode_outcomes(dataset.rows, scored.task)
    return replace(dataset, rows=rows, predictions=scored.predictions, cautions=(*dataset.cautions, *notices))


def with_input_format(
    dataset: Dataset, tables: list[Table], model: ModelMetadata, settings: Settings, input_format: str
) -> Dataset:
    """Return `dataset`, which was built from `tables`, with the inputs of `model` in `input_format`."""
    frames = []
    for table, indices in zip(tables, dataset._selected_indices, strict=True):
        names = [name for name in dataset.roles.inputs if name in table.frame]
        frame = build_model_inputs(table, names, model, input_format, settings.missing)
        frames.append(frame if len(frame) == len(indices) else frame.iloc[indices])
    categorical_dtypes = {name: "category" for name, dtype in frames[0].dtypes.items() if dtype == "category"}
    inputs = pd.concat(frames, ignore_index=True).astype(categorical_dtypes)
    task = replace(dataset.task, input_format=input_format)
    return replace(dataset, rows=replace(dataset.rows, task=task, as_given=inputs))


def get_row_ids(frame: pd.DataFrame, id_column: str | None) -> pd.Series:
    """Return `id_column` of `frame`, or the index if it is None."""
    if id_column is None:
        return pd.Series(frame.index.to_flat_index(), name="row")
    return frame[match_name(id_column, frame.columns)]


def _select_usable_rows(
    table: Table, settings: Settings, target: str, prediction_names: tuple[str, ...], is_test_table: bool
) -> RowSelection:
    """Select the labelled rows. Raise InputError if the target is censored, or if too few rows remain."""
    if token := table.censoring_tokens.get(target):
        raise InputError(
            f"the target {target!r} holds {token!r}, which may be a censored value; dropping those rows would truncate "
            f"the target, so write the limit (as in <0.5), or name it in --missing as “{target}={token}”"
        )
    selection = select_labelled_rows(table.frame, settings, target, prediction_names)
    min_row_count = MIN_TEST_TABLE_ROW_COUNT if is_test_table else MIN_DATA_ROW_COUNT
    if len(selection.frame) < min_row_count:
        exclusions = "".join(f" ({row_count:,} {reason})" for reason, row_count in selection.left_out.items())
        raise InputError(
            f"too few rows: the {'test table' if is_test_table else 'data'} has {len(selection.frame)} usable of "
            f"{len(table.frame):,}{exclusions}, and at least {min_row_count} are needed"
        )
    return selection


def _has_regression_option(labels: pd.Series, settings: Settings) -> bool:
    """Return whether the target is numeric and `settings` has an option that applies only to regression."""
    return get_column_kind(labels) == "numeric" and bool(
        settings.exposure or settings.quantile or settings.measure in Regression.measure_names
    )


def _infer_data_task(labels: pd.Series, test_labels: pd.Series, predictions: pd.DataFrame, settings: Settings) -> Task:
    """Infer the task without a model. `predictions` has the prediction columns, if there are any."""
    column_count = predictions.shape[1]
    classes = infer_column_classes(list_distinct_labels(labels), predictions) if column_count > 2 else None
    is_count = get_column_kind(labels) == "numeric" and matches_name(labels.name, COUNT_NAME) and labels.nunique() > 2
    kind: str | None = None
    if _has_regression_option(labels, settings) or (is_count and not column_count and settings.positive is None):
        kind = "regression"
    elif column_count:
        kind = "multiclass" if classes else infer_kind_from_predictions(labels, predictions)
    task = infer_task(labels, kind=settings.task or kind, positive=settings.positive, model_classes=classes)
    if not task.is_classification:
        return task
    task = add_rare_classes(task, test_labels)
    return add_rare_classes(task, predictions.iloc[:, 0]) if column_count == 1 else task


def _infer_model_task(labels: pd.Series, settings: Settings, model: ModelMetadata) -> Task:
    """Infer the task from what `model` declares. Raise InputError if `settings.task` contradicts it."""
    default_kind = "regression" if _has_regression_option(labels, settings) else None
    kind = model.task_kind
    if kind == "binary" and model.supports_rate_targets and is_fractional_target(labels):
        kind = "regression"
    elif kind == "regression" and labels.nunique() == 2 and not default_kind and model.objective.measure != "poisson":
        # Objectives such as reg:logistic predict probabilities.
        is_indicator = get_column_kind(labels) != "numeric" or labels.isin((0, 1)).all()
        kind = settings.task or ("binary" if is_indicator else kind)
    if kind and settings.task and (kind == "regression") != (settings.task == "regression"):
        raise InputError(f"--task is {settings.task}, but the model's task is {kind}")
    return infer_task(
        labels,
        kind=settings.task or kind or default_kind,
        positive=settings.positive,
        model_classes=model.classes or model.ranked_classes or None,
        prefer_minority=model.has_raw_scores and not model.ranked_classes,  # an anomaly detector
    )


def _concatenate_features(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate `frames`, and restore the categoricals that pandas converts to text because their levels differ."""
    frame = pd.concat(frames, ignore_index=True)
    names = [name for name in frame if get_column_kind(frame[name]) == "categorical" and frame[name].dtype != bool]
    return frame.astype(dict.fromkeys(names, "category"))
