"""Conversion of a `Forest` to the kernels' arrays, and evaluation of a kernel on a chunk of rows.

Every numeric split is normalised to one float32 condition, `sign * value <= threshold`, which is false for NaN, so
missing values go to the `no` child. For a model that compares in float64, each value is replaced by its rank among the
column's thresholds.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from whywhere.drivers.effects import Margins
from whywhere.drivers.trees import kernels
from whywhere.drivers.trees.compiler import compile_program
from whywhere.drivers.trees.kernels import BLOCK_SIZE, NODE_DTYPE
from whywhere.models.forest import Forest
from whywhere.stats.arrays import Array, FloatArray, IndexArray

MAX_CHUNK_CELLS = 1 << 18  # so that a chunk's results stay in cache until the link has been applied
MAX_CHUNK_ROW_COUNT = 8192
MAX_BITSET_WORDS = 1 << 24
# Approximate cost per row of one split in a compiled program, and of one node in a traversal
SELECT_NANOSECONDS, TRAVERSAL_NANOSECONDS = 0.25, 2.0


@dataclass(frozen=True, eq=False)
class KernelEncoder:
    """The conversion of a model's matrix to the kernels' float32 input. Its keys index `columns`."""

    columns: IndexArray  # the matrix columns that any tree splits on
    ranked_thresholds: dict[int, FloatArray] = field(default_factory=dict)  # of columns that are compared in float64
    category_counts: dict[int, int] = field(default_factory=dict)  # the next two codes mean "other" and "missing"
    nan_as_infinity: Sequence[int] = ()  # the columns whose missing values compare above every threshold

    def encode(self, matrix: Array) -> Array:
        """Return the values with shape (column_count, row_count), with the rows padded to a multiple of BLOCK_SIZE."""
        row_count = len(matrix)
        source = matrix.T if len(self.columns) == matrix.shape[1] else matrix.T[self.columns]
        values = np.empty((len(source), -(-row_count // BLOCK_SIZE) * BLOCK_SIZE), np.float32)
        values[:, row_count:] = 0
        with np.errstate(over="ignore"):
            values[:, :row_count] = source
        for column, thresholds in self.ranked_thresholds.items():
            values[column, :row_count] = np.where(
                np.isnan(source[column]), np.nan, np.searchsorted(thresholds, source[column])
            )
        for column, count in self.category_counts.items():
            codes = values[column]
            values[column] = np.where(np.isnan(codes), count + 1, np.where(codes < 0, count, np.minimum(codes, count)))
        for column in self.nan_as_infinity:
            values[column, np.isnan(values[column])] = np.inf
        return values


@dataclass(frozen=True, eq=False)
class TreeKernel:
    """A tree ensemble together with its background rows."""

    encoder: KernelEncoder
    drivers: IndexArray  # the effects column of each driver that any tree splits on
    base_margins: FloatArray
    max_leaf_sum: float  # an upper bound on the part of a margin that is summed in float32
    # Called with (values, row_count, sums). It wraps a Python function, since an unpickled numba function recompiles.
    fill_sums: Callable[[Array, int, Array], None]
    max_chunk_cells: int = MAX_CHUNK_CELLS

    @property
    def chunk_row_count(self) -> int:
        row_count = self.max_chunk_cells // (len(self.base_margins) * (len(self.drivers) + 1))
        return max(min(row_count, MAX_CHUNK_ROW_COUNT) // BLOCK_SIZE, 1) * BLOCK_SIZE

    def compute_margins(self, matrix: Array) -> Margins:
        values = self.encoder.encode(matrix)
        # By output, the deltas of the drivers and then the total
        sums = np.empty((len(self.base_margins), len(self.drivers) + 1, values.shape[1]), np.float32)
        self.fill_sums(values, len(matrix), sums)
        return Margins(sums[:, -1, : len(matrix)] + self.base_margins[:, None], sums[:, :-1, : len(matrix)])


def build_forest_kernel(
    forest: Forest, column_drivers: IndexArray, background: Array, weights: FloatArray, *, is_float64: bool
) -> TreeKernel | None:
    """Return the kernel of `forest`, or None if it has no splits or its bitsets would exceed MAX_BITSET_WORDS.

    column_drivers: the effects column of each matrix column.
    weights: by effects column and row of the `background` matrix.
    is_float64: whether the model compares values in float64.
    """
    splits = np.flatnonzero(forest.left >= 0)
    if not len(splits):
        return None
    columns, split_columns = _renumber_indices(forest.column[splits])
    drivers, driver_indices = _renumber_indices(column_drivers[columns])
    nodes = np.zeros(len(forest.left), NODE_DTYPE)
    nodes["yes"] = nodes["no"] = nodes["bitset_start"] = -1
    nodes["column"][splits], nodes["driver"][splits] = split_columns, driver_indices[split_columns]
    ranked_thresholds = _set_numeric_splits(nodes, forest, splits[~forest.is_categorical[splits]], is_float64)
    if (categories := _set_categorical_splits(nodes, forest)) is None:
        return None
    category_counts, bitsets = categories
    encoder = KernelEncoder(columns, ranked_thresholds, category_counts)
    kernels.set_child_weights(nodes, bitsets, forest.roots, encoder.encode(background), weights[drivers])
    leaves, base_margins = _centre_leaves(forest)
    make_kernel = partial(TreeKernel, encoder, drivers, base_margins, float(np.abs(leaves).max()) * len(forest.roots))
    if leaves.shape[1] == 1 and is_program_faster(np.diff(forest.roots, append=len(nodes))):
        program, register_count = compile_program(
            forest, nodes, leaves[:, 0], column_count=len(columns), driver_count=len(drivers)
        )
        return make_kernel(partial(_run_program, program, bitsets, register_count))
    trees = (nodes, bitsets, leaves, forest.roots, forest.first_output.astype(np.int64), len(background))
    # A deep tree is loaded from memory once per chunk, so a traversal takes larger chunks.
    return make_kernel(partial(_traverse_trees, *trees), max_chunk_cells=16 * MAX_CHUNK_CELLS)


def is_program_faster(node_counts: Array) -> bool:
    """Estimate from each tree's node count whether a compiled program is faster than traversal.

    A program evaluates every split. A decision path costs the depth, and each alternative path the remaining depth.
    """
    depths = np.log2((node_counts + 1) / 2)
    traversal_cost = TRAVERSAL_NANOSECONDS * (depths * (1 + depths / 4)).sum()
    return bool(SELECT_NANOSECONDS * (node_counts // 2).sum() <= traversal_cost)


def _run_program(program: Array, bitsets: Array, register_count: int, values: Array, _: int, sums: Array) -> None:
    kernels.run_program(program, bitsets, register_count, values, sums.reshape(-1, values.shape[1]))


def _traverse_trees(*arguments: object) -> None:
    kernels.traverse_trees(*arguments)


def _renumber_indices(indices: Array) -> tuple[IndexArray, IndexArray]:
    """Return `np.unique(indices, return_inverse=True)`, without sorting."""
    is_present = np.bincount(indices) > 0
    return np.flatnonzero(is_present), (np.cumsum(is_present) - 1)[indices]


def _set_children(nodes: Array, forest: Forest, splits: IndexArray, is_left_yes: Array) -> None:
    nodes["yes"][splits] = np.where(is_left_yes, forest.left[splits], forest.right[splits])
    nodes["no"][splits] = np.where(is_left_yes, forest.right[splits], forest.left[splits])


def _set_numeric_splits(nodes: Array, forest: Forest, splits: IndexArray, is_float64: bool) -> dict[int, FloatArray]:
    """Set the condition and children of `splits`. If `is_float64`, return each column's sorted thresholds."""
    thresholds, ranked_thresholds = forest.threshold[splits], {}
    if is_float64:
        columns = nodes["column"][splits]
        for column in np.unique(columns).tolist():
            mask = columns == column
            ranked_thresholds[column], thresholds[mask] = np.unique(thresholds[mask], return_inverse=True)
    is_negated = forest.missing_left[splits]  # value > t is equivalent to -value <= the float below -t
    with np.errstate(over="ignore"):
        rounded = thresholds.astype(np.float32)
        rounded = np.where(rounded > thresholds, np.nextafter(rounded, -np.inf), rounded)
        nodes["threshold"][splits] = np.where(is_negated, np.nextafter(-rounded, -np.inf), rounded)
    nodes["sign"][splits] = np.where(is_negated, -1, 1)
    _set_children(nodes, forest, splits, ~is_negated)
    return ranked_thresholds


