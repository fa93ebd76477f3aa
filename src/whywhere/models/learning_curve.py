"""The learning curve of a fit."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from whywhere.display.base import Charted
from whywhere.display.html import render_fragment
from whywhere.models.charts import draw_learning_curve
from whywhere.stats.arrays import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False)
class Learning(Charted):
    """The training and validation metric after each boosting round, and the number of rounds kept.

    >>> list(ww.Study().learning.to_frame())
    ['training', 'checking']
    """

    metric: str
    stopping: str
    rounds: int  # kept in the model
    training: Array  # the metric after each round; on a large table, NaN after most
    checking: Array | None  # the same on the validation rows; None without early stopping
    parameters: dict[str, Any]

    def to_frame(self) -> pd.DataFrame:
        """Return both metrics, with one row a round."""
        return pd.DataFrame(
            {"training": self.training, "checking": self.checking},
            index=pd.Index(np.arange(1, len(self.training) + 1), name="round"),
        )

    def _draw(self, ax: Axes) -> None:
        draw_learning_curve(ax, self.training, self.checking, self.rounds, self.metric)

    def _repr_html_(self) -> str:
        return render_fragment("models/templates/learning.html", result=self, draw=self._draw)
