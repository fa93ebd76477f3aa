"""The inputs from which notebook 03 computes drivers by hand, and the sentences that describe its results."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from whywhere.data.privacy import REDACTED_LEVEL
from whywhere.display.base import Note
from whywhere.drivers.decomposition import decompose_model
from whywhere.drivers.explainer import Explainer
from whywhere.drivers.neutral import NeutralValues
from whywhere.drivers.results import Drivers
from whywhere.formatting import format_count, format_value, shorten
from whywhere.io.column_types import get_column_kind
from whywhere.scoring.links import Link
from whywhere.scoring.rows import ScoredRows
from whywhere.scoring.tasks import Task
from whywhere.stats.arrays import Array

MAX_WORKED_ROW_COUNT, MAX_WORKED_FEATURE_COUNT = 50, 10
MAX_DECIMALS = 8
SCALE_PHRASES = {
    Link.IDENTITY: "",
    Link.LOGIT: " as log-odds",
    Link.LOG: " as logarithms",
    Link.LOG1P: " as logarithms",
    None: " before the model's last step",
}


@dataclass(frozen=True, eq=False, repr=False)
class WorkedExample:
    """The highest-scoring test rows, with the inputs that are needed to compute their drivers by hand.

    >>> example = ww.Study().worked_example
    >>> example.rows.shape == example.neutral.shape, next(iter(example.features))
    (True, 'glucose')
    """

    rows: pd.DataFrame  # the model's inputs; with rows=False, the first is synthetic
    neutral: pd.DataFrame  # the same rows with every column neutralised
    features: dict[Hashable, list[Hashable]]  # the columns of each of the first row's top drivers, largest first
    label: str | None  # with three or more classes, the explained class
    name: str  # of the first row
    task: Task
    expected: pd.DataFrame  # whywhere's effects on the real rows, with one neutral value per column
    noise: float  # the tolerance for rounding error in `expected`
    redrawn: pd.DataFrame  # the first row with each background value of its top driver; empty without averaging
    shares: Array  # the weights of the rows of `redrawn`
    averaged: pd.Series  # whywhere's effects on the first row, with the study's neutral values
    link: Link | None  # the scale of the averaging; None if it cannot be computed from the explained score alone
    unnamed: tuple[Hashable, ...]  # the columns whose values are redacted

    def checked(self, scores: Array, effects: Mapping[Hashable, Array]) -> Note:
        """Describe the first row's top effect, and state whether all `effects` equal whywhere's."""
        feature = next(iter(effects))
        value, neutral_value = (
            ", ".join(
                REDACTED_LEVEL if column in self.unnamed else format_value(frame[column].iloc[0])
                for column in self.features[feature]
            )
            for frame in (self.rows, self.neutral)
        )
        row_count = len(self.expected)
        max_error = max(
            float(np.abs(values[-row_count:] - self.expected[name].to_numpy()).max())
            for name, values in effects.items()
        )
        verdict = "equal" if max_error <= self.noise else f"differ by up to {self.task.format_effect(max_error)} from"
        before, after, difference = _format_subtraction(self.task, scores[0], effects[feature][0])
        return Note(
            f"{self.name} has {shorten(feature)} = {value}, "
            f"and its {self.task.get_score_name(self.label)} is {before}. "
            f"With {shorten(feature)} at its neutral value, {neutral_value}, the model says {after}. "
            f"So the effect of {shorten(feature)} on this row is {difference}. "
            f"Worked out this way for {format_count(len(effects), 'feature')} of {format_count(row_count, 'row')}, "
            f"the effects {verdict} those that whywhere finds with one neutral value."
        )

    def compared(self, score: float, answers: Array, effects: Mapping[Hashable, Array]) -> Note:
        """Average `answers`, the scores of `redrawn`, and describe how averaging changes the first row's `effects`."""
        feature = next(iter(self.features))
        effect, verdict = float(self.averaged[feature]), ""
        if self.link:
            effect = score - self.link.to_predictions(np.array([self.shares @ self.link.to_margins(answers)]))[0]
            is_equal = abs(effect - float(self.averaged[feature])) <= self.noise
            verdict = ", as whywhere finds" if is_equal else ", which is not what whywhere finds"
        before, after, difference, low, high = _format_subtraction(
            self.task, score, effect, answers.min(), answers.max()
        )
        text = (
            f"For {format_count(len(answers), 'value')} of {shorten(feature)} that stand for the training rows, the "
            f"model's answers run from {low} to {high}. Averaged{SCALE_PHRASES[self.link]}, they "
            f"come to {after}, against the row's own {before}. So the effect is {difference}{verdict}."
        )
        changed = max(effects, key=lambda name: abs(effects[name][0] - self.averaged[name]))
        single, averaged = (
            _format_subtraction(self.task, score, value)[2] for value in (effects[changed][0], self.averaged[changed])
        )
        if single != averaged:
            text += (
                f" In this row, averaging changes the effect of {shorten(changed)} most: from {single} to {averaged}."
            )
        return Note(text)


