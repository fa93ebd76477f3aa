"""The summary of a dataset and its split, with the leaks and sentinel values that it contains."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from whywhere.cautions import Caution
from whywhere.data.charts import draw_target_distribution
from whywhere.data.dataset import Dataset
from whywhere.data.leakage import Leak, find_leaks
from whywhere.data.quality_cautions import build_leak_caution, build_sentinel_cautions
from whywhere.data.sentinels import Sentinel, find_sentinels
from whywhere.data.splitters import Split
from whywhere.display.base import Charted
from whywhere.display.html import render_fragment
from whywhere.errors import format_names
from whywhere.io.column_types import get_column_kind
from whywhere.scoring.rows import Rows
from whywhere.scoring.tasks import Task
from whywhere.stats.arrays import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Spearman's, of the totals with the exposure. Above it, any measure of size would be reported as a leak of the totals.
MAX_EXPOSURE_CORRELATION = 0.9


@dataclass(frozen=True, eq=False)
class Overview(Charted):
    """A summary of the table: its features, the excluded rows and columns, and the split.

    >>> ww.Study().overview.to_frame().shape
    (8, 4)
    """

    task: Task
    rows: int  # the count of usable rows
    left_out: dict[str, int]  # row count by reason
    notes: tuple[str, ...]
    columns: pd.DataFrame  # feature, kind, missing (a fraction) and levels (a count)
    dropped: dict[str, str]  # reason by column
    prediction_columns: tuple[str, ...]
    placeholders: tuple[Sentinel, ...]  # the most harmful first
    leaks: tuple[Leak, ...]
    cautions: tuple[Caution, ...]  # the most severe first
    split: str
    balance: pd.DataFrame  # the fraction of each side's rows, by class or by range of the target

    def to_frame(self) -> pd.DataFrame:
        """Return one row per feature."""
        return self.columns.copy()

    def _repr_html_(self) -> str:
        return render_fragment(
            "data/templates/overview.html", result=self, draw_target_distribution=draw_target_distribution
        )

    def _draw(self, ax: Axes) -> None:
        draw_target_distribution(ax, self.balance)


def build_overview(dataset: Dataset, split: Split, seed: int) -> Overview:
    """Summarise `dataset` and `split`, and search for leaks on a sample drawn with `seed`."""
    rows, roles = dataset.rows, dataset.roles
    # No test row shares its inferred group with a training row, so that column cannot leak.
    disjoint_column = roles.group if roles.is_group_inferred and split.random else None
    leaks = tuple(leak for leak in _find_row_leaks(rows, roles.time_columns, seed) if leak.feature != disjoint_column)
    sentinels = _find_row_sentinels(rows)
    cautions = [
        *([build_leak_caution(leaks)] if leaks else []),
        *build_sentinel_cautions(sentinels, roles.target, len(rows)),
        *dataset.cautions,
        *split.cautions,
    ]
    code_note = f"Numbers were taken as labels, not amounts, in {format_names(roles.code_columns)}; --keep undoes that."
    return Overview(
        task=dataset.task,
        rows=len(split.train) + len(split.test),
        left_out=dataset.left_out | split.left_out,
        notes=(*dataset.notes, code_note) if roles.code_columns else dataset.notes,
        columns=pd.DataFrame(
            [_summarize_column(column) for _, column in rows.features.items()],
            columns=["feature", "kind", "missing", "levels"],
        ),
        dropped=roles.dropped,
        prediction_columns=roles.predictions,
        placeholders=sentinels,
        leaks=leaks,
        cautions=tuple(sorted(cautions, key=lambda caution: ("blocking", "warning", "notice").index(caution.level))),
        split=split.description,
        balance=_compute_target_distribution(rows, split),
    )


def _summarize_column(column: pd.Series) -> tuple[object, str, float, int]:
    kind = get_column_kind(column)
    return column.name, kind, column.isna().mean(), column.nunique() if kind == "categorical" else 0


def _find_row_sentinels(rows: Rows) -> tuple[Sentinel, ...]:
    """Return the sentinels of the features and a numeric target: the target's first, and zeros, the mildest, last."""
    table = rows.features
    if not rows.task.is_classification:
        table = pd.concat([table, pd.Series(_compute_totals(rows), table.index, name=rows.task.target)], axis="columns")
    return tuple(
        sorted(
            find_sentinels(table),
            key=lambda sentinel: (sentinel.feature != rows.task.target, sentinel.value == 0, -sentinel.row_count),
        )
    )


def _find_row_leaks(rows: Rows, time_columns: tuple[str, ...], seed: int) -> tuple[Leak, ...]:
    """Return the leaks of the outcomes. With an exposure, those are rates, and the totals are searched too."""
    features = rows.features.drop(columns=rows.task.exposure or [], errors="ignore")  # it divides every rate
    leaks = find_leaks(features, rows.outcomes, rows.task.kind, seed=seed, time_columns=time_columns)
    if rows.exposure is None:
        return leaks
    totals = _compute_totals(rows)
    if (
        pd.DataFrame({"total": totals, "exposure": rows.exposure}).corr("spearman").iloc[0, 1]
        > MAX_EXPOSURE_CORRELATION
    ):
        return leaks
    return leaks + find_leaks(
        features.drop(columns=[leak.feature for leak in leaks]), totals, rows.task.kind, seed=seed
    )


def _compute_totals(rows: Rows) -> Array:
    """Return the target as the table has it, without the rounding error of the division by the exposure."""
    return rows.outcomes if rows.exposure is None else (rows.outcomes * rows.exposure).round(9)


def _compute_target_distribution(rows: Rows, split: Split, max_bins: int = 8) -> pd.DataFrame:
    """Return the fraction of each side's rows in each class or target range, for the `max_bins` largest."""
    bins, names = rows.task.bin_outcomes(rows.outcomes)
    fractions = {
        side: np.bincount(bins[indices], minlength=len(names)) / len(indices)
        for side, indices in (("training", split.train), ("test", split.test))
        if len(indices)
    }
    table = pd.DataFrame(fractions, index=names)
    return table if len(table) <= max_bins else table.nlargest(max_bins, "test")
