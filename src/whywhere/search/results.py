"""Results of a slice search, their descriptions, and the base classes of every result that has a rule."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, overload

import pandas as pd

from whywhere import formatting
from whywhere.display.base import Charted
from whywhere.display.html import render_fragment
from whywhere.display.section import Item
from whywhere.scoring.rows import CLASS_AT_RISK
from whywhere.scoring.tasks import Task
from whywhere.search.charts import draw_slice_estimates
from whywhere.search.rules import Rule
from whywhere.stats.arrays import BoolArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class RuleResult:
    """Base class of a result about the rows that one rule selects."""

    definition: Rule

    @property
    def rule(self) -> str:
        """The definition as text."""
        return str(self.definition)

    def mask(self, frame: Any) -> BoolArray:
        """Return a boolean mask of the rows of `frame` that the rule selects."""
        return self.definition.mask(frame)

    def to_json(self) -> dict[str, Any]:
        """Return the result as plain lists and dicts."""
        return {"rule": self.rule, "definition": self.definition.to_json()}


@dataclass(frozen=True, eq=False)
class RuleResults[Result: RuleResult](Charted, Sequence[Result]):
    """Base class of an immutable sequence of results that have rules."""

    items: tuple[Result, ...]

    @overload
    def __getitem__(self, index: int) -> Result: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Result]: ...
    def __getitem__(self, index: int | slice) -> Result | Sequence[Result]:
        return list(self.items)[index]

    def __len__(self) -> int:
        return len(self.items)


def tabulate_results(results: Iterable[RuleResult], columns: Sequence[str]) -> pd.DataFrame:
    """Return one row for each of `results`. `columns` are keys of `to_json()`; any other column is NaN."""
    return pd.DataFrame([result.to_json() for result in results], columns=columns)


def build_section_item(result: RuleResult, *, name: str, text: str, tag: str, is_fault: bool) -> Item:
    """Return the section item for `result`, with its rule as abbreviated text and as conditions in words."""
    return Item(
        name=name,
        text=text,
        tag=tag,
        is_fault=is_fault,
        rule=result.definition.abbreviate(),
        conditions=result.definition.describe_conditions(),
    )


def compute_jaccard_index(mask: BoolArray, other_mask: BoolArray) -> float:
    """Return the intersection over the union of two boolean masks, or 1 if both are empty."""
    union_size = (mask | other_mask).sum()
    return float((mask & other_mask).sum() / union_size) if union_size else 1.0


@dataclass(frozen=True)
class CalibrationBin:
    """One bin of a calibration curve: its row count, mean prediction and mean outcome."""

    row_count: int
    predicted: float
    observed: float


@dataclass(frozen=True)
class Slice(RuleResult, Charted):
    """Rows where the model is weak, with the supporting statistics.

    >>> weakest = ww.Study().slices[0]
    >>> int(weakest.mask(ww.pima()).sum()) == weakest.rows
    True
    """

    rows: int
    share: float  # fraction of the searched rows
    observed: float  # mean loss; for a blind spot, mean outcome
    baseline: float  # mean loss of the other rows; for a blind spot, the mean prediction in the slice
    estimate: float  # `observed`, corrected for selection bias
    interval: tuple[float, float]  # 95% confidence interval, corrected likewise
    excess: float  # (row count, or total weight) x (observed - baseline)
    p_value: float  # adjusted for the whole search
    label: str | None = None  # the class, for a multiclass blind spot
    bands: tuple[CalibrationBin, ...] = ()  # for the "all rows" blind spot, whose two means can be equal
    cost: float = 0.0  # multiplicity penalty: the logarithm of the factor by which `p_value` was adjusted
    weight: float | None = None  # total weight of its rows, if the search had weights; every mean is then weighted

    def to_frame(self) -> pd.DataFrame:
        """Return the slice as a table with one row."""
        return _tabulate_slices([self])

    def to_json(self) -> dict[str, Any]:
        """Return the slice as plain lists and dicts."""
        return super().to_json() | {
            "rows": self.rows,
            "share": self.share,
            "observed": self.observed,
            "baseline": self.baseline,
            "estimate": self.estimate,
            "interval": self.interval,
            "excess": self.excess,
            "p_value": self.p_value,
            "label": self.label,
            "bands": tuple(
                {"rows": band.row_count, "predicted": band.predicted, "observed": band.observed} for band in self.bands
            ),
            "cost": self.cost,
            "weight": self.weight,
        }

    def _repr_html_(self) -> str:
        return render_fragment("search/templates/slice.html", result=self)

    def _draw(self, ax: Axes) -> None:
        draw_slice_estimates(ax, self.to_frame(), is_rate=False)


@dataclass(frozen=True)
class DetectionLimit:
    """The effect size at which the search reports a two-feature slice of this size with about 50% power."""

    row_fraction: float
    row_count: int
    effect_size: float | None  # mean loss, or a blind spot's absolute bias; None if no effect size would suffice


@dataclass(frozen=True, eq=False)
class Slices(RuleResults[Slice]):
    """The slices from one search, largest excess first. Empty when none is significant.

    >>> len(ww.find_slices(ww.pima(), [0, 1] * 384))
    0
    """

    kind: Literal["loss", "blind_spot"]
    binary: bool  # the loss, or the outcome, is 0 or 1
    alpha: float
    rows: int
    overall: float  # mean loss; for blind spots, mean outcome (multiclass: of the first class)
    skipped: Mapping[str, str] = field(default_factory=dict)  # feature -> why it was not searched
    detectable: tuple[DetectionLimit, ...] = ()
    quantile: float | None = None  # for blind spots of a quantile, whose outcome is "at or below the prediction"

    def __eq__(self, other: object) -> bool:
        return self.items == tuple(other) if isinstance(other, Slices | list | tuple) else NotImplemented

    def to_frame(self) -> pd.DataFrame:
        """Return one row for each slice. `low` and `high` are the bounds of its interval."""
        return _tabulate_slices(self.items)

    def _repr_html_(self) -> str:
        return self._render("search/templates/slices.html", task=None, errors="all")

    def _render(self, template_path: str, **context: Any) -> str:
        """Render search/templates/slices.html, or a template that extends it, with the additional `context`."""
        return render_fragment(
            template_path,
            result=self,
            describe_detection_limit=describe_detection_limit,
            describe_estimate=describe_estimate,
            describe_slice=describe_slice,
            **context,
        )

    def _draw(self, ax: Axes) -> None:
        draw_slice_estimates(ax, self.to_frame(), is_rate=self.binary)


def compute_log_evidence(item: Slice) -> float:
    """Return minus the logarithm of the p-value of `item` before its adjustment for the search."""
    return item.cost - math.log(max(item.p_value, 1e-300))


def _tabulate_slices(items: Sequence[Slice]) -> pd.DataFrame:
    """Return the columns of slices.csv. `label` and `weight` are omitted if no slice has one."""
    statistics = ["share", "observed", "baseline", "estimate", "low", "high", "excess", "p_value"]
    table = tabulate_results(items, ["rule", "label", "rows", "weight", *statistics]).assign(
        low=[item.interval[0] for item in items], high=[item.interval[1] for item in items]
    )
    return table.drop(columns=[name for name in ("label", "weight") if table[name].isna().all()])


def describe_slice(slices: Slices, item: Slice, task: Task | None, errors: str) -> str:
    """Return a sentence with the observed and baseline means of `item`. `task` and `errors` are those of a study."""
    weighted = "" if item.weight is None else " (weighted)"
    per_unit = f" per unit of {formatting.shorten(task.exposure)}" if task and task.exposure else ""
    observed, baseline = _format_means(slices, item.observed, item.baseline)
    rows = f"these {item.rows:,} rows"
    if slices.kind == "loss":
        if task and errors in CLASS_AT_RISK:
            rows += (
                f" with {formatting.shorten(task.target)} = {formatting.shorten(task.classes[CLASS_AT_RISK[errors]])}"
            )
        if slices.binary:
            return f"Wrong on {observed} of {rows}{weighted}, against {baseline} elsewhere."
        if task and (task.cost_ratio or task.quantile):
            return f"A {task.loss_name} of {observed} in {rows}{weighted}, against {baseline} elsewhere."
        unit = per_unit or f" on average{weighted}"
        return f"{'Off by' if task else 'A loss of'} {observed}{unit} in {rows}, against {baseline} elsewhere."
    if item.bands:
        worst_band = max(item.bands, key=lambda band: abs(band.observed - band.predicted) * band.row_count**0.5)
        observed, baseline = _format_means(slices, worst_band.observed, worst_band.predicted)
        rows = f"{worst_band.row_count:,} rows with similar scores"
    if slices.quantile:
        return f"Of {rows}{weighted}, {observed} were at or below their prediction, where {baseline} should be."
    if per_unit:
        return f"For {rows} the model predicted {baseline}{per_unit}; the actual rate was {observed}."
    if not slices.binary or (task and not task.wording.is_percent):
        return f"For {rows} the model predicted {baseline} on average{weighted}; the actual average was {observed}."
    label = item.label or (task.positive if task else None)
    class_name = formatting.shorten("positive" if label is None else label)
    event = f"have {formatting.shorten(task.target)} = {class_name}" if task else f"be {class_name}"
    return f"The model expected {baseline} of {rows}{weighted} to {event}; {observed} did."


def describe_estimate(slices: Slices, item: Slice, task: Task | None) -> str:
    """Return a sentence with the selection-adjusted estimate of `item` and its interval."""
    estimate, low, high = _format_means(slices, item.estimate, *item.interval)
    return (
        "A group picked for looking bad can look worse than it is: on similar new rows, "
        f"expect {_describe_statistic(slices, task)} of about {estimate} (95% interval {low} to {high})."
    )


def describe_detection_limit(slices: Slices, task: Task | None) -> str:
    """Return a sentence with the minimum detectable effect for the median of the slice sizes in `slices.detectable`."""
    limits = [limit for limit in slices.detectable if limit.effect_size is not None]
    if not limits:
        return "With so few rows or errors, even a very weak slice could go unnoticed."
    limit = limits[len(limits) // 2]
    assert limit.effect_size is not None
    opening = (
        f"To be noticed, a group of {formatting.format_count(limit.row_count, 'row')} "
        f"({formatting.format_percent(limit.row_fraction)})"
    )
    if slices.kind == "loss":
        required, overall = _format_means(slices, limit.effect_size, slices.overall)
        return (
            f"{opening} would need {_describe_statistic(slices, task)} of about {required}, against {overall} overall."
        )
    bias = (
        f"{formatting.format_number(100 * limit.effect_size, 2)} points"
        if slices.binary
        else formatting.format_number(limit.effect_size, 2)
    )
    return f"{opening} would need {'a coverage that is' if slices.quantile else 'scores that are'} off by about {bias}."


def _describe_statistic(slices: Slices, task: Task | None) -> str:
    """Return a noun phrase for the mean that `Slice.observed` holds."""
    if slices.quantile:
        return "a share"
    if slices.kind == "blind_spot":
        return "an actual share" if slices.binary else "an actual average"
    if slices.binary:
        return "an error rate"
    return f"a {task.loss_name}" if task and (task.cost_ratio or task.quantile) else "an average error"


def _format_means(slices: Slices, *means: float) -> list[str]:
    return [formatting.format_percent(mean) if slices.binary else formatting.format_number(mean) for mean in means]