def _set_categorical_splits(nodes: Array, forest: Forest) -> tuple[dict[int, int], Array] | None:
    """Give each categorical split a bitset of the category codes that go to its `yes` child.

    Return each categorical column's number of codes and the concatenated bitsets, or None above MAX_BITSET_WORDS.
    """
    splits = np.flatnonzero(forest.is_categorical)
    code_counts = np.zeros(nodes["column"].max() + 1, np.int64)
    np.maximum.at(code_counts, nodes["column"][forest.category_node], forest.category_code + 1)
    sizes = (code_counts[nodes["column"][splits]] + 1) // 32 + 1
    if sizes.sum() > MAX_BITSET_WORDS:
        return None
    nodes["bitset_start"][splits], nodes["bitset_size"][splits] = np.cumsum(sizes) - sizes, sizes
    _set_children(nodes, forest, splits, forest.categories_left[splits])
    missing_yes_splits = splits[forest.missing_left[splits] == forest.categories_left[splits]]
    bit_nodes = np.concatenate([forest.category_node, missing_yes_splits])
    bits = np.concatenate([forest.category_code, code_counts[nodes["column"][missing_yes_splits]] + 1])
    bitsets = np.zeros(sizes.sum() + 1, np.uint32)
    np.bitwise_or.at(bitsets, nodes["bitset_start"][bit_nodes] + bits // 32, (1 << bits % 32).astype(np.uint32))
    return {column: int(code_counts[column]) for column in np.unique(nodes["column"][splits]).tolist()}, bitsets


def _centre_leaves(forest: Forest) -> tuple[Array, FloatArray]:
    """Return float32 leaf values with each tree's mean moved into the float64 base margins, and those margins.

    A large intercept then costs the float32 sums no precision.
    """
    is_leaf = (forest.left < 0)[:, None]
    means = np.add.reduceat(forest.leaf_values * is_leaf, forest.roots) / np.add.reduceat(
        is_leaf.astype(int), forest.roots
    )
    base_margins = forest.base_margins.copy()
    np.add.at(base_margins, forest.first_output[:, None] + np.arange(means.shape[1]), means)
    node_means = np.repeat(means, np.diff(forest.roots, append=len(is_leaf)), axis=0)
    return (forest.leaf_values - node_means).astype(np.float32, order="C"), base_margins
