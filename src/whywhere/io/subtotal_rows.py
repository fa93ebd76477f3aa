"""Detection of total rows, which end the table or a group of its rows, and equal the sum or mean of those rows.

An array of `sums` has shape (2, column_count): for each numeric column, the sum of its values and their count.
"""

import re
from itertools import islice

import numpy as np
import pyarrow as pa

from whywhere.io import numbers
from whywhere.io.cells import classify_cell
from whywhere.io.factorized_text import FactorizedText
from whywhere.stats.arrays import FloatArray, IndexArray

TOTAL_LABEL_PATTERN = (
    r"(?i)^\s*(?:(?:grand |sub-? ?)?totals?|.+ total|totale?s?\b.*|sum|summe|gesamt.*|insgesamt|totaal|somme"
    r"|average|mean|итого|合计|合計)\s*:?\s*$"
)
TAIL_ROW_COUNT = 30  # the rows with which the last row of a table is compared
MAX_CHECKED_COLUMNS = 50
MAX_GROUPS_PER_TOTAL = 200  # unless it covers the whole table


class SubtotalFinder:
    """Finds the total rows in the blocks of one table, which must be passed in order."""

    def __init__(self) -> None:
        self.column_indices: list[int] = []  # of the numeric columns
        self.data_labels: set[str] = set()  # labels that have occurred in a data row
        self.group_start_sums: list[FloatArray] = []  # the cumulative sums at the start of each group
        self.previous_sums: FloatArray | float = 0.0  # of the data rows of earlier blocks

    def find_rows(self, block: pa.Table, *, is_last: bool) -> list[int]:
        """Return the indices of the total rows in `block`."""
        if not self.group_start_sums:
            numeric_indices = (index for index, column in enumerate(block.columns) if _has_numbers(column))
            self.column_indices = list(islice(numeric_indices, MAX_CHECKED_COLUMNS))
            self.group_start_sums = [np.zeros((2, len(self.column_indices)))]
        labels = _find_total_labels(block)
        if is_last and len(block) > 5 and self._is_last_row_outlier(block):
            labels.setdefault(len(block) - 1, "")  # a total in another language, or with no label
        if not self.column_indices or (is_last and not labels):
            return []
        rows = sorted(labels)
        column_sums = (_compute_sums(block[index], np.array(rows, dtype=int)) for index in self.column_indices)
        row_sums, preceding_sums, block_sums = (np.stack(sums, axis=-1) for sums in zip(*column_sums, strict=True))
        totals = self._select_totals(block, labels, row_sums, preceding_sums)
        self.previous_sums = self.previous_sums + block_sums - row_sums[np.isin(rows, totals)].sum(axis=0)
        return totals

    def _select_totals(
        self, block: pa.Table, labels: dict[int, str], row_sums: FloatArray, preceding_sums: FloatArray
    ) -> list[int]:
        """Return the rows in `labels` that are totals. A label marks totals only if every row with it adds up.

        For each of those rows in order, `row_sums` has its own sums and `preceding_sums` those above it in `block`.
        """
        totals: list[int] = []
        starts = list(self.group_start_sums)
        offset = self.previous_sums
        for row, sums, preceding in zip(sorted(labels), row_sums, preceding_sums, strict=True):
            if labels[row] in self.data_labels:
                continue
            cumulative = preceding + offset
            group_sums = cumulative - [starts[0], *starts[-MAX_GROUPS_PER_TOTAL:]]
            if self._matches_group(block, row, labels[row], sums[0], group_sums):
                totals.append(row)
                starts.append(cumulative)
                offset = offset - sums
            else:
                self.data_labels.add(labels[row])
                if any(labels[total] == labels[row] for total in totals):
                    return self._select_totals(block, labels, row_sums, preceding_sums)
        self.group_start_sums = starts
        return totals

    def _matches_group(self, block: pa.Table, row: int, label: str, values: FloatArray, group_sums: FloatArray) -> bool:
        """Return whether half of the `values` of `row` match one of `group_sums`. The rest may be keys or rates."""
        expected = group_sums[:, 0]
        if re.match(r"(?i)\s*(average|mean)", label):
            expected = expected / group_sums[:, 1].clip(min=1)
        decimals = [re.search(r"[.,](\d+)$", block[index][row].as_py() or "") for index in self.column_indices]
        tolerances = np.array([0.51 / 10 ** len(match[1] if match else "") for match in decimals])  # for rounding
        match_count = (np.isclose(values, expected, rtol=1e-4, atol=tolerances) & (values != 0)).sum(axis=1).max()
        return bool(match_count >= max(1, np.count_nonzero(values) / 2))

    def _is_last_row_outlier(self, block: pa.Table) -> bool:
        """Return whether the last row has an unexpected null, or a number over twice the size of those before it."""
        tails = (np.abs(np.nan_to_num(_parse_column(block[index][-TAIL_ROW_COUNT:]))) for index in self.column_indices)
        return has_new_null_in_last_row(block) or any(0 < 2 * tail[:-1].max() < tail[-1] for tail in tails)


def has_new_null_in_last_row(block: pa.Table) -> bool:
    """Return whether the last row is null in a column that has no null in the rows just before it."""
    return any(not column[-1].is_valid and not column[-TAIL_ROW_COUNT:-1].null_count for column in block.columns)


def _has_numbers(column: pa.ChunkedArray) -> bool:
    return any(classify_cell(text or "") == "numeric" for text in column[:TAIL_ROW_COUNT].to_pylist())


def _find_total_labels(block: pa.Table) -> dict[int, str]:
    """Return, by row index, the cells of the first two non-empty columns that match TOTAL_LABEL_PATTERN."""
    labels: dict[int, str] = {}
    for column in islice((column for column in block.columns if column.null_count < len(block)), 2):
        if numbers.try_cast(column, pa.float64()) is None:
            indices = np.flatnonzero(numbers.match_regex(column, TOTAL_LABEL_PATTERN))
            labels |= zip(indices.tolist(), column.take(indices).to_pylist(), strict=True)
    return labels


def _parse_column(column: pa.ChunkedArray) -> FloatArray:
    """Parse `column` as numbers, with the decimal mark under which more of its texts are valid."""
    if (plain := numbers.try_cast(column, pa.float64())) is not None:
        return plain.to_numpy()
    factorized = FactorizedText.from_column(column)
    candidates = numbers.parse_numbers(factorized.texts).values()
    return factorized.to_rows(max(candidates, key=lambda values: np.isfinite(values).sum()), np.nan)


def _compute_sums(column: pa.ChunkedArray, indices: IndexArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the sum and count of the numbers of `column` in each row of `indices`, above each, and in all rows."""
    values = _parse_column(column)
    row_sums = np.column_stack([np.where(np.isfinite(values), values, 0), np.isfinite(values)])
    cumulative = row_sums.cumsum(axis=0)
    return row_sums[indices], cumulative[indices] - row_sums[indices], cumulative[-1].copy()
