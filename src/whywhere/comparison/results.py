"""The results of a comparison of two models, and their descriptions."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pandas as pd

from whywhere import formatting
from whywhere.comparison.charts import draw_loss_changes
from whywhere.display.base import Charted
from whywhere.display.html import render_fragment
from whywhere.repairs.sentences import format_loss_fraction, format_loss_pair
from whywhere.scoring.measures import METRICS, format_metric_values
from whywhere.scoring.paired_test import Difference, Verdict
from whywhere.scoring.tasks import Task
from whywhere.search.results import Slice, Slices

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class DriverChange:
    """One feature's mean effect and mean absolute effect on the scores in a slice, under each model."""

    feature: str
    mean_effects: tuple[float, float]  # the champion's, then the challenger's
    mean_absolute_effects: tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class ChangedSlice(Slice):
    """`observed` is the challenger's mean loss in these rows, and `baseline` the champion's."""

    scores: tuple[float, float]  # the champion's mean score, then the challenger's; multiclass: for `label`
    outcome: float  # the actual value of what `scores` predict
    drivers: tuple[DriverChange, ...] = ()  # those that changed most, given both models

    @property
    def change_interval(self) -> tuple[float, float]:
        """The 95% confidence interval of the challenger's mean loss minus the champion's."""
        return self.interval[0] - self.baseline, self.interval[1] - self.baseline

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {
            "scores": self.scores,
            "outcome": self.outcome,
            "drivers": tuple(
                {"feature": item.feature, "means": item.mean_effects, "sizes": item.mean_absolute_effects}
                for item in self.drivers
            ),
        }


@dataclass(frozen=True, eq=False, kw_only=True)
class ChangedSlices(Slices):
    """The slices where a challenger is worse, or those where it is better, largest change first."""

    items: tuple[ChangedSlice, ...]
    task: Task
    verdict: Verdict

    def _repr_html_(self) -> str:
        return _render_template("changed_slices", slices=self)

    def _draw(self, ax: Axes) -> None:
        draw_loss_changes(ax, _list_loss_changes(self.items))


@dataclass(frozen=True)
class Flips:
    """The rows for which the two models predict different classes. Fractions are of the total weight."""

    rows: int
    share: float
    corrected_fraction: float  # only the challenger is right
    regressed_fraction: float  # only the champion is right
    newly_flagged_fraction: float | None  # binary only: predicted positive by the challenger alone
    errors: Difference  # of the error rate, or the cost
    slices: Slices  # where flips are more common than elsewhere

    def to_json(self) -> dict[str, Any]:
        return {
            "rows": self.rows,
            "share": self.share,
            "mended": self.corrected_fraction,
            "broken": self.regressed_fraction,
            "flagged": self.newly_flagged_fraction,
            "errors": _serialize_difference(self.errors),
            "slices": [item.to_json() for item in self.slices],
        }


