"""The chart of a slice search."""

from typing import TYPE_CHECKING

import pandas as pd

from whywhere import formatting
from whywhere.display.figures import ORANGE, TEXT_COLOUR, format_percent_tick, format_tick, label_axis, label_bars

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_slice_estimates(ax: Axes, table: pd.DataFrame, *, is_rate: bool) -> None:
    """Draw the estimate, interval and baseline of each row of `table`, which has the columns of `Slices.to_frame`."""
    positions = range(len(table))
    ax.hlines(positions, table["low"], table["high"], colors=ORANGE)
    ax.plot(table["estimate"], positions, "o", color=ORANGE)
    ax.plot(table["baseline"], positions, "|", color=TEXT_COLOUR, markersize=9)
    label_bars(
        ax, positions, list(table["rule"]), [formatting.format_count(row_count, "row") for row_count in table["rows"]]
    )
    label_axis(ax.xaxis, "● in the slice,  | baseline", format_percent_tick if is_rate else format_tick)
