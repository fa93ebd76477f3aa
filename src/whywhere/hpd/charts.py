"""The chart of a highest-density region: a histogram, and the density on the scale of its counts."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from whywhere import formatting
from whywhere.display.figures import BLUE, LIGHT_GREY, ORANGE, TEXT_COLOUR, add_legend, label_axis

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_SHADED_INTERVALS = 20
AXIS_QUANTILES = (0.005, 0.995)  # a long thin tail beyond these would compress the rest of the chart


def draw_density(
    ax: Axes, grid: NDArray, density: NDArray, modes: Sequence[float], level: float, edges: NDArray, row_count: int
) -> None:
    """Draw `density`, its `modes` and a line at `level`, scaled to a histogram of `row_count` values on `edges`."""
    scale = row_count * float(np.diff(edges).mean())
    x = np.linspace(max(edges[0], grid[0]), min(edges[-1], grid[-1]), 150)
    ax.plot(x, np.interp(x, grid, density) * scale, color=BLUE, linewidth=1.2)
    ax.plot(modes, np.interp(modes, grid, density) * scale, "o", color=BLUE, markersize=3)
    if np.isfinite(level):
        ax.axhline(level * scale, color=BLUE, linestyle="--", linewidth=0.8)


def draw_histogram(
    ax: Axes,
    counts: NDArray,
    edges: NDArray,
    intervals: Sequence[tuple[float, float]],
    mass: float,
    *,
    label: str = "value",
    bin_losses: NDArray | None = None,
    is_error_count: bool = True,
    band_intervals: Sequence[tuple[float, float]] = (),
) -> None:
    """Draw `counts`, shade the `intervals` of the region of `mass`, and underline `band_intervals`.

    `bin_losses` are counts of errors if `is_error_count`, and otherwise summed losses, which are scaled to `counts`.
    """
    ax.stairs(counts, edges, fill=True, color=LIGHT_GREY, linewidth=0, label="rows")
    max_height = max(float(counts.max()), 1)
    if bin_losses is not None and is_error_count:
        ax.stairs(bin_losses, edges, fill=True, color=ORANGE, linewidth=0, label="wrong")
    elif bin_losses is not None and bin_losses.any():
        scaled_losses = bin_losses * counts.sum() / bin_losses.sum()
        ax.stairs(scaled_losses, edges, color=ORANGE, linewidth=1.3, label="error", zorder=3)
        max_height = max(max_height, scaled_losses.max())
    for index, (low, high) in enumerate(intervals[:MAX_SHADED_INTERVALS]):
        entry = None if index else f"densest {formatting.format_percent(mass)}"
        ax.axvspan(low, high, color=BLUE, alpha=0.13, linewidth=0 if high > low else 4, label=entry, zorder=0)
    top = 1.12 * max_height
    if band_intervals:
        lows, highs = zip(*band_intervals, strict=True)
        ax.hlines(
            [-0.03 * top] * len(lows), lows, highs, colors=TEXT_COLOUR, lw=4, capstyle="projecting", clip_on=False
        )
    x_limits = _compute_x_limits(counts, edges, np.ravel([*intervals, *band_intervals]))
    ax.set(xlim=x_limits, ylim=(-0.06 * top if band_intervals else 0, top))
    add_legend(ax)
    label_axis(ax.xaxis, label)
    label_axis(ax.yaxis, "rows")


def _compute_x_limits(counts: NDArray, edges: NDArray, marked_values: NDArray) -> tuple[float, float]:
    """Return the range that covers `AXIS_QUANTILES` of the histogram and `marked_values`, with a margin."""
    cumulative_fractions = np.cumsum(counts) / max(float(counts.sum()), 1)
    first, last = np.searchsorted(cumulative_fractions, AXIS_QUANTILES).clip(0, len(counts) - 1)
    low, high = min([edges[first], *marked_values]), max([edges[last + 1], *marked_values])
    margin = (high - low) / 5
    return max(edges[0], low - margin), min(edges[-1], high + margin)