def build_worked_example(
    test_rows: ScoredRows, drivers: Drivers, explainer: Explainer, *, use_synthetic_row: bool
) -> WorkedExample:
    """Select the highest-scoring rows of one class. `use_synthetic_row` prepends a row that discloses no real one."""
    assert test_rows.ids is not None
    order = np.argsort(-drivers.predictions.to_numpy(), kind="stable")
    label = None if drivers.explained is None else drivers.explained.iloc[order[0]]
    if drivers.explained is not None:
        order = order[(drivers.explained == label).to_numpy()[order]]
    selected = drivers.take(order[:MAX_WORKED_ROW_COUNT])
    single_values = NeutralValues(drivers.neutral)  # without the background samples
    expected = replace(explainer, neutral=single_values).drivers(selected.values, label).merged.effects
    rows = selected.values[list(drivers.neutral)].reset_index(drop=True)
    if use_synthetic_row:
        synthetic = NeutralValues({name: _choose_synthetic_value(drivers.values[name]) for name in rows.columns})
        rows = pd.concat([synthetic.to_frame(rows), rows], ignore_index=True)
    averaged = explainer.drivers(rows.head(1), label).merged.effects.iloc[0]
    groups = {**drivers.one_hot, **drivers.groups}
    top_names = averaged.abs().sort_values(ascending=False, kind="stable").index[:MAX_WORKED_FEATURE_COUNT]
    features = {name: [column for column in groups.get(name, [name]) if column in rows.columns] for name in top_names}
    top_columns = features[top_names[0]]
    background = drivers.neutral.to_frame(rows)
    weights = drivers.neutral.get_weights(top_columns) if drivers.averaged else np.empty(0)
    redrawn = _repeat_first_row(rows, len(weights))
    redrawn[top_columns] = background[top_columns].head(len(weights))
    decomposed = decompose_model(explainer.scorer.model, background)
    link = decomposed.link if decomposed else Link.IDENTITY
    return WorkedExample(
        rows=rows,
        neutral=_repeat_first_row(single_values.to_frame(rows), len(rows)),
        features=features,
        label=label,
        name="A made-up row" if use_synthetic_row else f"Row {shorten(test_rows.ids.iloc[order[0]])}",
        task=drivers.task or test_rows.task,
        expected=expected,
        noise=1e-4 * max(float(selected.predictions.abs().max()), float(expected.abs().max(axis=None))),
        redrawn=redrawn,
        shares=weights,
        averaged=averaged,
        link=None if link is Link.SOFTMAX else link,
        unnamed=drivers.unnamed,
    )


def _repeat_first_row(rows: pd.DataFrame, row_count: int) -> pd.DataFrame:
    return rows.take(np.zeros(row_count, dtype=np.intp)).reset_index(drop=True)


def _format_subtraction(task: Task, score: float, effect: float, *other_scores: float) -> tuple[str, ...]:
    """Format `score`, `score - effect`, `effect` and `other_scores`, rounded so that the subtraction is exact."""
    is_percent = task.wording.is_percent
    scores = np.array([score, score - effect, *other_scores]) * (100 if is_percent else 1)
    magnitude = abs(scores[0] - scores[1]) or abs(scores[0]) or 1
    decimals = int(np.clip((1 if is_percent else 2) - math.floor(math.log10(magnitude)), 0, MAX_DECIMALS))
    interior_scores = scores[:2][~np.isin(scores[:2], (0, 100))]  # these should not be rounded to 0% or 100%
    while is_percent and decimals < 2 and np.isin(interior_scores.round(decimals), (0, 100)).any():
        decimals += 1
    scores = scores.round(decimals) + 0.0  # turns negative zero into zero
    score_unit, effect_unit = ("%", " points") if is_percent else ("", "")
    before, after, *other_texts = (f"{value:,.{decimals}f}{score_unit}" for value in scores)
    sign = "−" if scores[1] > scores[0] else "+"
    return before, after, f"{sign}{abs(scores[0] - scores[1]):,.{decimals}f}{effect_unit}", *other_texts


def _choose_synthetic_value(column: pd.Series) -> Any:
    """Return the upper quartile, or the second most frequent level if it has 10 rows, or else the most frequent."""
    if get_column_kind(column) != "categorical":
        return column.quantile(0.75)
    counts = column.value_counts()
    return counts.index[int(len(counts) > 1 and counts.iloc[1] >= 10)] if len(counts) else np.nan
