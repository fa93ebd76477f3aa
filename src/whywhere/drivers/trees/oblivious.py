"""The kernel for CatBoost's oblivious (symmetric) trees.

An oblivious tree has one split per level, and the results of the splits are the bits of the leaf index. A driver's
margin delta therefore depends only on the leaf, and is precomputed in a lookup table.
"""

import json
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numba import uint32, uint64

from whywhere.drivers.trees.ensemble import KernelEncoder, TreeKernel
from whywhere.drivers.trees.kernels import BLOCK_SIZE
from whywhere.jit import compile_kernel
from whywhere.stats.arrays import Array, FloatArray, IndexArray

MAX_TABLE_CELLS = 1 << 26


def build_oblivious_kernel(
    booster: Any, column_drivers: IndexArray, background: Array, weights: FloatArray
) -> TreeKernel | None:
    """Return the kernel of a `booster` with only numeric features. The arguments are those of `build_forest_kernel`.

    Return None if its trees are not oblivious, or their table would exceed MAX_TABLE_CELLS.
    """
    with tempfile.TemporaryDirectory() as directory:
        booster.save_model(str(path := Path(directory, "model.json")), format="json")
        model_json = json.loads(path.read_bytes())
    trees = model_json.get("oblivious_trees") or ()
    scale, bias = model_json["scale_and_bias"]
    depth = max((len(tree["splits"] or ()) for tree in trees), default=0)
    if not depth or len(bias) * len(trees) * (depth + 1) << depth > MAX_TABLE_CELLS:
        return None
    # By tree and level: a value of the column above the threshold sets that level's bit of the leaf index.
    columns, thresholds = np.zeros((len(trees), depth), np.int64), np.full((len(trees), depth), np.inf, np.float32)
    leaves = np.zeros((len(bias), len(trees), 1 << depth))
    for index, tree in enumerate(trees):
        for level, split in enumerate(tree["splits"] or ()):
            columns[index, level], thresholds[index, level] = split["float_feature_index"], split["border"]
        leaf_values = np.reshape(tree["leaf_values"], (-1, len(bias))).T * scale
        leaves[:, index, : leaf_values.shape[1]] = leaf_values
    means = leaves.mean(axis=2)  # moved into the float64 base margins
    features = model_json["features_info"]["float_features"]
    nan_as_infinity = [index for index, feature in enumerate(features) if feature["nan_value_treatment"] == "AsTrue"]
    encoder = KernelEncoder(np.arange(len(column_drivers)), nan_as_infinity=nan_as_infinity)
    background_bits = encoder.encode(background)[:, : len(background)][columns] > thresholds[..., None]
    drivers, driver_indices = np.unique(column_drivers, return_inverse=True)
    # By tree and level, with a last level for the total: the index of the sum to add to, or -1
    sum_indices = np.column_stack([driver_indices[columns], np.full(len(trees), len(drivers))])
    table = np.zeros((len(bias), len(trees), depth + 1, 1 << depth), np.float32)  # by output, tree, level and leaf
    _fill_table(
        table, sum_indices, leaves - means[..., None], (1 << np.arange(depth)) @ background_bits, weights[drivers]
    )
    max_leaf_sum = float(np.abs(table[:, :, -1]).max()) * len(trees)
    fill_sums = partial(_fill_sums, columns, thresholds, sum_indices, table)
    return TreeKernel(encoder, drivers, bias + means.sum(axis=1), max_leaf_sum, fill_sums)


def _fill_sums(
    columns: Array, thresholds: Array, sum_indices: Array, table: Array, values: Array, _: int, sums: Array
) -> None:
    for output, output_table in enumerate(table):
        _sum_table_entries(columns, thresholds, sum_indices, output_table, values, sums[output])


@compile_kernel()
def _fill_table(table: Any, sum_indices: Any, leaves: Any, background_leaves: Any, weights: Any) -> None:
    """Store each leaf's value at the last level of `table`, and each driver's delta at its first level.

    The driver's later levels are set to -1 in `sum_indices`.
    """
    depth = sum_indices.shape[1] - 1
    for tree in range(len(sum_indices)):
        for level in range(depth + 1):
            driver, driver_bits = sum_indices[tree, level], 1 << level
            for later_level in range(level + 1, depth):
                if sum_indices[tree, later_level] == driver:
                    driver_bits |= 1 << later_level
                    sum_indices[tree, later_level] = -1
            for output in range(len(table) if driver >= 0 else 0):
                values = leaves[output, tree]
                for leaf in range(len(values)):
                    entry = values[leaf] if level == depth else 0.0
                    for row in range(weights.shape[1] if level < depth else 0):
                        neutral_leaf = leaf & ~driver_bits | background_leaves[tree, row] & driver_bits
                        entry += weights[driver, row] * (values[leaf] - values[neutral_leaf])
                    table[output, tree, level, leaf] = entry


@compile_kernel()
def _sum_table_entries(columns: Any, thresholds: Any, sum_indices: Any, table: Any, values: Any, sums: Any) -> None:
    """Compute each row's leaf index in each tree, and add up that leaf's `table` entries in `sums`."""
    block_size = uint64(BLOCK_SIZE)
    row_leaves, block_sums = np.empty(BLOCK_SIZE, np.uint32), np.empty((len(sums), BLOCK_SIZE), np.float32)
    for start in range(0, values.shape[1], BLOCK_SIZE):
        block_sums[:] = 0
        for tree in range(len(columns)):
            for i in range(block_size):
                row_leaves[i] = 0
            for level in range(columns.shape[1]):
                column, threshold, bit = uint64(columns[tree, level]), thresholds[tree, level], uint32(1 << level)
                for i in range(block_size):
                    row_leaves[i] |= bit * uint32(values[column, uint64(start) + i] > threshold)
            for level in range(sum_indices.shape[1]):
                if sum_indices[tree, level] >= 0:
                    sum_index = uint64(sum_indices[tree, level])
                    for i in range(block_size):
                        block_sums[sum_index, i] += table[uint64(tree), uint64(level), row_leaves[i]]
        for index in range(len(sums)):
            for i in range(block_size):
                sums[index, uint64(start) + i] = block_sums[index, i]
