"""The chart of a learning curve."""

from typing import TYPE_CHECKING

import numpy as np

from whywhere.display.figures import BLUE, GREY, ORANGE, add_legend, label_axis
from whywhere.stats.arrays import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

METRIC_LABELS = {  # by XGBoost's `eval_metric`; any other is shown under its own name
    "logloss": "error (log loss)",
    "mlogloss": "error (log loss)",
    "rmse": "error (root mean square)",
    "auc": "ranking (AUC)",
    "poisson-nloglik": "error (Poisson)",
    "quantile": "error (pinball loss)",
}


def draw_learning_curve(ax: Axes, training: Array, validation: Array | None, best_round: int, metric: str) -> None:
    """Plot `metric` by boosting round on the training and the validation rows, and mark `best_round`."""
    rounds = np.arange(1, len(training) + 1)
    is_measured = ~np.isnan(training)
    ax.plot(rounds[is_measured], training[is_measured], color=GREY, linestyle="--", label="learnt from")
    if validation is not None:
        ax.plot(rounds, validation, color=BLUE, label="held back")
        ax.plot(best_round, validation[best_round - 1], "o", color=ORANGE, label="stopped")
    add_legend(ax)
    label_axis(ax.xaxis, "rounds of trees")
    ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    label_axis(ax.yaxis, METRIC_LABELS.get(metric, metric))
