"""Tracing of a table's columns through the pipeline steps that transform each column independently."""

import copy
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from whywhere.models.sklearn_state import get_branches, get_steps

type SourceColumns = list[Hashable] | None  # the table column behind each output column; None if a step mixes columns

COLUMNWISE_TRANSFORMERS = {
    *("SimpleImputer", "MissingIndicator", "OneHotEncoder", "OrdinalEncoder", "TargetEncoder"),
    *("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler", "PowerTransformer", "QuantileTransformer"),
    *("KBinsDiscretizer", "Binarizer", "SplineTransformer"),
}
INDEX_DELIMITER = "\x1f"


def trace_columns(steps: Sequence[Any], sources: SourceColumns) -> SourceColumns:
    """Return the source columns of the output of `steps`, given the `sources` of their input."""
    for step in steps:
        sources = None if sources is None else _trace_step(step, sources)
    return sources


def _trace_step(step: Any, sources: list[Hashable]) -> SourceColumns:
    match type(step).__module__.partition(".")[0], type(step).__name__:
        case "skrub", "TableVectorizer":
            source_by_input = dict(zip(step.feature_names_in_, sources, strict=True))
            return [source_by_input[step.output_to_input_[name]] for name in step.get_feature_names_out()]
        case "skrub", "SquashingScaler":
            return sources
        case "sklearn", "ColumnTransformer":
            return _concatenate_sources(
                [
                    _trace_branch(branch, [sources[index] for index in input_indices], output_count)
                    for branch, input_indices, output_count in get_branches(step)
                    if output_count
                ]
            )
        case "sklearn", "FeatureUnion":
            branches = [branch for _, branch in step.transformer_list if branch != "drop"]
            return _concatenate_sources([trace_columns(get_steps(branch), sources) for branch in branches])
        case "sklearn", "FunctionTransformer" if step.func is None or isinstance(step.func, np.ufunc):
            return sources
        case "sklearn", class_name if class_name in COLUMNWISE_TRANSFORMERS or hasattr(step, "get_support"):
            return _trace_feature_names(step, sources)
    return None


def _trace_branch(branch: Any, sources: list[Hashable], output_count: int) -> SourceColumns:
    """Trace a branch of a ColumnTransformer. With a single source column, any transformer is columnwise."""
    return sources[:1] * output_count if len(set(sources)) == 1 else trace_columns(get_steps(branch), sources)


def _trace_feature_names(step: Any, sources: list[Hashable]) -> SourceColumns:
    """Name each input of `step` by its delimited index, and parse the indices out of `get_feature_names_out`."""
    step = copy.copy(step)
    vars(step).pop("feature_names_in_", None)  # or it rejects other input names
    names = step.get_feature_names_out([f"{INDEX_DELIMITER}{index}{INDEX_DELIMITER}" for index in range(len(sources))])
    has_indices = all(INDEX_DELIMITER in name for name in names)  # a custom feature_name_combiner may drop them
    return [sources[int(name.split(INDEX_DELIMITER)[1])] for name in names] if has_indices else None


def _concatenate_sources(branches: list[SourceColumns]) -> SourceColumns:
    return None if None in branches else [source for sources in branches for source in sources or ()]
