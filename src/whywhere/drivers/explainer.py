"""A study's model together with its neutral values, which explains any rows and is saved in scoring.json."""

import re
from collections.abc import Collection, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from whywhere.data.privacy import REDACTED_LEVEL, pool_sensitive_levels
from whywhere.drivers.attribution import Attribution, resolve_drivers
from whywhere.drivers.background import MAX_BACKGROUND_SIZE, BackgroundSample
from whywhere.drivers.feature_groups import restrict_groups
from whywhere.drivers.neutral import NeutralValues
from whywhere.drivers.partitioned import load_first_rows
from whywhere.drivers.reference import ReferenceData
from whywhere.drivers.results import Drivers
from whywhere.errors import InputError, format_names
from whywhere.io.column_types import get_column_kind
from whywhere.io.frame_conversion import to_unique_frame
from whywhere.io.levels import Levels
from whywhere.models.base import Model, to_python_scalar
from whywhere.models.scorer import Scorer
from whywhere.name_matching import match_name
from whywhere.settings import Settings
from whywhere.stats.arrays import FloatArray
from whywhere.stats.sampling import sample_indices

MAX_CLASS_EFFECT_ROW_COUNT = 5_000
MAX_SCORE_SAMPLE_SIZE = 2_000  # rows on which the standard deviation of the scores is estimated
MIN_EFFECT_FRACTION = 0.01  # of the standard deviation of the training rows' scores


@dataclass(frozen=True, eq=False)
class ClassEffects:
    """The effects on the rows `values`, for each class that the GLM reports."""

    values: pd.DataFrame
    effects: dict[str | None, pd.DataFrame] | None  # one column per driver; None without a model
    drivers: Drivers | None = None  # gives each driver's columns and importance


@dataclass(frozen=True)
class Explainer:
    scorer: Scorer
    neutral: NeutralValues
    one_hot: Mapping[Any, Any] = field(default_factory=dict)
    groups: Mapping[Any, Any] = field(default_factory=dict)
    min_effect: float = 0.0  # a smaller effect is not reported as a driver
    # A cache of one entry: the last prepared attribution, keyed by its columns and float widths
    _prepared: dict[Hashable, Attribution] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __getstate__(self) -> dict[str, Any]:
        """Omit the prepared attribution, which may be large or contain steps that cannot be pickled."""
        return vars(self) | {"_prepared": {}}

    @classmethod
    def fit(cls, scorer: Scorer, rows: pd.DataFrame, settings: Settings, weights: FloatArray | None = None) -> Self:
        """Estimate from the training `rows` the neutral values and groups that `settings` does not specify."""
        inputs = scorer.model.select_columns(rows)
        is_averaged = settings.neutral == "average"
        is_private = is_averaged and not settings.rows
        table = _redact_levels(scorer.model, inputs, is_private=is_private) if is_averaged else inputs
        layout, neutral = resolve_drivers(
            list(inputs),
            rows.columns,
            replace(
                ReferenceData.from_table(scorer.model, table, weights, inputs, rows.columns), is_private=is_private
            ),
            settings.neutral or "mean",
            groups="auto" if is_averaged and not settings.together else resolve_feature_groups(settings, rows),
            fixed_values=parse_neutral_values(settings, rows),
        )
        sample = sample_indices(len(rows), MAX_SCORE_SAMPLE_SIZE)
        score_std = float(scorer.model.predict(rows.take(sample)).std(axis=0).mean()) if is_averaged else 0.0
        return cls(scorer, neutral, layout.one_hot, layout.groups, MIN_EFFECT_FRACTION * score_std)

    def to_json(self, columns: Collection[Hashable]) -> dict[str, Any]:
        """Return the record for scoring.json, which omits the model, and the values of all but `columns`."""
        return {
            "neutral": {name: encode_value(value) for name, value in self.neutral.items() if name in columns},
            "draws": [
                {
                    "values": {
                        name: list(map(encode_value, values))
                        for name, values in sample.values.items()
                        if name in columns
                    },
                    "shares": sample.weights,
                }
                for sample in self.neutral.backgrounds
                if any(name in columns for name in sample.values)
            ],
            "one_hot": self.one_hot,
            "groups": self.groups,
            "smallest_reason": self.min_effect,
        }

    @classmethod
    def from_json(cls, scorer: Scorer, record: Mapping[str, Any], kinds: Mapping[str, str]) -> Self:
        """Invert `to_json`. `kinds` identifies the date columns. A format 1 `record` has no background samples."""
        backgrounds = [
            BackgroundSample(
                {
                    name: [decode_value(value, kinds.get(name)) for value in values]
                    for name, values in sample["values"].items()
                },
                sample["shares"],
            )
            for sample in record.get("draws", ())
        ]
        neutral = NeutralValues(
            {name: decode_value(value, kinds.get(name)) for name, value in record["neutral"].items()}, backgrounds
        )
        return cls(scorer, neutral, record["one_hot"], record["groups"], record.get("smallest_reason", 0.0))

    def restrict_to_columns(self, columns: Collection[Hashable]) -> Self:
        """Restrict the groups and blocks to `columns`, for a model other than the one that the run was made with."""
        if missing_names := [name for name in columns if name not in self.neutral]:
            raise InputError(
                f"the run has no neutral value for {format_names(missing_names)}; run the report with this model"
            )
        if all(name in columns for members in (*self.one_hot.values(), *self.groups.values()) for name in members):
            return self  # with its prepared attribution
        return replace(
            self, one_hot=restrict_groups(self.one_hot, columns), groups=restrict_groups(self.groups, columns)
        )

    def drivers(self, frame: Any, label: str | None = None, *, exact_scores: bool = False) -> Drivers:
        """Compute the drivers of the positive class, of `label`, or of each row's predicted class.

        With `exact_scores`, even the predictions of a large batch equal the model's own bit for bit.
        """
        task, outputs = self.scorer.task.to_score_units(), self.scorer.output_indexes
        model_classes = self.scorer.model.classes or range(len(task.classes))
        class_by_label = {name: model_classes[output] for name, output in zip(task.classes, outputs, strict=True)}
        label = task.positive or label or task.focus_class
        # With outputs (0, 1) the default class is the positive one, and a function may return only its probability.
        for_class = None if label is None or outputs == (0, 1) else class_by_label[label]
        frame = to_unique_frame(frame, "rows", names=self.scorer.model.features)
        sample = load_first_rows(frame)
        drivers = self._get_attribution(sample).explain(frame, sample, for_class, exact_scores=exact_scores)
        label_by_class = {model_class: name for name, model_class in class_by_label.items()}
        explained = None if drivers.explained is None else drivers.explained.map(label_by_class)
        return replace(drivers, task=task, explained=explained, smallest=self.min_effect)

    def _get_attribution(self, rows: pd.DataFrame) -> Attribution:
        """Return the attribution for the columns of `rows`, from the cache if possible."""
        # Neutral values are rounded to the float width of their columns, and depend on no other part of a dtype.
        float_widths = tuple(getattr(dtype, "itemsize", 8) if dtype.kind == "f" else 8 for dtype in rows.dtypes)
        if (attribution := self._prepared.get(key := (tuple(rows.columns.tolist()), float_widths))) is None:
            inputs = self.scorer.model.select_columns(rows)
            layout, neutral = resolve_drivers(
                list(inputs.columns), rows.columns, None, self.neutral, groups=self.groups, one_hot=self.one_hot
            )
            self._prepared.clear()
            attribution = self._prepared[key] = Attribution.prepare(self.scorer.model, layout, neutral, inputs)
        return attribution

    def compute_class_effects(
        self, features: pd.DataFrame, drivers: Drivers, labels: list[str | None], seed: int
    ) -> ClassEffects:
        """Compute the effects on each class of `labels`. Each requires its own pass, so several use a row sample."""
        if labels == [None]:
            effects = self.scorer.convert_to_task_units(drivers.ranked.effects, drivers.predictions.to_numpy())
            return ClassEffects(features, {None: effects}, drivers)
        sample = sample_indices(len(features), MAX_CLASS_EFFECT_ROW_COUNT, seed)
        effects_by_label = {label: self.drivers(drivers.values.iloc[sample], label).ranked.effects for label in labels}
        return ClassEffects(features.iloc[sample], effects_by_label, drivers)


