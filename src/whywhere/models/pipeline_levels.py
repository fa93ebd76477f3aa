"""Tracing of a pipeline's input columns to the steps that know their category levels."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from whywhere.errors import InputError
from whywhere.io.levels import Levels
from whywhere.models.adapters.sklearn import get_native_specs
from whywhere.models.base import Model
from whywhere.models.categorical_spec import CategoricalSpec
from whywhere.models.sklearn_state import get_branches, get_steps

# The attribute that identifies each kind of meta-estimator, with the function that lists its fitted estimators
INNER_ESTIMATOR_READERS: dict[str, Callable[[Any], list[Any]]] = {
    "calibrated_classifiers_": lambda step: [calibrated.estimator for calibrated in step.calibrated_classifiers_],
    "named_estimators_": lambda step: list(step.estimators_),
    "transformer_list": lambda step: [transformer for _, transformer in step.transformer_list],
    "best_estimator_": lambda step: [step.best_estimator_],
    "regressor_": lambda step: [step.regressor_],
    "estimator_": lambda step: [step.estimator_],
}


def find_categorical_specs(estimator: Any, wrap_step: Callable[[Any], Model | None]) -> dict[int, CategoricalSpec]:
    """Return the spec of each categorical input of `estimator`, by index. `wrap_step` adapts another library's step."""
    tracer = _ColumnTracer(wrap_step)
    tracer.trace(estimator, list(range(getattr(estimator, "n_features_in_", 0))))
    specs = {index: spec for index, spec in tracer.specs.items() if spec.levels.values and not spec.levels.is_partial}
    for index in specs.keys() & tracer.sentinels.keys():
        specs[index] = replace(specs[index], levels=specs[index].levels.with_level(tracer.sentinels[index]))
    return specs


@dataclass
class _ColumnTracer:
    """Follows columns only through steps that leave their levels unchanged: after any other, nothing is known."""

    wrap_step: Callable[[Any], Model | None]
    specs: dict[int, CategoricalSpec] = field(default_factory=dict)  # by input index, from the first step that has one
    sentinels: dict[int, Any] = field(default_factory=dict)  # what an imputer takes as missing; no later step sees it

    def trace(self, estimator: Any, sources: list[int | None]) -> list[int | None]:
        """Record what each step of `estimator` expects, and return the `sources` of its output columns.

        `sources` has, for each column that reaches `estimator`, the index of the input that it still equals, or None.
        """
        for step in get_steps(estimator):
            if not sources or getattr(step, "n_features_in_", None) != len(sources):
                return []
            for index, spec in self._get_step_specs(step).items():
                if (source := sources[index]) is not None:
                    self.specs.setdefault(source, spec)
            is_imputer = type(step).__name__ == "SimpleImputer"
            if is_imputer and not pd.isna(step.missing_values):
                self.sentinels.update((source, step.missing_values) for source in sources if source is not None)
            for inner_estimator in _get_inner_estimators(step):
                self.trace(inner_estimator, sources)
            if branches := get_branches(step):
                sources = [source for branch in branches for source in self._trace_branch(sources, *branch)]
            elif not is_imputer and not (type(step).__name__ == "FunctionTransformer" and step.func is None):
                return []
        return sources

    def _trace_branch(
        self, sources: list[int | None], branch: Any, input_indexes: list[int], output_count: int
    ) -> list[int | None]:
        outputs = self.trace(branch, [sources[index] for index in input_indexes])
        return outputs if len(outputs) == output_count else [None] * output_count

    def _get_step_specs(self, step: Any) -> dict[int, CategoricalSpec]:
        """Return the specs that an encoder or a tree model stores, by index among its own inputs."""
        if hasattr(step, "categories_"):
            return {
                index: CategoricalSpec(Levels(levels), handles_unseen=getattr(step, "handle_unknown", None) != "error")
                for index, levels in enumerate(step.categories_)
            }
        if (model := self.wrap_step(step)) is None:
            return get_native_specs(step)
        empty_frame = pd.DataFrame(np.empty((0, model.feature_count or 0)), columns=model.features)
        try:
            return {
                index: CategoricalSpec(levels, needs_category_dtype=True)
                for index, levels in model.get_levels_by_index(empty_frame).items()
            }
        except InputError:  # without data, it cannot tell which columns the levels belong to
            return {}


def _get_inner_estimators(step: Any) -> list[Any]:
    """Return the fitted estimators to which a meta-estimator passes its input unchanged."""
    if type(step).__name__ == "FrozenEstimator":  # which forwards the attributes of its estimator
        return [step.estimator]
    return [
        estimator
        for attribute, list_estimators in INNER_ESTIMATOR_READERS.items()
        if hasattr(step, attribute)
        for estimator in list_estimators(step)
    ]
