"""The assignment of columns to drivers. A driver is a single column, a named group, or a one-hot block."""

from collections.abc import Container, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from whywhere.drivers.one_hot import ColumnGroups, is_hot, to_indicator
from whywhere.errors import InputError, format_names
from whywhere.stats.arrays import Array, IndexArray


@dataclass(frozen=True, eq=False)
class DriverLayout:
    """Which columns are neutralised together, and which effects column receives each result."""

    names: pd.Index  # of the effects columns
    driver_columns: dict[int, list[Hashable]]  # by effects column, the model's columns in that driver
    groups: ColumnGroups
    one_hot: ColumnGroups

    def get_driver_indices(self, columns: Sequence[Hashable]) -> IndexArray:
        """Return the effects column of each of `columns`."""
        indices = {column: index for index, members in self.driver_columns.items() for column in members}
        return np.array([indices[column] for column in columns], dtype=np.intp)

    def move_to_hot_columns(self, effects: Array, rows: pd.DataFrame, neutral: Mapping[Hashable, Any]) -> None:
        """Move each block's effect from its first column to the row's hot column, or else to the `neutral` level's."""
        for block in self.one_hot.values():
            indices = self.names.get_indexer(pd.Index(block))
            block_effects = effects[indices[0]].copy()
            hot_indices = np.full(len(rows), np.argmax([is_hot(neutral[name]) for name in block]))
            for index, name in enumerate(block):
                hot_indices[to_indicator(rows[name]) == 1] = index
            effects[indices[0]] = 0
            effects[indices[hot_indices], np.arange(len(rows))] = block_effects


def build_driver_layout(
    columns: pd.Index, model_columns: Sequence[Hashable], *, groups: ColumnGroups, one_hot: ColumnGroups
) -> DriverLayout:
    """Give each group one effects column, at its first member's position, and every other column its own.

    The effects of columns outside `model_columns` stay zero.
    """
    group_by_column = {column: name for name, members in groups.items() for column in members}
    if conflicts := [name for name in groups if name in columns and name not in group_by_column]:
        raise InputError(
            f"the group name {format_names(conflicts)} is also a column outside the group; rename the group"
        )
    names = (
        pd.Index(list(dict.fromkeys(group_by_column.get(column, column) for column in columns))) if groups else columns
    )
    ungrouped = set(model_columns) - set(group_by_column)
    blocks = {name: block for name, block in restrict_groups(one_hot, ungrouped).items() if len(block) > 1}
    name_by_column = {column: block[0] for block in blocks.values() for column in block} | group_by_column
    indices = {name: index for index, name in enumerate(names)}
    driver_columns: dict[int, list[Hashable]] = {}
    for column in model_columns:
        driver_columns.setdefault(indices[name_by_column.get(column, column)], []).append(column)
    return DriverLayout(names, dict(sorted(driver_columns.items())), groups, blocks)


def restrict_groups(groups: Mapping[Any, Sequence[Hashable]], columns: Container[Hashable]) -> ColumnGroups:
    """Return `groups` with only their members in `columns`, and without the groups that have none."""
    restricted = {name: tuple(member for member in members if member in columns) for name, members in groups.items()}
    return {name: members for name, members in restricted.items() if members}


def validate_groups(groups: Any, columns: pd.Index, parameter: str) -> ColumnGroups:
    """Return `groups` with tuples as values. Raise unless they are non-empty, disjoint and in `columns`."""
    if not isinstance(groups, Mapping) or not all(map(pd.api.types.is_list_like, groups.values())):
        raise InputError(f"{parameter} must map each name to a list of columns, got {groups!r:.60}")
    groups = {name: tuple(members) for name, members in groups.items()}
    members = pd.Index([column for group in groups.values() for column in group])
    if empty_names := [name for name, group in groups.items() if not group]:
        raise InputError(f"{parameter} lists no columns for {format_names(empty_names)}")
    if unknown := [column for column in members if column not in columns]:
        raise InputError(f"{parameter} names {format_names(unknown)}, but the columns are {format_names(columns)}")
    if not members.is_unique:
        raise InputError(
            f"{parameter} lists {format_names(members[members.duplicated()])} twice; a column can be in only one set"
        )
    return groups
