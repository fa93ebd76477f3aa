"""Comparison of each row's top driver with the top feature by the model library's TreeSHAP."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from whywhere.display.base import Absent, Displayed
from whywhere.display.html import render_fragment
from whywhere.drivers.decomposition import DecomposedModel, decompose_model
from whywhere.drivers.feature_groups import build_driver_layout
from whywhere.drivers.final_estimator import TreeEstimator
from whywhere.drivers.results import Drivers
from whywhere.models.adapters.registry import as_model
from whywhere.models.adapters.xgboost import XGBoostModel
from whywhere.models.base import Model
from whywhere.stats.arrays import IndexArray
from whywhere.stats.sampling import sample_indices

MIN_CROSS_CHECK_ROW_COUNT, MAX_CROSS_CHECK_ROW_COUNT = 100, 500
MAX_PROBE_ROW_COUNT = 16
MAX_PREDICTION_NANOSECONDS = 3e6  # for the sampled rows; TreeSHAP takes several hundred times as long


@dataclass(frozen=True, eq=False)
class CrossCheck(Displayed):
    """The agreement between the top drivers and TreeSHAP's. The methods estimate different quantities, and may differ.

    >>> ww.Study().cross_check.agreement > 0.5
    True
    """

    agreement: float  # the fraction of `rows` with the same top driver, by absolute effect
    rows: int  # the number of rows that have a driver
    differs: pd.Series
    other: pd.Series  # TreeSHAP's top driver

    def to_frame(self) -> pd.DataFrame:
        """Return for each row whether the top drivers differ, and TreeSHAP's top driver."""
        return pd.concat([self.differs, self.other], axis="columns")

    def _repr_html_(self) -> str:
        return render_fragment("drivers/templates/crosscheck.html", result=self)


def cross_check(model: Any, drivers: Drivers) -> CrossCheck | None:
    """Compare every row of `drivers` with TreeSHAP, for XGBoost, LightGBM or CatBoost, alone or in a pipeline.

    Return None if no row has a driver, or the model has no SHAP values by column.

    >>> study = ww.Study()
    >>> ww.cross_check(study.model, study.drivers).agreement > 0.5
    True
    """
    if (shap := compute_tree_shap(model, drivers)) is None:
        return None
    indices, shap_indices = _find_top_drivers(drivers), _find_top_drivers(shap)
    if not (row_count := int((indices >= 0).sum())):
        return None
    differs = pd.Series((shap_indices != indices) & (indices >= 0), index=drivers.values.index, name="differs")
    shap_names = drivers.ranked.names_at(shap_indices).set_axis(differs.index).rename("other")
    return CrossCheck((row_count - int(differs.sum())) / row_count, row_count, differs, shap_names)


def compute_tree_shap(model: Any, drivers: Drivers) -> Drivers | None:
    """Return `drivers` with SHAP values, summed within each driver, as the effects; or None if the model has none."""
    model = as_model(model)
    inputs = model.select_columns(drivers.values)
    if (decomposed := _decompose_on_first_rows(model, inputs)) is None:
        return None
    layout = build_driver_layout(
        drivers.values.columns, list(inputs.columns), groups=drivers.groups, one_hot=drivers.one_hot
    )
    classes = [drivers.for_class] * len(inputs) if drivers.explained is None else drivers.explained
    outputs = pd.Index(model.classes or ()).get_indexer(pd.Index(classes))
    if drivers.task and drivers.explained is not None and (outputs < 0).any():  # a study has renamed the classes
        outputs = np.abs(model.predict(inputs) - drivers.predictions.to_numpy()[:, None]).argmin(axis=1)
    sums = np.zeros((len(layout.names), len(inputs)))
    for submodel, data in zip(decomposed.submodels, decomposed.preprocess(inputs), strict=True):
        if (
            not isinstance(submodel.estimator, TreeEstimator)
            or submodel.source_columns is None
            or (shap := submodel.estimator.compute_tree_shap(data)) is None
        ):
            return None
        column_values = shap[np.arange(len(inputs)), outputs] if shap.shape[1] > 1 else shap[:, 0]
        np.add.at(sums, layout.get_driver_indices(submodel.source_columns), column_values.T)
    layout.move_to_hot_columns(sums, drivers.values, drivers.neutral)
    return replace(drivers, effects=pd.DataFrame(sums.T, inputs.index, layout.names), smallest=0.0)


def run_sampled_cross_check(model: Any, drivers: Drivers, seed: int) -> CrossCheck | Absent:
    """Run `cross_check` on a sample of rows, which is smaller for a large model, on which TreeSHAP is slow."""
    row_count = MAX_CROSS_CHECK_ROW_COUNT
    decomposed = _decompose_on_first_rows(model, model.select_columns(drivers.values))
    if decomposed and (estimators := decomposed.tree_estimators):
        if isinstance(first_model := estimators[0].model, XGBoostModel):
            max_row_count = first_model.max_shap_row_count
        else:
            max_row_count = int(MAX_PREDICTION_NANOSECONDS / max(first_model.prediction_nanoseconds, 1))
        row_count = min(row_count, max(max_row_count // len(estimators), MIN_CROSS_CHECK_ROW_COUNT))
    return cross_check(model, drivers.take(sample_indices(len(drivers.effects), row_count, seed))) or Absent(
        "The cross-check against TreeSHAP needs rows that have a driver, and XGBoost, LightGBM or CatBoost trees, "
        "alone or behind steps that treat each column by itself."
    )


def _decompose_on_first_rows(model: Model, inputs: pd.DataFrame) -> DecomposedModel | None:
    return decompose_model(model, inputs.head(MAX_PROBE_ROW_COUNT)) if len(inputs) else None


def _find_top_drivers(drivers: Drivers) -> IndexArray:
    """Return each row's driver with the largest absolute effect, or -1 if that does not exceed the row's floor."""
    magnitudes = np.abs(drivers.ranked.effects.to_numpy())
    return np.where(magnitudes.max(axis=1) > drivers.floors, magnitudes.argmax(axis=1), -1)
