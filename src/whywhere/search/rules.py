"""Rules: conjunctions of conditions that select rows, in the searched table or in new data."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pandas as pd

from whywhere.display.rule_text import describe_levels, describe_range, format_inequality, quote_feature
from whywhere.errors import InputError, format_names
from whywhere.formatting import shorten
from whywhere.io.column_types import get_column_kind, to_float_array
from whywhere.io.frame_conversion import to_named_frame
from whywhere.io.levels import Levels
from whywhere.search.columns import is_float32
from whywhere.stats.arrays import BoolArray

type Edge = float | pd.Timestamp

MAX_DESCRIBED_LEVELS = 12  # named in a condition in words; the rest are counted


@dataclass(frozen=True)
class _FeatureCondition:
    feature: str

    def __str__(self) -> str:
        return _format_condition(cast("Condition", self))


@dataclass(frozen=True)
class _EdgeCondition(_FeatureCondition):
    """A condition on a number or a date. An edge that is None is unbounded."""

    low: Edge | None = None
    high: Edge | None = None
    or_missing: bool = False

    def evaluate(self, column: pd.Series) -> BoolArray:
        """Return the mask of the values of `column` that meet the condition."""
        is_date = isinstance(self.low or self.high, pd.Timestamp)
        values = to_float_array(_coerce_column(column, "date" if is_date else "numeric"))
        in_range = np.ones(len(values), dtype=np.bool_)
        for edge, compare in ((self.low, np.greater), (self.high, np.less_equal)):
            if edge is not None:
                number = to_float_array(pd.Series([edge]))[0] if is_date else edge
                in_range &= compare(values, np.float32(number) if is_float32(column) else number)
        return np.where(np.isnan(values), self.or_missing, ~in_range if isinstance(self, Outside) else in_range)


class Range(_EdgeCondition):
    """`low < feature <= high`."""


class Outside(_EdgeCondition):
    """Both tails: `feature <= low or feature > high`."""


@dataclass(frozen=True)
class InLevels(_FeatureCondition):
    """The feature is one of `levels` or, if `negated`, any other level, including one never seen before."""

    levels: tuple[str, ...]
    negated: bool = False
    or_missing: bool = False

    def evaluate(self, column: pd.Series) -> BoolArray:
        outputs = np.array([not self.negated for _ in self.levels] + [self.negated, self.or_missing])
        return Levels(self.levels, exact=True).map_rows(column, outputs)


@dataclass(frozen=True)
class Missing(_FeatureCondition):
    """The feature is missing or, if `negated`, is not."""

    negated: bool = False

    def evaluate(self, column: pd.Series) -> BoolArray:
        is_missing = column.isna() if get_column_kind(column) == "categorical" else np.isnan(to_float_array(column))
        return np.asarray(is_missing) != self.negated


Condition = Range | Outside | InLevels | Missing


@dataclass(frozen=True)
class Rule:
    """The rows that meet every condition. With no conditions, all rows."""

    conditions: tuple[Condition, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "conditions", tuple(self.conditions))

    def __str__(self) -> str:
        return self._format_conditions(None, str)

    def abbreviate(self, max_levels: int = 6, max_length: int = 60) -> str:
        """Format the rule with about `max_levels` levels a condition, and names of at most `max_length` characters.

        No condition is dropped, as the text would then select other rows.
        """
        return self._format_conditions(max_levels, lambda name: shorten(name, max_length))

    def describe_conditions(self) -> tuple[str, ...]:
        """Return each condition in words, as in "age is over 30 but at most 45", or else ("all rows",)."""
        return tuple(map(_describe_condition, self.conditions)) or (str(self),)

    @property
    def features(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(condition.feature for condition in self.conditions))

    def mask(self, frame: Any) -> BoolArray:
        """Return the mask of the rows of `frame` that meet every condition."""
        frame = to_named_frame(frame)
        if absent_names := [name for name in self.features if name not in frame.columns]:
            raise InputError(
                f"the data has no column {format_names(absent_names)}; add it, because a slice's rule uses it"
            )
        mask = np.ones(len(frame), dtype=np.bool_)
        for condition in self.conditions:
            mask &= condition.evaluate(frame[condition.feature])
        return mask

    def to_json(self) -> list[dict[str, Any]]:
        """Return one JSON-serialisable dict a condition."""
        return [_serialize_condition(condition) for condition in self.conditions]

    @classmethod
    def from_json(cls, saved: Any) -> "Rule":
        """Parse the result of `to_json`, or its JSON text."""
        try:
            return cls(tuple(map(_parse_condition, json.loads(saved) if isinstance(saved, str) else saved)))
        except (KeyError, TypeError, ValueError) as error:
            raise InputError("a saved rule is damaged; search for slices again to write it anew") from error

    def _format_conditions(self, max_levels: int | None, format_name: Callable[[str], str]) -> str:
        """Join the conditions with "and", putting brackets around each that is a disjunction."""
        texts = []
        for condition in self.conditions:
            is_disjunction = isinstance(condition, Outside) or getattr(condition, "or_missing", False)
            text = _format_condition(condition, max_levels, format_name)
            texts.append(f"({text})" if is_disjunction and len(self.conditions) > 1 else text)
        return " and ".join(texts) or "all rows"


def _format_condition(
    condition: Condition, max_levels: int | None = None, format_name: Callable[[str], str] = str
) -> str:
    """Return the exact text of `condition`, with `format_name` applied to the feature and to each level."""
    name = quote_feature(format_name(condition.feature))
    if isinstance(condition, Range | Outside):
        text = format_inequality(name, condition.low, condition.high, outside=isinstance(condition, Outside))
        return f"{text} or missing" if condition.or_missing else text
    if isinstance(condition, InLevels):
        text = describe_levels(
            map(format_name, condition.levels), max_levels, negated=condition.negated, or_missing=condition.or_missing
        )
        return f"{name} is {text}"
    return f"{name} is not missing" if condition.negated else f"{name} is missing"


def _describe_condition(condition: Condition) -> str:
    if not isinstance(condition, _EdgeCondition):
        return _format_condition(condition, MAX_DESCRIBED_LEVELS, shorten)
    bounds = describe_range(condition.low, condition.high, outside=isinstance(condition, Outside))
    return f"{shorten(condition.feature)} is {bounds}{', or missing' if condition.or_missing else ''}"


def _coerce_column(column: pd.Series, kind: str) -> pd.Series:
    """Convert `column` to `kind`, "date" or "numeric". New data may store either as text or as categories."""
    if get_column_kind(column) == kind:
        return column
    try:
        if get_column_kind(column) == "categorical" or column.isna().all():
            values = column.astype(object)
            return pd.to_datetime(values, format="ISO8601") if kind == "date" else pd.to_numeric(values)
    except TypeError, ValueError:
        pass
    expected = "dates" if kind == "date" else "numbers"
    raise InputError(f"column {column.name!r} does not hold {expected}, which a slice's rule needs; convert it first")


def _serialize_condition(condition: Condition) -> dict[str, Any]:
    """Return the saved form of `condition`. Its keys are part of the run directory's format."""
    if isinstance(condition, Missing):
        return {"type": "missing", "feature": condition.feature, "negated": condition.negated}
    if isinstance(condition, InLevels):
        type_name = "levels"
        values: dict[str, Any] = {"levels": list(condition.levels), "negated": condition.negated}
    else:
        type_name = "range" if isinstance(condition, Range) else "outside"
        edges = {"low": condition.low, "high": condition.high}
        values = {key: edge.isoformat() if isinstance(edge, pd.Timestamp) else edge for key, edge in edges.items()}
    return {"type": type_name, "feature": condition.feature, **values, "or_missing": condition.or_missing}


def _parse_condition(record: Mapping[str, Any]) -> Condition:
    """Invert `_serialize_condition`."""
    if record["type"] == "missing":
        return Missing(record["feature"], record["negated"])
    if record["type"] == "levels":
        return InLevels(record["feature"], tuple(record["levels"]), record["negated"], record["or_missing"])
    low, high = (pd.Timestamp(edge) if isinstance(edge, str) else edge for edge in (record["low"], record["high"]))
    condition_classes: dict[str, type[Range | Outside]] = {"range": Range, "outside": Outside}
    return condition_classes[record["type"]](record["feature"], low, high, record["or_missing"])
