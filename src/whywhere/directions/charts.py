"""Charts of the GLM's coefficients and of the effect curves."""

from typing import TYPE_CHECKING

import pandas as pd

from whywhere.directions import notes
from whywhere.directions.sentences import VERDICT_LABELS, format_term
from whywhere.display import figures
from whywhere.display.figures import BLUE, GREY, LIGHT_GREY, ORANGE, TEXT_COLOUR
from whywhere.drivers.charts import label_effect_axis
from whywhere.io.column_types import to_timestamp
from whywhere.scoring.tasks import Task

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_DRAWN_FEATURES = 12
MAX_DRAWN_LEVELS = 6
VERDICT_STYLES = {"agrees": (BLUE, "o"), "disagrees": (ORANGE, "X"), "non-monotonic": (TEXT_COLOUR, "D")}


def draw_coefficients(ax: Axes, ranked_features: pd.DataFrame, task: Task, has_effects: bool) -> None:
    """Draw the 95% confidence intervals of the first rows of `ranked_features`, styled by verdict."""
    table = ranked_features.head(MAX_DRAWN_FEATURES).dropna(subset=["low", "high"]).reset_index(drop=True)
    for verdict, rows in table.groupby("verdict"):
        colour, marker = VERDICT_STYLES.get(str(verdict), (GREY if has_effects else BLUE, "o"))
        ax.hlines(rows.index, rows["low"], rows["high"], colors=colour, linewidth=1.4)
        ax.plot(
            rows["coefficient"],
            rows.index,
            marker,
            color=colour,
            markerfacecolor=colour if colour != GREY else "white",
            markersize=4.5,
        )
    figures.draw_zero_marks(ax, list(table.index))
    figures.label_bars(
        ax,
        list(table.index),
        [format_term(row) for _, row in table.iterrows()],
        [VERDICT_LABELS[verdict] if has_effects else "" for verdict in table["verdict"]],
    )
    figures.label_axis(ax.xaxis, f"lower  ←  coefficient ({task.wording.coefficient_units})  →  higher")


def draw_level_effects(ax: Axes, points: pd.DataFrame, row: pd.Series, task: Task) -> None:
    """Draw the mean effects of the two levels that `row` compares, and of the most frequent others."""
    is_compared = points["level"].isin([row["level"], row["reference"]])
    levels = pd.concat([points[is_compared], points[~is_compared]]).head(MAX_DRAWN_LEVELS)
    levels = levels.sort_values("effect", ascending=False)
    positions = range(len(levels))
    figures.draw_bars(
        ax, positions, list(levels["effect"]), [ORANGE if effect > 0 else BLUE for effect in levels["effect"]]
    )
    figures.draw_zero_marks(ax, positions)
    figures.label_bars(
        ax,
        positions,
        list(levels["level"]),
        ["commonest" if level == row["reference"] else "" for level in levels["level"]],
    )
    label_effect_axis(ax.xaxis, task)


def draw_numeric_effects(ax: Axes, points: pd.DataFrame, row: pd.Series, task: Task, is_date: bool) -> None:
    """Draw the mean effect in each bin of a numeric feature, and the GLM's direction if it is significant."""
    ax.axhline(0, color=LIGHT_GREY, linewidth=0.8)
    ax.plot(points["value"], points["effect"], "o-", color=BLUE, markersize=3, label="the model")
    is_significant = row["low"] > 0 or row["high"] < 0
    if is_significant and row["note"] != notes.CORRELATED_SIGN and not isinstance(row["level"], str):
        heights = sorted([points["effect"].min(), points["effect"].max()], reverse=bool(row["high"] < 0))
        ax.plot(points["value"].iloc[[0, -1]], heights, "--", color=GREY, linewidth=1, label="GLM (direction only)")
    figures.add_legend(ax)
    formatter = (lambda days: str(to_timestamp(days).date())) if is_date else figures.format_tick
    figures.label_axis(ax.xaxis, str(row["feature"]), formatter, tick_count=2 if is_date else 5)
    label_effect_axis(ax.yaxis, task)