@dataclass(frozen=True, eq=False)
class Comparison(Charted):
    """A challenger against a champion on the same rows: overall, and slice by slice.

    >>> table = ww.pima()
    >>> result = ww.compare(table[["glucose"]], table["outcome"], [0.35] * 768, (table["glucose"] / 200) ** 2)
    >>> result.verdict, len(result.worse), result.flips.rows
    ('better', 0, 187)
    """

    task: Task
    alpha: float
    overall: Difference  # of the log loss, squared error, deviance or pinball loss
    worse: ChangedSlices
    better: ChangedSlices
    flips: Flips | None  # None for regression
    ranks_worse: bool = False  # it is better overall, but only because the champion is badly calibrated
    against: str = "the champion"
    caveat: str = ""
    is_in_sample: bool = False  # a model is known to have been trained on these rows
    metrics: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # in a study: (champion, challenger)

    @property
    def verdict(self) -> Verdict:
        """Whether the challenger is "better" or "worse" over all rows, or "level": not significantly either."""
        return self.overall.verdict(self.alpha)

    def __repr__(self) -> str:
        return f"<Comparison: {self.verdict} overall; slices: {len(self.worse)} worse, {len(self.better)} better>"

    def to_frame(self) -> pd.DataFrame:
        """Return one row for each slice, with each model's mean loss. `low` and `high` bound the change."""
        records = [
            (slices.verdict, item.rule, item.rows, item.baseline, item.observed, *item.change_interval, item.p_value)
            for slices in (self.worse, self.better)
            for item in slices.items
        ]
        return pd.DataFrame(
            records, columns=["way", "rule", "rows", "champion", "challenger", "low", "high", "p_value"]
        )

    def to_json(self) -> dict[str, Any]:
        """Return the comparison in the format of summary.json."""
        return {
            "against": self.against,
            "verdict": self.verdict,
            "overall": _serialize_difference(self.overall),
            "worse": [item.to_json() for item in self.worse],
            "better": [item.to_json() for item in self.better],
            "flips": self.flips.to_json() if self.flips else None,
            "metrics": self.metrics,
            "seen": self.is_in_sample,
            "ranks_worse": self.ranks_worse,
        }

    def _repr_html_(self) -> str:
        metric_rows = [
            [self.task.get_metric_label(key), *format_metric_values(key, [{key: new}, {key: old}])]
            for key, (old, new) in self.metrics.items()
            if key in METRICS
        ]
        return _render_template(
            "comparison",
            result=self,
            metric_rows=metric_rows,
            describe_difference=describe_difference,
            describe_flips=describe_flips,
            answer=decide_replacement(self)[0],
            draw=self._draw,
        )

    def _draw(self, ax: Axes) -> None:
        overall = ("all rows", self.overall.rows, self.overall.change, self.overall.interval)
        draw_loss_changes(ax, [overall, *_list_loss_changes(self.worse.items + self.better.items)])


def _serialize_difference(difference: Difference) -> dict[str, Any]:
    return {
        "rows": difference.rows,
        "champion": difference.champion,
        "challenger": difference.challenger,
        "interval": difference.interval,
        "p_value": difference.p_value,
    }


def _list_loss_changes(items: Iterable[ChangedSlice]) -> list[tuple[str, int, float, tuple[float, float]]]:
    return [(item.rule, item.rows, item.observed - item.baseline, item.change_interval) for item in items]


def _render_template(name: str, **context: Any) -> str:
    """Render one of this package's templates, with the functions that they share and `context`."""
    return render_fragment(
        f"comparison/templates/{name}.html",
        describe_changed_slice=describe_changed_slice,
        describe_driver_change=describe_driver_change,
        **context,
    )


def has_worse_decisions(comparison: Comparison) -> bool:
    """Return whether the challenger's error rate, or cost, at the threshold is significantly higher."""
    return comparison.flips is not None and comparison.flips.errors.verdict(comparison.alpha) == "worse"


def decide_replacement(comparison: Comparison) -> tuple[str, str]:
    """Return the answer to "Should it replace the other?", and the action, which is "" if none follows.

    In every sentence about a comparison, "this model" is the challenger.
    """
    name = formatting.shorten(comparison.against)
    worse_slices = f"{formatting.format_count(len(comparison.worse), 'group')} of rows"
    worst_rule = comparison.worse[0].definition.abbreviate() if comparison.worse else ""
    slice_action = f"Before it replaces {name}, find out why it is worse where {worst_rule}."
    decision_table = (  # (condition, answer, action); the first true condition applies
        (
            comparison.is_in_sample,
            "These rows cannot tell, as one of the models was trained on them.",
            "Compare the two models on rows that neither was trained on.",
        ),
        (
            comparison.verdict == "worse",
            "No: it is worse overall.",
            f"Keep {name}: this model is worse on the same rows.",
        ),
        (
            comparison.verdict == "level" and comparison.worse,
            f"Not as it is: it is no better overall, and worse in {worse_slices}.",
            slice_action,
        ),
        (comparison.verdict == "level", "These rows give no reason to: neither is clearly better.", ""),
        (
            comparison.ranks_worse,
            f"No: its {comparison.task.proper_loss_name} is lower, but the other model tells the rows apart better.",
            f"Keep {name}, and recalibrate it: it ranks the rows better, and loses only because its scores are off.",
        ),
        (
            has_worse_decisions(comparison),
            f"Not yet: its probabilities are better, but its {comparison.task.loss_name} is worse at this threshold.",
            slice_action if comparison.worse else f"Choose this model's threshold anew before it replaces {name}.",
        ),
        (comparison.worse, f"Only with care: it is better overall, but worse in {worse_slices}.", slice_action),
        (
            True,
            "Yes: it is better overall, and no group of rows was found where it is worse.",
            f"Replace {name} with this model.",
        ),
    )
    return next((answer, action) for condition, answer, action in decision_table if condition)


