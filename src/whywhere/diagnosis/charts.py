"""The chart of a slice's heatmap."""

from typing import TYPE_CHECKING, Any

import numpy as np

from whywhere.diagnosis.heatmap import HeatmapAxis, SliceHeatmap
from whywhere.display.figures import (
    GREY,
    LIGHT_GREY,
    ORANGE,
    TEXT_COLOUR,
    WIDTH,
    format_points_tick,
    format_tick,
    label_axis,
    label_bars,
    measure_text_width,
    truncate_label,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_TICK_LABEL_WIDTH = 14  # characters
CHARACTER_WIDTH = 0.068  # inches


def draw_heatmap(ax: Axes, heatmap: SliceHeatmap, statistic_name: str, is_rate: bool) -> None:
    """Draw `heatmap` as bars for one feature, or as a grid with the slice outlined for two."""
    if len(heatmap.axes) == 1:
        _draw_bars(ax, heatmap, statistic_name, is_rate)
    else:
        _draw_grid(ax, heatmap, is_rate)


def _draw_grid(ax: Axes, heatmap: SliceHeatmap, is_rate: bool) -> None:
    from matplotlib.colors import LinearSegmentedColormap

    x_axis, y_axis = heatmap.axes
    means = heatmap.means
    if not x_axis.is_ordered and (y_axis.is_ordered or _get_label_width(x_axis) > _get_label_width(y_axis)):
        x_axis, y_axis = y_axis, x_axis  # long level names fit better on the y axis
        means = means.T
    limit = np.nanmax(np.abs(means), initial=1e-12)
    is_signed = np.nanmin(means, initial=0) < 0
    colors = ["#4ba3d8", "#f8f8f8", "#ee8a3c"] if is_signed else ["#fbf7f2", "#ee8a3c"]
    ax.pcolormesh(
        means.T,
        cmap=LinearSegmentedColormap.from_list("heatmap", colors),
        vmin=-limit if is_signed else 0,
        vmax=limit,
        ec="white",
        lw=0.6,
    )
    padded_mask = np.pad(np.outer(x_axis.slice_mask, y_axis.slice_mask), 1)
    cell_labels = {
        cell: f"{round(100 * mean)}" if is_rate else format_tick(float(f"{mean:.2g}"))
        for cell, mean in np.ndenumerate(means)
        if not np.isnan(mean)
    }
    font_size = 7.5 if max(map(len, cell_labels.values()), default=0) < 4 else 6.2
    for (x, y), text in cell_labels.items():
        ax.text(
            x + 0.5,
            y + 0.5,
            text,
            ha="center",
            va="center",
            fontsize=font_size,
            weight="bold" if padded_mask[x + 1, y + 1] else "normal",
        )
    outline_style: dict[str, Any] = {
        "colors": TEXT_COLOUR,
        "linewidth": 1.6,
        "clip_on": False,
        "capstyle": "projecting",
    }
    xs, ys = np.nonzero(np.diff(padded_mask, axis=0))
    ax.vlines(xs, ys - 1, ys, **outline_style)
    xs, ys = np.nonzero(np.diff(padded_mask, axis=1))
    ax.hlines(ys, xs - 1, xs, **outline_style)
    _label_cells(ax, x_axis, y_axis)


def _draw_bars(ax: Axes, heatmap: SliceHeatmap, statistic_name: str, is_rate: bool) -> None:
    """Draw vertical bars for an ordered feature, and labelled horizontal bars for a categorical one."""
    (axis,) = heatmap.axes
    positions = np.arange(len(heatmap.means)) + 0.5
    colors = [ORANGE if is_in_slice else LIGHT_GREY for is_in_slice in axis.slice_mask]
    label_axis(
        ax.yaxis if axis.is_ordered else ax.xaxis, statistic_name, format_points_tick if is_rate else format_tick
    )
    if axis.is_ordered:
        ax.bar(positions, np.nan_to_num(heatmap.means), width=0.92, color=colors)
        _label_cells(ax, axis)
    else:
        ax.hlines(positions, 0, np.nan_to_num(heatmap.means), colors=colors, linewidth=7)
        label_bars(ax, list(positions), list(axis.ticks.values()), [""] * len(positions))
        _set_margins(ax, 0.15, 0.45)


def _get_label_width(axis: HeatmapAxis) -> int:
    """Return the width in characters of the longest tick label of `axis`, after truncation."""
    return round(min(max(map(measure_text_width, axis.ticks.values()), default=0), MAX_TICK_LABEL_WIDTH))


def _label_cells(ax: Axes, x_axis: HeatmapAxis, y_axis: HeatmapAxis | None = None) -> None:
    """Set the ticks, axis labels and margins. The x tick labels are rotated if they would overlap."""
    left = 0.62 if y_axis is None else 0.34 + CHARACTER_WIDTH * _get_label_width(y_axis)
    is_rotated = _get_label_width(x_axis) * CHARACTER_WIDTH * len(x_axis.slice_mask) > WIDTH - left
    x_style: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if is_rotated else {}
    for chart_axis, axis, style in ((ax.xaxis, x_axis, x_style), (ax.yaxis, y_axis, {})):
        if axis is not None:
            chart_axis.set_ticks(
                list(axis.ticks), [truncate_label(text, MAX_TICK_LABEL_WIDTH) for text in axis.ticks.values()], **style
            )
            chart_axis.set_label_text(truncate_label(axis.feature, 28))
            chart_axis.set_tick_params(labelcolor=GREY, length=2)
    _set_margins(ax, left, 0.42 + 0.04 * _get_label_width(x_axis) if is_rotated else 0.42)


def _set_margins(ax: Axes, left: float, bottom: float) -> None:
    """Position `ax` in its figure, with `left` and `bottom` margins in inches."""
    x_size, y_size = ax.get_figure(root=True).get_size_inches()  # type: ignore[union-attr]
    ax.set_position((left / x_size, bottom / y_size, 1 - (left + 0.1) / x_size, 1 - (bottom + 0.07) / y_size))
