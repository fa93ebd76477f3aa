"""The public `attribute` function, and the prepared attribution that it shares with `Explainer`."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from whywhere.drivers.decomposition import decompose_model
from whywhere.drivers.effects import find_top_class
from whywhere.drivers.fast_path import FastAttribution, build_fast_attribution
from whywhere.drivers.feature_groups import DriverLayout, build_driver_layout, validate_groups
from whywhere.drivers.model_agnostic import AttributionPlan, attribute_by_prediction
from whywhere.drivers.neutral import NeutralValues
from whywhere.drivers.one_hot import find_one_hot
from whywhere.drivers.partitioned import explain_partitions, load_first_rows
from whywhere.drivers.reference import ReferenceData
from whywhere.drivers.results import FLOAT32_RESOLUTION, FLOAT64_RESOLUTION, AttributionMethod, Drivers
from whywhere.errors import InputError, format_names
from whywhere.io.column_types import to_float_array
from whywhere.io.frame_conversion import to_unique_frame
from whywhere.io.levels import UNSEEN_CODE, Levels
from whywhere.io.partitions import is_dask
from whywhere.models.adapters.registry import FunctionModel, as_model
from whywhere.models.base import Model
from whywhere.stats.arrays import Array, FloatArray

NeutralArgument = Literal["average", "mean", "median"] | Mapping[Any, Any]
GroupsArgument = Mapping[Any, Sequence[Any]]


def attribute(
    model: Any,
    rows: Any,
    *,
    reference: Any = None,
    weights: Any = None,
    neutral: NeutralArgument = "average",
    groups: GroupsArgument | Literal["auto"] | None = None,
    for_class: Any = None,
    one_hot: GroupsArgument | None = None,
    method: Literal["auto", "kernel", "general"] = "auto",
) -> Drivers:
    """Compute each feature's effect on each row: its prediction, minus its prediction with that feature neutralised.

    model: XGBoost, LightGBM, CatBoost, any scikit-learn estimator or pipeline, or a function of a DataFrame.
    rows: a frame or array. With a Dask frame the result is lazy.
    reference, weights: the training rows, from which the neutral values are estimated, and their sample weights.
    neutral: "average" over the reference's values, or one value: the "mean", the "median", or values by column.
        An earlier `Drivers.neutral`, or values for every column, need no reference.
    groups: columns to neutralise together, by name, or "auto" for correlated ones. A group is one effects column.
    for_class: the class whose probability is explained: by default the second of two, or each row's most probable.
    one_hot: the one-hot blocks, as in `Drivers.one_hot`; `{}` turns their detection off.
    method: "auto" and "kernel" use a tree kernel or closed form if one supports the model; "general" always predicts.

    >>> table = ww.pima()[["glucose", "age"]]
    >>> ww.attribute(lambda rows: rows["glucose"] / 200, table.head(1), reference=table).top(1).loc[0, "pos_1"]
    'glucose'
    """
    if method not in ("auto", "kernel", "general"):
        raise InputError(f"method must be 'auto', 'kernel' or 'general', got {method!r}")
    model = as_model(model)
    frame = to_unique_frame(rows, "rows", names=model.features or getattr(reference, "columns", None))
    if isinstance(rows, pd.DataFrame) and not rows.columns.is_unique:
        model.match_columns(rows)  # raises if the model reads a repeated name
        if isinstance(model, FunctionModel):  # `frame` has numbered names, but a function must get the caller's
            model = FunctionModel(partial(_predict_with_names, model, rows.columns))
    sample = load_first_rows(frame)
    inputs = model.select_columns(sample)
    if reference is not None:
        reference = ReferenceData.from_table(model, reference, weights, inputs, frame.columns)
    elif weights is not None or isinstance(groups, str):
        raise InputError("weights= and groups='auto' require the training rows; pass those as reference=")
    layout, values = resolve_drivers(
        list(inputs.columns), frame.columns, reference, neutral, groups=groups, one_hot=one_hot
    )
    attribution = Attribution.prepare(model, layout, values, inputs, use_kernel=method != "general")
    return attribution.explain(frame, sample, for_class)


def resolve_drivers(
    model_columns: list[Hashable],
    columns: pd.Index,
    reference: ReferenceData | None,
    neutral: NeutralArgument,
    *,
    groups: GroupsArgument | str | None,
    one_hot: GroupsArgument | None = None,
    fixed_values: Mapping[Hashable, Any] | None = None,
) -> tuple[DriverLayout, NeutralValues]:
    """Determine which `model_columns` are neutralised together, and to what. `fixed_values` override `neutral`."""
    if isinstance(neutral, Mapping | pd.Series):
        strategy, values = "mean", dict(neutral.items())
    elif isinstance(neutral, str) and neutral in ("average", "mean", "median"):
        strategy, values = neutral, {}
    else:
        raise InputError(
            f"neutral must be 'average', 'mean', 'median' or a mapping from column to value, got {neutral!r:.60}"
        )
    values |= fixed_values or {}
    if reference and one_hot is None:
        blocks = find_one_hot(reference.rows, include_categorical=strategy == "average")
    else:
        blocks = validate_groups(one_hot or {}, columns, "one_hot")
    groups = validate_groups(
        reference.find_groups(blocks) if reference and groups == "auto" else groups or {}, columns, "groups"
    )
    layout = build_driver_layout(columns, model_columns, groups=groups, one_hot=blocks)
    if not (unresolved := [column for column in model_columns if column not in values]):
        backgrounds = neutral.backgrounds if isinstance(neutral, NeutralValues) else ()
        return layout, NeutralValues({column: values[column] for column in model_columns}, backgrounds)
    if unknown := [column for column in values if column not in columns]:
        raise InputError(
            f"a neutral value is given for {format_names(unknown)}, but the columns are {format_names(columns)}"
        )
    if reference is None:
        raise InputError(
            f"there is no neutral value for {format_names(unresolved)}; pass the training rows as reference="
        )
    return layout, reference.compute_neutral_values(strategy, values, blocks, layout)


@dataclass(frozen=True, eq=False)
class Attribution:
    """A model and its neutral values, prepared once for any number of frames with the same columns."""

    plan: AttributionPlan
    fast_path: FastAttribution | None
    neutral: NeutralValues
    neutral_scores: FloatArray  # of the typical row, by output
    classes: tuple[Any, ...]

    @classmethod
    def prepare(
        cls,
        model: Model,
        layout: DriverLayout,
        neutral: NeutralValues,
        inputs: pd.DataFrame,
        *,
        use_kernel: bool = True,
    ) -> Self:
        """Decompose `model` and build its kernel, which is verified on `inputs`, the model's columns of some rows."""
        neutral, background = drop_refused_missing_values(model, neutral, inputs)
        neutral_scores = model.predict(_build_typical_row(neutral, background)).reshape(-1)
        classes = model.classes or (tuple(range(len(neutral_scores))) if len(neutral_scores) > 1 else ())
        weights = {driver: neutral.get_weights(columns) for driver, columns in layout.driver_columns.items()}
        plan = AttributionPlan(model, decompose_model(model, background), layout, background, weights)
        return cls(plan, build_fast_attribution(plan, inputs) if use_kernel else None, neutral, neutral_scores, classes)

    @property
    def method(self) -> AttributionMethod:
        if self.fast_path:
            return "closed form" if self.fast_path.is_linear else "tree kernel"
        return "one prediction per neutral value" if self.neutral.backgrounds else "one prediction per feature"

    def explain(self, frame: Any, sample: pd.DataFrame, for_class: Any, *, exact_scores: bool = False) -> Drivers:
        """Compute the drivers of a pandas or Dask `frame`, of which `sample` is the result of `load_first_rows`.

        exact_scores: see `FastAttribution.attribute_rows`.
        """
        total_row_count = len(sample) * (frame.npartitions if is_dask(frame) else 1)
        explain_rows = partial(self._explain_rows, self._find_output(for_class), total_row_count, exact_scores)
        return explain_partitions(explain_rows, frame, sample) if is_dask(frame) else explain_rows(frame)

    def _find_output(self, for_class: Any) -> int | None:
        """Return the index of `for_class`. None stands for a single score, or for each row's top class."""
        if for_class is None:
            return 1 if len(self.classes) == 2 else None
        if not self.classes:
            raise InputError(f"for_class={for_class!r} needs a classifier, but this model gives one score a row")
        if (index := Levels(self.classes).find_code(for_class)) == UNSEEN_CODE:
            raise InputError(f"the model has no class {for_class!r}; its classes are {format_names(self.classes)}")
        return index

    def _explain_rows(
        self, output: int | None, total_row_count: int, exact_scores: bool, rows: pd.DataFrame
    ) -> Drivers:
        inputs = self.plan.model.select_columns(rows)
        if self.fast_path:
            result = self.fast_path.attribute_rows(inputs, output, total_row_count, exact_scores=exact_scores)
        else:  # the neutral values are written into these rows, so they must have their dtypes
            result = attribute_by_prediction(
                replace(self.plan, background=self.neutral.to_frame(inputs)), inputs, output
            )
        self.plan.layout.move_to_hot_columns(result.effects, rows, self.neutral)
        resolution = FLOAT64_RESOLUTION
        if result.effects.dtype == np.float32 or has_float32_precision(result.predictions):
            resolution = FLOAT32_RESOLUTION * (self.fast_path.float32_fraction if self.fast_path else 1)
        neutral_output = find_top_class(self.neutral_scores[:, None])[0] if output is None else output
        return Drivers(
            effects=pd.DataFrame(result.effects.T, index=rows.index, columns=self.plan.layout.names, copy=False),
            predictions=pd.Series(result.predictions, index=rows.index, name="prediction", copy=False),
            values=rows.copy(deep=False),
            neutral=self.neutral,
            one_hot=self.plan.layout.one_hot,
            neutral_score=float(self.neutral_scores[neutral_output]),
            explained=pd.Series(pd.Index(self.classes).take(result.outputs), index=rows.index, name="explained")
            if len(self.classes) > 2
            else None,
            method=self.method,
            groups=self.plan.layout.groups,
            for_class=None if output is None else self.classes[output],
            resolution=resolution,
        )


