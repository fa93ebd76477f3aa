"""Typing of a whole table, from a file or from a frame in memory."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
import pyarrow as pa

from whywhere.errors import InputError, format_names
from whywhere.io import cells, dates, limits
from whywhere.io.column_types import ColumnKind
from whywhere.io.conversion_log import Conversion, describe_conventions, describe_conversions
from whywhere.io.dtypes import type_column
from whywhere.io.frame_conversion import build_frame
from whywhere.io.schema import Schema, Table
from whywhere.io.type_inference import ColumnSpec, TypedColumn
from whywhere.name_matching import find_names, make_names_unique, match_name
from whywhere.read_options import DEFAULT_OPTIONS, ReadOptions

MAX_RECORDED_LEVELS = 10_000  # of one column, in a Schema
MIN_THREADED_ROWS = 50_000
_AMBIGUITY_MESSAGES = {
    "date": "may have the day or the month first; pass --date-order dmy or --date-order mdy",
    "numeric": "may have decimals or thousands; name the decimal mark with --decimal . or --decimal ,",
}


@dataclass(frozen=True)
class ReadArguments:
    """The arguments of `read_table`, other than the path."""

    options: ReadOptions
    text: tuple[str, ...]
    ignore: tuple[str, ...]
    schema: Schema | None  # of an earlier file: the `like` argument
    written: Sequence[str] | bool


@dataclass(frozen=True)
class RawTable:
    """The data rows of a table, before typing."""

    names: Sequence[str]  # verbatim; "" for an unnamed column
    columns: Sequence[pd.Series | pa.ChunkedArray]
    index: pd.Index
    locate_label: Callable[[Any], str]  # maps a label of `index` to a location such as "line 12"
    separator: str | None = None
    has_header: bool = True
    get_native_values: Callable[[int], pd.Series] | None = None  # by column index, if `columns` were converted to text

    @classmethod
    def from_frame(cls, frame: pd.DataFrame) -> RawTable:
        limits.check_column_count(frame.shape[1])
        names = [
            " ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name)
            for name in frame.columns.tolist()
        ]
        return cls(names, [column for _, column in frame.items()], frame.index, "row {}".format)

    def locate_row(self, position: int) -> str:
        return self.locate_label(self.index[position])

    def get_unconverted_values(self, column_index: int) -> Any:
        column = self.get_native_values(column_index) if self.get_native_values else self.columns[column_index]
        return pd.array(column, dtype="str") if isinstance(column, pa.ChunkedArray) else column


def tidy_frame(
    frame: pd.DataFrame,
    options: ReadOptions = DEFAULT_OPTIONS,
    *,
    text: Iterable[str] = (),
    ignore: Iterable[str] = (),
    like: Schema | None = None,
    written: Sequence[str] | bool = (),
) -> Table:
    """Type `frame` as `read_table` types a file. The index is kept, and clean numeric columns are not copied.

    >>> ww.tidy_frame(ww.pima().astype(str)).schema.kinds["age"]
    'numeric'
    """
    return type_table(RawTable.from_frame(frame), ReadArguments(options, tuple(text), tuple(ignore), like, written))


def type_table(table: RawTable, arguments: ReadArguments) -> Table:
    """Name and type each column of `table`, and record the schema and the conversions."""
    schema = arguments.schema or Schema()
    names = make_names_unique(table.names)
    known_names = find_names([*schema.kinds, *schema.column_names], names)
    names = [known_names.get(name, name) for name in names]
    unused_names = {
        *find_names(arguments.ignore, names),
        *(name for name in names if arguments.schema and name not in schema.kinds),
    }
    unconverted_names = set(names if arguments.written is True else find_names(arguments.written or (), names))
    lenient_names = unused_names | unconverted_names
    specs = _build_column_specs(names, table, arguments, lenient_names)
    with ThreadPoolExecutor(min(4, pa.cpu_count())) as pool:
        map_columns = pool.map if len(table.index) >= MIN_THREADED_ROWS else map
        columns = dict(zip(names, map_columns(type_column, table.columns, specs), strict=True))
    conventions = _infer_conventions(columns, table, arguments.options, schema)
    renamed = []
    for name, source, spec, raw_name in zip(names, table.columns, specs, table.names, strict=True):
        if columns[name].ambiguous_cell:
            columns[name] = _resolve_ambiguity(columns[name], source, spec, conventions, name in lenient_names)
        if not raw_name.strip() and name not in schema.kinds and pd.isna(columns[name].values).all():
            del columns[name]
        elif name != raw_name and table.has_header and name not in unused_names and not arguments.schema:
            renamed.append(name)
    used_columns = {name: column for name, column in columns.items() if name not in unused_names}
    notes, cautions = describe_conversions(
        {name: column.conversions for name, column in used_columns.items()},
        {name: column.details for name, column in used_columns.items()},
    )
    notes = describe_conventions({name: column.convention for name, column in used_columns.items()}) + notes
    if renamed:
        notes.insert(0, f"Columns with no name or a repeated one were called {format_names(renamed)}.")
    return Table(
        build_frame({name: column.values for name, column in columns.items()}, table.index),
        tuple(notes),
        schema=_build_schema(columns, table, specs),
        cautions=tuple(cautions),
        written=build_frame(
            {
                name: table.get_unconverted_values(index)
                for index, name in enumerate(names)
                if name in unconverted_names and name in columns
            },
            table.index,
        ),
        censoring_tokens={
            name: column.censoring_token for name, column in used_columns.items() if column.censoring_token
        },
        unchanged_columns=frozenset(
            name
            for name, source in zip(names, table.columns, strict=True)
            if name in columns and columns[name].values is source
        ),
    )


def _build_column_specs(
    names: list[str], table: RawTable, arguments: ReadArguments, lenient_names: set[str]
) -> list[ColumnSpec]:
    schema = arguments.schema or Schema()
    verbatim_names = find_names([*arguments.text, *schema.text_columns], names)
    missing_tokens: dict[str, list[str]] = {name: [] for name in (*names, *schema.column_names)}
    for token in arguments.options.missing:
        column, value = token.split("=", 1) if "=" in token else ("", token)
        for name in [match_name(column, missing_tokens, "--missing column")] if column else names:
            missing_tokens[name].append(cells.clean_text(value).lower())
    return [
        ColumnSpec(
            name,
            table.locate_row,
            kind=schema.kinds.get(name),
            levels=schema.levels.get(name, ()),
            missing_tokens=tuple(missing_tokens[name]),
            is_verbatim=name in verbatim_names,
            allows_unparsed=name in schema.lenient_columns or name in lenient_names,
            assumes_decimal_point=arguments.options.decimal == "."
            or (not arguments.options.decimal and table.separator == ","),
            century_start=schema.century_starts.get(name, dates.DEFAULT_CENTURY_START)
            if schema.kinds.get(name) == "date"
            else dates.infer_birth_century_start(name),
            treats_bounds_as_missing=schema.treats_bounds_as_missing,
        )
        for name in names
    ]


def _find_common_convention(columns: dict[str, TypedColumn], kind: ColumnKind) -> str | None:
    """Return the decimal mark or date order on which all `columns` of `kind` agree, if there is one."""
    conventions = {column.convention for column in columns.values() if column.kind == kind and column.convention}
    return conventions.pop() if len(conventions) == 1 else None


def _infer_conventions(
    columns: dict[str, TypedColumn], table: RawTable, options: ReadOptions, schema: Schema
) -> dict[str, str | None]:
    """Choose conventions for values such as 1.234 and 01/02/2024: from `options`, else `columns`, else `schema`.

    The keys are the column kinds, and "numeric_with_point": the fallback for 1.234 if "numeric" is None.
    """
    default_mark = {schema.separator: schema.decimal, ",": "."}.get(table.separator)
    return {
        "numeric": options.decimal or _find_common_convention(columns, "numeric") or default_mark,
        "date": options.date_order or _find_common_convention(columns, "date") or schema.date_order,
        # A point separates thousands only in files with semicolons.
        "numeric_with_point": None if table.separator == ";" else ".",
    }


def _resolve_ambiguity(
    column: TypedColumn, source: Any, spec: ColumnSpec, conventions: dict[str, str | None], is_lenient: bool
) -> TypedColumn:
    """Type `source` again under `conventions`. If none applies, raise an error unless `is_lenient`."""
    assert column.ambiguous_cell
    row, text = column.ambiguous_cell
    has_point = column.kind == "numeric" and "." in text
    if convention := conventions[column.kind] or (conventions["numeric_with_point"] if has_point else None):
        return type_column(source, replace(spec, convention=convention))
    if is_lenient:
        return column if spec.kind else type_column(source, replace(spec, kind="categorical"))
    raise InputError(f"{spec.locate_row(row)}: {text!r} in column {spec.name!r} {_AMBIGUITY_MESSAGES[column.kind]}")


def _build_schema(columns: dict[str, TypedColumn], table: RawTable, specs: list[ColumnSpec]) -> Schema:
    return Schema(
        kinds={name: column.kind for name, column in columns.items()},
        column_names=tuple(columns),
        has_header=table.has_header,
        separator=table.separator,
        decimal=_find_common_convention(columns, "numeric"),
        date_order=_find_common_convention(columns, "date"),
        levels={
            name: tuple(column.values.categories.tolist())
            for name, column in columns.items()
            if isinstance(column.values, pd.Categorical) and len(column.values.categories) <= MAX_RECORDED_LEVELS
        },
        text_columns=tuple(spec.name for spec in specs if spec.is_verbatim),
        lenient_columns=tuple(name for name, column in columns.items() if column.conversions.get(Conversion.UNPARSED)),
        century_starts={
            name: column.century_start or _compute_century_start(column.values)
            for name, column in columns.items()
            if column.kind == "date"
        },
    )


def _compute_century_start(timestamps: Any) -> int:
    """Return the century start that puts a later file's two-digit years within 50 years of the median timestamp."""
    median = pd.Series(timestamps).dropna().median()
    return dates.DEFAULT_CENTURY_START if pd.isna(median) else min(median.year, 2050) - 50
