"""Delimited text. The dialect and layout are inferred here, so that DuckDB parses the data as text with no sniffing."""

import re
import tempfile
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from whywhere.errors import InputError
from whywhere.io import limits
from whywhere.io.decoding import BLOCK_SIZE, format_encoding, is_gzip, open_text
from whywhere.io.dialect import Dialect, infer_dialect
from whywhere.io.headers import SampleRow
from whywhere.io.layout import MAX_SAMPLE_ROWS, TableLayout, infer_layout
from whywhere.io.non_data_rows import Sheet, TextBlock
from whywhere.io.numbers import match_regex
from whywhere.io.table_typing import ReadArguments
from whywhere.read_options import SEPARATOR_NAMES

MAX_BLOCK_CELLS = 1_000_000
DUCKDB_VECTOR_ROWS = 2048  # parsed at a time
DUCKDB_BASE_MEMORY_BYTES = 160_000_000
# DuckDB silently drops the rest of a file after an unclosed quote. The absence of this last line reveals that.
_END_SENTINEL = "\x03END\x03"
_NULL_SENTINEL = "\x03NULL\x03"  # never occurs, so that a null means a line that ended early, not an empty field
_NON_TABLE_REGEX = re.compile(r'\s*(?:\{\s*"|\[\s*[{\[]|<\?xml|<!doctype|<html|<table|%PDF)', re.IGNORECASE)


@contextmanager
def open_delimited(path: Path, arguments: ReadArguments, *, is_chunked: bool) -> Iterator[Sheet]:
    """Open a text file. The limits on bytes and cells apply unless `is_chunked`."""
    if not is_chunked:
        limits.check_table_size(path.stat().st_size)
    with (
        open_text(path, arguments.options.encoding, arguments.schema.encoding if arguments.schema else None) as stream,
        tempfile.TemporaryDirectory(prefix="whywhere-") as directory,
    ):
        lines = _read_first_lines(stream, MAX_SAMPLE_ROWS + (arguments.options.header_row or 0))
        dialect = infer_dialect(lines, arguments.options.sep)
        if dialect.separator != " ":  # reject a very wide file before its sample is parsed
            limits.check_column_count(min(line.count(dialect.separator) for line in lines[-2:]))
        layout = infer_layout(
            dialect.parse_sample(lines), header_row=arguments.options.header_row, schema=arguments.schema
        )
        limits.check_column_count(len(layout.names))
        if len(layout.names) == 1 and not arguments.schema and not arguments.options.sep:
            raise InputError("only one column was found; if the file has more, name its separator with --sep")
        # The copy has a plain name, because DuckDB reads brackets in a path as a glob pattern.
        body = _BodyFile(Path(directory) / "data.csv", dialect, layout)
        remaining_blocks = iter(lambda: stream.read(BLOCK_SIZE) + stream.readline(limits.MAX_LINE_BYTES), "")
        body.write(
            chain(["".join(lines[layout.first_data_line - 1 :])], remaining_blocks),
            source_bytes=path.stat().st_size,
            is_chunked=is_chunked,
        )
        separator_name = SEPARATOR_NAMES.get(dialect.separator, repr(dialect.separator))
        note = (
            f"The file was read as {'gzipped ' if is_gzip(path) else ''}{separator_name}-separated text in "
            f"{format_encoding(stream.encoding)}."
        )
        with closing(body.iter_blocks()) as blocks:
            yield Sheet(
                layout,
                blocks,
                body.locate_record,
                (note,),
                dialect.separator,
                legacy_encoding=None if stream.encoding.startswith("utf") else stream.encoding,
            )


def _read_first_lines(stream: TextIO, non_empty_count: int) -> list[str]:
    """Read until `non_empty_count` lines have content, and reject a file that is empty or not tabular."""
    lines: list[str] = []
    size = 0
    while non_empty_count and size < 4 * limits.MAX_LINE_BYTES and (line := stream.readline(limits.MAX_LINE_BYTES + 1)):
        limits.check_size(len(line), limits.MAX_LINE_BYTES, "characters in a line", "check that the file is a table")
        lines.append(line if lines else line.lstrip("\ufeff"))
        size += len(line) + 100  # so that endless empty lines also reach the limit
        non_empty_count -= bool(line.strip(",;\t \n"))
    prefix = "".join(lines[:20])[:2000]
    if not prefix.strip():
        raise InputError("the file is empty")
    if _NON_TABLE_REGEX.match(prefix) or len(re.findall("[\0-\x08\x0e-\x1f]", prefix)) > len(prefix) / 10:
        raise InputError("the file is not a table in CSV, Parquet or Excel form; export it as one of those")
    return lines


