"""A grid of means over the first one or two features of a slice. It contains no individual row."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from whywhere import formatting
from whywhere.display.rule_text import format_edge
from whywhere.io.column_types import get_column_kind, to_float_array, to_timestamp
from whywhere.search.rules import Condition, Outside, Range, Rule
from whywhere.stats.arrays import Array

BIN_COUNT = 6
MIN_CELL_ROW_COUNT = 3  # a smaller cell is blank
MAX_LEVEL_CELL_COUNT = 4  # for the levels inside the slice, and again for those outside it


@dataclass(frozen=True, eq=False)
class HeatmapAxis:
    feature: str
    ticks: dict[float, str]  # position -> label; cell i spans i to i + 1
    slice_mask: Array  # the cells that meet the condition
    is_ordered: bool


@dataclass(frozen=True, eq=False)
class SliceHeatmap:
    axes: tuple[HeatmapAxis, ...]
    means: Array  # one dimension for each axis
    filter_text: str  # the rule's remaining conditions, which every included row meets


def build_heatmap(rule: Rule, features: pd.DataFrame, values: Array, weights: Array) -> SliceHeatmap | None:
    """Return the weighted means of `values` over the first two conditions of `rule`, or None if it has none."""
    if not rule.conditions:
        return None
    row_filter = Rule(rule.conditions[2:])
    mask = row_filter.mask(features)
    axes, cells = zip(
        *(_build_axis(condition, features[condition.feature][mask]) for condition in rule.conditions[:2]), strict=True
    )
    shape = tuple(len(axis.slice_mask) for axis in axes)
    row_counts, total_weights, sums = (
        np.bincount(np.ravel_multi_index(cells, shape), summands, math.prod(shape))
        for summands in (None, weights[mask], (weights * values)[mask])
    )
    means = sums / np.where(row_counts >= MIN_CELL_ROW_COUNT, total_weights, np.nan)
    return SliceHeatmap(axes, means.reshape(shape), str(row_filter) if row_filter.conditions else "")


def _build_axis(condition: Condition, column: pd.Series) -> tuple[HeatmapAxis, Array]:
    """Return the axis for `condition`, and the cell index of each value of `column`."""
    mask = condition.evaluate(column)
    is_ordered = get_column_kind(column) != "categorical"
    cells, ticks = _bin_numbers(condition, column) if is_ordered else _bin_levels(column, mask)
    return HeatmapAxis(condition.feature, ticks, np.bincount(cells, mask) > 0, is_ordered), cells


def _bin_numbers(condition: Condition, column: pd.Series) -> tuple[Array, dict[float, str]]:
    """Return cell indices and ticks, with edges at the bounds of `condition` and at rounded quantiles of `column`.

    A quantile is skipped if less than half a bin of the rows lies between it and another edge.
    """
    values = to_float_array(column)
    is_date = get_column_kind(column) == "date"
    sample = np.sort(values[:: 1 + len(values) // 20_000])
    sample = sample[~np.isnan(sample)]
    bounds = (condition.low, condition.high) if isinstance(condition, Range | Outside) else ()
    labels = {float(to_float_array(pd.Series([bound]))[0]): format_edge(bound) for bound in bounds if bound is not None}
    for quantile in sample[np.arange(1, BIN_COUNT) * len(sample) // BIN_COUNT] if len(sample) else ():
        decimals = 1 - int(np.floor(np.log10(sample[len(sample) * 9 // 10] - sample[len(sample) // 10] or 1)))
        edge = float(np.floor(quantile) if is_date else np.round(quantile, decimals))
        cumulative = np.searchsorted(sample, [edge, *labels, np.inf], "right") / len(sample)
        if cumulative[0] > 0 and np.abs(cumulative[1:] - cumulative[0]).min() > 0.5 / BIN_COUNT:
            labels[edge] = formatting.format_value(to_timestamp(edge) if is_date else edge)
    ticks: dict[float, str] = {position: labels[edge] for position, edge in enumerate(sorted(labels), start=1)}
    if np.isnan(values).any():
        ticks[len(labels) + 1.5] = "missing"
    return np.where(np.isnan(values), len(labels) + 1, np.searchsorted(sorted(labels), values)), ticks


def _bin_levels(column: pd.Series, mask: Array) -> tuple[Array, dict[float, str]]:
    """Return cell indices and ticks for the levels in `mask`, then the others, by frequency. Rare levels are pooled."""
    codes, levels = pd.factorize(column, use_na_sentinel=False)
    is_in_slice = np.bincount(codes, mask) > 0
    order = np.argsort(-np.bincount(codes), kind="stable")
    cell_by_code = np.zeros(len(levels), dtype=np.intp)
    ticks: dict[float, str] = {}
    for side_codes in (order[is_in_slice[order]], order[~is_in_slice[order]]):
        for cell_codes in filter(len, np.split(side_codes, range(1, MAX_LEVEL_CELL_COUNT))):
            cell_by_code[cell_codes] = len(ticks)
            ticks[len(ticks) + 0.5] = (
                f"{len(cell_codes):,} others" if len(cell_codes) > 1 else formatting.format_value(levels[cell_codes[0]])
            )
    return cell_by_code[codes], ticks
