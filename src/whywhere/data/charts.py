"""The chart of the target's distribution."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from whywhere import formatting
from whywhere.display.figures import BLUE, LIGHT_GREY, format_percent_tick, label_axis, label_bars

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_target_distribution(ax: Axes, fractions: pd.DataFrame) -> None:
    """Draw `fractions`, which has one row per class or target range, and one column per side of the split."""
    positions = np.arange(len(fractions))
    ax.hlines(positions + (0.15 if "training" in fractions else 0), 0, fractions["test"], colors=BLUE, linewidth=4)
    if "training" in fractions:
        ax.hlines(positions - 0.04, 0, fractions["training"], colors=LIGHT_GREY, linewidth=4)
    notes = [" · ".join(map(formatting.format_percent, row)) for row in fractions.to_numpy()]
    label_bars(ax, list(positions), [str(name) for name in fractions.index], notes)
    label_axis(ax.xaxis, "share of rows", format_percent_tick)
    ax.set_xlim(0, None)
