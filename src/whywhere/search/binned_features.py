"""Each feature's bins, the conditions on them, and each condition's multiplicity penalty.

The search is a weighted Bonferroni test, and a penalty is minus the logarithm of a condition's fraction of `alpha`. The
family-wise error rate is controlled because a feature's fractions sum to at most 1, and depend on the features alone.
"""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from whywhere.io.column_types import get_column_kind, to_float_array, to_timestamp
from whywhere.io.levels import Levels, format_level
from whywhere.search import scan_kernels as kernels
from whywhere.search.columns import is_float32
from whywhere.search.count_kernels import GRID_SIZE, CodeArray, CountArray, bin_values, round_edges
from whywhere.search.rules import Condition, Edge, InLevels, Missing, Outside, Range
from whywhere.search.scan_kernels import ScanModel
from whywhere.stats.arrays import BoolArray, FloatArray, IndexArray
from whywhere.stats.tail_bounds import compute_log_binomial

MAX_BIN_COUNT = 2048  # of an ordered feature
MAX_LEVEL_COUNT = 8190  # of a categorical feature; rarer levels are pooled
MAX_CONDITION_LEVELS = 30
CONSTANT_REASON = "it has the same value in all or nearly all rows"

# Edges at round quantiles are penalized least: each of four grids divides a fifth of alpha, and all edges the last.
_ROUND_QUANTILES, _QUANTILE_FRACTIONS = np.array(
    [(index / size, 0.2 / (size - 1)) for size in (5, 15, 30, 120) for index in range(1, size)]
).T.copy()

# Fractions of alpha for ONE_SIDED (each direction), TWO_SIDED, BOTH_TAILS, ONLY_MISSING and NOT_MISSING. The factor 2
# is for the two orders in which a pair of edges can be chosen.
_RANGE_FRACTIONS = (0.22, 2 * 0.34, 2 * 0.08, 0.1, 0.04)
_LEVEL_FRACTIONS = (0.0, 0.62, 0.26, 0.08, 0.04)

_EXACT_POWERS = np.array([float(10**power) for power in range(23)])  # those that float64 represents exactly
_DECIMAL_STEPS = (np.r_[_EXACT_POWERS[::-1], np.ones(22)], np.r_[np.ones(22), _EXACT_POWERS])
_CLOCK_STEPS = (np.ones(4), np.array([1.0, 24, 24 * 60, 24 * 3600]))  # fractions of a day


class UnsearchableFeatureError(Exception):
    """A feature cannot be binned. The message is the reason that the report gives."""


@dataclass(frozen=True)
class BinCondition:
    """A condition on one feature's bins: those between boundaries `low` and `high`, or those in `levels`."""

    feature_index: int
    low: int = 0
    high: int = 0
    levels: tuple[int, ...] = ()
    negated: bool = False  # selects the other bins, apart from bin 0
    or_missing: bool = False  # adds bin 0


class BinnedFeature:
    """Bin 0 holds the missing values, and bins 1 to `bin_count` the others."""

    def __init__(self, name: object, bin_count: int, shape_fractions: tuple[float, ...], has_missing: bool) -> None:
        self.name = str(name)
        self.bin_count = bin_count
        missing_fraction = 0.25 if has_missing else 0.001
        fractions = (*shape_fractions, 1 - missing_fraction, missing_fraction)
        self.shape_penalties = np.array([-math.log(fraction) if fraction else math.inf for fraction in fractions])

    def select_bins(self, condition: BinCondition) -> BoolArray:
        bin_mask = np.full(self.bin_count + 1, condition.negated)
        bin_mask[list(condition.levels) or slice(condition.low + 1, condition.high + 1)] = not condition.negated
        bin_mask[0] = condition.or_missing
        return bin_mask

    def is_always_true(self, condition: BinCondition) -> bool:
        full_width = 0 if condition.negated else self.bin_count
        return condition.or_missing and not condition.levels and condition.high - condition.low == full_width

    def _get_shape_penalty(self, shape: int, condition: BinCondition) -> float:
        missing_shape = kernels.WITH_MISSING if condition.or_missing else kernels.WITHOUT_MISSING
        return self.shape_penalties[shape] + self.shape_penalties[missing_shape]


