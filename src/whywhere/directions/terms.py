"""Conversion of a table's features to the columns of a design matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from whywhere.io.column_types import get_column_kind, to_float_array
from whywhere.io.levels import MISSING_CODE, UNSEEN_CODE, Levels, format_level
from whywhere.stats.arrays import FloatArray, IndexArray

MISSING_LEVEL = "(missing)"
OTHER_LEVELS = "(other levels)"
MIN_INDICATOR_ROWS = 5  # a level, or the missing value, with fewer rows gets no term of its own
MAX_LEVELS_PER_FEATURE = 30
MAX_TOTAL_LEVELS = 600  # over all categorical features


@dataclass(frozen=True)
class Term:
    """One column of the design matrix: a standardized number, or a 0/1 indicator."""

    feature: str
    level: str | None = None  # the indicator's name; None for a number
    code: int | None = None  # in `levels`, of the rows in which the indicator is 1
    levels: tuple[str, ...] = ()  # of a categorical feature, the reference level first; its other levels are pooled
    centre: float = 0.0
    scale: float = 1.0
    bounds: tuple[float, float] = (-np.inf, np.inf)  # values are clipped to these, to limit the effect of an outlier

    @property
    def reference(self) -> str | None:
        """The level with which the indicator is compared."""
        return self.levels[0] if self.levels else None


def build_terms(frame: pd.DataFrame) -> list[Term]:
    """Return the terms of every feature that varies in `frame`, with each feature's terms adjacent."""
    categorical = [name for name in frame if get_column_kind(frame[name]) == "categorical"]
    max_levels = int(np.clip(MAX_TOTAL_LEVELS // max(len(categorical), 1), 3, MAX_LEVELS_PER_FEATURE))
    # Categorical features come first, so that a number that only recodes one is the term dropped as collinear.
    terms = [term for name in categorical for term in _build_level_terms(name, frame[name], max_levels)]
    return terms + [
        term for name in frame if name not in categorical for term in _build_numeric_terms(name, frame[name])
    ]


def build_design_matrix(frame: pd.DataFrame, terms: Sequence[Term]) -> FloatArray:
    """Evaluate `terms` on the rows of `frame`. A missing number is imputed with the training mean."""
    matrix = np.empty((len(frame), len(terms)), order="F")
    encode = cache(lambda feature, levels: encode_indicators(frame[feature], levels))
    for index, term in enumerate(terms):
        if term.code is None:
            values = to_float_array(frame[term.feature]).clip(*term.bounds)
            matrix[:, index] = np.nan_to_num((values - term.centre) / term.scale)
        else:
            matrix[:, index] = encode(term.feature, term.levels) == term.code
    return matrix


def encode_indicators(column: pd.Series, levels: Sequence[str]) -> IndexArray:
    """Return each row's code, to compare with `Term.code`. A numeric feature has no `levels`."""
    if levels:
        return Levels(levels, exact=True).encode(column)
    return np.where(column.isna(), MISSING_CODE, UNSEEN_CODE)


def _build_level_terms(name: str, column: pd.Series, max_levels: int) -> list[Term]:
    """Return indicators of the frequent levels except the most frequent, of the pooled others, and of missing."""
    values = pd.Categorical(column.array)
    counts = np.bincount(values.codes.astype(np.intp) + 1, minlength=2)[1:]
    if not counts.any():
        return []
    ranking = np.argsort(-counts, kind="stable")[:max_levels]
    ranking = ranking[: max(1, (counts[ranking] >= MIN_INDICATOR_ROWS).sum())]
    levels = tuple(map(format_level, values.categories[ranking]))
    terms = [Term(name, level, code, levels) for code, level in enumerate(levels[1:], 1)]
    special_levels = [
        (OTHER_LEVELS, UNSEEN_CODE, counts.sum() - counts[ranking].sum()),
        (MISSING_LEVEL, MISSING_CODE, len(values) - counts.sum()),
    ]
    return terms + [
        Term(name, level, code, levels) for level, code, row_count in special_levels if row_count >= MIN_INDICATOR_ROWS
    ]


def _build_numeric_terms(name: str, column: pd.Series) -> list[Term]:
    """Return the standardized number unless it is constant, and an indicator of missing values if there are enough."""
    values = to_float_array(column)
    values = values[~np.isnan(values)]
    if not len(values):
        return []
    low, high = float(values.min()), float(values.max())
    width = high - low
    rescaled = (values - low) / (width or 1.0)  # so that squaring cannot overflow
    centre = low + width * float(rescaled.mean())
    terms = []
    if width:
        terms.append(
            Term(name, centre=centre, scale=width * float(rescaled.std(ddof=1)), bounds=(low - width, high + width))
        )
    if len(column) - len(values) >= MIN_INDICATOR_ROWS:
        terms.append(Term(name, MISSING_LEVEL, MISSING_CODE, centre=centre))
    return terms