def drop_refused_missing_values(
    model: Model, neutral: NeutralValues, inputs: pd.DataFrame
) -> tuple[NeutralValues, pd.DataFrame]:
    """Return `neutral` and its rows in the dtypes of `inputs`, without missing values if `model` rejects those."""
    background = neutral.to_frame(inputs)
    try:
        if neutral.backgrounds and background.isna().any(axis=None):
            model.predict(background)
    except InputError:
        neutral = NeutralValues(neutral, [sample.drop_missing() for sample in neutral.backgrounds])
        return neutral, neutral.to_frame(inputs)
    return neutral, background


def has_float32_precision(predictions: Array) -> bool:
    """Return whether all `predictions` are exact in float32. Integers alone are no evidence, and give False."""
    with np.errstate(over="ignore"):
        return bool(
            (predictions.astype(np.float32) == predictions).all() and (predictions != predictions.round()).any()
        )


def _build_typical_row(neutral: NeutralValues, background: pd.DataFrame) -> pd.DataFrame:
    """Return one row of neutral values. An integer column may hold codes, so it takes its value nearest to the mean."""
    nearest_values = {
        name: background[name].iloc[
            np.nan_to_num(abs(to_float_array(background[name]) - neutral[name]), nan=np.inf).argmin()
        ]
        for name, dtype in background.dtypes.items()
        if dtype.kind in "iu" and name in neutral.background_by_column
    }
    return NeutralValues(neutral | nearest_values).to_frame(background) if neutral.backgrounds else background


def _predict_with_names(model: Model, names: pd.Index, frame: pd.DataFrame) -> FloatArray:
    return model.predict(frame.set_axis(names, axis="columns"))