def describe_difference(difference: Difference, loss_label: str, champion_name: str) -> str:
    """Return a sentence with both mean losses, and the relative change with its interval unless that is undefined."""
    champion_loss, challenger_loss = format_loss_pair(difference.champion, difference.challenger)
    text = (
        f"On the same {formatting.format_count(difference.rows, 'row')}, its {loss_label} is {challenger_loss}, "
        f"against {champion_loss} for {formatting.shorten(champion_name)}"
    )
    if not (difference.champion and difference.change):
        return f"{text}."
    low, high = (_format_signed_fraction(max(bound / difference.champion, -1)) for bound in difference.interval)
    change = _format_signed_fraction(difference.change / difference.champion)
    return f"{text}: a change of {change} (95% interval {low} to {high})."


def _format_signed_fraction(fraction: float) -> str:
    sign = "+" if fraction > 0 else "−"
    return f"{sign}{format_loss_fraction(abs(fraction))}" if fraction else "0%"


def describe_flips(flips: Flips, task: Task) -> str:
    """Return a sentence with the number of changed decisions, and the fractions that become right and wrong."""
    threshold = f" at a threshold of {formatting.format_number(100 * task.threshold)}%" if task.has_threshold else ""
    if not flips.rows:
        return f"No decision flips{threshold}."
    return (
        f"Decisions flip for {formatting.format_count(flips.rows, 'row')} "
        f"({formatting.format_percent(flips.share)}){threshold}: "
        f"{formatting.format_percent(flips.corrected_fraction)} of all become right, "
        f"and {formatting.format_percent(flips.regressed_fraction)} wrong."
    )


def describe_changed_slice(item: ChangedSlice, task: Task) -> str:
    """Return a sentence with the mean loss of both models in the slice `item`."""
    champion_loss, challenger_loss = format_loss_pair(item.baseline, item.observed)
    return (
        f"In these {item.rows:,} rows its {task.proper_loss_name} is {challenger_loss}, "
        f"against {champion_loss} for the other model."
    )


def describe_driver_change(change: DriverChange, task: Task) -> str:
    """Describe the change in the mean effect, or in the mean absolute effect if that is over twice as large."""
    name = formatting.shorten(change.feature)
    old_mean, new_mean = change.mean_effects
    old_size, new_size = change.mean_absolute_effects
    if not new_size:
        return f"{name} no longer moves the score; it did by {task.format_effect(old_size)} on average."
    if not old_size:
        return f"{name} now moves the score, by {task.format_effect(new_size)} on average."
    if abs(new_mean - old_mean) >= abs(new_size - old_size) / 2:
        return (
            f"The mean effect of {name} went from {task.format_effect_number(old_mean)} "
            f"to {task.format_effect(new_mean)}."
        )
    return (
        f"{name} moves the score by {task.format_effect(new_size)} either way, "
        f"where it was {task.format_effect_number(old_size)}."
    )
