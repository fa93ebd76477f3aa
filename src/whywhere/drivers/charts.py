"""Charts of driver importance and of the drivers of single rows."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from whywhere import formatting
from whywhere.display import figures
from whywhere.scoring.tasks import Task

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_IMPORTANCE_BARS = 12
HEADING_HEIGHT = 1.7  # of a row's heading, in bars

type EffectBar = tuple[str, float, str]  # "feature = value", the effect, and the effect as text


def label_effect_axis(axis: Any, task: Task | None, label: str = "average effect") -> None:
    """Label `axis` in the effect units of `task`, which are omitted if the label would be too wide."""
    if (
        task
        and figures.measure_text_width(task.format_effect_label(label)) <= figures.MAX_AXIS_LABEL_WIDTH[axis.axis_name]
    ):
        label = task.format_effect_label(label)
    figures.label_axis(
        axis, label, figures.format_points_tick if task and task.wording.is_percent else figures.format_tick
    )


def draw_importance(ax: Axes, importance: pd.Series, task: Task | None) -> None:
    """Draw one bar for each of the first `MAX_IMPORTANCE_BARS` drivers in `importance`."""
    importance = importance.iloc[:MAX_IMPORTANCE_BARS]
    positions = list(range(len(importance)))
    format_effect = task.format_effect if task else formatting.format_number
    figures.draw_bars(ax, positions, list(importance), figures.BLUE)
    figures.label_bars(ax, positions, list(map(str, importance.index)), list(map(format_effect, importance)))
    label_effect_axis(ax.xaxis, task)
    ax.set_xlim(0, None)


def draw_row_effects(ax: Axes, panels: Sequence[tuple[str, str, Sequence[EffectBar]]], task: Task) -> None:
    """Draw each (title, subtitle, bars) of `panels` below the previous one, on a shared effect axis."""
    bars, top = [], 0.0
    for title, subtitle, row_bars in panels:
        ax.text(0, top - 0.05, title, transform=ax.get_yaxis_transform(), weight="bold")
        ax.text(0, top + 0.45, subtitle, transform=ax.get_yaxis_transform(), color=figures.GREY)
        bars += [(top + 1.35 + index, *bar) for index, bar in enumerate(row_bars)]
        top += len(row_bars) + HEADING_HEIGHT
    positions, labels, effects, effect_texts = zip(*bars, strict=True) if bars else ((), (), (), ())
    figures.draw_bars(ax, positions, effects, [figures.ORANGE if effect > 0 else figures.BLUE for effect in effects])
    figures.draw_zero_marks(ax, positions)
    figures.label_bars(ax, positions, labels, effect_texts)
    limit = max(map(abs, effects), default=1) * 1.03
    ax.set(xlim=(-limit, limit), ylim=(top - 0.7, -0.5))
    label_effect_axis(ax.xaxis, task, "lowers ← effect → raises")
    if not effects:
        ax.set_axis_off()