class _BodyFile:
    """A temporary UTF-8 copy of the lines below the header."""

    def __init__(self, path: Path, dialect: Dialect, layout: TableLayout) -> None:
        self.path = path
        self.dialect = dialect
        self.layout = layout
        self.line_count = 0
        self.column_count = len(layout.names)
        self.field_count = max(self.column_count, layout.max_field_count) + 1  # extra fields take trailing separators

    def write(self, texts: Iterator[str], *, source_bytes: int, is_chunked: bool) -> None:
        with self.path.open("wb") as file:
            for text in texts:
                data = (re.sub(r"(?m)^ +| +$|(?<= ) +", "", text) if self.dialect.separator == " " else text).encode()
                file.write(data)
                limits.check_compression_ratio(file.tell(), source_bytes)
                self.line_count += int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
                if not is_chunked:
                    limits.check_table_size(file.tell(), self.line_count * self.column_count)
            file.write(f"\n{_END_SENTINEL}\n".encode())

    def iter_blocks(self) -> Generator[TextBlock]:
        """Parse the file with DuckDB, and yield its rows as text."""
        row_bytes = self.path.stat().st_size // (self.line_count + 1) + 16 * self.field_count
        config: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "temp_directory": str(self.path.parent),
            # Without a limit, DuckDB keeps all that it has read in memory.
            "memory_limit": f"{DUCKDB_BASE_MEMORY_BYTES + 8 * DUCKDB_VECTOR_ROWS * row_bytes} bytes",
        }
        row_offset = 0
        has_ended = False
        try:
            with duckdb.connect(config=config) as connection:
                relation = connection.read_csv(
                    str(self.path),
                    columns={f"c{index}": "VARCHAR" for index in range(self.field_count)},
                    delimiter=self.dialect.separator,
                    quotechar=self.dialect.quote,
                    escapechar=self.dialect.escape,
                    na_values=_NULL_SENTINEL,
                    auto_detect=False,
                    header=False,
                    null_padding=True,
                    parallel=False,
                    strict_mode=True,
                    hive_partitioning=False,
                )
                for batch in relation.to_arrow_reader(max(DUCKDB_VECTOR_ROWS, MAX_BLOCK_CELLS // self.column_count)):
                    has_ended = batch[0][-1].as_py() == _END_SENTINEL
                    yield self._to_block(pa.Table.from_batches([batch[:-1] if has_ended else batch]), row_offset)
                    row_offset += len(batch)
        except (duckdb.Error, OSError, pa.ArrowException) as error:
            raise self._diagnose_parse_error() from error
        if not has_ended:
            raise self._diagnose_parse_error()

    def locate_record(self, index: int) -> str:
        """Return the location, in the user's file, of the record at `index`."""
        return f"line {next(islice(self._iter_records(strict=False), index, None)).line:,}"

    def _to_block(self, table: pa.Table, row_offset: int) -> TextBlock:
        extra_columns = table.columns[self.column_count :]
        if any(column.null_count < len(column) and match_regex(column, r"\S").any() for column in extra_columns):
            raise self._diagnose_parse_error()
        last_named = max((index for index, name in enumerate(self.layout.names) if name), default=self.column_count - 1)
        return TextBlock(
            pa.table(
                [self._replace_empty_with_null(column) for column in table.columns[: self.column_count]],
                names=table.column_names[: self.column_count],
            ),
            np.arange(row_offset, row_offset + len(table)),
            np.asarray(table[last_named].is_null()),
        )

    def _replace_empty_with_null(self, column: pa.ChunkedArray) -> pa.ChunkedArray:
        column = pc.ascii_ltrim(column, " ") if self.dialect.has_initial_space else column
        has_empty = pc.min(pc.binary_length(column)).as_py() == 0
        return pc.if_else(pc.equal(column, ""), None, column) if has_empty else column

    def _iter_records(self, *, strict: bool) -> Iterator[SampleRow]:
        with self.path.open(encoding="utf-8") as file:
            # Empty lines replace the header, so that the line numbers are those of the user's file.
            yield from self.dialect.iter_records(chain(["\n"] * (self.layout.first_data_line - 1), file), strict=strict)

    def _diagnose_parse_error(self) -> InputError:
        """Return an error that names the line at which DuckDB stopped. A quoting error is raised during the search."""
        for row in self._iter_records(strict=True):
            if len(row.cells) > self.field_count or any(cell.strip() for cell in row.cells[self.column_count :]):
                return InputError(
                    f"line {row.line:,} has {len(row.cells):,} fields where the table has {self.column_count:,}; "
                    "quote any value that holds the separator, or pass --sep or --header-row"
                )
        return InputError(f"a line is malformed or longer than {limits.MAX_LINE_BYTES:,} bytes; export the file again")
