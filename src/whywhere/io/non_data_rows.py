"""Removal of the rows below the header that are not data: empty rows, repeated headers, totals and footers."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from whywhere.cautions import Caution
from whywhere.io.cells import PADDING_CHARACTERS, classify_cell, clean_text
from whywhere.io.layout import TableLayout
from whywhere.io.numbers import match_regex
from whywhere.io.subtotal_rows import TAIL_ROW_COUNT, TOTAL_LABEL_PATTERN, SubtotalFinder, has_new_null_in_last_row
from whywhere.stats.arrays import BoolArray, IndexArray


@dataclass(frozen=True)
class TextBlock:
    """Consecutive rows of text."""

    cells: pa.Table
    records: IndexArray  # each row's 0-based index below the header
    is_short: BoolArray  # the line ended before the last named column

    def __len__(self) -> int:
        return len(self.records)

    def __add__(self, block: TextBlock) -> TextBlock:
        return TextBlock(
            pa.concat_tables([self.cells, block.cells]),
            np.append(self.records, block.records),
            np.append(self.is_short, block.is_short),
        )

    def __getitem__(self, rows: slice) -> TextBlock:
        return TextBlock(self.cells[rows], self.records[rows], self.is_short[rows])

    def drop_rows(self, indices: IndexArray | list[int], reason: str, dropped_counts: Counter[str]) -> TextBlock:
        """Return the block without the rows at `indices`, and add their number to `dropped_counts[reason]`."""
        if not len(indices):
            return self
        dropped_counts[reason] += len(indices)
        if min(indices) == len(self) - len(indices):  # dropping the last rows needs no copy
            return self[: min(indices)]
        mask = np.ones(len(self), bool)
        mask[indices] = False
        return TextBlock(self.cells.filter(mask), self.records[mask], self.is_short[mask])

    def get_row_texts(self, index: int) -> list[str]:
        return [clean_text(column[index].as_py() or "") for column in self.cells.columns]


@dataclass(frozen=True)
class Sheet:
    """An open text file or worksheet."""

    layout: TableLayout
    blocks: Iterable[TextBlock]
    locate_record: Callable[[int], str]  # such as "line 12"
    notes: tuple[str, ...]
    separator: str | None = None
    get_native_values: Callable[[IndexArray, int], pd.Series] | None = None  # of a workbook, by records and column
    legacy_encoding: str | None = None
    cautions: tuple[Caution, ...] = ()


def iter_data_blocks(sheet: Sheet, max_rows: int | None) -> Iterator[tuple[TextBlock, dict[str, int]]]:
    """Yield the data in blocks of at most `max_rows` rows, or in one, with the lines dropped since the last block."""
    dropped_counts = +Counter(sheet.layout.dropped_counts)  # unary plus removes the zeros
    subtotals = SubtotalFinder()
    pending = None
    for block in sheet.blocks:
        block = block.drop_rows(_find_equal_rows(block, [""] * block.cells.num_columns), "empty lines", dropped_counts)
        if header := sheet.layout.header:
            block = block.drop_rows(_find_equal_rows(block, header.cells), "repeats of the header", dropped_counts)
        block = block.drop_rows(_find_comment_rows(block), "lines of text", dropped_counts)
        pending = block if pending is None else pending + block
        while max_rows and len(pending) > max_rows + TAIL_ROW_COUNT:  # the last rows wait, as they may be a footer
            block, pending = pending[:max_rows], pending[max_rows:]
            block = block.drop_rows(subtotals.find_rows(block.cells, is_last=False), "totals", dropped_counts)
            yield block, dict(dropped_counts)
            dropped_counts.clear()
    if pending is None:
        return
    for _ in range(TAIL_ROW_COUNT):
        if len(pending) <= 1 or not (reason := _classify_last_row(pending)):
            break
        pending = pending.drop_rows([len(pending) - 1], reason, dropped_counts)
    pending = pending.drop_rows(subtotals.find_rows(pending.cells, is_last=True), "totals", dropped_counts)
    step = max_rows or len(pending) or 1
    for start in range(0, len(pending) or 1, step):
        yield pending[start : start + step], {} if start else dict(dropped_counts)


def _find_equal_rows(block: TextBlock, texts: Iterable[str]) -> IndexArray:
    """Return the indices of the rows that equal `texts`. Each column is compared only in the rows that still match."""
    indices = np.arange(len(block))
    for column, text in zip(block.cells.columns, texts, strict=False):
        if not len(indices):
            break
        candidates = column if len(indices) == len(block) else column.take(indices)
        indices = indices[np.asarray(pc.equal(pc.utf8_trim(candidates, PADDING_CHARACTERS), text).fill_null(not text))]
    return indices


def _find_comment_rows(block: TextBlock) -> IndexArray:
    """Return the indices of the short lines that start with "# ", or that are prose with no separator."""
    indices = np.flatnonzero(block.is_short)
    if not len(indices):
        return indices
    rows = block.cells.take(indices)
    has_one_cell = sum(np.asarray(column.is_valid()) for column in rows.columns) == 1
    is_prose = match_regex(rows[0], r"\pL.* | .*\pL|^\W+$")
    return indices[(has_one_cell & is_prose) | match_regex(rows[0], "^# ")]


def _classify_last_row(block: TextBlock) -> str | None:
    """Return the reason for dropping the last row, "totals" or "footer lines", or None if it is data."""
    texts = block.get_row_texts(len(block) - 1)
    label, *other_texts = filter(None, texts)
    texts_above = [text for text in block.cells[texts.index(label)][-10 * TAIL_ROW_COUNT : -1].to_pylist() if text]
    if classify_cell(label) != "text" or label in texts_above:
        return None
    is_below_values = 2 * sum(classify_cell(text) in ("numeric", "date") for text in texts_above) > len(texts_above)
    is_labelled_values = bool(other_texts) and all(classify_cell(text) != "text" for text in other_texts)
    if (
        re.match(TOTAL_LABEL_PATTERN, label)
        and is_labelled_values
        and (is_below_values or has_new_null_in_last_row(block.cells))
    ):
        return "totals"  # it cannot be a data row, whether or not it adds up
    filled_count = 1 + len(other_texts)
    if filled_count >= sum(map(bool, block.get_row_texts(0))):
        return None
    is_below_single_words = 2 * sum(" " in text.strip() for text in texts_above) < len(texts_above)
    is_prose = " " in label and (is_below_single_words or block.is_short[-1] or (":" in label and len(texts) > 2))
    is_sparse = filled_count == 1 or (filled_count <= len(texts) / 2 and (block.is_short[-1] or label.endswith(":")))
    return "footer lines" if is_sparse and (is_below_values or is_prose) else None
