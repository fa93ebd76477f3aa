"""Inference of where a table starts and of its column names, from the first rows of a file."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from statistics import median, mode

from whywhere.errors import InputError
from whywhere.io.cells import classify_cell
from whywhere.io.headers import (
    MAX_HEADER_ROWS,
    SampleRow,
    count_known_names,
    find_value_columns,
    has_header,
    is_subheader,
)
from whywhere.io.schema import Schema

MAX_SAMPLE_ROWS = 200
MAX_SAMPLE_CELLS = 2_000  # a wide table needs fewer rows


@dataclass(frozen=True)
class TableLayout:
    names: list[str]  # "" for an unnamed column
    header: SampleRow | None
    first_data_line: int  # 1-based
    max_field_count: int  # in the sample
    dropped_counts: dict[str, int]  # of the lines above the data, by reason
    notes: list[str]


def infer_layout(sample: list[SampleRow], *, header_row: int | None, schema: Schema | None) -> TableLayout:
    """Locate the header and the data in `sample`. `header_row` is the header's line, 0 for none, or None to infer."""
    non_empty_rows = [row for row in sample if row.filled_count]
    if not non_empty_rows:
        raise InputError("the file is empty")
    start = _find_table_start(non_empty_rows, header_row, schema)
    rows = non_empty_rows[start:][: max(20, MAX_SAMPLE_CELLS // len(non_empty_rows[start].cells))]
    value_columns = find_value_columns(rows)
    header = None
    header_count = 0
    if header_row == 0 or not (header_row or has_header(rows, value_columns, schema)):
        names, notes = _name_headerless_columns(rows, schema)
        dropped_counts = {"lines above the data": start}
    else:
        header_count = 1
        while header_count < min(MAX_HEADER_ROWS, len(rows) - 1) and is_subheader(rows, header_count, value_columns):
            header_count += 1
        if header_count == len(rows):
            raise InputError("the file has column names but no rows of data; if that line is data, pass --header-row 0")
        index = 0 if header_row or count_known_names(rows[0], schema) else _select_header(rows[:header_count])
        header = rows[index]
        above = non_empty_rows[start + index - 1] if start + index else None
        names = _combine_header_rows(header, above, rows[1] if index + 1 < header_count else None)
        notes = [f"The column names are on line {header.line:,}."]
        if _has_unnamed_row_labels(header, rows[header_count:]):
            names.insert(0, "")
            notes.append("The first column has no name, and was read as row labels.")
        dropped_counts = {
            "lines above the header": start + index,
            "units or second header lines": header_count - index - 1,
        }
    # The data starts at the next row even if its cells are empty, so that such a row keeps its number.
    last_skipped_line = non_empty_rows[start + header_count - 1].line if start + header_count else 0
    first_data_line = next(row.line for row in sample if row.line > last_skipped_line)
    return TableLayout(names, header, first_data_line, max(len(row.cells) for row in rows), dropped_counts, notes)


def _find_table_start(rows: list[SampleRow], header_row: int | None, schema: Schema | None) -> int:
    """Return the index of the first of `rows` that is not a title, a comment or export metadata."""
    if header_row:
        line_numbers = [row.line for row in rows]
        if header_row not in line_numbers:
            raise InputError(f"--header-row {header_row} names a line that is empty or past the end of the file")
        return line_numbers.index(header_row)
    if schema and schema.has_header:
        name_counts = [count_known_names(row, schema) for row in rows[:30]]
        if max(name_counts):
            return name_counts.index(max(name_counts))
    filled_count = median(row.filled_count for row in rows[len(rows) // 2 :])
    field_count = median(len(row.cells) for row in rows[len(rows) // 2 :])
    for index, row in enumerate(rows):
        is_metadata = row.filled_count <= 2 and row.get_cell(0).endswith(":")
        is_comment = row.get_cell(0).startswith("#") and len(row.cells) < field_count
        is_sparse_data = row.filled_count > 1 and len(row.cells) == field_count and _has_only_values(row)
        if (row.filled_count > filled_count / 2 or is_sparse_data) and not is_metadata and not is_comment:
            return index
    return 0


def _has_only_values(row: SampleRow) -> bool:
    """Return whether `row` starts with a number and has no text."""
    return classify_cell(row.get_cell(0)) == "numeric" and all(classify_cell(cell) != "text" for cell in row.cells)


def _select_header(rows: list[SampleRow]) -> int:
    """Return the index of the row of names. They are more distinct than groups or units, and no empty line follows."""
    after_empty_line = [index for index, (upper, lower) in enumerate(pairwise(rows), 1) if lower.line > upper.line + 1]
    start = max((index for index in after_empty_line if rows[index].filled_count >= rows[0].filled_count), default=0)
    while start + 1 < len(rows) and _is_group_row(rows[start], rows[start + 1]):
        start += 1
    return max(range(start, len(rows)), key=lambda index: rows[index].distinct_count)


def _is_group_row(upper: SampleRow, lower: SampleRow) -> bool:
    """Return whether `upper` names groups of the columns of `lower`, with empty cells where cells were merged."""
    has_merged_cells = any(cell and not upper.get_cell(index) for index, cell in enumerate(lower.cells[1:], 1))
    return has_merged_cells and lower.filled_count >= upper.filled_count


def _combine_header_rows(header: SampleRow, above: SampleRow | None, below: SampleRow | None) -> list[str]:
    """Return the names of `header`. An empty one comes from `above` or `below`; a repeated one gets its group."""
    group_row = SampleRow(0, [])
    if (
        above
        and above.filled_count > 1
        and above.line == header.line - 1
        and len(above.cells) == len(header.cells)
        and not above.get_cell(0).endswith(":")
    ):
        group_row = above
    name_counts = Counter(header.cells)
    names = []
    group = ""
    for index, name in enumerate(header.cells):
        group = group_row.get_cell(index) or group
        if not name:
            name = group_row.get_cell(index) or (below.get_cell(index) if below else "")
        elif name_counts[name] > 1:
            name = f"{group} {name}".strip()
        names.append(name)
    return names


def _has_unnamed_row_labels(header: SampleRow, body: list[SampleRow]) -> bool:
    """Return whether `body` starts with unique row labels for which `header` has no field, as R writes them."""
    is_longer = all(len(row.cells) == len(header.cells) + 1 for row in body) and any(row.cells[-1] for row in body)
    return is_longer and len({row.get_cell(0) for row in body}) == len(body) > 1


def _name_headerless_columns(rows: list[SampleRow], schema: Schema | None) -> tuple[list[str], list[str]]:
    """Return the names and notes for a file without a header. The names are those of `schema` if it had none either."""
    names = [""] * mode(len(row.cells) for row in rows)
    notes = ["No line of column names was found, so columns are named by their place; --header-row names such a line."]
    if schema and not schema.has_header:
        # Empty columns are skipped only if there are too many columns.
        indices = [
            index
            for index in range(len(names))
            if len(names) <= len(schema.column_names) or any(row.get_cell(index) for row in rows)
        ]
        columns = [[row.get_cell(index) for row in rows] for index in indices]
        for index, name in zip(indices, _align_schema_names(columns, schema), strict=True):
            names[index] = name
        if absent := [name for name in schema.column_names if name not in names]:
            notes.append(f"The file has fewer columns than the training data; {absent[0]!r} was taken to be absent.")
    return names, notes


def _align_schema_names(columns: list[list[str]], schema: Schema) -> list[str]:
    """Return the names in `schema` of `columns`, which may lack one column: usually the target."""
    names = list(schema.column_names)
    if len(columns) == len(names):
        return names
    if len(columns) == len(names) - 1:
        unused_names = [name for name in names if name not in schema.kinds]
        optional_names = [schema.target] if schema.target in names else unused_names or names
        candidates = [[name for name in names if name != absent] for absent in optional_names]
        candidates = [
            candidate
            for candidate in candidates
            if all(map(partial(_is_compatible, schema), candidate, columns, strict=True))
        ] or candidates
        if len(candidates) == 1 or candidates[-1] == names[:-1]:
            return candidates[-1]
    raise InputError(
        f"the file has no header and {len(columns):,} columns, but the training data had {len(names):,}; "
        "add a first line with names such as column_1"
    )


def _is_compatible(schema: Schema, name: str, texts: list[str]) -> bool:
    """Return whether `texts` could be values of the column `name` of `schema`."""
    if schema.kinds.get(name) == "numeric":
        return any(classify_cell(text) != "text" for text in texts)
    levels = schema.levels.get(name)
    return (
        not levels or any(classify_cell(text) != "numeric" for text in texts) or classify_cell(levels[0]) == "numeric"
    )
