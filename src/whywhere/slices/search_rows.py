"""The selection of the rows that a study searches, and its searches with the options in `Settings`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from whywhere import formatting
from whywhere.data.duplicates import MIN_DUPLICATE_FRACTION
from whywhere.data.splitters import Split
from whywhere.hpd.results import HpdScan
from whywhere.hpd.scan import hpd_scan
from whywhere.io.column_types import get_column_kind
from whywhere.scoring.rows import ScoredRows
from whywhere.search.results import Slices
from whywhere.settings import Settings


@dataclass(frozen=True)
class SearchRows:
    rows: ScoredRows
    description: str


def select_search_rows(
    test: ScoredRows, out_of_fold: ScoredRows | None, split: Split, *, has_groups: bool
) -> SearchRows:
    """Return the `test` rows, with the training rows if `out_of_fold` covers all of them and `split` is random."""
    rows = test.bare()
    description = (
        f"The search drew on the {formatting.format_count(len(rows), 'test row' if split.held_out else 'row')}."
    )
    if out_of_fold is not None and len(out_of_fold) == len(split.train) and split.random:
        rows = out_of_fold.bare().followed_by(rows)
        rows = rows.take(rows.features.index.argsort())
        description = (
            f"The search drew on all {len(rows):,} rows: each training row was scored by a copy of the model "
            "fitted without it (out of fold)."
        )
    is_duplicate = pd.Series(rows.group_numbers).duplicated().to_numpy()
    if not has_groups and is_duplicate.mean() > MIN_DUPLICATE_FRACTION:  # they are not independent observations
        rows = rows.take(~is_duplicate)
        description += f" Of those, {is_duplicate.sum():,} repeat another row and were skipped."
    return SearchRows(rows, description)


def search_weak_slices(rows: Any, settings: Settings, alpha: float | None = None) -> Slices:
    """Run `find_slices` on scored `rows`, in memory or on Dask. `alpha` overrides `settings.alpha`."""
    from whywhere.slices.weak_slices import find_slices  # loads numba

    return find_slices(
        rows.features,
        rows.loss,
        weights=rows.weights,
        alpha=alpha or settings.alpha,
        method=settings.method,
        among=rows.at_risk(settings.errors),
    )


def search_blind_spots(rows: Any, settings: Settings, alpha: float | None = None) -> Slices:
    """Run `find_blind_spots` on scored `rows`, in memory or on Dask. `alpha` overrides `settings.alpha`."""
    from whywhere.slices.blind_spots import find_blind_spots  # loads numba

    if not rows.task.has_scores:
        return Slices((), "blind_spot", binary=True, alpha=settings.alpha, rows=0, overall=0.0)
    return find_blind_spots(
        rows.features,
        rows.outcomes,
        rows.predictions,
        weights=rows.weights,
        quantile=rows.task.aim,
        alpha=alpha or settings.alpha,
        classes=rows.task.classes or None,
    )


def scan_hpd_bands(rows: ScoredRows, settings: Settings) -> HpdScan | None:
    """Run `hpd_scan` on the numeric features of `rows`, or return None if there are none."""
    numeric = rows.features[[name for name, column in rows.features.items() if get_column_kind(column) == "numeric"]]
    if not numeric.shape[1]:
        return None
    loss_argument: dict[str, Any] = {"correct": ~rows.loss} if rows.loss.dtype == np.bool_ else {"loss": rows.loss}
    return hpd_scan(
        numeric,
        **loss_argument,
        weights=rows.weights,
        start=settings.hpd_start,
        stop=settings.hpd_stop,
        step=settings.hpd_step,
        min_gain=settings.hpd_gain,
        alpha=settings.alpha,
        seed=settings.seed,
        robust=settings.recipe != "plain",
    )
