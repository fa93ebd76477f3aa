"""Reading of a table from a file, whole or in chunks. The format is detected from the content, not from the name."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path

import pandas as pd

from whywhere import formatting
from whywhere.errors import InputError
from whywhere.io.conversion_log import describe_lines
from whywhere.io.decoding import build_encoding_cautions, read_signature
from whywhere.io.non_data_rows import Sheet, iter_data_blocks
from whywhere.io.schema import Schema, Table
from whywhere.io.table_typing import RawTable, ReadArguments, type_table
from whywhere.name_matching import find_names
from whywhere.read_options import DEFAULT_OPTIONS, ReadOptions

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_FORMAT_BY_LOG_PATTERN = {"_delta_log": "a Delta Lake", ".hoodie": "a Hudi", "metadata/*.metadata.json": "an Iceberg"}


def read_table(
    path: str | PathLike[str],
    options: ReadOptions = DEFAULT_OPTIONS,
    *,
    text: Iterable[str] = (),
    ignore: Iterable[str] = (),
    like: Schema | None = None,
    written: Sequence[str] | bool = (),
) -> Table:
    """Read CSV (also gzipped), Excel, Parquet or a directory of Parquet files as a typed frame.

    Columns in `text` are kept verbatim. No value in the columns in `ignore` raises an error.
    With `like`, columns get the names, kinds and level spellings of that schema, from an earlier file.
    The columns in `written` (True for all) are also returned unconverted, in `.written`, and raise no error.

    >>> ww.pima().to_csv("table.csv", sep=";", decimal=",", index=False)
    >>> ww.read_table("table.csv").schema.kinds["bmi"]
    'numeric'
    """
    (table,) = _iter_tables(Path(path), ReadArguments(options, tuple(text), tuple(ignore), like, written), None)
    return table


def read_chunks(
    path: str | PathLike[str],
    options: ReadOptions = DEFAULT_OPTIONS,
    *,
    text: Iterable[str] = (),
    ignore: Iterable[str] = (),
    like: Schema,
    rows: int = 100_000,
    written: Sequence[str] | bool = (),
) -> Iterator[Table]:
    """Yield the rows of `read_table` in order, at most `rows` at a time. A chunk's counts cover only that chunk.

    >>> ww.pima().to_csv("table.csv", index=False)
    >>> [len(chunk.frame) for chunk in ww.read_chunks("table.csv", like=ww.read_table("table.csv").schema, rows=500)]
    [500, 268]
    """
    if rows < 1:
        raise InputError(f"rows must be at least 1, got {rows}")
    return _iter_tables(Path(path), ReadArguments(options, tuple(text), tuple(ignore), like, written), rows)


def find_parquet_files(path: Path) -> list[Path]:
    """Return the Parquet files at or under `path`, except hidden ones. A versioned table format is rejected."""
    entries = [path]
    if path.is_dir():
        entries = list(path.rglob("*"))
        # Only the transaction log records which files are current. It may be above a partition's directory.
        for pattern, format_name in _FORMAT_BY_LOG_PATTERN.items():
            has_log_above = any(any(parent.glob(pattern)) for parent in path.resolve().parents)
            if has_log_above or any(entry.match(pattern) for entry in entries):
                raise InputError(
                    f"the directory is {format_name} table, whose files include old and deleted rows; "
                    "export it as Parquet"
                )
    return [
        entry
        for entry in entries
        if not any(name[0] in "._" for name in entry.relative_to(path).parts)
        and entry.is_file()
        and (read_signature(entry).startswith(b"PAR1\x15") or entry.suffix.lower() == ".parquet")
    ]


def _iter_tables(path: Path, arguments: ReadArguments, chunk_rows: int | None) -> Iterator[Table]:
    """Yield chunks of at most `chunk_rows` rows, or one table. Each failure becomes an InputError that names `path`."""
    label = str(path) if str(path).isprintable() else ascii(str(path))
    try:
        if files := find_parquet_files(path):
            tables = _iter_parquet_tables(path, files, arguments, chunk_rows)
        elif path.exists() and not path.is_file():
            raise InputError("this is neither a file nor a directory of Parquet files; name a file")
        else:
            tables = _iter_sheet_tables(path, arguments, chunk_rows)
        first_table = next(tables, None)
        if first_table is None or not len(first_table.frame):
            raise InputError("the file has no rows of data")
        yield first_table
        del first_table  # frees its memory
        yield from tables
    except InputError as error:
        raise InputError(f"{label}: {error}") from error
    except (EOFError, zlib.error) as error:
        raise InputError(f"{label}: the file is cut short or damaged; export it again") from error
    except UnicodeError as error:
        raise InputError(
            f"{label}: not all of the text is in {arguments.options.encoding or 'one encoding'}; check --encoding, or "
            "save it as UTF-8"
        ) from error
    except OSError as error:
        raise InputError(f"cannot read {label}: {error.strerror or 'the file is damaged'}") from error
    except MemoryError as error:
        raise InputError(f"{label}: the table does not fit in memory; use a sample of the rows") from error


def _iter_parquet_tables(
    path: Path, files: list[Path], arguments: ReadArguments, chunk_rows: int | None
) -> Iterator[Table]:
    from whywhere.io.parquet import iter_parquet_frames

    conventions: dict[str, str] = {}
    for frame in iter_parquet_frames(path, files, chunk_rows):
        table = _type_chunk(RawTable.from_frame(frame), arguments, conventions)
        yield replace(
            table,
            notes=(f"The table was read from {formatting.format_count(len(files), 'Parquet file')}.", *table.notes),
        )


def _open_sheet(path: Path, arguments: ReadArguments, *, is_chunked: bool) -> AbstractContextManager[Sheet]:
    if read_signature(path).startswith(_WORKBOOK_SIGNATURES):
        from whywhere.io.excel import open_workbook

        return nullcontext(open_workbook(path, arguments))
    from whywhere.io.delimited import open_delimited

    return open_delimited(path, arguments, is_chunked=is_chunked)


def _iter_sheet_tables(path: Path, arguments: ReadArguments, chunk_rows: int | None) -> Iterator[Table]:
    conventions: dict[str, str] = {}
    with _open_sheet(path, arguments, is_chunked=chunk_rows is not None) as sheet:
        for block, dropped_counts in iter_data_blocks(sheet, chunk_rows):
            raw_table = RawTable(
                sheet.layout.names,
                block.cells.columns,
                pd.Index(block.records + 1),
                lambda number: sheet.locate_record(int(number) - 1),
                sheet.separator,
                has_header=sheet.layout.header is not None,
                get_native_values=partial(sheet.get_native_values, block.records) if sheet.get_native_values else None,
            )
            table = _type_chunk(raw_table, arguments, conventions)
            notes, cautions = describe_lines(dropped_counts, int(block.is_short.sum()))
            if sheet.legacy_encoding and not arguments.options.encoding:
                ignored_names = list(find_names(arguments.ignore, table.frame.columns))
                cautions += build_encoding_cautions(sheet.legacy_encoding, table.frame.drop(columns=ignored_names))
            yield replace(
                table,
                notes=(*sheet.notes, *sheet.layout.notes, *notes, *table.notes),
                left_out=dropped_counts,
                schema=replace(table.schema, encoding=sheet.legacy_encoding),
                cautions=(*sheet.cautions, *cautions, *table.cautions),
            )


def _type_chunk(chunk: RawTable, arguments: ReadArguments, conventions: dict[str, str]) -> Table:
    """Type `chunk` with the decimal mark and date order of earlier chunks, and update those `conventions`."""
    if schema := arguments.schema:
        schema = replace(schema, date_order=conventions.get("date_order", schema.date_order))
        if "decimal" in conventions:
            schema = replace(schema, decimal=conventions["decimal"], separator=chunk.separator)
    table = type_table(chunk, replace(arguments, schema=schema))
    for option in ("decimal", "date_order"):
        value = getattr(table.schema, option)
        if value and not getattr(arguments.options, option) and conventions.setdefault(option, value) != value:
            raise InputError(
                f"the rows from {chunk.locate_row(0)} on contradict the {option.replace('_', ' ')} inferred for the "
                f"earlier rows; pass --{option.replace('_', '-')}"
            )
    return table
