"""Background samples: a few weighted values that summarise the reference distribution of one or more columns.

The distinct values are sorted and divided into strata of equal weight, and a frequent value is a stratum by itself. A
numeric stratum is represented by its mean, which preserves the column's mean, and any other by its weighted median.
"""

from collections.abc import Collection, Hashable
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from whywhere.io.column_types import get_column_kind, to_float_array
from whywhere.models.base import to_python_scalar
from whywhere.stats.arrays import Array, BoolArray, FloatArray, IndexArray

MAX_NUMERIC_BACKGROUND_SIZE = 16  # for a single numeric column
MAX_BACKGROUND_SIZE = 32  # for a categorical or date column, or a group of columns
MORTON_BIT_COUNT = 5  # per column


@dataclass(frozen=True)
class BackgroundSample:
    values: dict[Hashable, list[Any]]  # by column, one value per weight
    weights: list[float]  # sum to one
    mean: float | None = None  # set for a single numeric column without missing values

    def drop_missing(self) -> BackgroundSample:
        """Return the sample without its rows that have a missing value, unless all have one."""
        is_complete = [not any(map(pd.isna, row)) for row in zip(*self.values.values(), strict=True)]
        if all(is_complete) or not any(is_complete):
            return self
        weights = list(compress(self.weights, is_complete))
        values = {name: list(compress(column, is_complete)) for name, column in self.values.items()}
        return BackgroundSample(values, [weight / sum(weights) for weight in weights])


def is_observed(numbers: Array, missing_value: float | None) -> BoolArray:
    """Return a mask of the finite `numbers` that differ from the sentinel `missing_value`."""
    return np.isfinite(numbers) if missing_value is None else np.isfinite(numbers) & (numbers != missing_value)


def sample_numeric_background(
    column: pd.Series, weights: FloatArray | None, missing_value: float | None
) -> BackgroundSample:
    """Summarise `column` by its stratum means. Missing values, including `missing_value`, form a last stratum."""
    numbers = column.to_numpy() if isinstance(column.dtype, np.dtype) else to_float_array(column)
    mask = is_observed(numbers, missing_value)
    has_missing = not mask.all()
    if weights is None:  # avoids the argsort of `return_inverse`, which `attribute` would pay for each column
        values, masses = np.unique(numbers[mask], return_counts=True)
    else:
        values, value_indices = np.unique(numbers[mask], return_inverse=True)
        masses = np.bincount(value_indices, weights[mask])
    if len(values) > (stratum_count := MAX_NUMERIC_BACKGROUND_SIZE - has_missing):
        values, masses = _compute_stratum_means(values, masses.astype(np.float64), stratum_count)
    if has_missing:
        values = np.append(values, missing_value if missing_value is not None and missing_value in numbers else np.nan)
        masses = np.append(masses, (~mask).sum() if weights is None else weights[~mask].sum())
    fractions = masses / masses.sum()
    mean = None if has_missing else float(fractions @ values)
    return BackgroundSample({column.name: values.tolist()}, fractions.tolist(), mean)


def sample_joint_background(
    rows: pd.DataFrame, weights: FloatArray | None, averaged_columns: Collection[Hashable] = ()
) -> BackgroundSample:
    """Stratify `rows` in Morton order, and take the median row of each stratum.

    `averaged_columns` take the stratum's mean instead, so that the sample discloses no real row.
    """
    ranks = np.array([_rank_values(column) for _, column in rows.items()])
    order = np.lexsort([*ranks, *_compute_morton_keys(ranks)])
    is_first = np.append(True, np.diff(ranks[:, order]).any(axis=0))  # of its distinct row
    distinct_indices = is_first.cumsum() - 1
    masses = np.bincount(distinct_indices, None if weights is None else weights[order]).astype(np.float64)
    labels, strata = np.unique(_assign_strata(masses, MAX_BACKGROUND_SIZE), return_inverse=True)
    cumulative_masses = [np.where(strata == stratum, masses, 0).cumsum() for stratum in range(len(labels))]
    medians = order[is_first][[cumulative.searchsorted(cumulative[-1] / 2) for cumulative in cumulative_masses]]
    values = {}
    for name, column in rows.items():
        sample = column.take(medians)
        if name in averaged_columns:
            sample = column.take(order).groupby(strata[distinct_indices]).mean().where(sample.notna().to_numpy())
        values[name] = [to_python_scalar(value) for value in sample.tolist()]
    stratum_masses = [cumulative[-1] for cumulative in cumulative_masses]
    return BackgroundSample(values, (np.array(stratum_masses) / sum(stratum_masses)).tolist())


def _compute_stratum_means(values: Array, masses: FloatArray, stratum_count: int) -> tuple[Array, Array]:
    """Return the weighted mean and the total mass of each non-empty stratum of the sorted `values`."""
    strata = _assign_strata(masses, stratum_count)
    totals = np.bincount(strata, masses)
    means = np.bincount(strata, masses / totals[strata] * values)  # divided first, so that a frequent value stays exact
    return means[totals > 0], totals[totals > 0]


def _assign_strata(masses: FloatArray, stratum_count: int) -> IndexArray:
    """Return each sorted value's stratum. A value with over 1 / `stratum_count` of the mass gets its own."""
    if len(masses) <= stratum_count:
        return np.arange(len(masses))
    is_frequent = masses * stratum_count > masses.sum()
    shared_count = stratum_count - int(is_frequent.sum())
    other_masses = np.where(is_frequent, 0, masses)
    cumulative = other_masses.cumsum()
    strata = np.minimum((cumulative - other_masses / 2) * (shared_count / cumulative[-1]), shared_count - 1).astype(
        np.intp
    )
    strata[is_frequent] = np.arange(shared_count, stratum_count)
    return strata


def _rank_values(column: pd.Series) -> IndexArray:
    """Return how many rows have a smaller value. Missing values sort first, and levels by their text."""
    if get_column_kind(column) == "categorical":
        codes, levels = pd.factorize(column)
        codes = np.append(np.argsort(np.argsort([str(level) for level in levels], kind="stable")), -1)[codes]
    else:
        codes = pd.factorize(to_float_array(column), sort=True)[0]
    counts = np.bincount(codes + 1)
    return (counts.cumsum() - counts)[codes + 1]


def _compute_morton_keys(ranks: IndexArray) -> list[Array]:
    """Return `np.lexsort` keys for Morton (Z) order, in which adjacent rows are close in every column."""
    bins = (ranks * (1 << MORTON_BIT_COUNT) // ranks.shape[1]).astype(np.uint8)
    return [column >> bit & 1 for bit in range(MORTON_BIT_COUNT) for column in bins] if len(ranks) > 1 else []
