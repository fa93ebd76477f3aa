"""The chart of drift."""

from typing import TYPE_CHECKING

import pandas as pd

from whywhere.display.figures import GREY, LIGHT_GREY, ORANGE, format_percent_tick, label_axis, label_bars

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_fraction_changes(ax: Axes, table: pd.DataFrame) -> None:
    """Draw a dumbbell chart from the `before` column of `table` to its `share` column, one line for each `rule`."""
    positions = range(len(table))
    ax.hlines(positions, table["before"], table["share"], colors=LIGHT_GREY, linewidth=2)
    ax.plot(table["before"], positions, "o", color=GREY, markersize=4)
    ax.plot(table["share"], positions, "o", color=ORANGE, markersize=5)
    label_bars(ax, positions, list(table["rule"]), [""] * len(table))
    label_axis(ax.xaxis, "share of rows", format_percent_tick)
    ax.set_xlim(left=0)
