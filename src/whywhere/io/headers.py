"""Heuristics that distinguish a row of column names or units from a row of data."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import prod

from whywhere.io.cells import DASH_TOKENS, CellKind, classify_cell
from whywhere.io.schema import Schema
from whywhere.name_matching import normalize_name

MAX_HEADER_ROWS = 4


@dataclass(frozen=True)
class SampleRow:
    line: int  # the 1-based number of its first line
    cells: Sequence[str]

    @property
    def filled_count(self) -> int:
        """The number of non-empty cells."""
        return sum(map(bool, self.cells))

    @property
    def distinct_count(self) -> int:
        """The number of distinct non-empty cells."""
        return len(set(self.cells) - {""})

    def get_cell(self, index: int) -> str:
        """Return the cell at `index`, or "" if the row is shorter."""
        return self.cells[index] if index < len(self.cells) else ""


def count_known_names(row: SampleRow, schema: Schema | None) -> int:
    """Count the cells that are column names of `schema`; return 0 if they are under half of the non-empty cells."""
    names = {normalize_name(name) for name in schema.column_names} if schema else set()
    count = sum(normalize_name(cell) in names for cell in row.cells if cell) if names else 0
    return count if 2 * count >= row.filled_count else 0


def find_value_columns(rows: list[SampleRow]) -> dict[int, CellKind]:
    """Return, by index, the kind of each column that is mostly numbers or dates. A header contrasts with these."""
    body = rows[min(MAX_HEADER_ROWS, len(rows) // 2) :]
    kind_counts = [
        Counter(classify_cell(row.get_cell(index)) for row in body)
        for index in range(max(len(row.cells) for row in rows))
    ]
    return {
        index: kind
        for index, counts in enumerate(kind_counts)
        for kind, count in counts.items()
        if kind in ("numeric", "date") and count >= 0.7 * (counts.total() - counts["missing"])
    }


def has_header(rows: list[SampleRow], value_columns: dict[int, CellKind], schema: Schema | None) -> bool:
    """Return whether the first of `rows` holds column names. `value_columns` is from `find_value_columns`."""
    first = rows[0]
    if count_known_names(first, schema):
        return True
    body = [row for row in rows[1:] if row.cells != first.cells]
    mismatch_count = _count_kind_mismatches(first, body, value_columns)
    if schema and not schema.has_header:
        return bool(value_columns) and mismatch_count == len(value_columns)
    values = _get_matching_values(first, value_columns)
    text_indices = [index for index, cell in enumerate(first.cells) if cell and index not in value_columns]
    recurring_count = sum(_is_recurring(first, index, body) for index in text_indices)
    if mismatch_count > recurring_count:
        return not values or _could_be_names(values) or 2 * len(values) <= len(value_columns)
    if not values:
        return 2 * recurring_count < len(text_indices) or not text_indices
    if recurring_count or not _could_be_names(values):
        return False
    return _is_name_sequence(first, body, value_columns) or _estimate_novelty_probability(body, text_indices) < 0.02


def is_subheader(rows: list[SampleRow], row_index: int, value_columns: dict[int, CellKind]) -> bool:
    """Return whether the row at `row_index`, below a header row, holds units, more names or a horizontal rule."""
    previous, row, *body = rows[row_index - 1 :]
    if _get_matching_values(row, value_columns):
        return False
    if all(cell in DASH_TOKENS or set(cell) <= set("-=:") for cell in row.cells):
        return True
    text_indices = [
        index for index, cell in enumerate(row.cells) if index not in value_columns and classify_cell(cell) == "text"
    ]
    # One word among numbers, in a row that otherwise resembles data and follows a complete header, is a bad value.
    follows_header = previous.distinct_count >= row.filled_count and row.line == previous.line + 1
    min_mismatch_count = 2 if text_indices and follows_header else 1
    has_recurring_text = any(_is_recurring(row, index, body) for index in text_indices)
    return _count_kind_mismatches(row, body, value_columns) >= min_mismatch_count and not has_recurring_text


def _get_matching_values(row: SampleRow, value_columns: dict[int, CellKind]) -> list[str]:
    """Return the cells of `row` that are of their value column's kind."""
    return [row.get_cell(index) for index, kind in value_columns.items() if classify_cell(row.get_cell(index)) == kind]


def _count_kind_mismatches(row: SampleRow, body: list[SampleRow], value_columns: dict[int, CellKind]) -> int:
    """Count the cells of `row` that are not of their value column's kind, and that do not recur in `body`."""
    body = [body_row for body_row in body if body_row.cells != row.cells]
    return sum(
        classify_cell(row.get_cell(index)) not in (kind, "missing") and not _is_recurring(row, index, body)
        for index, kind in value_columns.items()
    )


def _is_recurring(row: SampleRow, index: int, body: list[SampleRow]) -> bool:
    text = row.get_cell(index).casefold()
    return any(body_row.get_cell(index).casefold() == text for body_row in body)


def _could_be_names(values: list[str]) -> bool:
    """Return whether `values` are distinct dates, or strictly monotonic numbers such as years or wavelengths."""
    if all(classify_cell(value) == "date" for value in values):
        return len(set(values)) == len(values)
    try:
        steps = [float(after) - float(before) for before, after in pairwise(values)]
    except ValueError:
        return False
    return all(step > 0 for step in steps) or all(step < 0 for step in steps)


def _is_name_sequence(row: SampleRow, body: list[SampleRow], value_columns: dict[int, CellKind]) -> bool:
    """Detect years above columns of other values, the labels 0, 1, 2 of an unnamed frame, or equal steps."""
    indices = [index for index in value_columns if row.get_cell(index)]
    values = [row.get_cell(index) for index in indices]
    if all(map(_is_year, values)):
        body_year_count = sum(_is_year(body_row.get_cell(index)) for body_row in body for index in indices)
        return len(values) >= 2 and 2 * body_year_count < len(body) * len(indices)
    if len(values) < 3 or not all(map(str.isdecimal, values)):
        return False
    steps = {int(after) - int(before) for before, after in pairwise(values)}
    is_evenly_spaced = len(values) > 4 and len(steps) == 1
    return (steps == {1} and values[0] == "0") or (
        is_evenly_spaced and not any(_is_recurring(row, index, body) for index in indices)
    )


def _is_year(text: str) -> bool:
    return len(text) == 4 and text.isdecimal() and 1800 <= int(text) <= 2100


def _estimate_novelty_probability(body: list[SampleRow], text_indices: list[int]) -> float:
    """Return the Good-Turing probability that a data row has an unseen level in each of the columns `text_indices`."""
    level_counts = (Counter(row.get_cell(index) for row in body) for index in text_indices)
    return prod((1 + list(counts.values()).count(1)) / (1 + len(body)) for counts in level_counts)
