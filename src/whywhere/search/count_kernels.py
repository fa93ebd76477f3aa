"""Compiled passes over rows for the slice search. All counts are integers, so they add exactly across chunks."""

import numpy as np
from numpy.typing import NDArray

from whywhere.jit import compile_kernel
from whywhere.stats.arrays import BoolArray, FloatArray

CountArray = NDArray[np.int64]
CodeArray = NDArray[np.uint16]
RowIndices = NDArray[np.uint32]  # unsigned, so that numba omits its check for negative indices
ScoreArray = NDArray[np.int32]

GRID_SIZE = 16  # coarse bins a feature in the grid of a pair of features
MAX_SCORE = 2**15  # with BLOCK_SIZE, keeps a block's sums within half of a 64-bit counter
BLOCK_SIZE = 2**14  # rows


@compile_kernel()
def round_edges(
    knots: FloatArray, numerators: FloatArray, denominators: FloatArray, is_float32: bool, edges: FloatArray
) -> None:
    """Write to `edges` the multiple of the coarsest step that lies in each `[knot, next knot)`, if any step has one.

    The steps, `numerators / denominators`, run from coarse to fine. They are fractions so that multiples are exact.
    """
    for index in range(len(edges)):
        low, high = knots[index], knots[index + 1]
        if low <= 0 < high:
            edges[index] = 0.0
            continue
        for step in range(len(numerators)):
            if numerators[step] > max(-low, high) * denominators[step]:
                continue
            multiple = np.floor((low / 2 + high / 2) * denominators[step] / numerators[step])
            below = multiple * numerators[step] / denominators[step]
            above = (multiple + 1) * numerators[step] / denominators[step]
            if low <= (np.float64(np.float32(below)) if is_float32 else below) < high:
                edges[index] = below
                break
            if low <= (np.float64(np.float32(above)) if is_float32 else above) < high:
                edges[index] = above
                break


@compile_kernel()
def bin_values(values: FloatArray, edges: FloatArray, codes: CodeArray) -> None:
    """Write to `codes` 1 + the number of `edges` below each value, or 0 for NaN.

    `edges` must be padded with infinities to a power of two.
    """
    ranks = np.empty(256, np.uint64)
    bit_count = round(np.log2(len(edges)))
    for start in range(0, len(values), len(ranks)):
        block, block_codes = values[start : start + len(ranks)], codes[start : start + len(ranks)]
        for i in range(len(block)):
            ranks[i] = 0
        for bit in range(bit_count - 1, -1, -1):  # interleaved binary searches, with no branch to mispredict
            probes = edges[(1 << bit) - 1 :]
            for i in range(len(block)):
                ranks[i] += np.uint64(probes[ranks[i]] < block[i]) << np.uint64(bit)
        for i in range(len(block)):
            block_codes[i] = ranks[i] + np.uint64(1) if block[i] == block[i] else np.uint64(0)


@compile_kernel()
def filter_rows(rows: RowIndices, codes: CodeArray, bin_mask: BoolArray) -> RowIndices:
    """Return those of `rows` whose bin is in `bin_mask`."""
    selected_rows = np.empty(len(rows), np.uint32)
    count = np.uint64(0)
    for i in range(len(rows)):
        row = rows[i]
        selected_rows[count] = row
        count += np.uint64(bin_mask[codes[row]])
    return selected_rows[:count]


@compile_kernel()
def count_bins(
    rows: RowIndices, codes: CodeArray, scores: ScoreArray, weights: ScoreArray, histogram: CountArray
) -> None:
    """Add the count, weight and score of `rows` to one feature's `histogram`, of shape (bin, 3)."""
    for i in range(len(rows)):
        row = rows[i]
        code = codes[row]
        histogram[code, 0] += 1
        histogram[code, 1] += weights[row]
        histogram[code, 2] += scores[row]


@compile_kernel()
def count_pairs(
    rows: RowIndices,
    codes: CodeArray,
    scores: ScoreArray,
    weights: ScoreArray,
    coarse_bins: NDArray[np.uint8],
    pairs: CountArray,
    grids: CountArray,
) -> None:
    """Add the weight and score of `rows` to `grids`, of shape (pair, 2, cell).

    `coarse_bins` maps each feature's bins to `GRID_SIZE` coarse bins.
    """
    coarse_codes = np.empty((len(codes), min(BLOCK_SIZE, len(rows))), np.uint8)
    packed = np.empty(BLOCK_SIZE, np.int64)
    grid = np.empty(GRID_SIZE * GRID_SIZE, np.int64)
    for cell in range(len(grid)):
        grid[cell] = 0
    for start in range(0, len(rows), BLOCK_SIZE):
        block = rows[start : start + BLOCK_SIZE]
        for i in range(len(block)):
            packed[i] = (np.int64(scores[block[i]]) << 32) + weights[block[i]]  # one addition a row then sums both
        for feature in range(len(codes)):
            output, lookup, fine_codes = coarse_codes[feature], coarse_bins[feature], codes[feature]
            for i in range(len(block)):
                output[i] = lookup[fine_codes[block[i]]]
        for pair in range(len(pairs)):
            first, second = coarse_codes[pairs[pair, 0]], coarse_codes[pairs[pair, 1]]
            for i in range(len(block)):
                grid[np.uint8(first[i] * GRID_SIZE + second[i])] += packed[i]
            for cell in range(len(grid)):
                grids[pair, 0, cell] += grid[cell] & 0xFFFFFFFF
                grids[pair, 1, cell] += grid[cell] >> 32
                grid[cell] = 0
