"""Detection of one-hot blocks. Neutralising one dummy column of a block alone would give an impossible row."""

import re
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from whywhere.io.column_types import to_float_array
from whywhere.io.frame_conversion import load_column
from whywhere.io.levels import fold_level
from whywhere.models.base import to_python_scalar
from whywhere.stats.arrays import BoolArray, FloatArray
from whywhere.stats.weights import fill_weights

type ColumnGroups = dict[Hashable, tuple[Hashable, ...]]

NAME_SEPARATOR = re.compile(r"(?<=[^_=:.\s\[-])[_=:.\s\[-]")


def find_one_hot(reference: Any, *, include_categorical: bool = False) -> ColumnGroups:
    """Return the sets of mutually exclusive 0/1 columns that share a name prefix, keyed by the encoded feature.

    include_categorical: also accept columns with the levels True and False, which is how the reader types booleans.
    """
    names_by_prefix: dict[str, list[Hashable]] = {}
    for name, dtype in reference.dtypes.items():
        if isinstance(name, str) and (dtype.kind in "iufb" or (include_categorical and dtype == "category")):
            for separator in NAME_SEPARATOR.finditer(name):
                names_by_prefix.setdefault(name[: separator.start()], []).append(name)
    candidates = {name for names in names_by_prefix.values() if len(names) > 1 for name in names}
    masks = {name: mask for name in candidates if (mask := _to_mask(load_column(reference, name))) is not None}
    blocks: ColumnGroups = {}
    for prefix in sorted(names_by_prefix, key=len):  # shortest first, since a level may itself contain a separator
        block = tuple(name for name in names_by_prefix[prefix] if name in masks)
        if len(block) > 1 and _are_exclusive([masks[name] for name in block]):
            feature = _get_common_prefix(block)[:-1].rstrip("_=:. [-")
            blocks[f"{feature}_*" if feature in reference.columns else feature] = block
            for name in block:
                del masks[name]
    return blocks


def decode_one_hot(block: pd.DataFrame) -> pd.Series:
    """Return the level that each row of `block` encodes. A row of zeros has the dropped level, "(other)"."""
    prefix_length = len(_get_common_prefix(list(block.columns)))
    levels = np.array(
        [*(str(name)[prefix_length:].strip("_=:. []") for name in block.columns), "(other)"], dtype=object
    )
    is_one = np.column_stack([to_indicator(column) == 1 for _, column in block.items()])
    return pd.Series(levels[np.where(is_one.any(axis=1), is_one.argmax(axis=1), -1)], block.index, dtype="str")


def to_indicator(column: pd.Series) -> FloatArray:
    """Convert a dummy column to numbers. A missing value, or a level that means neither 0 nor 1, becomes NaN."""
    if column.dtype.kind in "iufb":
        return to_float_array(column)
    codes, levels = pd.factorize(column)
    return np.array([*({"0": 0, "1": 1}.get(fold_level(level), np.nan) for level in levels), np.nan])[codes]


def is_hot(value: Any) -> bool:
    return fold_level(value) == "1"


def find_modal_row(reference: Any, block: Sequence[Hashable], weights: FloatArray | None) -> dict[Hashable, Any]:
    """Return the most frequent row of `block`, which is all zeros if that level's dummy was dropped."""
    weights = fill_weights(weights, len(reference))
    counts = [weights[to_indicator(load_column(reference, name)) == 1].sum() for name in block]
    hot_index = int(np.argmax([*counts, weights.sum() - sum(counts)]))
    return {name: encode_indicator(reference, name, index == hot_index) for index, name in enumerate(block)}


def encode_indicator(reference: Any, name: Hashable, value: bool) -> Any:
    """Return `value` as the dummy column `name` of `reference` represents it."""
    if (kind := reference.dtypes[name].kind) in "iufb":
        return value if kind == "b" else int(value)
    column = load_column(reference, name)
    return next(map(to_python_scalar, column[to_indicator(column) == value]), np.nan)


def _get_common_prefix(names: Sequence[Hashable]) -> str:
    """Return the longest prefix of all `names` that ends with a separator."""
    prefixes = (match.string[: match.end()] for match in NAME_SEPARATOR.finditer(str(names[0])))
    return max((prefix for prefix in prefixes if all(str(name).startswith(prefix) for name in names)), default="")


def _to_mask(column: pd.Series) -> BoolArray | None:
    """Return `column` as booleans, or None unless every value is 0 or 1. The first rows reject most columns cheaply."""
    for values in map(to_indicator, (column.iloc[:64], column)):
        if (values != (values == 1)).any():
            return None
    return values == 1


def _are_exclusive(masks: list[BoolArray]) -> bool:
    """Return whether some mask is true in some row, and no two are true in the same row."""
    return bool(0 < sum(map(np.count_nonzero, masks)) == np.count_nonzero(np.logical_or.reduce(masks)))
