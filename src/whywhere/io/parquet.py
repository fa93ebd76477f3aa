"""Reading of a Parquet file, or of a directory of them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from whywhere.errors import InputError
from whywhere.io import limits
from whywhere.stats.arrays import IndexArray

DEFAULT_BATCH_ROWS = 100_000
TARGET_RANGE_CELLS = 5_000_000


@dataclass(frozen=True)
class RowGroupRange:
    """Consecutive row groups of one file, which a worker can read independently."""

    root: Path
    file: Path
    row_groups: tuple[int, ...]
    row_offset: int  # in the whole table
    row_count: int

    def read(self) -> pd.DataFrame:
        with _wrap_arrow_errors():
            return _to_frame(pa.concat_tables(self.iter_batches(self.row_count)), self.row_offset)

    def iter_batches(self, max_rows: int) -> Iterator[pa.Table]:
        pa.array(pd.array([], dtype="period[D]"))  # pandas registers its period and interval types on first use
        with self.file.open("rb") as file:
            # In nanoseconds, the INT96 timestamps of Spark and Hive would overflow after 2262.
            source = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False, coerce_int96_timestamp_unit="us")
            offset = sum(source.metadata.row_group(group).num_rows for group in range(self.row_groups[0]))
            for batch in source.iter_batches(max_rows, self.row_groups):
                data_indices = [index for index, name in enumerate(batch.schema.names) if _is_data_column(name)]
                table = pa.table(batch).select(data_indices)
                for name, column in self._iter_virtual_columns(source, np.arange(offset, offset + len(table))):
                    table = table if name in table.column_names else table.append_column(name, column)
                offset += len(table)
                yield table

    def _iter_virtual_columns(self, source: pq.ParquetFile, row_indices: IndexArray) -> Iterator[tuple[str, pa.Array]]:
        """Yield a named RangeIndex, which pandas stores as metadata, and Hive partition keys such as year=2024."""
        for index in (source.schema_arrow.pandas_metadata or {}).get("index_columns", []):
            if isinstance(index, dict) and index["name"] is not None:
                yield str(index["name"]), pa.array(index["start"] + index["step"] * row_indices)
        for name, value in (part.split("=", 1) for part in self.file.relative_to(self.root).parts[:-1] if "=" in part):
            text = None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
            yield name, pa.repeat(pa.scalar(text, pa.string()), len(row_indices))


def iter_parquet_frames(root: Path, files: list[Path], max_rows: int | None) -> Iterator[pd.DataFrame]:
    """Yield frames of at most `max_rows` rows, or one frame, indexed by 1-based row number."""
    ranges = split_row_groups(root, files, check_limits=max_rows is None)
    row_offset = 0
    with _wrap_arrow_errors():
        tables = (table for row_range in ranges for table in row_range.iter_batches(max_rows or DEFAULT_BATCH_ROWS))
        for table in [pa.concat_tables(tables, promote_options="permissive")] if ranges and not max_rows else tables:
            yield _to_frame(table, row_offset)
            row_offset += len(table)


def split_row_groups(root: Path, files: list[Path], *, check_limits: bool = False) -> list[RowGroupRange]:
    """Split `files` into ordered ranges of about TARGET_RANGE_CELLS cells, reading only their metadata.

    With `check_limits`, a table that is too large to load whole is rejected.
    """
    ranges = []
    row_count = byte_count = 0
    column_sets = set()
    # Numbers are zero-padded, so that part.2 sorts before part.10.
    for path in sorted(files, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.as_posix())):
        with _wrap_arrow_errors(), path.open("rb") as file:
            metadata = pq.read_metadata(file)
            column_sets.add(frozenset(filter(_is_data_column, metadata.schema.to_arrow_schema().names)))
        limits.check_column_count(metadata.num_columns)
        if len(column_sets) > 1:
            raise InputError("the Parquet files in the directory have different columns; keep one table there")
        groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        sizes = np.array([group.num_rows for group in groups], dtype=int)
        range_ids = (sizes.cumsum() - sizes) * metadata.num_columns // TARGET_RANGE_CELLS
        for range_id in np.unique(range_ids[sizes > 0]):
            indices = np.flatnonzero(range_ids == range_id)
            ranges.append(RowGroupRange(root, path, tuple(indices.tolist()), row_count, int(sizes[indices].sum())))
            row_count += ranges[-1].row_count
        byte_count += sum(group.total_byte_size for group in groups)
        if check_limits:
            limits.check_table_size(byte_count, row_count * metadata.num_columns)
    return ranges


@contextmanager
def _wrap_arrow_errors() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowTypeError, OSError) as error:
        raise InputError(
            "the Parquet data is damaged, or its files disagree on a column's type; export it again"
        ) from error
    except pa.ArrowNotImplementedError as error:
        raise InputError(f"pyarrow {pa.__version__} cannot read this Parquet data: {error}") from error


def _to_frame(table: pa.Table, row_offset: int) -> pd.DataFrame:
    frame = pd.DataFrame(
        dict(enumerate(map(_to_pandas_array, table.columns))),
        index=pd.RangeIndex(row_offset + 1, row_offset + 1 + len(table)),
        copy=False,
    )
    return frame.set_axis(table.column_names, axis="columns")


def _to_pandas_array(values: pa.ChunkedArray) -> Any:
    """Convert as pandas does, except that integers with nulls get a nullable dtype, which keeps long ones exact."""
    if pa.types.is_integer(values.type) and values.null_count:
        return pd.Series(pd.arrays.ArrowExtensionArray(values)).convert_dtypes().array
    return values.to_pandas(date_as_object=False).array


def _is_data_column(name: str) -> bool:
    """Return False for the column in which pandas or Dask stores an unnamed index."""
    return not re.fullmatch(r"__index_level_\d+__|__null_dask_index__", name)
