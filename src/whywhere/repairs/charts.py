"""The chart of a repair."""

from typing import TYPE_CHECKING

from whywhere import formatting
from whywhere.display.figures import BLUE, draw_bars, format_percent_tick, label_axis, label_bars

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_gain_fractions(ax: Axes, labels: list[str], fractions: tuple[float, ...]) -> None:
    """Draw one labelled bar for each component's fraction of the gain."""
    draw_bars(ax, range(len(labels)), fractions, BLUE)
    label_bars(ax, range(len(labels)), labels, [formatting.format_percent(fraction) for fraction in fractions])
    label_axis(ax.xaxis, "share of the gain", format_percent_tick)
    ax.set_xlim(0, 1)
