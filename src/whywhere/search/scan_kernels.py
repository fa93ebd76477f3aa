"""Compiled scans of histograms for the range, set of levels or box with the highest scan statistic.

The statistic is a log likelihood ratio (LLR) less a multiplicity penalty. It approximates minus the logarithm of the
adjusted p-value, and only ranks candidates: the null hypothesis tests each of them afterwards.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whywhere.jit import compile_kernel
from whywhere.search.count_kernels import GRID_SIZE, CountArray
from whywhere.stats.arrays import FloatArray

MAX_UNDISCOUNTED_FRACTION = 0.08  # of the rows; the statistic of a larger slice is discounted
MIN_RELATIVE_VARIANCE = 0.05
MAX_ANCHOR_COUNT = 64  # boundaries to which a range's end may move from any distance
LANE_COUNT = 64  # pairs of features in one vectorised scan
INTERNAL_OPTIONS = {"no_cpython_wrapper": True}  # for kernels that only kernels call; it shortens compilation
# The coarse ranges that form a box's sides: all narrow ones, and wide ones that end on every other boundary.
BOX_SIDES = np.array(
    [
        (low, high)
        for low, high in combinations(range(GRID_SIZE + 1), 2)
        if high - low < 4 or all(end % 2 or end in (0, GRID_SIZE) for end in (low, high))
    ]
)
# Indices into a feature's `shape_penalties`.
ONE_SIDED, TWO_SIDED, BOTH_TAILS, ONLY_MISSING, NOT_MISSING, WITHOUT_MISSING, WITH_MISSING = range(7)


class ScanModel(NamedTuple):
    """The quasi-likelihood of summed scores: at mean excess t, the variance function is `1 + skew t + curvature t²`."""

    null_mean: float  # the score of a unit of weight under the null hypothesis
    scale: float  # excess per unit of score; negative to scan for deficits
    variance: float  # of the excess, per unit of weight
    skew: float
    curvature: float
    row_count: float = 0.0  # of the table
    total_weight: float = 0.0  # of the table
    min_rows: float = 0.0  # of a slice
    max_rows: float = 0.0

    def compute_excess(self, sums: CountArray) -> FloatArray:
        """Return the scaled score above `null_mean`. The last axis of `sums` holds row count, weight and score."""
        return (sums[..., 2] - self.null_mean * sums[..., 1]) * self.scale

    def compute_mean_excess(self, sums: CountArray) -> float:
        return float(self.compute_excess(sums) / max(sums[1], 1) / self.variance)

    def compute_relative_variance(self, mean_excess: FloatArray | float) -> FloatArray:
        return np.maximum(1 + mean_excess * (self.skew + self.curvature * mean_excess), MIN_RELATIVE_VARIANCE)


@compile_kernel()
def compute_penalized_llr(row_count: float, weight: float, score: float, penalty: float, model: ScanModel) -> float:
    """Return the log likelihood ratio of a slice less its multiplicity `penalty`, discounted if the slice is large."""
    excess = (score - model.null_mean * weight) * model.scale
    if excess <= 0 or row_count < model.min_rows or row_count > model.max_rows:
        return -np.inf
    mean = excess / (weight * model.variance)
    integral = 0.0
    # Gauss-Jacobi quadrature of the quasi-likelihood, which needs no logarithm.
    for node, node_weight in ((0.0886, 0.2009), (0.4095, 0.2293), (0.7877, 0.0698)):
        integral += node_weight / max(
            1 + node * mean * (model.skew + model.curvature * node * mean), MIN_RELATIVE_VARIANCE
        )
    llr = excess * mean * integral * model.row_count / (model.row_count - row_count) - penalty
    max_undiscounted_rows = MAX_UNDISCOUNTED_FRACTION * model.row_count
    return llr * np.sqrt(max_undiscounted_rows / row_count) if llr > 0 and row_count > max_undiscounted_rows else llr


@compile_kernel(forceinline=True, **INTERNAL_OPTIONS)
def _score_range(
    sums: FloatArray, low: int, high: int, outside: bool, shape_penalties: FloatArray, model: ScanModel
) -> float:
    """Return the penalized LLR of the bins between boundaries `low` and `high`, or `outside` them.

    `sums[boundary]` holds the cumulative row count, weight and score, and the boundary's penalty. `sums[-1]` holds
    terms that are added to every range.
    """
    end = len(sums) - 2
    rows, weight, score = sums[high, 0] - sums[low, 0], sums[high, 1] - sums[low, 1], sums[high, 2] - sums[low, 2]
    if outside:
        rows, weight, score = sums[end, 0] - rows, sums[end, 1] - weight, sums[end, 2] - score
    if low == 0 and high == end:
        shape = ONLY_MISSING if outside else NOT_MISSING
    elif low == 0 or high == end:
        shape = ONE_SIDED
    else:
        shape = BOTH_TAILS if outside else TWO_SIDED
    penalty = shape_penalties[shape] + sums[low, 3] + sums[high, 3] + sums[end + 1, 3]
    return compute_penalized_llr(
        rows + sums[end + 1, 0], weight + sums[end + 1, 1], score + sums[end + 1, 2], penalty, model
    )


@compile_kernel(**INTERNAL_OPTIONS)
def _optimize_range(
    sums: FloatArray, anchors: CountArray, outside: bool, shape_penalties: FloatArray, model: ScanModel
) -> tuple[float, int, int]:
    """Return the best penalized LLR and its boundaries, by a multiscale scan and then coordinate ascent on each end.

    Each sweep tries all `anchors` and, after the first two sweeps, every boundary near the end that it moves.
    """
    end = len(sums) - 2
    best_llr, low, high = -np.inf, 0, end
    width = len(anchors) - 1 if outside else 1
    while width < len(anchors) - 1:
        for index in range(0, len(anchors) - width, max(1, width // 2)):
            llr = _score_range(sums, anchors[index], anchors[index + width], outside, shape_penalties, model)
            if llr > best_llr:
                best_llr, low, high = llr, anchors[index], anchors[index + width]
        width *= 2
    radius = 2 * (end // MAX_ANCHOR_COUNT)
    for sweep in range(6):
        previous_llr = best_llr
        fixed_low, fixed_high = (0, end) if sweep < 2 else (low, high)
        start = 0
        for index in range(len(anchors) + (2 * radius + 1 if sweep >= 2 else 0)):
            if index == len(anchors):
                start = (high if sweep % 2 else low) - radius
            boundary = anchors[index] if index < len(anchors) else start + index - len(anchors)
            new_low, new_high = (fixed_low, boundary) if sweep % 2 else (boundary, fixed_high)
            if 0 <= new_low < new_high <= end:
                llr = _score_range(sums, new_low, new_high, outside, shape_penalties, model)
                if llr > best_llr:
                    best_llr, low, high = llr, new_low, new_high
        if sweep > 2 and best_llr == previous_llr:
            break
    return best_llr, low, high


@compile_kernel(**INTERNAL_OPTIONS)
def _select_anchors(sums: FloatArray, buffer: CountArray) -> CountArray:
    """Return, in `buffer`, both unbounded ends and the least penalized boundary of each stride between them."""
    end = len(sums) - 2
    stride = 1 + end // MAX_ANCHOR_COUNT
    anchors = buffer[: 2 + (end + stride - 2) // stride]
    anchors[0], anchors[-1] = 0, end
    for index in range(1, len(anchors) - 1):
        first = anchors[index] = 1 + (index - 1) * stride
        for boundary in range(first + 1, min(first + stride, end)):
            if sums[boundary, 3] < sums[anchors[index], 3]:
                anchors[index] = boundary
    return anchors


@compile_kernel()
def scan_ranges(
    histogram: CountArray,
    edge_penalties: FloatArray,
    shape_penalties: FloatArray,
    base_penalty: float,
    model: ScanModel,
    sums: FloatArray,
    boundaries: CountArray,
    anchor_buffer: CountArray,
) -> tuple[float, int, int, bool, bool]:
    """Return the best range as (penalized LLR, low boundary, high boundary, outside, with bin 0).

    The last three parameters are zeroed workspace, as each type of array that a kernel allocates slows compilation.
    """
    end = 0
    for code in range(1, len(histogram)):
        if histogram[code, 0]:
            end += 1
            for column in range(3):
                sums[end, column] = sums[end - 1, column] + histogram[code, column]
        # Of the boundaries that select the same rows, keep the least penalized.
        if histogram[code, 0] or edge_penalties[code] < sums[end, 3]:
            sums[end, 3], boundaries[end] = edge_penalties[code], code
    sums = sums[: end + 2]
    anchors = _select_anchors(sums, anchor_buffer)
    best = (-np.inf, 0, 0, False, False)
    variant_count = 4 if histogram[0, 0] else 2
    for variant in range(variant_count if end else 0):
        outside, or_missing = variant % 2 == 1, variant > 1
        for column in range(3):
            sums[end + 1, column] = histogram[0, column] if or_missing else 0
        sums[end + 1, 3] = base_penalty + shape_penalties[WITH_MISSING if or_missing else WITHOUT_MISSING]
        llr, low, high = _optimize_range(sums, anchors, outside, shape_penalties, model)
        if llr > best[0]:
            best = (llr, boundaries[low], boundaries[high], outside, or_missing)
    return best


@compile_kernel()
def scan_levels(
    histogram: CountArray,
    order: CountArray,
    size_penalties: FloatArray,
    shape_penalties: FloatArray,
    base_penalty: float,
    model: ScanModel,
) -> tuple[float, int, bool, bool]:
    """Return the best set of levels as (penalized LLR, size, negated, with bin 0), by a linear-time subset scan.

    The set is the first `size` codes of `order` or, if negated, all but its last `size`.
    """
    best = (-np.inf, 0, False, False)
    for variant in range(4 if histogram[0, 0] else 2):
        negated, or_missing = variant % 2 == 1, variant > 1
        missing_penalty = shape_penalties[WITH_MISSING if or_missing else WITHOUT_MISSING]
        rows = weight = score = 0.0
        for code in range(0 if or_missing else 1, len(histogram) if negated else 1):
            rows, weight, score = rows + histogram[code, 0], weight + histogram[code, 1], score + histogram[code, 2]
        for size in range(min(len(order) + 1, len(size_penalties))):
            if size:
                code, sign = (order[len(order) - size], -1) if negated else (order[size - 1], 1)
                rows += sign * histogram[code, 0]
                weight += sign * histogram[code, 1]
                score += sign * histogram[code, 2]
                shape = BOTH_TAILS if negated else TWO_SIDED
            else:
                shape = NOT_MISSING if negated else ONLY_MISSING
            penalty = base_penalty + size_penalties[size] + shape_penalties[shape] + missing_penalty
            llr = compute_penalized_llr(rows, weight, score, penalty, model)
            if llr > best[0]:
                best = (llr, size, negated, or_missing)
    return best


@compile_kernel(fastmath=True)
def scan_boxes(
    grids: NDArray[np.float32],
    model: ScanModel,
    llrs: NDArray[np.float32],
    sides: CountArray,
    sums: NDArray[np.float32],
) -> None:
    """Write each grid's best box to `llrs` (its penalized LLR) and `sides` (its range on the first feature).

    `grids` holds weight and centred score for at most `LANE_COUNT` pairs. `sums` is zeroed workspace for their
    summed-area tables. The LLR is approximated by the exponent of Bernstein's inequality.
    """
    for lane in range(len(grids)):
        for channel in range(2):
            unit = 1 / model.total_weight if channel == 0 else model.scale
            for a in range(GRID_SIZE):
                row_sum = 0.0
                for b in range(GRID_SIZE):
                    row_sum += grids[lane, channel, a * GRID_SIZE + b] * unit
                    sums[channel, a + 1, b + 1, lane] = sums[channel, a, b + 1, lane] + row_sum
    variance, skew = np.float32(2 * model.variance * model.total_weight), np.float32(max(model.skew, 0) / 2)
    min_fraction = np.float32(model.min_rows / model.total_weight)
    max_fraction = np.float32(model.max_rows / model.row_count)
    max_undiscounted = np.float32(MAX_UNDISCOUNTED_FRACTION)
    zero, one, lowest = np.float32(0), np.float32(1), np.float32(-1e30)  # fastmath assumes no infinities
    strip, strip_llrs = np.empty((2, GRID_SIZE + 1, LANE_COUNT), np.float32), np.empty(LANE_COUNT, np.float32)
    for lane in range(len(grids)):
        llrs[lane] = lowest
    for a in range(len(BOX_SIDES)):
        a_low, a_high = BOX_SIDES[a, 0], BOX_SIDES[a, 1]
        for channel in range(2):
            for b in range(GRID_SIZE + 1):
                for lane in range(LANE_COUNT):
                    strip[channel, b, lane] = sums[channel, a_high, b, lane] - sums[channel, a_low, b, lane]
                    strip_llrs[lane] = lowest
        for b in range(len(BOX_SIDES)):
            b_low, b_high = BOX_SIDES[b, 0], BOX_SIDES[b, 1]
            penalty = np.float32(8 + 2.5 * ((a_low > 1) + (a_high < GRID_SIZE) + (b_low > 1) + (b_high < GRID_SIZE)))
            for lane in range(LANE_COUNT):
                fraction = strip[0, b_high, lane] - strip[0, b_low, lane]
                excess = max(strip[1, b_high, lane] - strip[1, b_low, lane], zero)
                llr = excess * excess / ((variance * fraction + skew * excess) * (one - fraction) + one) - penalty
                llr = min(llr, llr * np.sqrt(max_undiscounted / max(fraction, max_undiscounted)))
                strip_llrs[lane] = max(
                    strip_llrs[lane], llr if (fraction >= min_fraction) & (fraction <= max_fraction) else lowest
                )
        for lane in range(len(grids)):
            if strip_llrs[lane] > llrs[lane]:
                llrs[lane], sides[lane, 0], sides[lane, 1] = strip_llrs[lane], a_low, a_high
