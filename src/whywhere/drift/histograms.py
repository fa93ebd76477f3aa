"""Histograms of columns: the sufficient statistics for a later test of drift."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from whywhere.data.privacy import REDACTED_LEVEL
from whywhere.formatting import round_significant
from whywhere.io.column_types import get_column_kind, to_float_array
from whywhere.io.levels import Levels, format_level
from whywhere.search.columns import is_float32
from whywhere.search.rules import Condition, InLevels, Missing, Outside, Range, Rule
from whywhere.stats.arrays import Array
from whywhere.stats.binning import assign_bins
from whywhere.stats.means import compute_effective_sample_size

MAX_BIN_COUNT = 100
MIN_ROWS_PER_BIN = 5
MAX_EDGE_SAMPLE_SIZE = 20_000  # values from which the quantiles are estimated
MAX_LEVEL_COUNT = 10_000


@dataclass(frozen=True)
class Histogram:
    """The row counts of one column by bin. Bin 0 is for missing values; the last, for larger numbers or unseen levels.

    The kind "moving" is for a nonstationary column, such as a date or an id. Its two bins are missing and present.
    """

    name: str
    kind: Literal["numeric", "categorical", "moving"]
    edges: tuple[float, ...] = ()  # inclusive upper edges; the first is below every observed value
    levels: tuple[str, ...] = ()
    counts: tuple[float, ...] = ()  # empty for a run of format 1, which saved none

    @classmethod
    def from_column(cls, column: pd.Series, weights: Array | None = None, *, is_nonstationary: bool = False) -> Self:
        """Choose the bins from `column`, and count its rows."""
        name = str(column.name)
        kind = get_column_kind(column)
        if is_nonstationary or kind == "date":
            return cls(name, "moving").recount(column, weights)
        if kind == "numeric":
            return cls(name, "numeric", edges=_compute_edges(read_numbers(column))).recount(column, weights)
        level_counts = column.value_counts()
        observed_levels = set(map(format_level, level_counts.index[level_counts > 0][:MAX_LEVEL_COUNT].tolist()))
        # New rows have the original names of the levels that a --no-rows run redacted.
        return cls(name, "categorical", levels=tuple(sorted(observed_levels - {REDACTED_LEVEL}))).recount(
            column, weights
        )

    @property
    def bin_count(self) -> int:
        return len(self.edges) + len(self.levels) + 2

    @cached_property
    def fractions(self) -> Array:
        return np.divide(self.counts, sum(self.counts))

    def encode(self, column: pd.Series) -> Array:
        """Return the bin index of each row of `column`."""
        if self.kind == "categorical":
            return self._level_index.map_rows(column, np.array([*range(1, self.bin_count), 0], np.uint16))
        if self.kind == "moving":
            return column.notna().to_numpy().astype(np.uint16)
        return self.encode_numbers(read_numbers(column))

    def encode_numbers(self, numbers: Array) -> Array:
        """Return the bin index of each of `numbers`, which come from `read_numbers`."""
        return assign_bins(numbers, self._edge_array).astype(np.uint16)

    def decode(self, codes: Array) -> Any:
        """Return the upper edge or the level of each bin index in `codes`."""
        if self.kind == "categorical":
            unseen_level = "(other)" + "'" * sum(level.startswith("(other)") for level in self.levels)
            return pd.Categorical.from_codes(codes.astype(np.int64) - 1, [*self.levels, unseen_level])
        last_edge = self.edges[-1] if self.edges else 0.0
        return np.array([np.nan, *self.edges, last_edge + abs(last_edge) + 1])[codes]

    def recount(self, column: pd.Series, weights: Array | None = None) -> Self:
        """Return the same bins with the counts of `column`. Weighted counts sum to the effective sample size."""
        if self.kind == "numeric" and weights is None:  # sorting is several times faster than a search for each value
            numbers = np.sort(read_numbers(column))
            cumulative_counts = np.searchsorted(numbers, [*self.edges, np.inf], side="right")
            counts = np.append(len(numbers) - cumulative_counts[-1], np.diff(cumulative_counts, prepend=0))
        else:
            counts = np.bincount(self.encode(column), weights, minlength=self.bin_count)
        scale = 1 if weights is None else compute_effective_sample_size(weights) / weights.sum()
        return replace(self, counts=tuple((counts * scale).tolist()))

    def quantize(self, column: pd.Series) -> Any:
        """Return `column` with its numbers rounded up to their bins' edges, to compare it with a binned sample."""
        return self.decode(self.encode(column)) if self.kind == "numeric" else column.array

    def find_largest_shift(self, current: Self) -> tuple[Condition, Array]:
        """Return the single condition whose fraction differs most in `current`, and the mask of its bins."""
        differences = current.fractions - self.fractions
        bins = np.arange(self.bin_count)
        if self.kind == "categorical" and (index := int(np.abs(differences).argmax())):
            is_unseen = index == self.bin_count - 1
            levels = self.levels if is_unseen else (self.levels[index - 1],)
            return InLevels(self.name, levels, is_unseen), bins == index
        if self.edges:
            differences_below = np.cumsum(differences[1:-1])
            differences_above = -differences[0] - differences_below
            shifts = np.minimum(np.abs(differences_below), np.abs(differences_above))
            if shifts.max() >= abs(differences[0]):
                index = int(shifts.argmax())
                if differences_above[index] > differences_below[index]:
                    return Range(self.name, low=self.edges[index]), bins > index + 1
                return Range(self.name, high=self.edges[index]), (bins > 0) & (bins <= index + 1)
        return Missing(self.name), bins == 0

    @cached_property
    def _edge_array(self) -> Array:
        return np.array(self.edges, np.float64)

    @cached_property
    def _level_index(self) -> Levels:
        return Levels(self.levels, exact=True)


