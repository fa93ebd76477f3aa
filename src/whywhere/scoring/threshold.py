"""Selection of the decision threshold, which never uses the labels of the test rows."""

from dataclasses import replace

from whywhere import formatting
from whywhere.scoring.rows import Rows, ScoredRows
from whywhere.settings import Settings
from whywhere.stats.means import compute_quantile

MAX_RARE_BASE_RATE = 0.1  # below it, a threshold of 0.5 flags almost no rows


def select_threshold(rows: ScoredRows, training_rows: Rows, settings: Settings) -> ScoredRows:
    """Set the threshold of `rows`: the user's, else the cost-optimal one, else the model's, else by the base rate."""
    task = rows.task
    if not task.has_threshold:
        return rows
    threshold, reason = 0.5, ""
    base_rate = training_rows.average(training_rows.outcomes)
    if settings.threshold:
        threshold = settings.threshold
    elif task.cost_ratio:
        threshold = 1 / (1 + task.cost_ratio)
        cost = formatting.format_number(task.cost_ratio)
        reason = f"A missed positive costs {cost} false alarms, so a row is flagged from a chance of 1 in 1 + {cost}."
    elif task.model_threshold is not None:
        return replace(rows, task=replace(task, threshold=task.model_threshold))
    elif 0 < base_rate < (MAX_RARE_BASE_RATE if rows.predictions.max() >= 0.5 else 0.5):
        # Flag a fraction `base_rate` of the rows, but never a row of below-average risk.
        score = max(float(compute_quantile(rows.predictions, 1 - base_rate, rows.weights)), base_rate)
        if rows.predictions.min() < (rounded := float(f"{score:.2g}")) < 0.5:
            threshold = rounded
            reason = "Few rows score 50%, so the threshold is set to flag about as many rows as are positive."
    return replace(
        rows, task=replace(task, threshold=threshold, flags_ties=True, reason=f"{task.reason} {reason}".strip())
    )
