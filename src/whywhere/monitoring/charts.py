"""Charts of a check's metrics and scores by period."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd

from whywhere.display.figures import (
    BLUE,
    GREY,
    add_legend,
    format_percent_tick,
    format_tick,
    label_axis,
    truncate_label,
)
from whywhere.monitoring.metrics import MetricFormat, ReferenceMetric

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_metric_by_period(
    ax: Axes, table: pd.DataFrame, metric: MetricFormat, reference: ReferenceMetric | None
) -> None:
    """Draw the `value` of each row of `table` at its `position`, with its `margin` as an error bar."""
    for is_estimated, points in table.groupby("estimated"):
        ax.errorbar(
            points["position"],
            points["value"].map(metric.convert),
            points["margin"],
            fmt="o",
            color=BLUE,
            markersize=3.5,
            elinewidth=0.8,
            markerfacecolor="white" if is_estimated else BLUE,
            label="estimated" if is_estimated else "measured",
        )
    if reference:
        ax.axhline(metric.convert(reference.observed.value), color=GREY, linestyle="--", linewidth=0.9, label="report")
    label_axis(ax.yaxis, metric.name, format_percent_tick if metric.is_complement else format_tick)
    add_legend(ax)


def draw_score_by_period(ax: Axes, scores: pd.Series, *, is_percent: bool) -> None:
    """Draw the mean `scores` of consecutive periods as a line."""
    ax.plot(scores.to_numpy(), "o-", color=BLUE, markersize=3.5)
    low, high = ax.get_ylim()
    ax.set_ylim(min(low, 0), max(1.15 * high, 0))  # includes zero, or sampling noise would fill the chart
    label_axis(ax.yaxis, "average score", format_percent_tick if is_percent else format_tick)


def label_periods(ax: Axes, period_names: Sequence[str], column: str) -> None:
    """Label the x-axis with `column` and at most three of `period_names`."""
    ticks = range(0, len(period_names), -(-len(period_names) // 3) or 1)
    ax.set_xticks(list(ticks), [truncate_label(period_names[index], 13) for index in ticks])
    ax.set(xlim=(-0.6, len(period_names) - 0.4), xlabel=truncate_label(column, 40))