def read_numbers(column: pd.Series) -> Array:
    """Return `column` as float64, with float32 values rounded to 7 significant digits.

    In float32, 0.1 is slightly above the edge 0.1, and would change bins after a round trip through a text file.
    """
    return round_significant(column, 7).to_numpy() if is_float32(column) else to_float_array(column)


def snap_rule(rule: Rule, histograms: Iterable[Histogram]) -> Rule:
    """Convert `rule`, found on quantized columns, into the rule that selects the same rows by their raw values."""
    edges_by_name = {histogram.name: histogram.edges for histogram in histograms}
    return Rule(
        tuple(_snap_condition(condition, edges_by_name.get(condition.feature)) for condition in rule.conditions)
    )


def _snap_condition(condition: Condition, edges: tuple[float, ...] | None) -> Condition:
    if not isinstance(condition, Range | Outside) or not edges:
        return condition
    bounds: dict[str, Any] = {
        name: edges[max(np.searchsorted(edges, bound, side="right") - 1, 0)]
        for name, bound in (("low", condition.low), ("high", condition.high))
        if bound is not None
    }
    return replace(condition, **bounds)


def _compute_edges(numbers: Array) -> tuple[float, ...]:
    """Return a round number at or just above each quantile of `numbers`, and one below the minimum."""
    finite = numbers[np.isfinite(numbers)]
    if not len(finite):
        return ()
    sample = np.sort(np.append(finite[:: len(finite) // MAX_EDGE_SAMPLE_SIZE + 1], [finite.min(), finite.max()]))
    bin_count = int(np.clip(len(sample) // MIN_ROWS_PER_BIN, 1, MAX_BIN_COUNT))
    quantiles = np.unique(sample[np.linspace(0, len(sample) - 1, bin_count + 1).astype(np.intp)])
    spacings = np.diff(quantiles).tolist() or [1.0]
    lowest_edge = -_round_up(spacings[0] / 2 - quantiles[0], spacings[0]) + 0.0  # adding 0.0 removes a negative zero
    return tuple(sorted({lowest_edge, *map(_round_up, quantiles.tolist(), [*spacings, spacings[-1]], strict=False)}))


def _round_up(number: float, spacing: float) -> float:
    """Round `number` up to a multiple of the largest power of ten that is at most `spacing`."""
    decimals = -math.floor(math.log10(max(spacing, 1e-300)))
    nearest = round(float(number), decimals)
    return (nearest if nearest >= number else round(nearest + 10.0**-decimals, decimals)) + 0.0
