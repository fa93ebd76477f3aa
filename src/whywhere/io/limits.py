"""Size limits, which are checked before a file is loaded."""

from whywhere.errors import InputError

MAX_COLUMNS = 20_000
MAX_CELLS = 250_000_000
MAX_BYTES = 4_000_000_000
MAX_LINE_BYTES = 2_000_000
MAX_SHEET_CELLS = 25_000_000
MAX_WORKBOOK_BYTES = 1_500_000_000

MAX_COMPRESSION_RATIO = 200  # real tables compress 3 to 30 times
MAX_UNCHECKED_BYTES = 100_000_000  # up to this uncompressed size, any ratio is harmless


def check_size(size: int, limit: int, unit: str, remedy: str = "use a sample of the rows") -> None:
    if size > limit:
        raise InputError(f"the table is past the limit of {limit:,} {unit}; {remedy}")


def check_column_count(column_count: int) -> None:
    check_size(column_count, MAX_COLUMNS, "columns", "keep fewer columns")


def check_table_size(byte_count: int, cell_count: int = 0) -> None:
    """Check the limits on a table that is loaded whole."""
    check_size(byte_count, MAX_BYTES, "bytes")
    check_size(cell_count, MAX_CELLS, "cells")


def check_compression_ratio(uncompressed_bytes: int, compressed_bytes: int) -> None:
    if uncompressed_bytes > max(MAX_UNCHECKED_BYTES, MAX_COMPRESSION_RATIO * compressed_bytes):
        raise InputError(
            f"the file unpacks past the limit of {MAX_COMPRESSION_RATIO} times its size; save it as plain CSV"
        )
