"""The results of drift detection, and their section."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pandas as pd

from whywhere.display.html import render_fragment
from whywhere.display.section import Item, Section
from whywhere.drift.charts import draw_fraction_changes
from whywhere.formatting import format_count, format_list, format_number, format_p_value, format_percent, shorten
from whywhere.search.results import RuleResult, RuleResults, tabulate_results

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DRIFT_QUESTION = "Who has changed?"
MAX_LISTED_COUNT = 3  # groups, and columns, in the terminal and on the first screen
MAX_CHARTED_COUNT = 8  # at most half of them are groups


@dataclass(frozen=True)
class Moved(RuleResult):
    """A group of rows whose fraction of the table has changed.

    >>> table = ww.pima()
    >>> group = ww.find_drift(table, table[table["age"] > 25])[0]
    >>> group.definition.features, group.share < group.before
    (('age',), True)
    """

    rows: int  # the count among the new rows
    share: float  # the fraction of the new rows
    before: float  # the fraction of the reference rows
    p_value: float  # adjusted for every candidate that was tested
    effect: float | None = None  # on the mean score, if scores were given

    def to_json(self) -> dict[str, Any]:
        """Return the result as plain lists and dicts."""
        return super().to_json() | {
            "rows": self.rows,
            "before": self.before,
            "share": self.share,
            "effect": self.effect,
            "p_value": self.p_value,
        }


@dataclass(frozen=True, eq=False)
class Drift(RuleResults[Moved]):
    """The groups that grew or shrank. `columns` holds the shifted columns, each with its most changed condition.

    It is false when neither a group nor a column shifted.

    >>> bool(ww.find_drift(ww.pima()[::2], ww.pima()[1::2]))
    False
    """

    columns: Mapping[str, Moved]
    alpha: float
    skipped: Mapping[str, str] = field(default_factory=dict)  # column -> why it was not compared

    def __bool__(self) -> bool:
        return bool(self.items or self.columns)

    def to_frame(self) -> pd.DataFrame:
        """Return one row for each group, then one for each column."""
        return tabulate_results(
            [*self, *self.columns.values()], ["kind", "rule", "rows", "before", "share", "effect", "p_value"]
        ).assign(kind=["group"] * len(self) + ["column"] * len(self.columns))

    def _repr_html_(self) -> str:
        return render_drift(self, build_drift_section(self))

    def _draw(self, ax: Axes) -> None:
        draw_fraction_changes(ax, _tabulate_charted_shifts(self))


def build_drift_section(drift: Drift, format_effect: Callable[[float], str] = format_number) -> Section:
    """Return the section that lists the groups of `drift`, then the columns whose rule is not also a group's."""
    items = [
        _build_item(group, "grew" if group.share > group.before else "shrank", index, format_effect)
        for index, group in enumerate(drift)
    ]
    tag_counts = Counter(item.tag for item in items) + Counter(shifted=len(drift.columns))
    group_rules = [group.definition for group in drift]
    column_shifts = [shift for shift in drift.columns.values() if shift.definition not in group_rules]
    items += [_build_item(shift, "shifted", index, format_effect) for index, shift in enumerate(column_shifts)]
    phrases = [
        f"{format_count(count, 'column' if tag == 'shifted' else 'group')} {tag}" for tag, count in tag_counts.items()
    ]
    return Section(
        DRIFT_QUESTION,
        lead=f"{format_list(phrases)}." if phrases else "No change stands out from chance.",
        detail=f"Left out: {format_list(map(shorten, drift.skipped))}." if drift.skipped else "",
        items=tuple(items),
    )


def render_drift(drift: Drift | None, section: Section) -> str:
    """Return `section` as HTML, with the chart of `drift` if anything shifted."""
    return render_fragment(
        "drift/templates/drift.html",
        section=section,
        chart_table=_tabulate_charted_shifts(drift) if drift else pd.DataFrame(),
        draw_fraction_changes=draw_fraction_changes,
    )


def _build_item(shift: Moved, tag: str, index: int, format_effect: Callable[[float], str]) -> Item:
    is_small = abs(shift.share - shift.before) < 0.02
    before, after = (format_percent(fraction, precise=is_small) for fraction in (shift.before, shift.share))
    text = f"{before} of rows then, {after} now (adjusted {format_p_value(shift.p_value)})."
    if shift.effect:
        verb = "raises" if shift.effect > 0 else "lowers"
        text += f" It {verb} the average score by {format_effect(abs(shift.effect))}."
    return Item(tag=tag, name=shift.definition.abbreviate(), text=text, is_minor=index >= MAX_LISTED_COUNT)


def _tabulate_charted_shifts(drift: Drift) -> pd.DataFrame:
    shift_by_rule = {shift.rule: shift for shift in (*drift[: MAX_CHARTED_COUNT // 2], *drift.columns.values())}
    return tabulate_results(list(shift_by_rule.values())[:MAX_CHARTED_COUNT], ["rule", "before", "share"])