class OrderedFeature(BinnedFeature):
    """Numbers or dates. Boundary b lies at `edges[b - 1]`; boundaries 0 and `bin_count` are unbounded.

    `quantiles` and `edge_penalties` are indexed by boundary. In `quantiles`, a tied value counts as at most one coarse
    bin, so that a value shared by most rows does not absorb all the round quantiles.
    """

    def __init__(self, sample: pd.Series) -> None:
        values = np.sort(to_float_array(sample))
        values = values[: np.searchsorted(values, np.nan)]
        if not len(values):
            raise UnsearchableFeatureError("it is missing in all or nearly all rows")
        self.is_date = get_column_kind(sample) == "date"
        self.edges = _compute_edges(values, self.is_date, is_float32(sample))
        if not len(self.edges) and len(values) == len(sample):
            raise UnsearchableFeatureError(CONSTANT_REASON)
        super().__init__(sample.name, len(self.edges) + 1, _RANGE_FRACTIONS, len(values) < len(sample))
        thresholds = self.edges.astype(np.float32) if is_float32(sample) else self.edges
        self._padded_edges = np.full(1 << len(thresholds).bit_length(), np.inf)
        self._padded_edges[: len(thresholds)] = thresholds
        masses = np.diff(np.concatenate(([0], np.searchsorted(values, thresholds, side="right"), [len(values)]))) + 1e-9
        for _ in range(3):
            masses = np.minimum(masses, masses.sum() / (GRID_SIZE - 1))
        self.quantiles = np.concatenate(([0], np.cumsum(masses) / masses.sum()))
        self.edge_penalties = np.zeros(len(self.quantiles))
        if len(self.edges):
            nearest_edges = np.searchsorted((self.quantiles[1:-2] + self.quantiles[2:-1]) / 2, _ROUND_QUANTILES)
            fractions = np.bincount(nearest_edges, _QUANTILE_FRACTIONS, len(self.edges)) + 0.2 / len(self.edges)
            self.edge_penalties[1:-1] = -np.log(fractions)

    def encode(self, column: pd.Series, codes: CodeArray) -> None:
        """Write the bin of each value of `column` to `codes`."""
        values = np.ascontiguousarray(to_float_array(column)).view()
        values.flags.writeable = False  # pandas returns either kind, and numba would compile a kernel for each
        bin_values(values, self._padded_edges, codes)

    def find_best_condition(
        self, index: int, histogram: CountArray, base_penalty: float, model: ScanModel
    ) -> tuple[float, BinCondition]:
        """Return the highest penalized LLR of a range in `histogram`, and that range on feature `index`."""
        llr, *arguments = kernels.scan_ranges(
            histogram,
            self.edge_penalties,
            self.shape_penalties,
            base_penalty,
            model,
            np.zeros((len(histogram) + 1, 4)),
            np.zeros(len(histogram), np.int64),
            np.zeros(kernels.MAX_ANCHOR_COUNT + 2, np.int64),
        )
        return llr, self.make_range(index, *arguments)

    def make_range(self, index: int, low: int, high: int, outside: bool, or_missing: bool) -> BinCondition:
        """Return the range in its canonical form, in which only a range with two edges is negated."""
        if outside and (low == 0 or high == self.bin_count):
            low, high = (0, low) if high == self.bin_count else (high, self.bin_count)
            outside = False
        return BinCondition(index, low, high, negated=outside, or_missing=or_missing)

    def count_parameters(self, condition: BinCondition) -> int:
        """Count the edges that were fitted."""
        return (0 < condition.low < self.bin_count) + (0 < condition.high < self.bin_count)

    def compute_penalty(self, condition: BinCondition) -> float:
        shapes_by_edge_count = (
            kernels.NOT_MISSING if condition.high else kernels.ONLY_MISSING,
            kernels.ONE_SIDED,
            kernels.BOTH_TAILS if condition.negated else kernels.TWO_SIDED,
        )
        penalty = self._get_shape_penalty(shapes_by_edge_count[self.count_parameters(condition)], condition)
        return float(penalty + self.edge_penalties[condition.low] + self.edge_penalties[condition.high])

    def get_edge(self, boundary: int) -> Edge | None:
        if not 0 < boundary < self.bin_count:
            return None
        number = float(self.edges[boundary - 1])
        return to_timestamp(number) if self.is_date else number

    def decode_condition(self, condition: BinCondition) -> Condition:
        if not self.count_parameters(condition):
            return Missing(self.name, negated=not condition.or_missing)
        range_class = Outside if condition.negated else Range
        return range_class(self.name, self.get_edge(condition.low), self.get_edge(condition.high), condition.or_missing)

    def coarsen_bins(self, histogram: CountArray, model: ScanModel) -> IndexArray:
        """Return each bin's coarse bin in the grids of pairs, by its quantile."""
        if self.bin_count < GRID_SIZE:
            return np.r_[0, np.linspace(1, GRID_SIZE - 1, self.bin_count).astype(np.intp)]
        return np.r_[0, 1 + ((self.quantiles[:-1] + self.quantiles[1:]) / 2 * (GRID_SIZE - 1)).astype(np.intp)]

    def invert_bin_mask(self, index: int, bin_mask: BoolArray) -> BinCondition:
        """Return the condition that selects `bin_mask`, which must be contiguous apart from bin 0."""
        bins = np.flatnonzero(bin_mask[1:])
        low, high = (int(bins[0]), int(bins[-1]) + 1) if len(bins) else (0, 0)
        return BinCondition(index, low, high, or_missing=bool(bin_mask[0]))


