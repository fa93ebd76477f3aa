"""Selection of a table's usable rows: those in the --where segment that have a label and a prediction."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from whywhere.cautions import Caution
from whywhere.io.column_types import get_column_kind
from whywhere.io.conversion_log import MAX_ROWS_WITHOUT_CAUTION
from whywhere.io.dates import parse_dates
from whywhere.io.levels import Levels, fold_level, normalize_level
from whywhere.name_matching import match_name
from whywhere.scoring.labels import find_affirmative_label
from whywhere.settings import Settings
from whywhere.stats.arrays import BoolArray, IndexArray

MISSING_LABELS = frozenset({"", "?", "n/a", "nan", "null", "#n/a"})
MAX_MISSING_NA_FRACTION = 0.1  # of the rows; a more frequent "NA" may be a class
OUTSIDE_SEGMENT_REASON = "outside the chosen segment"


@dataclass(frozen=True)
class RowSelection:
    frame: pd.DataFrame
    positions: IndexArray  # of the selected rows in the table
    left_out: dict[str, int]  # row count by reason

    @property
    def cautions(self) -> tuple[Caution, ...]:
        """Notices of the exclusions that the user did not request."""
        return tuple(
            Caution("notice", f"{row_count:,} rows {reason} were left out.")
            for reason, row_count in self.left_out.items()
            if reason != OUTSIDE_SEGMENT_REASON and row_count > MAX_ROWS_WITHOUT_CAUTION
        )


def compute_segment_mask(frame: pd.DataFrame, settings: Settings) -> BoolArray:
    """Return a mask of the rows that satisfy every condition of `settings.where`."""
    mask = np.ones(len(frame), dtype=bool)
    for name, value in settings.where.items():
        mask &= _mark_equal_rows(frame[match_name(name, frame.columns)], value)
    return mask


def _mark_equal_rows(column: pd.Series, value: str) -> BoolArray:
    """Compare `column` with `value`, which may spell a date as the file does: 2024-01, or 2024 Q1."""
    if get_column_kind(column) == "date":
        day_first, month_first = parse_dates(pa.array([value]))[0].values()
        if day_first == month_first:
            return (column == day_first[0]).to_numpy()
    mask = Levels([value]).encode(column, are_distinct=True) == 0
    if get_column_kind(column) == "numeric":
        return mask
    # `Levels` ignores number notation, but in a text column 7, 07 and 007 are different levels.
    key = normalize_level(value).casefold()
    return column.isin(
        [level for level in column[mask].unique() if normalize_level(level).casefold() == key]
    ).to_numpy()


def select_labelled_rows(
    frame: pd.DataFrame, settings: Settings, target: str, predictions: Sequence[str] = ()
) -> RowSelection:
    """Select the rows of the segment with a value in `target` and in each of `predictions`, and count the others."""
    requirements = {
        OUTSIDE_SEGMENT_REASON: compute_segment_mask(frame, settings),
        "without a value for the target": _mark_labelled_rows(frame[match_name(target, frame.columns)]),
        "without a prediction": np.all(
            [_mark_labelled_rows(frame[match_name(name, frame.columns)]) for name in predictions], axis=0
        ),
    }
    mask = np.ones(len(frame), dtype=bool)
    left_out = {}
    for reason, is_satisfied in requirements.items():
        if row_count := int((mask & ~is_satisfied).sum()):
            left_out[reason] = row_count
        mask &= is_satisfied
    return RowSelection(frame[mask] if left_out else frame, np.flatnonzero(mask), left_out)


def _mark_labelled_rows(column: pd.Series) -> BoolArray:
    """Return a mask of the rows whose value is neither missing nor a word for missing."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return column.notna().to_numpy()
    counts = column.value_counts()
    classes = [level for level in counts.index[counts > 0] if fold_level(level) not in {*MISSING_LABELS, "na"}]
    missing_labels = MISSING_LABELS
    if len(classes) == 1:
        missing_labels -= {"null"}  # the second of two classes
    elif len(classes) == 2 and _is_na_missing(classes, counts[classes].sum() / counts.sum()):
        missing_labels |= {"na"}
    missing_levels = [level for level in counts.index if fold_level(level) in missing_labels]
    return (column.notna() & ~column.isin(missing_levels)).to_numpy()


def _is_na_missing(classes: list[str], class_fraction: float) -> bool:
    """Return whether "NA" means missing beside two `classes`: they are yes and no, or they are words and it is rare.

    Otherwise it is a class, such as North America.
    """
    are_codes = all(str(name).isupper() and len(str(name)) > 1 for name in classes)
    return find_affirmative_label(classes) is not None or (
        class_fraction > 1 - MAX_MISSING_NA_FRACTION and not are_codes
    )
