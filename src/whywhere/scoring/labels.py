"""Class labels: their order, their codes, and which of two is the positive one."""

from collections.abc import Iterable, Sequence

import pandas as pd

from whywhere.errors import InputError, format_names
from whywhere.io.levels import Levels, format_level, normalize_level
from whywhere.name_matching import fold_text
from whywhere.stats.arrays import IndexArray

AFFIRMATIVE_LABELS = frozenset({"1", "yes", "y", "t", "positive", "pos", "ja", "oui", "si", "sí"})


def format_label(label: object) -> str:
    """Return the spelling of `label` in `Task.classes`: 1, 1.0 and " 1" are all "1"."""
    return format_level(label).strip()


def list_distinct_labels(column: pd.Series) -> list[str]:
    """Return the sorted labels of a typed `column`, in which the reader has already merged variants of case."""
    values = sorted(column.dropna().unique(), key=None if pd.api.types.is_numeric_dtype(column) else str)
    return list({normalize_level(value): format_label(value) for value in values}.values())


def encode_labels(column: pd.Series, classes: Sequence[str]) -> IndexArray:
    """Return each row's index in `classes`, or -1 if its label is missing or unknown."""
    return Levels(classes).encode(column, are_distinct=True).clip(-1)


def sort_labels(classes: Sequence[str]) -> tuple[str, ...]:
    """Return `classes` in the order in which libraries encode them: sorted, and with yes after no."""
    if len(classes) == 2 and (affirmative := find_affirmative_label(classes)):
        return tuple(sorted(classes, key=affirmative.__eq__))
    try:
        return tuple(sorted(classes, key=float))
    except ValueError:
        return tuple(sorted(classes))


def are_known_labels(labels: Iterable[object], classes: Iterable[object]) -> bool:
    """Return whether each of the distinct `labels` matches one of `classes`."""
    return all(code >= 0 for code in Levels(classes).find_codes(labels, are_distinct=True))


def find_label(label: object, classes: Sequence[str], column_name: str) -> str:
    """Return the one of `classes` that matches `label`, or raise InputError."""
    if (code := Levels(classes).find_code(label)) >= 0:
        return classes[code]
    raise InputError(f"column {column_name!r} has no value {str(label)!r}; its values are {format_names(classes)}")


def find_affirmative_label(classes: Sequence[str]) -> str | None:
    """Return the one of two `classes` that means yes, if either does."""
    # Not `fold_level`, under which the codes "01" and "+1" would equal "1".
    keys = [fold_text(normalize_level(label)) for label in classes]
    if "2" in keys:  # 1 and 2 are codes, and not yes and no
        return None
    return next((label for label, key in zip(classes, keys, strict=True) if key in AFFIRMATIVE_LABELS), None)
