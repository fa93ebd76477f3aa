"""The per-row statistic whose mean a slice search tests."""

import numpy as np

from whywhere.scoring.rows import ScoredRows
from whywhere.stats.arrays import Array


def compute_row_statistic(
    rows: ScoredRows, label: str | None, errors: str, *, is_blind_spot: bool
) -> tuple[Array, Array]:
    """Return each row's statistic, and a mask of the rows that the search includes.

    For weak slices the statistic is the loss, and `errors` can restrict the rows to one class. For blind spots it is
    the residual for the class `label` or, for a quantile, the coverage indicator minus the quantile.
    """
    all_rows = np.ones(len(rows), dtype=bool)
    if not is_blind_spot:
        at_risk = rows.at_risk(errors)
        return rows.loss.astype(np.float64), all_rows if at_risk is None else at_risk
    if rows.task.aim is None:
        return rows.residuals(label), all_rows
    return (rows.outcomes <= rows.predictions) - rows.task.aim, all_rows
