"""The search for weak slices: subsets of a table where a model's loss is significantly higher than elsewhere."""

from typing import Any, Literal

from whywhere.errors import InputError
from whywhere.search.bins import BinnedTable, bin_table
from whywhere.search.engine import compute_detection_limits, search_slices, sort_by_excess
from whywhere.search.nulls.loss import fit_loss_null
from whywhere.search.options import MAX_SLICE_FRACTION, SearchOptions
from whywhere.search.results import Slices


def find_slices(
    features: Any,
    loss: Any,
    *,
    weights: Any = None,
    alpha: float = 0.05,
    method: Literal["scan", "freaai"] = "scan",
    among: Any = None,
    max_features: int = 3,
    max_slices: int = 10,
    min_rows: int | None = None,
    max_share: float = MAX_SLICE_FRACTION,
) -> Slices:
    """Find readable rules for the rows with the highest loss, largest excess first.

    `loss` has one value a row, matched by position: True where the model was wrong, or any real loss. When it does
    not depend on the features, the probability of reporting any slice is at most `alpha`.

    `weights` are sample weights, and may depend on the features or on the loss. Means and the excess are
    then weighted, and rows of weight zero are left out. A heavy row is still one observation, not many.

    `among` is a mask of the rows to search: the negative class for false positives, the positive one for false
    negatives. A slice has at least `min_rows` rows (by default 10, or one in 5,000) and at most `max_share` of them.
    With Dask, take `features`, `loss`, `weights` and `among` from one Dask DataFrame.

    >>> table = ww.pima()
    >>> wrong = (table["glucose"] > 140) != table["outcome"]
    >>> "glucose" in ww.find_slices(table.drop(columns="outcome"), wrong)[0].rule
    True
    """
    options = SearchOptions(alpha, max_features, max_slices, min_rows, max_share)
    if method not in ("scan", "freaai"):
        raise InputError(f"method must be 'scan' or 'freaai', got {method!r}")
    table = bin_table(features, {"loss": loss}, among, weights, keep_sample=method == "freaai")
    return search_binned_table(table, options, method)


def search_binned_table(table: BinnedTable, options: SearchOptions, method: str = "scan") -> Slices:
    """Search `table`, which must have a value column named "loss", for slices with a high mean loss."""
    null = fit_loss_null(table)
    return Slices(
        items=sort_by_excess(candidate.slice for candidate in search_slices(table, null, options, method=method)),
        kind="loss",
        binary=null.is_binary,
        alpha=options.alpha,
        rows=table.row_count,
        overall=null.mean_loss,
        skipped=table.skipped,
        detectable=compute_detection_limits(table, null, options),
    )
