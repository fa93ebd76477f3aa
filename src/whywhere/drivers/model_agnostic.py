"""Drivers of any model, by predicting again with each driver set to each of its background values."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from whywhere.drivers.decomposition import DecomposedModel
from whywhere.drivers.effects import EffectArrays, Margins, compute_effects
from whywhere.drivers.feature_groups import DriverLayout
from whywhere.models.adapters.registry import FunctionModel
from whywhere.models.base import Model
from whywhere.models.matrix import MatrixModel
from whywhere.scoring.links import Link
from whywhere.stats.arrays import Array, BoolArray, FloatArray, IndexArray

MAX_BATCH_CELLS = 1 << 22  # passed to the model in one call

type Predictor = Callable[[Any], FloatArray]
# For each driver: its effects column; a mask, by background row and row, of the substitutions that change the row; and
# the model's output for each of those, in row-major order
type Perturbations = Iterator[tuple[int, BoolArray, FloatArray]]


@dataclass(frozen=True, eq=False)
class AttributionPlan:
    """The inputs of an attribution that do not depend on the explained rows."""

    model: Model
    decomposed: DecomposedModel | None
    layout: DriverLayout
    background: pd.DataFrame  # the model's columns; one row, unless they are averaged over
    weights: dict[int, FloatArray]  # by effects column, the weights of as many background rows as that driver has

    @cached_property
    def background_matrices(self) -> list[Any]:
        return self.decomposed.encode(self.background) if self.decomposed else []

    @property
    def max_column_count(self) -> int:
        """The width of the model's widest input, before or after preprocessing."""
        submodels = self.decomposed.submodels if self.decomposed else ()
        return max([self.background.shape[1], *(len(submodel.source_columns or ()) for submodel in submodels)])


def attribute_by_prediction(plan: AttributionPlan, rows: pd.DataFrame, output: int | None) -> EffectArrays:
    """Compute the effects on class `output`; None stands for a single score, or for each row's top class."""
    result = EffectArrays.allocate(len(plan.layout.names), len(rows), np.float64)
    batch_size = max(MAX_BATCH_CELLS // (plan.max_column_count * len(plan.background)), 1)
    for start in range(0, len(rows), batch_size):
        batch = rows.iloc[start : start + batch_size]
        scores = plan.model.predict(batch).reshape(len(batch), -1)
        if plan.decomposed and len(plan.background) > 1:
            chunk = plan.decomposed.compute_effects(predict_margin_deltas(plan, plan.decomposed, batch), output)
        else:  # with one background row, the scale of the average is irrelevant
            chunk = compute_effects(Link.IDENTITY, _average_deltas(plan, scores, _perturb_inputs(plan, batch)), output)
        result.write_chunk(start, chunk)
        result.write_predictions(start, scores)
    return result


def predict_margin_deltas(plan: AttributionPlan, decomposed: DecomposedModel, batch: pd.DataFrame) -> list[Margins]:
    """Return each submodel's margins, with a delta for every effects column."""
    submodels = decomposed.submodels
    if not decomposed.is_columnwise or len(decomposed.tree_estimators) < len(submodels):
        perturbations = _perturb_frame(plan, decomposed.predict_margins, batch)
        stacked = _average_deltas(plan, decomposed.predict_margins(batch), perturbations)
        totals, deltas = np.split(stacked.totals, len(submodels)), np.split(stacked.deltas, len(submodels))
        return list(map(Margins, totals, deltas, strict=True))
    margins = []
    for submodel, matrix, background in zip(submodels, decomposed.encode(batch), plan.background_matrices, strict=True):
        predict = submodel.estimator.predict_margins
        column_drivers = plan.layout.get_driver_indices(submodel.source_columns or ())
        margins.append(
            _average_deltas(plan, predict(matrix), _perturb_matrix(plan, predict, matrix, background, column_drivers))
        )
    return margins


def _average_deltas(plan: AttributionPlan, original: FloatArray, perturbations: Perturbations) -> Margins:
    """Average `original` minus the perturbed outputs over the background. Outputs that are NaN are left out."""
    deltas = np.zeros((original.shape[1], len(plan.layout.names), len(original)))
    for driver, is_changed, outputs in perturbations:
        differences = np.zeros((*is_changed.shape, original.shape[1]))
        with np.errstate(invalid="ignore"):  # a function may return infinities
            differences[is_changed] = original[is_changed.nonzero()[1]] - outputs.reshape(len(outputs), -1)
            is_valid = ~np.isnan(differences)
            total = np.tensordot(plan.weights[driver], np.where(is_valid, differences, 0), 1)
            deltas[:, driver] = (total if is_valid.all() else total / np.tensordot(plan.weights[driver], is_valid, 1)).T
    return Margins(original.T, deltas)


def _perturb_inputs(plan: AttributionPlan, batch: pd.DataFrame) -> Perturbations:
    """Perturb the input of the whole model: its matrix if it has one, which is then encoded only once."""
    if not isinstance(model := plan.model, MatrixModel):
        return _perturb_frame(plan, model.predict, batch)
    matrix, background = (model.cast_matrix(model.encode(frame)) for frame in (batch, plan.background))
    column_drivers = plan.layout.get_driver_indices(model.get_source_columns(batch))
    return _perturb_matrix(plan, model.predict_matrix, matrix, background, column_drivers)


def _perturb_frame(plan: AttributionPlan, predict: Predictor, batch: pd.DataFrame) -> Perturbations:
    """Substitute each driver's background values in the frame `batch`, and predict the rows that change."""
    for driver, columns in plan.layout.driver_columns.items():
        background = {column: plan.background[column].iloc[: len(plan.weights[driver])] for column in columns}
        is_changed = ~np.logical_and.reduce([_match_values(batch[name], values) for name, values in background.items()])
        if not is_changed.any():
            continue
        background_rows, rows = is_changed.nonzero()
        # A function may rely on the index labels and on their uniqueness, so it gets one background row per call.
        keeps_index = isinstance(plan.model, FunctionModel) or len(is_changed) == 1
        outputs = []
        for call in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(background_rows)) + 1 if keeps_index else []):
            perturbed = batch.take(rows[call]) if keeps_index else batch.take(rows).reset_index(drop=True)
            for name, values in background.items():
                perturbed[name] = values.take(background_rows[call]).set_axis(perturbed.index)
            outputs.append(predict(perturbed))
        yield driver, is_changed, np.concatenate(outputs)


