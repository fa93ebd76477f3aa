"""Adjustment of slices for clustered or duplicated rows.

The search assumes independent rows. If they are clustered, the log-evidence of a slice is divided by its design effect
(Moulton, 1986): about 1 if the slice cuts across the groups, and up to the group size if it consists of whole groups.
"""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from whywhere.scoring.rows import ScoredRows
from whywhere.search.results import Slice, Slices, compute_log_evidence
from whywhere.slices.row_statistic import compute_row_statistic
from whywhere.stats.arrays import Array

MAX_DOMINANT_GROUP_COUNT = 3  # a slice is dropped if this many groups account for two thirds of its excess


def adjust_for_design_effect(slices: Slices, rows: ScoredRows, errors: str) -> Slices:
    """Return the slices that remain significant, with p-values and intervals adjusted for the groups of `rows`."""
    groups = pd.factorize(rows.group_numbers)[0]
    if not slices or groups.max() + 1 == len(groups):
        return slices
    is_blind_spot = slices.kind == "blind_spot"
    adjusted = []
    for item in slices:
        values, included = compute_row_statistic(rows, item.label, errors, is_blind_spot=is_blind_spot)
        columns = (values, rows.sample_weights, item.mask(rows.features), groups)
        design_effect = compute_design_effect(*(column[included] for column in columns), is_contrast=not is_blind_spot)
        adjusted.append(inflate_variance(item, design_effect, is_rate=slices.binary))
    return replace(slices, items=tuple(item for item in adjusted if item.p_value <= slices.alpha))


def compute_design_effect(values: Array, weights: Array, mask: Array, groups: Array, *, is_contrast: bool) -> float:
    """Return the factor by which clustering in `groups` inflates the variance of the mean of `values` in `mask`.

    With `is_contrast`, the mean is compared with that of the other rows, and otherwise with zero. The result is
    infinite if the excess depends on `MAX_DOMINANT_GROUP_COUNT` groups that are overrepresented in the slice.
    """
    baseline, slice_fraction = np.average([values, mask], axis=1, weights=weights) if is_contrast else (0, 0)
    group_sizes, sizes_in_slice = np.bincount(groups), np.bincount(groups, mask)
    excess = weights * (values - baseline)
    excess_fractions = np.bincount(groups, mask * excess) / (excess[mask].sum() or 1)
    dominant = np.argsort(-excess_fractions)[:MAX_DOMINANT_GROUP_COUNT]
    if (
        excess_fractions[dominant].sum() > 2 / 3
        and sizes_in_slice[dominant].sum() / mask.sum() > 2 * group_sizes[dominant].sum() / len(groups)
        and group_sizes[dominant].max() > 1
    ):
        return math.inf
    contrast = weights * (mask - slice_fraction)
    residuals = values - (np.bincount(mask, values) / np.bincount(mask).clip(1))[mask.astype(np.intp)]
    # The groups in the slice can be larger, or more correlated, than those of the whole table.
    correlation = max(
        compute_intraclass_correlation(residuals, groups),
        compute_intraclass_correlation(residuals[mask], groups[mask]),
        0.0,
    )
    return max(1 + correlation * (np.square(np.bincount(groups, contrast)).sum() / (contrast @ contrast) - 1), 1.0)


def compute_intraclass_correlation(residuals: Array, groups: Array) -> float:
    """Return the mean product of centred `residuals` over the pairs within `groups`, divided by their variance."""
    group_sizes = np.bincount(groups)
    pair_count = float(group_sizes @ (group_sizes - 1))
    square_sum = float(residuals @ residuals)
    product_sum = float(np.square(np.bincount(groups, residuals)).sum()) - square_sum
    return min(product_sum / pair_count / (square_sum / len(residuals)), 1.0) if pair_count and square_sum else 0.0


def inflate_variance(item: Slice, design_effect: float, *, is_rate: bool) -> Slice:
    """Divide the log-evidence of `item` by `design_effect`, and widen its interval by the square root of it."""
    if design_effect == 1:
        return item
    bounds = item.estimate + math.sqrt(min(design_effect, item.rows)) * (np.array(item.interval) - item.estimate)
    low, high = (bounds.clip(0, 1) if is_rate else bounds).tolist()
    return replace(
        item, p_value=math.exp(min(item.cost - compute_log_evidence(item) / design_effect, 0)), interval=(low, high)
    )
