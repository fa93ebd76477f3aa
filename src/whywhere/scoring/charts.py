"""Charts of a model's performance, its thresholds and its groups. Each takes axes and finished numbers."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd

from whywhere.display.figures import (
    BLUE,
    GREY,
    ORANGE,
    add_legend,
    draw_message,
    format_percent_tick,
    format_tick,
    label_axis,
    label_bars,
)
from whywhere.scoring.tasks import Task

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_roc_curve(ax: Axes, curve: pd.DataFrame) -> None:
    ax.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1, label="guessing")
    ax.plot(curve["false_positive_rate"], curve["true_positive_rate"], color=BLUE, label="the model")
    add_legend(ax)
    label_axis(ax.xaxis, "negative rows wrongly flagged", format_percent_tick)
    label_axis(ax.yaxis, "positive rows caught", format_percent_tick)


def draw_calibration(ax: Axes, table: pd.DataFrame | None, task: Task) -> None:
    """Plot the outcome of each score bin in `table`, with its 95% interval, against its mean score."""
    if table is None:
        draw_message(ax, "The predictions are classes, so there are no scores to chart.")
        return
    low, high = table["outcome"] - table["margin"], table["outcome"] + table["margin"]
    if task.wording.is_percent:
        low, high = low.clip(0, 1), high.clip(0, 1)
    limits = [min(table["score"].min(), table["outcome"].min()), max(table["score"].max(), table["outcome"].max())]
    ax.plot(limits, limits, color=GREY, linestyle="--", linewidth=1, label="perfect")
    ax.vlines(table["score"], low, high, colors=BLUE, lw=1)
    ax.plot(table["score"], table["outcome"], "o", color=BLUE, markersize=4, label="the model")
    add_legend(ax)
    formatter = format_percent_tick if task.wording.is_percent else format_tick
    label_axis(ax.xaxis, "chance of the predicted class" if task.focus_class else task.get_score_name(), formatter)
    label_axis(ax.yaxis, task.wording.outcome_axis, formatter)


def draw_precision_recall(ax: Axes, table: pd.DataFrame, curve: pd.DataFrame, base_rate: float) -> None:
    _draw_threshold_curve(ax, table, curve, "recall", "precision", base_rate)
    label_axis(ax.xaxis, "positive rows caught (recall)", format_percent_tick)
    label_axis(ax.yaxis, "flags that are right (precision)", format_percent_tick)


def draw_lift(ax: Axes, table: pd.DataFrame, curve: pd.DataFrame) -> None:
    _draw_threshold_curve(ax, table, curve, "flagged", "lift", 1)
    label_axis(ax.xaxis, "share of rows flagged, highest scores first", format_percent_tick)
    label_axis(ax.yaxis, "times better than chance")


def _draw_threshold_curve(ax: Axes, table: pd.DataFrame, curve: pd.DataFrame, x: str, y: str, baseline: float) -> None:
    """Plot column `y` of `curve` against column `x`, and mark the threshold that `table` has in use."""
    in_use = table[table["in_use"]]
    curve = curve[curve["flagged"] >= table["flagged"].min() / 2]
    ax.axhline(baseline, color=GREY, linestyle="--", linewidth=1, label="guessing")
    ax.plot(curve[x], curve[y], color=BLUE, label="the model")
    ax.plot(in_use[x], in_use[y], "o", color=ORANGE, label="threshold")
    ax.set_ylim(0, None)
    add_legend(ax)


def draw_group_intervals(ax: Axes, table: pd.DataFrame, texts: Sequence[str], title: str, is_percent: bool) -> None:
    """Plot one metric of each group in `table` with its interval, annotated with `texts`."""
    positions = list(range(len(table)))
    colours = [ORANGE if differs else BLUE for differs in table["differs"]]
    ax.hlines(positions, table["low"], table["high"], colors=colours, linewidth=1.4)
    ax.scatter(table["value"], positions, c=colours, s=18)
    label_bars(ax, positions, list(table["group"]), texts)
    label_axis(ax.xaxis, title, format_percent_tick if is_percent else format_tick)