def resolve_feature_groups(settings: Settings, rows: pd.DataFrame) -> dict[str, list[str]]:
    """Return `settings.together` with the column names of `rows`. The value "none" lists no columns."""
    return {
        name: [match_name(member, rows.columns, "feature") for member in members]
        for name, members in settings.together.items()
        if any(members)
    }


def parse_neutral_values(settings: Settings, rows: pd.DataFrame) -> dict[Hashable, Any]:
    """Parse the texts of `settings.neutral_value` into the types of the columns of `rows`."""
    texts = {match_name(name, rows.columns, "feature"): text for name, text in settings.neutral_value.items()}
    return {name: _parse_value(text, rows[name]) for name, text in texts.items()}


def _parse_value(text: str, column: pd.Series) -> Any:
    if text == "missing":
        return np.nan
    with suppress(IndexError, ValueError):
        if (kind := get_column_kind(column)) == "categorical":
            # `Levels` matches missing values to "?" and "", which must be rejected unless `column` has those levels.
            return column[Levels([text]).encode(column, are_distinct=True) == 0].dropna().iloc[0]
        return pd.Timestamp(text) if kind == "date" else float(text)
    raise InputError(f"--neutral-value: {text!r} is not a value that column {column.name!r} can take")


def _redact_levels(model: Model, rows: pd.DataFrame, *, is_private: bool) -> pd.DataFrame:
    """Replace identifiers and free text by one unseen level; if `is_private`, all sensitive levels too.

    A column is left unchanged if `model` rejects that level, since the model then stores the other levels anyway.
    """
    categorical_columns = model.get_categorical_columns(rows)
    for name, column in rows.items():
        is_text = get_column_kind(column) == "categorical"
        if (is_text or name in categorical_columns) and column.nunique() > max(len(column) / 2, MAX_BACKGROUND_SIZE):
            redacted = pd.Series(REDACTED_LEVEL if is_text else np.nan, rows.index)
        elif not is_private or (redacted := pool_sensitive_levels(column)) is column:
            continue
        candidate = rows.copy(deep=False)
        candidate[name] = redacted
        with suppress(InputError):
            model.predict(candidate[redacted.isin([REDACTED_LEVEL]) | (not is_text)].head(1))
            rows = candidate
    return rows


def encode_value(value: Any) -> Any:
    """Convert a cell's value for JSON. A missing or infinite value becomes None, and a date ISO 8601 text."""
    if pd.isna(value) or value in (np.inf, -np.inf):
        return None
    return (
        pd.Timestamp(value).isoformat() if isinstance(value, pd.Timestamp | np.datetime64) else to_python_scalar(value)
    )


def decode_value(value: Any, kind: str | None) -> Any:
    """Invert `encode_value` for a column of `kind`. Other text in a date column stays, as a model may take it raw."""
    if kind == "date" and (value is None or re.match(r"\d{4}-\d\d-\d\dT", str(value))):
        return pd.Timestamp(value)
    return np.nan if value is None else value
