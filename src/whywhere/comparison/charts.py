"""The chart of a comparison."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from whywhere import formatting
from whywhere.display.figures import BLUE, ORANGE, draw_zero_marks, label_axis, label_bars

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_loss_changes(ax: Axes, changes: Sequence[tuple[str, int, float, tuple[float, float]]]) -> None:
    """Draw one labelled interval for each (label, row count, change in loss, confidence interval) of `changes`."""
    for position, (_, _, change, interval) in enumerate(changes):
        color = ORANGE if change > 0 else BLUE
        ax.hlines(position, *interval, colors=color)
        ax.plot(change, position, "o", color=color, markersize=4)
    draw_zero_marks(ax, range(len(changes)))
    row_counts = [formatting.format_count(row_count, "row") for _, row_count, _, _ in changes]
    label_bars(ax, range(len(changes)), [label for label, *_ in changes], row_counts)
    label_axis(ax.xaxis, "change in loss; below zero is better")
