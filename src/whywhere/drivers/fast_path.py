"""Drivers of tree ensembles and linear models in one pass. A tree kernel is first verified against the model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from whywhere.drivers.decomposition import DecomposedModel
from whywhere.drivers.effects import EffectArrays, Margins, compute_effects
from whywhere.drivers.final_estimator import FinalEstimator, LinearEstimator
from whywhere.drivers.linear import LinearKernel
from whywhere.drivers.model_agnostic import AttributionPlan, predict_margin_deltas
from whywhere.jit import map_in_threads
from whywhere.models.adapters.catboost import CatBoostModel
from whywhere.progress import LOGGER
from whywhere.scoring.links import Link
from whywhere.stats.arrays import FloatArray, IndexArray
from whywhere.stats.sampling import sample_indices
from whywhere.warning_filters import suppress_data_warnings

if TYPE_CHECKING:
    from whywhere.drivers.trees.ensemble import TreeKernel

MAX_ENCODED_CELLS = 1 << 25  # in one batch
MAX_VERIFIED_PREDICTIONS, MIN_VERIFIED_ROW_COUNT = 4096, 4
MAX_EXACT_ROW_COUNT = 4096  # predicting all rows of a large batch with the model would double the cost
MAX_FLOAT64_EFFECTS = 1 << 20  # above this, a linear model's probabilities use float32, whose exp is five times faster
RELATIVE_TOLERANCE = 3e-5  # of the largest prediction; the libraries' own float32 sums are little more accurate

type MarginKernel = LinearKernel | TreeKernel


@dataclass(frozen=True, eq=False)
class FastAttribution:
    plan: AttributionPlan
    decomposed: DecomposedModel
    kernels: Sequence[MarginKernel]  # one per submodel

    @property
    def is_linear(self) -> bool:
        return not self.decomposed.tree_estimators

    @cached_property
    def float32_fraction(self) -> float:
        """The fraction of a prediction that is subject to float32 rounding. An intercept is added in float64."""
        kernel = self.kernels[0]
        if isinstance(kernel, LinearKernel) or self.decomposed.link is not Link.IDENTITY:
            return 1.0
        return kernel.max_leaf_sum / (float(np.abs(kernel.base_margins).max()) + kernel.max_leaf_sum or 1.0)

    def attribute_rows(
        self, rows: pd.DataFrame, output: int | None, total_row_count: int, *, exact_scores: bool
    ) -> EffectArrays:
        """Compute the effects on class `output`. `total_row_count` spans all partitions, so that they share a dtype.

        A tree kernel sums in float32, which can break a random forest's tie at the decision threshold. So the model
        itself predicts the first MAX_EXACT_ROW_COUNT rows, or with `exact_scores` all of them.
        """
        is_large = total_row_count * len(self.kernels[0].drivers) > MAX_FLOAT64_EFFECTS
        is_classifier = self.decomposed.submodels[0].estimator.link in (Link.LOGIT, Link.SOFTMAX)
        dtype = np.float32 if not self.is_linear or (is_large and is_classifier) else np.float64
        result = EffectArrays.allocate(len(self.plan.layout.names), len(rows), dtype)
        column_count = rows.shape[1] if self.is_linear else self.plan.max_column_count  # only trees densify a matrix
        batch_size = max(MAX_ENCODED_CELLS // (column_count * len(self.kernels)), 1)
        for start in range(0, len(rows), batch_size):
            batch = rows.iloc[start : start + batch_size]
            attribute_chunk = partial(self._attribute_chunk, result, self.decomposed.encode(batch), output, start)
            chunk_starts = range(0, len(batch), self.kernels[0].chunk_row_count)
            with suppress_data_warnings:
                if len(chunk_starts) > 1:
                    map_in_threads(attribute_chunk, chunk_starts)
                else:
                    attribute_chunk(0)
            if not self.is_linear and (exact_scores or start == 0):
                exact_rows = batch if exact_scores else batch.iloc[:MAX_EXACT_ROW_COUNT]
                result.write_predictions(start, self.plan.model.predict(exact_rows))
        if self.is_linear and (is_invalid := ~np.isfinite(result.predictions)).any():
            self.plan.model.predict(rows[is_invalid])  # raises the model's own error for these rows
        return result

    def _attribute_chunk(
        self, result: EffectArrays, matrices: Sequence[Any], output: int | None, batch_start: int, start: int
    ) -> None:
        """Write to `result` the effects of the chunk of `matrices` that begins at row `start` of the batch."""
        rows = slice(start, start + self.kernels[0].chunk_row_count)
        margins = [kernel.compute_margins(matrix[rows]) for kernel, matrix in zip(self.kernels, matrices, strict=True)]
        margins = [Margins(item.totals, item.deltas.astype(result.effects.dtype, copy=False)) for item in margins]
        if len(margins) > 1:  # each fold may split on different drivers
            margins = list(map(self._scatter_deltas, self.kernels, margins, strict=True))
        drivers = slice(None) if len(margins) > 1 else self.kernels[0].drivers
        result.write_chunk(batch_start + start, self.decomposed.compute_effects(margins, output), drivers)

    def _scatter_deltas(self, kernel: MarginKernel, margins: Margins) -> Margins:
        """Return the `margins` of `kernel` with a delta for every effects column."""
        output_count, row_count = margins.totals.shape
        deltas = np.zeros((output_count, len(self.plan.layout.names), row_count), margins.deltas.dtype)
        deltas[:, kernel.drivers] = margins.deltas
        return Margins(margins.totals, deltas)

    def matches_model(self, rows: pd.DataFrame) -> bool:
        """Compare each kernel with the model's own predictions, on a sample of `rows` or else of the background."""
        rows = max(rows, self.plan.background, key=len)
        row_count = max(MAX_VERIFIED_PREDICTIONS // sum(map(len, self.plan.weights.values())), MIN_VERIFIED_ROW_COUNT)
        sample = rows.take(sample_indices(len(rows), row_count))
        expected_margins = predict_margin_deltas(self.plan, self.decomposed, sample)
        return all(
            _are_effects_close(
                submodel.estimator.link, self._scatter_deltas(kernel, kernel.compute_margins(matrix)), expected
            )
            for submodel, kernel, matrix, expected in zip(
                self.decomposed.submodels, self.kernels, self.decomposed.encode(sample), expected_margins, strict=True
            )
        )


def build_fast_attribution(plan: AttributionPlan, rows: pd.DataFrame) -> FastAttribution | None:
    """Build a kernel for each submodel. Return None if one is unsupported, or disagrees with the model on `rows`."""
    if plan.decomposed is None or not plan.decomposed.is_columnwise:
        return None
    weights = np.zeros((len(plan.layout.names), len(plan.background)))
    for driver, driver_weights in plan.weights.items():
        weights[driver, : len(driver_weights)] = driver_weights
    kernels = []
    for submodel, background in zip(plan.decomposed.submodels, plan.background_matrices, strict=True):
        column_drivers = plan.layout.get_driver_indices(submodel.source_columns or ())
        if (kernel := _build_kernel(submodel.estimator, column_drivers, background, weights)) is None:
            return None
        kernels.append(kernel)
    attribution = FastAttribution(plan, plan.decomposed, kernels)
    if attribution.is_linear or attribution.matches_model(rows):
        return attribution
    LOGGER.warning(f"The tree kernel does not reproduce this {plan.model.name}, so the slower, general path is taken.")
    return None


def _build_kernel(
    estimator: FinalEstimator, column_drivers: IndexArray, background: Any, weights: FloatArray
) -> MarginKernel | None:
    """Return None for a model that no kernel supports. The tree kernels import numba, so they are imported lazily."""
    if isinstance(estimator, LinearEstimator):
        return LinearKernel(estimator, column_drivers, background, weights)
    model = estimator.model
    if not model.supports_tree_kernel:
        return None
    if isinstance(model, CatBoostModel):
        from whywhere.drivers.trees.oblivious import build_oblivious_kernel

        return build_oblivious_kernel(model.booster, column_drivers, background, weights)
    from whywhere.drivers.trees.ensemble import build_forest_kernel

    assert model.forest is not None
    return build_forest_kernel(model.forest, column_drivers, background, weights, is_float64=model.dtype is np.float64)


def _are_effects_close(link: Link, actual_margins: Margins, expected_margins: Margins) -> bool:
    """Return whether the predictions and effects are equal to within RELATIVE_TOLERANCE."""
    if actual_margins.deltas.shape != expected_margins.deltas.shape:
        return False
    actual, expected = (compute_effects(link, margins, None) for margins in (actual_margins, expected_margins))
    tolerance = RELATIVE_TOLERANCE * max(np.abs(expected.predictions).max(), np.abs(expected.effects).max())
    errors = (actual.predictions - expected.predictions, actual.effects - expected.effects)
    return all((np.abs(error) <= tolerance).all() for error in errors)
