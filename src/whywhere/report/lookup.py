"""The searchable table of test rows, with a size limit so that it can be embedded in the page."""

import base64
import gzip
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from whywhere import formatting
from whywhere.diagnosis.results import Case
from whywhere.display.base import Displayed
from whywhere.display.html import render_fragment
from whywhere.drivers.examples import get_explained_scores
from whywhere.drivers.results import DriverRanking, Drivers
from whywhere.drivers.tables import list_ranks_by_effect
from whywhere.scoring.rows import ScoredRows
from whywhere.scoring.tasks import Task
from whywhere.stats.arrays import Array
from whywhere.stats.sampling import shuffle_indices

MAX_ROW_COUNT = 25_000
MAX_PACKED_BYTES = 900_000
MAX_UNCOMPRESSED_BYTES = 250_000


@dataclass(frozen=True, eq=False, repr=False)
class Lookup(Displayed):
    """The test rows that a reader of the report can search, highest score first.

    >>> lookup = ww.Study().lookup
    >>> len(lookup.to_frame()), lookup.total
    (256, 256)
    """

    task: Task
    id_name: str
    total: int
    slices: tuple[str, ...]
    has_drivers: bool
    complete: dict[str, int]  # for each sort order, the number of rows before the first omitted one
    table: pd.DataFrame = field(repr=False)
    packed: Any = field(repr=False)  # the table's columns, or their JSON gzipped and in base 64

    def to_frame(self) -> pd.DataFrame:
        """Return the rows as they are displayed."""
        return self.table.copy()

    def _repr_html_(self) -> str:
        return render_fragment("report/templates/lookup.html", result=self)


def build_lookup(
    rows: ScoredRows, drivers: Drivers | None, cases: Sequence[Case], *, total: int, top: int, seed: int
) -> Lookup:
    """Build the lookup. If not all rows fit, keep the extremes, some rows of each slice, and a random sample."""
    assert rows.ids is not None
    cases = [case for case in cases if case.slice.definition.conditions]
    masks = [case.slice.mask(rows.features) for case in cases]
    task, scores = get_explained_scores(rows, drivers)
    errors = np.sqrt(rows.task.compute_squared_error(rows.outcomes, rows.predictions)) * (rows.loss > 0)
    descending_order = np.argsort(-scores, kind="stable")
    orders = {"high": descending_order, "low": descending_order[::-1], "wrong": np.argsort(-errors, kind="stable")}
    random_order = shuffle_indices(len(rows), seed)
    row_budget = min(len(rows), MAX_ROW_COUNT)
    while True:
        candidates = [
            descending_order[: row_budget // 3],
            *(orders[name][: row_budget // 6] for name in ("low", "wrong")),
        ]
        candidates += [
            *(random_order[mask[random_order]][: row_budget // 100] for mask in masks),
            random_order[: 2 * row_budget],
        ]
        is_included = np.zeros(len(rows), dtype=bool)
        is_included[pd.unique(np.concatenate(candidates))[:row_budget]] = True
        indices = descending_order[is_included[descending_order]]
        table = _format_rows(rows.take(indices), drivers.take(indices) if drivers else None, top)
        table["miss"] = formatting.round_significant(pd.Series(errors[indices]), 3)
        table["slices"] = sum((mask[indices].astype(int) << bit for bit, mask in enumerate(masks)), 0)
        packed = _pack_table(table)
        if (size := len(json.dumps(packed))) <= MAX_PACKED_BYTES:
            break
        row_budget = int(0.97 * row_budget * MAX_PACKED_BYTES / size)
    complete_counts = {
        name: int(np.append(is_included[order], False).argmin()) if len(rows) == total else 0
        for name, order in orders.items()
    }
    names = tuple(f"{case.name}: {case.slice.definition.abbreviate(3)}" for case in cases)
    return Lookup(task, str(rows.ids.name), total, names, drivers is not None, complete_counts, table, packed)


def _format_rows(rows: ScoredRows, drivers: Drivers | None, top: int) -> pd.DataFrame:
    """Format the id, score, outcome and `top` drivers of each row as text."""
    assert rows.ids is not None
    task, scores = get_explained_scores(rows, drivers)
    outcomes = rows.to_frame()
    columns = {
        "id": formatting.format_column(rows.ids, lambda name: formatting.shorten(name, 100)),
        "score": formatting.format_column(
            formatting.round_significant(pd.Series(scores), 3 if task.wording.is_percent else 7), task.show
        ),
        "actual": formatting.format_column(outcomes["actual"], task.format_outcome),
    }
    if task.is_classification:
        columns["predicted"] = formatting.format_column(outcomes["predicted"], task.format_outcome)
    if drivers:
        top_drivers = pd.DataFrame(
            DriverRanking(drivers, top).get_columns(formatting.format_readable_values), drivers.effects.index
        )
        for rank in list_ranks_by_effect(top):
            has_driver = top_drivers[rank].notna()
            columns[rank] = formatting.format_column(top_drivers[rank], formatting.shorten).where(has_driver, "")
            columns[f"{rank}_value"] = top_drivers[f"{rank}_value"].where(has_driver, "")
            effect_magnitudes = formatting.round_significant(top_drivers[f"{rank}_effect"].abs().fillna(0), 3)
            columns[f"{rank}_effect"] = formatting.format_column(effect_magnitudes, task.format_effect_number)
    return pd.DataFrame({name: column.to_numpy(dtype=object) for name, column in columns.items()})


def _pack_table(table: pd.DataFrame) -> dict[str, list[Array]] | str:
    """Return the columns of `table` as lists or, if they are large, as gzipped JSON in base 64."""
    columns = {name: column.tolist() for name, column in table.items()}
    text = json.dumps(columns, separators=(",", ":"))
    # In the page, each of < > & and ' takes six characters.
    if len(text) + 5 * sum(map(text.count, "<>&'")) <= MAX_UNCOMPRESSED_BYTES:
        return columns
    return base64.b64encode(gzip.compress(text.encode(), 6, mtime=0)).decode()
