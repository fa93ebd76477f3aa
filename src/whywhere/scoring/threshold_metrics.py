"""Precision, recall, lift and cost as functions of the decision threshold."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from whywhere.display.base import Charted
from whywhere.display.html import render_fragment
from whywhere.scoring.charts import draw_lift, draw_precision_recall
from whywhere.scoring.rows import ScoredRows
from whywhere.scoring.tasks import Task
from whywhere.stats.means import compute_quantile

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FLAGGED_FRACTIONS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)
MIN_FLAGGED_ROW_COUNT = 5  # for a fraction to be listed
CURVE_POINT_COUNT = 100


@dataclass(frozen=True, eq=False)
class Decisions(Charted):
    """Precision, recall and lift at the threshold in use and at others, on the test rows.

    >>> table = ww.Study(cost_ratio=3).decisions.to_frame()
    >>> table.loc[table["in_use"], "threshold"].item()
    0.25
    """

    task: Task
    base_rate: float  # the weighted fraction of positive rows
    table: pd.DataFrame
    curve: pd.DataFrame  # the same columns, at many thresholds

    def to_frame(self) -> pd.DataFrame:
        """Return one row a threshold: fraction flagged, precision, recall, false positive rate, lift and any cost."""
        return self.table.copy()

    def _repr_html_(self) -> str:
        return render_fragment(
            "scoring/templates/decisions.html",
            result=self,
            draw_precision_recall=draw_precision_recall,
            draw_lift=draw_lift,
        )

    def _draw(self, ax: Axes) -> None:
        draw_precision_recall(ax, self.table, self.curve, self.base_rate)


def evaluate_thresholds(rows: ScoredRows) -> Decisions | None:
    """Compute the metrics at a range of thresholds. Return None unless `rows` have a threshold and both classes."""
    task = rows.task
    if not (task.has_threshold and np.ptp(rows.outcomes)):
        return None
    order = np.argsort(-rows.predictions)
    weights = rows.sample_weights[order] / rows.sample_weights.sum()
    cumulative_flagged = np.append(0, np.cumsum(weights))
    cumulative_positives = np.append(0, np.cumsum(weights * rows.outcomes[order]))
    positives = cumulative_positives[-1]

    def tabulate(candidates: ArrayLike) -> pd.DataFrame:
        thresholds = np.unique(candidates)[::-1]
        counts = np.searchsorted(-rows.predictions[order], -thresholds, "right" if task.flags_ties else "left")
        flagged, true_positives = cumulative_flagged[counts], cumulative_positives[counts]
        precision = true_positives / np.where(flagged > 0, flagged, np.nan)
        table = pd.DataFrame(
            {
                "threshold": thresholds,
                "flagged": flagged,
                "precision": precision,
                "recall": true_positives / positives,
                "false_positive_rate": (flagged - true_positives) / (1 - positives),
                "lift": precision / positives,
            }
        )
        if task.cost_ratio:
            table["cost"] = flagged - true_positives + task.cost_ratio * (positives - true_positives)
        return table

    fractions = np.array([fraction for fraction in FLAGGED_FRACTIONS if fraction * len(rows) >= MIN_FLAGGED_ROW_COUNT])
    # Rounded, so that the printed threshold gives the metrics beside it.
    rounded = [float(f"{score:.3g}") for score in compute_quantile(rows.predictions, 1 - fractions, rows.weights)]
    table = tabulate([*rounded, task.threshold])
    table["in_use"] = table["threshold"] == task.threshold
    table = table[table["in_use"] | (table["flagged"] > 0)].reset_index(drop=True)
    curve_fractions = np.linspace(0, 1, CURVE_POINT_COUNT + 1)[1:] ** 2
    curve = tabulate(compute_quantile(rows.predictions, 1 - curve_fractions, rows.weights))
    return Decisions(task, rows.average(rows.outcomes), table, curve)