def _match_values(column: pd.Series, values: pd.Series) -> BoolArray:
    """Return whether each of `values` equals each row of `column`. Missing values are equal."""
    masks = (column.isna() if pd.isna(value) else column == value for value in values.array)
    return np.array([mask.to_numpy(dtype=bool, na_value=False) for mask in masks])


def _perturb_matrix(
    plan: AttributionPlan, predict: Predictor, matrix: Array, background: Array, column_drivers: IndexArray
) -> Perturbations:
    """Substitute each driver's background values in `matrix`. Drivers share calls, which have a fixed cost."""
    matrix = np.ascontiguousarray(matrix)
    drivers = np.unique(column_drivers).tolist()
    drivers_per_call = max(MAX_BATCH_CELLS // (matrix.size * len(background)), 1)
    for start in range(0, len(drivers), drivers_per_call):
        columns = {
            driver: np.flatnonzero(column_drivers == driver) for driver in drivers[start : start + drivers_per_call]
        }
        masks = [
            _find_changed_rows(matrix[:, indices], background[: len(plan.weights[driver]), indices])
            for driver, indices in columns.items()
        ]
        background_rows, rows = zip(*(mask.nonzero() for mask in masks), strict=True)
        if not len(perturbed := matrix[np.concatenate(rows)]):
            continue
        boundaries = np.cumsum(list(map(len, rows)))[:-1]
        for indices, source_rows, view in zip(
            columns.values(), background_rows, np.split(perturbed, boundaries), strict=True
        ):
            view[:, indices] = background[:, indices][source_rows]
        for driver, mask, outputs in zip(columns, masks, np.split(predict(perturbed), boundaries), strict=True):
            if len(outputs):
                yield driver, mask, outputs


def _find_changed_rows(matrix: Array, background: Array) -> BoolArray:
    """Return whether each row of `background` differs from each row of `matrix`. NaN equals NaN."""
    return ((matrix != background[:, None]) & ~(np.isnan(matrix) & np.isnan(background)[:, None])).any(axis=2)
