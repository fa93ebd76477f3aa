"""A typed table, and the schema with which a later file is read in the same way."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from whywhere.cautions import Caution
from whywhere.errors import InputError
from whywhere.io.column_types import ColumnKind


@dataclass(frozen=True)
class Schema:
    """Each column's kind, and the file's inferred format. `levels` holds cell values, so `select` before saving."""

    kinds: dict[str, ColumnKind] = field(default_factory=dict)
    column_names: tuple[str, ...] = ()  # every column of the file in order, selected or not
    has_header: bool = True
    separator: str | None = None
    decimal: str | None = None  # None if no value determined it
    date_order: str | None = None
    levels: dict[str, tuple[str, ...]] = field(default_factory=dict)  # the spellings that later files are given
    text_columns: tuple[str, ...] = ()  # kept verbatim
    lenient_columns: tuple[str, ...] = ()  # numeric and date columns that had unparsed text, and so may again
    target: str | None = None  # the column that a headerless file of new rows may lack
    century_starts: dict[str, int] = field(default_factory=dict)  # the first year that two digits can stand for
    encoding: str | None = None  # a legacy encoding, assumed for later files that are not Unicode
    treats_bounds_as_missing: bool = False  # "<0.8" and "90+" are unparsed text, and not 0.8 and 90

    def select(self, columns: Iterable[str], *, target: str | None = None) -> Schema:
        """Keep only `columns`. In a later file, no value in the other columns raises an error."""
        selected = set(columns)
        return replace(
            self,
            kinds={name: kind for name, kind in self.kinds.items() if name in selected},
            levels={name: levels for name, levels in self.levels.items() if name in selected},
            text_columns=tuple(name for name in self.text_columns if name in selected),
            lenient_columns=tuple(name for name in self.lenient_columns if name in selected),
            century_starts={name: year for name, year in self.century_starts.items() if name in selected},
            target=target or self.target,
        )

    def to_json(self) -> dict[str, Any]:
        """Return plain dicts, lists and strings, for `json.dumps`."""
        return {
            "kinds": dict(self.kinds),
            "names": list(self.column_names),
            "header": self.has_header,
            "separator": self.separator,
            "decimal": self.decimal,
            "date_order": self.date_order,
            "levels": {name: list(levels) for name, levels in self.levels.items()},
            "text": list(self.text_columns),
            "untidy": list(self.lenient_columns),
            "target": self.target,
            "first_years": dict(self.century_starts),
            "encoding": self.encoding,
            "bounds_missing": self.treats_bounds_as_missing,
        }

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Schema:
        """Read the output of `to_json`. Only "kinds" and "levels" are required, as older runs lack other keys."""
        try:
            return cls(
                kinds=dict(record["kinds"]),
                column_names=tuple(record.get("names", ())),
                has_header=record.get("header", True),
                separator=record.get("separator"),
                decimal=record.get("decimal"),
                date_order=record.get("date_order"),
                levels={name: tuple(levels) for name, levels in record["levels"].items()},
                text_columns=tuple(record.get("text", ())),
                lenient_columns=tuple(record.get("untidy", ())),
                target=record.get("target"),
                century_starts=dict(record.get("first_years", {})),
                encoding=record.get("encoding"),
                treats_bounds_as_missing=record.get("bounds_missing", False),
            )
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError("the saved schema of the columns is damaged; run the report again") from error


@dataclass(frozen=True, eq=False)
class Table:
    """A typed frame, with notes on how it was read. The notes hold no path and no cell value.

    >>> ww.tidy_frame(ww.pima()).frame.shape
    (768, 9)
    """

    frame: pd.DataFrame  # for a file, indexed by the row's 1-based position below the header
    notes: tuple[str, ...] = ()
    left_out: dict[str, int] = field(default_factory=dict)  # reason -> number of lines
    schema: Schema = field(default_factory=Schema)
    cautions: tuple[Caution, ...] = ()  # on conversions of more than a few rows
    written: pd.DataFrame = field(default_factory=pd.DataFrame)  # the requested unconverted columns, same index
    censoring_tokens: dict[str, str] = field(default_factory=dict)  # by column, a token such as "ND", read as missing
    unchanged_columns: frozenset[str] = frozenset()  # the numeric columns of a frame that needed no conversion
