"""Evaluation of the champion (`--against`) on the challenger's test rows, and annotation of their comparison."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd

from whywhere import formatting
from whywhere.comparison.results import ChangedSlice, ChangedSlices, Comparison, DriverChange
from whywhere.data.dataset import Dataset
from whywhere.data.sources import Source
from whywhere.data.splitters import Split
from whywhere.display.base import Absent
from whywhere.drivers.explainer import Explainer
from whywhere.errors import InputError, format_names
from whywhere.models.base import Model
from whywhere.models.user_model import load_user_model
from whywhere.name_matching import find_names
from whywhere.scoring.measure_selection import adapt_measure_to_predictions
from whywhere.scoring.rows import ScoredRows
from whywhere.settings import Settings
from whywhere.stats.arrays import Array
from whywhere.stats.sampling import sample_indices

MIN_SHARED_ROW_COUNT = 10  # test rows that both models score
MAX_EXPLAINED_ROW_COUNT = 300  # rows of each slice for which drivers are computed
MAX_DRIVER_CHANGE_COUNT = 3  # for each slice

type PairedRows = tuple[ScoredRows, ScoredRows]  # the same rows, scored by the champion and by the challenger


class Evaluation(Protocol):
    """One model with its data and test rows. The attributes can be lazy, so each is read only when required."""

    @property
    def settings(self) -> Settings: ...
    @property
    def data(self) -> Source: ...
    @property
    def test(self) -> Source | None: ...
    @property
    def dataset(self) -> Dataset: ...
    @property
    def split(self) -> Split: ...
    @property
    def model(self) -> Model | None: ...
    @property
    def test_rows(self) -> ScoredRows: ...
    @property
    def explainer(self) -> Explainer | None: ...
    @property
    def judged_on_training_rows(self) -> bool: ...


def create_champion[Champion: Evaluation](
    challenger: Evaluation, in_memory_model: Any, create_evaluation: Callable[..., Champion]
) -> Champion | None:
    """Return the evaluation of the champion on the data and split of `challenger`, or None if there is no champion.

    `in_memory_model` is the `against` argument if that is an object. `create_evaluation` takes a Study's keywords.
    """
    settings, dataset = challenger.settings, challenger.dataset
    if in_memory_model is None and not settings.against:
        return None
    model = load_user_model(settings.against_file or in_memory_model, challenger.data, settings)
    # The champion can read a column that `--drop` excludes for the challenger.
    required_columns = list(settings.against)
    if model is not None:
        required_columns += map(str, model.features or (settings.drop if model.feature_count is None else ()))
    drop = [name for name in settings.drop if not find_names([name], required_columns)]
    drop += [
        name for name in dataset.roles.predictions if name in dataset.schema.kinds and name not in settings.against
    ]
    overrides = {
        "data": challenger.data,
        "test": challenger.test,
        "model": model,
        "drop": drop,
        "prediction": () if model else settings.against,
        "task": dataset.task.kind,
        "positive": dataset.task.positive,
        **dict.fromkeys(["against", "xgboost", "together", "neutral_value", "scheduler", "threshold"]),
    }
    try:
        champion = create_evaluation(**asdict(settings) | overrides)
        indices = _match_rows(dataset, champion.dataset)
    except InputError as error:
        raise InputError(f"--against takes a model file or a column of predictions: {error}") from None
    if set(champion.dataset.task.classes) != set(dataset.task.classes):
        raise InputError(f"the model in --against has the classes {format_names(champion.dataset.task.classes)}")
    train, test = (side[side >= 0] for side in (indices[challenger.split.train], indices[challenger.split.test]))
    if len(test) < MIN_SHARED_ROW_COUNT:
        raise InputError(
            f"--against has predictions for only {formatting.format_count(len(test), 'test row')}; "
            f"at least {MIN_SHARED_ROW_COUNT} are required"
        )
    champion.split = replace(challenger.split, train=train, test=test, groups=None)  # type: ignore[misc]
    return champion


def _match_rows(challenger: Dataset, champion: Dataset) -> Array:
    """Return the index in `champion` of each row of `challenger`, or -1 if the champion has no prediction for it."""
    challenger_keys, champion_keys = _build_row_keys(challenger), _build_row_keys(champion)
    if challenger_keys.equals(champion_keys):
        return np.arange(len(challenger_keys))
    if not champion_keys.is_unique:
        raise InputError("some predictions are missing and the table's index repeats; call reset_index() on it")
    return champion_keys.get_indexer(challenger_keys)


def _build_row_keys(dataset: Dataset) -> pd.MultiIndex:
    """Return (whether the row is in the second table, its index label) for each row of `dataset`."""
    assert dataset.rows.labels is not None
    is_in_second_table = np.arange(len(dataset.rows)) >= dataset.data_row_count
    return pd.MultiIndex.from_arrays([is_in_second_table, dataset.rows.labels.to_flat_index()])


def pair_test_rows(challenger: Evaluation, champion: Evaluation) -> PairedRows:
    """Return the test rows that both models scored, with the champion's predictions and with the challenger's."""
    rows = challenger.test_rows.take(_match_rows(challenger.dataset, champion.dataset)[challenger.split.test] >= 0)
    champion_rows = champion.test_rows
    predictions = champion_rows.predictions
    task = adapt_measure_to_predictions(rows.task, predictions, challenger.settings)
    if task.is_classification and champion_rows.task.is_classification:
        class_order = [champion_rows.task.classes.index(name) for name in task.classes]
        predictions = task.from_probability_table(champion_rows.task.to_probability_table(predictions)[:, class_order])
        task = replace(task, has_scores=task.has_scores and champion_rows.task.has_scores)
    if champion.model is not None and champion.model.features is not None:
        # A feature that only the champion reads is the most likely to define a slice where the challenger is worse.
        names = [name for name in champion_rows.features if name in champion_rows.inputs and name not in rows.features]
        rows = replace(rows, features=rows.features.join(champion_rows.features[names].set_axis(rows.features.index)))
    return rows.scored(predictions, task), rows.scored(rows.predictions, task)


def compare_paired_rows(pair: PairedRows | Absent, settings: Settings) -> Comparison | Absent:
    """Run `compare` on `pair` with `settings.alpha`. An `Absent` is returned unchanged."""
    from whywhere.comparison.search import compare  # loads numba

    if isinstance(pair, Absent):
        return pair
    champion_rows, rows = pair
    return compare(
        rows.features,
        rows.outcomes,
        champion_rows.predictions,
        rows.predictions,
        weights=rows.weights,
        groups=rows.groups,
        alpha=settings.alpha,
        task=rows.task,
    )


def annotate_comparison(
    comparison: Comparison | Absent, pair: PairedRows | Absent, challenger: Evaluation, champion: Evaluation | None
) -> Comparison | Absent:
    """Add the champion's name, a caveat, both models' metrics and, given both models, the changes in drivers."""
    if isinstance(comparison, Absent) or isinstance(pair, Absent) or champion is None:
        return comparison
    champion_rows, rows = pair
    settings = challenger.settings
    column_name = formatting.shorten(settings.against[0]) if len(settings.against) == 1 else ""
    champion_metrics = champion_rows.metrics()
    is_in_sample, caveat = _check_training_overlap(challenger, champion)
    comparison = replace(
        comparison,
        against=Path(settings.against_file).name if settings.against_file else column_name or "the other model",
        caveat=caveat,
        is_in_sample=is_in_sample,
        metrics={
            key: (champion_metrics[key], value) for key, value in rows.metrics().items() if key in champion_metrics
        },
    )
    # Effects on raw scores have no common unit.
    has_raw_scores = any(evaluation.test_rows.task.has_raw_scores for evaluation in (challenger, champion))
    if has_raw_scores or not ((comparison.worse or comparison.better) and challenger.explainer and champion.explainer):
        return comparison
    # Keep only the feature groups that both explainers have, or a driver would seem to disappear with its name.
    groups = {
        name: columns
        for name, columns in challenger.explainer.groups.items()
        if champion.explainer.groups.get(name) == columns
    }
    models = [
        (replace(champion.explainer, groups=groups), champion.test_rows.inputs),
        (replace(challenger.explainer, groups=groups), rows.inputs),
    ]

    def add_drivers(slices: ChangedSlices) -> ChangedSlices:
        items = (replace(item, drivers=_find_driver_changes(item, rows.features, models)) for item in slices.items)
        return replace(slices, items=tuple(items))

    return replace(comparison, worse=add_drivers(comparison.worse), better=add_drivers(comparison.better))


def _check_training_overlap(challenger: Evaluation, champion: Evaluation) -> tuple[bool, str]:
    """Return whether either model is known to have been trained on the test rows, and a caveat for the reader."""
    is_declared_holdout = challenger.settings.held_out or challenger.test is not None
    fits_whole_table = champion.model is not None and champion.model.training_row_count == len(champion.dataset.rows)
    if challenger.judged_on_training_rows:
        return True, "This model was trained on these rows, which flatters it."
    if champion.judged_on_training_rows or (fits_whole_table and not is_declared_holdout):
        return True, "The other model was trained on these rows, which flatters it."
    subject = "The other" if challenger.split.held_out else "Either"
    caveat = f"{subject} model may have been trained on some of these rows, which would flatter it."
    return False, "" if is_declared_holdout else caveat


def _find_driver_changes(
    item: ChangedSlice, features: pd.DataFrame, models: Sequence[tuple[Explainer, pd.DataFrame]]
) -> tuple[DriverChange, ...]:
    """Return the features whose effects in the slice `item` differ most between the two (explainer, inputs) pairs."""
    indices = np.flatnonzero(item.mask(features))
    indices = indices[sample_indices(len(indices), MAX_EXPLAINED_ROW_COUNT)]
    old, new = (
        explainer.drivers(inputs.iloc[indices], item.label).effects.reset_index(drop=True)
        for explainer, inputs in models
    )
    old, new = old.align(new, axis="columns", fill_value=0)  # a feature that a model does not read has no effect
    changes = (new - old).abs().mean().nlargest(MAX_DRIVER_CHANGE_COUNT)
    return tuple(
        DriverChange(
            str(name),
            (float(old[name].mean()), float(new[name].mean())),
            (float(old[name].abs().mean()), float(new[name].abs().mean())),
        )
        for name in changes.index[changes > changes.max() / 3]
    )
