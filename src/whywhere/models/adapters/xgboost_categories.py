"""The category levels that an XGBoost model stores.

XGBoost 3.2 measures each name in characters but stores bytes, so with non-ASCII text the last names are truncated.
This module parses the names, and restores truncated ones from the data where that is unambiguous.
"""

import json
from itertools import pairwise
from typing import Any

import pandas as pd

from whywhere.errors import InputError, format_names
from whywhere.io.levels import UNSEEN_CODE, Levels


class StoredLevels:
    """The levels of one column. `values` are integer levels or, with `offsets`, the bytes of text ones."""

    def __init__(self, values: list[int], offsets: list[int] | None) -> None:
        self._names: list[Any] = values
        self._truncated_lengths: dict[int, int] = {}  # the full length of each truncated name, by code
        self._byte_offset_levels: Levels | None = None  # the names if `offsets` count bytes, not characters
        if offsets is not None:
            data = bytes(value % 256 for value in values)
            text = data.decode(errors="ignore")
            spans = list(pairwise(offsets))
            self._names = [text[start:stop] for start, stop in spans]
            self._truncated_lengths = {
                code: stop - start for code, (start, stop) in enumerate(spans) if stop > len(text)
            }
            byte_offset_names = [data[start:stop].decode(errors="replace") for start, stop in spans]
            if self._truncated_lengths and "\ufffd" not in "".join(byte_offset_names):
                self._byte_offset_levels = Levels(byte_offset_names)
        self._levels = Levels(self._names)

    def resolve(self, column: pd.Series) -> Levels:
        """Return the levels, after restoring any truncated names from the values of `column`."""
        if not self._truncated_lengths:
            return self._levels
        values = [str(value) for value in column.astype("category").cat.categories]
        # A newer XGBoost may have loaded an older model, so use the decoding that matches more of the values.
        if self._byte_offset_levels is not None:
            named_codes = [code for code, name in enumerate(self._names) if name]
            match_count = sum(any(self._is_completion(code, value) for code in named_codes) for value in values)
            if match_count <= sum(code != UNSEEN_CODE for code in self._byte_offset_levels.find_codes(values)):
                return self._byte_offset_levels
        self._byte_offset_levels = None
        self._restore_names(values)
        ambiguous = [
            value
            for value in values
            if self._levels.find_code(value) == UNSEEN_CODE
            and any(self._is_completion(code, value) for code in self._truncated_lengths)
        ]
        if ambiguous:
            raise InputError(
                f"XGBoost 3.2 truncated the non-ASCII levels of {str(column.name)!r}, "
                f"so {format_names(ambiguous)} cannot be matched; "
                "give the column exactly its training categories, or refit with XGBoost 3.4 or later"
            )
        return self._levels

    def _restore_names(self, values: list[str]) -> None:
        """Replace each truncated name that exactly one of `values` completes. The others get placeholders."""
        if len(values) == len(self._names) and all(self._is_completion(*entry) for entry in enumerate(values)):
            self._names = values
            self._truncated_lengths.clear()
        for code in list(self._truncated_lengths):
            completions = [value for value in values if value not in self._names and self._is_completion(code, value)]
            if self._names[code] and len(completions) == 1:
                self._names[code] = completions[0]
                del self._truncated_lengths[code]
        names = [f"\0{code}" if code in self._truncated_lengths else name for code, name in enumerate(self._names)]
        self._levels = Levels(names, is_partial=bool(self._truncated_lengths))

    def _is_completion(self, code: int, value: str) -> bool:
        """Return whether `value` has the stored prefix and the full length of the name with `code`."""
        name = self._names[code]
        return value.startswith(name) and len(value) == self._truncated_lengths.get(code, len(name))


def read_tree_model(booster: Any) -> dict[str, Any]:
    """Return the entry of XGBoost's documented JSON schema that holds the trees, for gbtree and dart alike."""
    gradient_booster = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    return gradient_booster.get("gbtree", gradient_booster)["model"]


def read_stored_levels(booster: Any) -> dict[int, StoredLevels]:
    """Return the stored levels by column index."""
    return {
        index: StoredLevels(values, entry.get("offsets"))
        for index, entry in enumerate(read_tree_model(booster)["cats"]["enc"])
        if (values := entry.get("utf8_bytes") or entry.get("values"))
    }
