"""Reading of a file or DataFrame according to the settings: as one table, or in partitions."""

from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from whywhere.io.files import read_chunks, read_table
from whywhere.io.frame_conversion import to_dataframe
from whywhere.io.partitions import Partitions
from whywhere.io.schema import Schema, Table
from whywhere.io.table_typing import tidy_frame
from whywhere.settings import Settings

type Source = pd.DataFrame | str | Path
type RawColumns = Sequence[str] | bool  # the columns to keep untyped too, for a supplied model; True for all


def to_source(data: Any) -> Source:
    return Path(data) if isinstance(data, str | PathLike) else to_dataframe(data, "data")


def load_table(source: Source, settings: Settings, schema: Schema | None = None, raw_columns: RawColumns = ()) -> Table:
    """Read and type `source`, following the `schema` of an earlier table if there is one."""
    read: Any = tidy_frame if isinstance(source, pd.DataFrame) else read_table
    table: Table = read(source, **_build_read_arguments(settings), like=schema, written=raw_columns)
    if settings.rows:
        return table
    # A caution's detail may quote a cell.
    return replace(table, cautions=tuple(replace(caution, detail="") for caution in table.cautions))


def load_table_partitions(
    source: Source, settings: Settings, schema: Schema, raw_columns: RawColumns = ()
) -> Partitions:
    """Return the tables of `source` in row order, typed by `schema`. With a scheduler, its workers read them."""
    if isinstance(source, pd.DataFrame):
        return Partitions([load_table(source, settings, schema, raw_columns)])
    if not settings.scheduler:
        return Partitions(read_chunks(source, **_build_read_arguments(settings), like=schema, written=raw_columns))
    from whywhere.io.dask_client import distribute_ranges, list_row_group_ranges

    ranges = distribute_ranges(list_row_group_ranges(Path(source)))
    return ranges.map_lazily(lambda row_groups: load_table(row_groups.read(), settings, schema, raw_columns))


def load_frame_partitions(source: Source, settings: Settings, schema: Schema) -> Partitions:
    """Return only the typed frames of `load_table_partitions`."""
    return load_table_partitions(source, settings, schema).map_lazily(attrgetter("frame"))


def _build_read_arguments(settings: Settings) -> dict[str, Any]:
    return {"options": settings.reading(), "text": [settings.id] if settings.id else [], "ignore": settings.drop}
