"""Excel workbooks. Cells are converted to text, so that a sheet gets the same layout and types as its CSV export."""

import re
import zipfile
from datetime import date, timedelta
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from whywhere.cautions import Caution
from whywhere.errors import InputError
from whywhere.io import cells, limits
from whywhere.io.conversion_log import Conversion, describe_conversions
from whywhere.io.headers import SampleRow
from whywhere.io.layout import MAX_SAMPLE_ROWS, infer_layout
from whywhere.io.non_data_rows import Sheet, TextBlock
from whywhere.io.table_typing import ReadArguments
from whywhere.name_matching import find_names, match_name

_NON_EMPTY_CELL_REGEX = re.compile(rb"""<(?:\w+:)?c\s[^>]*?\br=["']([A-Z]+)(\d+)["'][^>/]*>""")
_SIZE_REMEDY = "save the table alone as CSV or Parquet"


def open_workbook(path: Path, arguments: ReadArguments) -> Sheet:
    """Load the requested sheet of a workbook, or else the first that is likely to hold the table."""
    try:
        if zipfile.is_zipfile(path):
            _check_workbook_size(path)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            candidates = _find_candidate_sheets(workbook, arguments.options.sheet)
            sheet = workbook.get_sheet_by_name(candidates[0], load_merged_cells=False)
            sheet_names = workbook.sheet_names
            rows = sheet.to_python(skip_empty_area=True)
    except (CalamineError, zipfile.BadZipFile, RuntimeError) as error:
        raise InputError("the workbook is damaged or protected by a password; save it again from Excel") from error
    first_line = (sheet.start or (0, 0))[0] + 1
    non_empty_numbers = (number for number, row in enumerate(rows, 1) if any(value != "" for value in row))
    sample_size = max(islice(non_empty_numbers, MAX_SAMPLE_ROWS + (arguments.options.header_row or 0)), default=0)
    sample = [
        SampleRow(line, [cells.clean_text(cells.format_cell(value)) for value in row])
        for line, row in enumerate(rows[:sample_size], first_line)
    ]
    layout = infer_layout(sample, header_row=arguments.options.header_row, schema=arguments.schema)
    columns = list(zip(*rows[layout.first_data_line - first_line :], strict=True))
    table = pa.table(
        {
            str(index): pa.array([cells.format_cell_unambiguously(value) or None for value in column], pa.string())
            for index, column in enumerate(columns)
        }
    )
    sheet_clause = f", from sheet {sheet_names.index(sheet.name) + 1} of {len(sheet_names)}; --sheet chooses another"
    note = f"The file was read as an Excel workbook{sheet_clause if len(sheet_names) > 1 else ''}."
    ignored_names = find_names(arguments.ignore, layout.names)
    durations = {
        name: {Conversion.DURATION: list(map(type, column)).count(timedelta)}
        for name, column in zip(layout.names, columns, strict=False)
        if name not in ignored_names
    }
    notes, cautions = describe_conversions(durations, {})
    return Sheet(
        layout,
        [TextBlock(table, np.arange(len(table)), np.zeros(len(table), bool))],
        lambda record: f"row {layout.first_data_line + record:,}",
        (note, *notes),
        get_native_values=lambda records, index: pd.Series([_to_pandas_value(columns[index][row]) for row in records]),
        cautions=(Caution("notice", note), *cautions) if len(candidates) > 1 else tuple(cautions),
    )


def _to_pandas_value(value: object) -> object:
    """Convert a cell as `pandas.read_excel` does."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, date):
        return pd.Timestamp(value)
    return None if value == "" else value


def _check_workbook_size(path: Path) -> None:
    """Check the limits from the XML. calamine allocates the cells' bounding box, so one far cell can exhaust memory."""
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise InputError(
                "the file is a zip archive and not an .xlsx workbook; unpack it, or save it as .xlsx or CSV"
            )
        uncompressed_bytes = sum(member.file_size for member in archive.infolist())
        limits.check_compression_ratio(uncompressed_bytes, path.stat().st_size)
        limits.check_size(uncompressed_bytes, limits.MAX_WORKBOOK_BYTES, "bytes in an unpacked workbook", _SIZE_REMEDY)
        for member in archive.infolist():
            width = height = 0
            overlap = b""  # a cell's tag may span two blocks
            with archive.open(member) as file:
                while block := file.read(1 << 22):
                    if references := _NON_EMPTY_CELL_REGEX.findall(overlap + block):
                        column_letters, row_numbers = zip(*references, strict=True)
                        width = max(width, *map(_parse_column_letters, set(column_letters)))
                        height = max(height, *map(int, set(row_numbers)))
                        limits.check_size(width * height, limits.MAX_SHEET_CELLS, "cells in a sheet", _SIZE_REMEDY)
                    overlap = block[-200:]


def _parse_column_letters(letters: bytes) -> int:
    """Return the 1-based number of a column such as b"AB"."""
    return sum((letter - ord("A") + 1) * 26**exponent for exponent, letter in enumerate(reversed(letters)))


def _find_candidate_sheets(workbook: CalamineWorkbook, requested: str | int | None) -> list[str]:
    """Return the `requested` sheet, or else the visible sheets with at least a fifth of the cells of the largest."""
    if requested is not None:
        name_by_number = {str(number): name for number, name in enumerate(workbook.sheet_names, 1)}
        if str(requested) in name_by_number and requested not in workbook.sheet_names:
            return [name_by_number[str(requested)]]
        return [match_name(requested, workbook.sheet_names, "sheet")]
    names = [
        metadata.name
        for metadata in workbook.sheets_metadata
        if metadata.typ == SheetTypeEnum.WorkSheet and metadata.visible == SheetVisibleEnum.Visible
    ]
    if not names:
        raise InputError("the workbook has no visible worksheet; name one with --sheet")
    if len(names) == 1:
        return names
    sheets = map(partial(workbook.get_sheet_by_name, load_merged_cells=False), names)
    sizes = [sheet.height * max(sheet.width - 1, 0) for sheet in sheets]
    return [name for name, size in zip(names, sizes, strict=True) if size >= max(sizes) / 5]