class CategoricalFeature(BinnedFeature):
    """Bin b holds `levels[b - 1]`, and the last bin every other level. The methods mirror `OrderedFeature`'s."""

    def __init__(self, sample: pd.Series) -> None:
        try:
            codes, values = sample.array.factorize()
        except TypeError, NotImplementedError:
            raise UnsearchableFeatureError("it holds lists or other values that cannot be compared") from None
        missing_count, *counts = np.bincount(codes + 1, minlength=1).tolist()
        if len(values) + (missing_count > 0) < 2:
            raise UnsearchableFeatureError(CONSTANT_REASON)
        level_counts: Counter[str] = Counter()
        for value, count in zip(values.tolist(), counts, strict=True):
            level_counts[format_level(value)] += count
        if max(level_counts.values()) < 3 and not missing_count:
            raise UnsearchableFeatureError("nearly every row has a value of its own")
        self.levels = sorted(level for level, _ in level_counts.most_common(MAX_LEVEL_COUNT))
        super().__init__(sample.name, len(self.levels) + 1, _LEVEL_FRACTIONS, missing_count > 0)
        # The sets of k levels divide a fraction 1 / (k (k + 1)) equally; these fractions sum to less than 1.
        sizes = range(1, min(len(self.levels), MAX_CONDITION_LEVELS) + 1)
        self.size_penalties = np.array(
            [0.0, *(math.log(size * (size + 1)) + compute_log_binomial(len(self.levels), size) for size in sizes)]
        )

    def encode(self, column: pd.Series, codes: CodeArray) -> None:
        codes[:] = Levels(self.levels, exact=True).map_rows(column, np.r_[1 : self.bin_count + 1, 0].astype(np.uint16))

    def find_best_condition(
        self, index: int, histogram: CountArray, base_penalty: float, model: ScanModel
    ) -> tuple[float, BinCondition]:
        """Scan the levels in order of z-score, and again in order of their contribution to the set that this finds."""
        codes = np.flatnonzero(histogram[1:-1, 0]) + 1
        weights = histogram[codes, 1]
        excesses = model.compute_excess(histogram[codes])
        priorities = excesses / np.sqrt(weights)
        best = (-math.inf, BinCondition(index))
        for _ in range(2):
            order = np.argsort(-priorities, kind="stable")
            llr, size, negated, or_missing = kernels.scan_levels(
                histogram, codes[order], self.size_penalties, self.shape_penalties, base_penalty, model
            )
            selected = order[: len(order) - size if negated else size]
            if llr > best[0]:
                levels = tuple(sorted(codes[order[len(selected) :] if negated else selected].tolist()))
                best = llr, BinCondition(index, levels=levels, negated=negated, or_missing=or_missing)
            priorities = excesses - weights * (excesses[selected].sum() / max(weights[selected].sum(), 1) / 2)
        return best

    def count_parameters(self, condition: BinCondition) -> int:
        """Count the levels on the smaller side of the condition."""
        return min(len(condition.levels), len(self.levels) - len(condition.levels))

    def compute_penalty(self, condition: BinCondition) -> float:
        if len(condition.levels) > MAX_CONDITION_LEVELS:
            return math.inf
        shapes = (
            (kernels.TWO_SIDED, kernels.BOTH_TAILS) if condition.levels else (kernels.ONLY_MISSING, kernels.NOT_MISSING)
        )
        penalty = self._get_shape_penalty(shapes[condition.negated], condition)
        return float(penalty + self.size_penalties[len(condition.levels)])

    def decode_condition(self, condition: BinCondition) -> Condition:
        if not condition.levels:
            return Missing(self.name, negated=condition.negated)
        levels = tuple(self.levels[code - 1] for code in condition.levels)
        return InLevels(self.name, levels, condition.negated, condition.or_missing)

    def coarsen_bins(self, histogram: CountArray, model: ScanModel) -> IndexArray:
        """Order the levels by z-score, so that similar ones are adjacent. The three at each extreme stay separate."""
        order = 1 + np.argsort(model.compute_excess(histogram[1:]) / np.sqrt(histogram[1:, 1] + 1), kind="stable")
        coarse_bins = np.zeros(self.bin_count + 1, dtype=np.intp)
        if self.bin_count < GRID_SIZE:
            coarse_bins[order] = np.linspace(1, GRID_SIZE - 1, self.bin_count)
        else:
            counts = np.cumsum(histogram[order[3:-3], 0])
            coarse_bins[order] = np.r_[1:4, 4 + (GRID_SIZE - 7) * counts // (counts[-1] + 1), GRID_SIZE - 3 : GRID_SIZE]
        return coarse_bins

    def invert_bin_mask(self, index: int, bin_mask: BoolArray) -> BinCondition:
        levels = tuple((np.flatnonzero(bin_mask[1:-1] != bin_mask[-1]) + 1).tolist())
        return BinCondition(index, levels=levels, negated=bool(bin_mask[-1]), or_missing=bool(bin_mask[0]))


def bin_feature(sample: pd.Series) -> OrderedFeature | CategoricalFeature | str:
    """Return the bins of a feature from a `sample` of its values, or the reason why it cannot be searched."""
    try:
        return CategoricalFeature(sample) if get_column_kind(sample) == "categorical" else OrderedFeature(sample)
    except UnsearchableFeatureError as error:
        return str(error)


def _compute_edges(sorted_values: FloatArray, is_date: bool, is_float32: bool) -> FloatArray:
    """Return a round number between each two distinct values or, if there are too many, between their quantiles."""
    knots = sorted_values[np.concatenate(([True], sorted_values[1:] != sorted_values[:-1]))]
    if len(knots) > MAX_BIN_COUNT:
        knots = np.unique(sorted_values[np.arange(MAX_BIN_COUNT) * (len(sorted_values) - 1) // (MAX_BIN_COUNT - 1)])
    knots = knots[knots > -np.inf]
    edges = np.full(max(len(knots) - 1, 0), np.nan) if is_date else knots[:-1].copy()
    round_edges(knots, *(_CLOCK_STEPS if is_date else _DECIMAL_STEPS), is_float32, edges)
    return edges[np.isfinite(edges)]
