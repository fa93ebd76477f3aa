"""The fraction of a classifier's errors that a manual review of its least certain predictions would catch."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from whywhere import formatting
from whywhere.display.base import Displayed
from whywhere.display.html import render_fragment
from whywhere.scoring.rows import ScoredRows
from whywhere.scoring.tasks import Task
from whywhere.search.rules import Rule
from whywhere.stats.sampling import sample_indices, shuffle_indices

REVIEW_FRACTIONS = (0.05, 0.1, 0.2)  # of the total weight
HEADLINE_REVIEW_FRACTION = 0.1
MAX_SEARCH_ROW_COUNT = 5_000  # for the rule that describes the least certain rows


@dataclass(frozen=True, eq=False)
class Review(Displayed):
    """The test rows with the highest expected loss under the model's probabilities, and their actual loss.

    >>> table = ww.Study().review.to_frame()
    >>> bool((table["caught"] > table["reviewed"]).any())
    True
    """

    task: Task
    rows: int
    table: pd.DataFrame
    definition: Rule | None  # a rule that selects many of the least certain tenth of the rows
    reviewed_support: float  # the fraction of that tenth that `definition` selects
    overall_support: float  # the fraction of all rows that it selects

    def to_frame(self) -> pd.DataFrame:
        """Return, for each fraction reviewed, its rows, score range, fraction of the loss `caught` and mean losses."""
        return self.table.copy()

    def _repr_html_(self) -> str:
        return render_fragment("slices/templates/review.html", result=self, describe_review=describe_review)


def describe_review(review: Review) -> str:
    """Return a sentence with the fraction of the total loss in the least certain tenth of the rows."""
    caught = review.table.set_index("reviewed").loc[HEADLINE_REVIEW_FRACTION, "caught"]
    loss = "the cost of its errors" if review.task.cost_ratio else "its errors"
    caveat = ", no more than a random tenth" if caught <= HEADLINE_REVIEW_FRACTION else ""
    return (
        "Reviewing the 10% of rows that it is least sure of would reach "
        f"{formatting.format_percent(caught)} of {loss}{caveat}."
    )


def evaluate_review(rows: ScoredRows, seed: int) -> Review | None:
    """Rank `rows` by expected loss, and measure the actual loss in each of `REVIEW_FRACTIONS`.

    Return None if the expected loss is undefined or constant, if there are no errors, or if there are too few rows.
    """
    from whywhere.slices.weak_slices import find_slices  # loads numba

    expected_loss = rows.task.compute_expected_loss(rows.predictions)
    if expected_loss is None or not np.ptp(expected_loss) or not rows.loss.any() or len(rows) * REVIEW_FRACTIONS[0] < 2:
        return None
    shuffled = shuffle_indices(len(rows), seed)  # ties must not follow the order of the table
    order = shuffled[np.argsort(-expected_loss[shuffled], kind="stable")]
    weights = rows.sample_weights
    preceding_weight = np.empty(len(rows))
    preceding_weight[order] = (weights[order].cumsum() - weights[order]) / weights.sum()
    masks = {fraction: preceding_weight < fraction for fraction in REVIEW_FRACTIONS}
    if masks[REVIEW_FRACTIONS[-1]].all():
        return None
    scores = rows.score_and_truth()[0]
    losses = weights * rows.loss
    table = pd.DataFrame(
        {
            "reviewed": fraction,
            "rows": int(mask.sum()),
            "lowest": scores[mask].min(),
            "highest": scores[mask].max(),
            "caught": losses[mask].sum() / losses.sum(),
            "loss": losses[mask].sum() / weights[mask].sum(),
            "loss_elsewhere": losses[~mask].sum() / weights[~mask].sum(),
        }
        for fraction, mask in masks.items()
    )
    is_reviewed = masks[HEADLINE_REVIEW_FRACTION]
    indices = sample_indices(len(rows), MAX_SEARCH_ROW_COUNT, seed)
    slices = find_slices(
        rows.features.iloc[indices], is_reviewed[indices], max_features=2, max_slices=1, max_share=0.35
    )
    if not slices:
        return Review(rows.task, len(rows), table, None, 0.0, 0.0)
    rule_mask = slices[0].mask(rows.features)
    return Review(
        rows.task,
        len(rows),
        table,
        slices[0].definition,
        reviewed_support=float(np.average(rule_mask, weights=weights * is_reviewed)),
        overall_support=rows.average(rule_mask),
    )
