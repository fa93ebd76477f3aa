"""Output of tables as JSON records, and as CSV that is escaped against formula injection in spreadsheets."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

_FORMULA_PATTERN = r"^\s*[=+\-@]|^[\t\r]"
_FORMULA_FIRST_CHARACTERS = pa.array(list("=+-@ \t\r\n"))
_NUMBER_PATTERN = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


@dataclass(frozen=True)
class CsvChunk:
    """Part of a CSV file, encoded by the thread or worker that computed it."""

    header: bytes
    body: bytes


def encode_csv(frame: pd.DataFrame) -> CsvChunk:
    """Encode `frame` without its index, escaping each name and text that a spreadsheet would evaluate."""
    names = _escape_formulas(pa.array([str(name) for name in frame.columns])).to_pylist()
    table = pa.table([_to_escaped_array(column) for _, column in frame.items()], names=names)
    header, body = pa.BufferOutputStream(), pa.BufferOutputStream()
    pyarrow.csv.CSVWriter(header, table.schema).close()
    if len(table):  # for an empty first chunk, pyarrow writes uninitialized memory
        pyarrow.csv.write_csv(table.combine_chunks(), body, pyarrow.csv.WriteOptions(include_header=False))
    return CsvChunk(bytes(header.getvalue()), bytes(body.getvalue()))


def write_csv(path: Path, chunks: Iterable[CsvChunk]) -> None:
    """Write the header of the first of `chunks`, then the body of each."""
    with path.open("wb") as file:
        for index, chunk in enumerate(chunks):
            file.writelines([chunk.body] if index else [chunk.header, chunk.body])


def to_json_records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Return one plain dict for each row, with None for a missing value."""
    return list(json.loads(table.to_json(orient="records", double_precision=15)))


def _to_escaped_array(column: pd.Series) -> pa.Array:
    if pd.api.types.is_numeric_dtype(column):
        return pa.array(column, from_pandas=True)
    return _escape_formulas(pa.array(column.astype("str"), from_pandas=True))


def _escape_formulas(texts: pa.Array) -> pa.Array:
    """Prefix each formula with an apostrophe. A filter on the first character spares most columns the regexes."""
    candidates = texts.filter(pc.is_in(pc.utf8_slice_codeunits(texts, 0, 1), _FORMULA_FIRST_CHARACTERS))
    if not pc.any(_is_formula(candidates)).as_py():
        return texts
    return pc.if_else(_is_formula(texts), pc.utf8_replace_slice(texts, 0, 0, "'"), texts)


def _is_formula(texts: pa.Array) -> pa.Array:
    return pc.and_not(
        pc.match_substring_regex(texts, _FORMULA_PATTERN), pc.match_substring_regex(texts, _NUMBER_PATTERN)
    )
