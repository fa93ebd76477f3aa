"""Numba kernels that compute a tree ensemble's margins, and each driver's margin delta, in one pass.

`run_program` evaluates every split of shallow trees with vector instructions, and `traverse_trees` follows decision
paths through deep trees. Feature values have shape (column_count, row_count). Indices are unsigned, because numba's
wraparound of negative indices would prevent LLVM from vectorising.
"""

from typing import Any

import numpy as np
from numba import float32, int32, uint32, uint64
from numba.extending import intrinsic

from whywhere.jit import compile_kernel

BLOCK_SIZE = 256  # rows that are processed together
MAX_VECTORISED_BITSET_WORDS = 8  # a longer category bitset is tested row by row

# A leaf has yes == -1, and a numeric split has bitset_start == -1. A child's weight is the total weight of the driver's
# background rows that go to that child, and that also follow every ancestor split on the same driver.
NODE_DTYPE = np.dtype(
    [(name, "i4") for name in ("yes", "no", "column", "driver", "bitset_start", "bitset_size")]
    + [(name, "f4") for name in ("sign", "threshold", "yes_weight", "no_weight")]
)

# An instruction operates on registers, each of which holds one float32 for every row of a block. Its condition is
# sign * x <= threshold.
INSTRUCTION_DTYPE = np.dtype(
    [
        (name, "i4")
        for name in ("opcode", "out", "x", "a", "b", "mask", "baseline", "sum", "bitset_start", "bitset_size")
    ]
    + [(name, "f4") for name in ("sign", "threshold", "leaf_a", "leaf_b", "leaf_baseline", "weight")]
)
(
    OP_FILL,  # out = leaf_a
    OP_TEST_BITSET,  # out = -1 if the category code x is in the bitset, else 0
    OP_MASK_YES,  # out = mask if the condition is true, else 0
    OP_MASK_NO,  # out = 0 if the condition is true, else mask
    OP_SELECT,  # out = a if the condition is true, else b
    OP_SELECT_LEAVES,  # out = leaf_a if the condition is true, else leaf_b
    OP_ACCUMULATE,  # OP_SELECT, then sum += mask * (out - baseline)
    OP_ACCUMULATE_LEAVES,  # OP_SELECT_LEAVES, then sum += mask * (out - leaf_baseline)
    OP_ADD,  # sum += a
    OP_AVERAGE,  # out = weight * a + (1 - weight) * b
    OP_ACCUMULATE_AVERAGE,  # OP_SELECT, then sum += mask * (out - the result of OP_AVERAGE)
) = np.arange(11)  # NumPy integers, since numba recompiles a function for each Python constant that is passed to it


def _lower_select(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Return the signature and the LLVM code generator of `_select_branchless`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        instruction = builder.select(*arguments)
        instruction.set_metadata("unpredictable", builder.module.add_metadata([]))  # or LLVM restores the branch
        return instruction

    return if_true(condition, if_true, if_true), generate_code


# `if_true if condition else if_false` as one instruction. A branch would compile to gathers, or be mispredicted.
_select_branchless: Any = intrinsic(_lower_select)


@compile_kernel(inline="always")
def _get_offset(register: Any) -> Any:
    return uint64(register) * uint64(BLOCK_SIZE)


@compile_kernel(inline="always")
def _is_in_bitset(bitsets: Any, start: Any, value: Any) -> Any:
    code = uint32(int32(value))
    return (bitsets[uint64(start) + uint64(code >> uint32(5))] >> (code & uint32(31))) & uint32(1) != 0


@compile_kernel(inline="always")
def _get_child(node: Any, bitsets: Any, value: Any) -> Any:
    start = node.bitset_start
    is_yes = node.sign * value <= node.threshold if start < 0 else _is_in_bitset(bitsets, start, value)
    return _select_branchless(is_yes, node.yes, node.no)


@compile_kernel()
def set_child_weights(nodes: Any, bitsets: Any, roots: Any, background: Any, weights: Any) -> None:
    """Route the `background` rows through each tree, and set `yes_weight` and `no_weight` of every split.

    `weights` has shape (driver_count, background_row_count). Row sets are 64-bit masks, which allows 63 rows.
    """
    parents, row_masks = np.full(len(nodes), -1, np.int64), np.empty(len(nodes), np.int64)
    stack, size = np.empty(len(nodes), np.int64), len(roots)
    for tree in range(size):
        stack[tree] = roots[tree]
    while size:
        size -= 1
        index = ancestor = stack[size]
        node = nodes[index]
        if node.yes < 0:
            continue
        while parents[ancestor] >= 0 and nodes[parents[ancestor]].driver != node.driver:
            ancestor = parents[ancestor]
        row_mask = row_masks[ancestor] if parents[ancestor] >= 0 else -1
        yes_mask, yes_weight, no_weight = 0, 0.0, 0.0
        for row in range(weights.shape[1]):
            if row_mask >> row & 1:
                is_yes = int(_get_child(node, bitsets, background[node.column, row]) == node.yes)
                yes_mask |= is_yes << row
                yes_weight += is_yes * weights[node.driver, row]
                no_weight += (1 - is_yes) * weights[node.driver, row]
        node.yes_weight, node.no_weight = yes_weight, no_weight
        row_masks[node.yes], row_masks[node.no] = yes_mask, row_mask & ~yes_mask
        parents[node.yes] = parents[node.no] = index
        stack[size], stack[size + 1] = node.yes, node.no
        size += 2


@compile_kernel(fastmath={"contract"})
def run_program(program: Any, bitsets: Any, register_count: int, values: Any, sums: Any) -> None:
    """Execute `program` on each block of rows. The registers hold `values`, then `sums`, then temporaries."""
    buffer = np.empty(register_count * BLOCK_SIZE + 16, np.float32)
    memory = buffer[(-np.int64(buffer.ctypes.data) % 64) // 4 :]  # aligned to a cache line
    for start in range(0, values.shape[1], BLOCK_SIZE):
        for column in range(len(values)):
            for i in range(uint64(BLOCK_SIZE)):
                memory[_get_offset(column) + i] = values[column, uint64(start) + i]
        for i in range(_get_offset(len(sums))):
            memory[_get_offset(len(values)) + i] = 0
        _execute_instructions(program, bitsets, memory)
        for index in range(len(sums)):
            for i in range(uint64(BLOCK_SIZE)):
                sums[index, uint64(start) + i] = memory[_get_offset(len(values) + index) + i]


@compile_kernel(fastmath={"contract"})
def _execute_instructions(program: Any, bitsets: Any, memory: Any) -> None:
    """Execute `program` on one block. No `out` register aliases an operand.

    All opcodes are in one function, because each must remain a plain loop to be vectorised.
    """
    block_size, zero = uint64(BLOCK_SIZE), float32(0)
    for instruction in program:
        opcode, sign, threshold = instruction.opcode, instruction.sign, instruction.threshold
        x, a, b = _get_offset(instruction.x), _get_offset(instruction.a), _get_offset(instruction.b)
        mask, baseline = _get_offset(instruction.mask), _get_offset(instruction.baseline)
        out, total = _get_offset(instruction.out), _get_offset(instruction.sum)
        leaf_a, leaf_b, leaf_baseline = instruction.leaf_a, instruction.leaf_b, instruction.leaf_baseline
        if opcode == OP_MASK_YES:
            for i in range(block_size):
                memory[out + i] = _select_branchless(sign * memory[x + i] <= threshold, memory[mask + i], zero)
        elif opcode == OP_MASK_NO:
            for i in range(block_size):
                memory[out + i] = _select_branchless(sign * memory[x + i] <= threshold, zero, memory[mask + i])
        elif opcode == OP_ACCUMULATE_LEAVES:
            for i in range(block_size):
                value = _select_branchless(sign * memory[x + i] <= threshold, leaf_a, leaf_b)
                memory[total + i] += memory[mask + i] * (value - leaf_baseline)
                memory[out + i] = value
        elif opcode == OP_ACCUMULATE:
            for i in range(block_size):
                value = _select_branchless(sign * memory[x + i] <= threshold, memory[a + i], memory[b + i])
                memory[total + i] += memory[mask + i] * (value - memory[baseline + i])
                memory[out + i] = value
        elif opcode == OP_ACCUMULATE_AVERAGE:
            yes_factor, no_factor = float32(1) - instruction.weight, -instruction.weight
            for i in range(block_size):
                is_yes, yes, no = sign * memory[x + i] <= threshold, memory[a + i], memory[b + i]
                memory[total + i] += memory[mask + i] * ((yes - no) * _select_branchless(is_yes, yes_factor, no_factor))
                memory[out + i] = _select_branchless(is_yes, yes, no)
        elif opcode == OP_AVERAGE:
            weight = instruction.weight
            for i in range(block_size):
                memory[out + i] = memory[b + i] + weight * (memory[a + i] - memory[b + i])
        elif opcode == OP_SELECT:
            for i in range(block_size):
                memory[out + i] = _select_branchless(sign * memory[x + i] <= threshold, memory[a + i], memory[b + i])
        elif opcode == OP_SELECT_LEAVES:
            for i in range(block_size):
                memory[out + i] = _select_branchless(sign * memory[x + i] <= threshold, leaf_a, leaf_b)
        elif opcode == OP_FILL:
            for i in range(block_size):
                memory[out + i] = leaf_a
        elif opcode == OP_ADD:
            for i in range(block_size):
                memory[total + i] += memory[a + i]
        elif instruction.bitset_size <= MAX_VECTORISED_BITSET_WORDS:  # OP_TEST_BITSET, with one vector shift per word
            for index in range(instruction.bitset_size):
                word, word_index = bitsets[instruction.bitset_start + index], uint32(index)
                for i in range(block_size):
                    code = uint32(int32(memory[x + i]))
                    bit = _select_branchless(uint32(word >> (code & uint32(31))) & uint32(1) != 0, float32(-1), zero)
                    memory[out + i] = _select_branchless(uint32(code >> uint32(5)) == word_index, bit, memory[out + i])
        else:
            start = instruction.bitset_start
            for i in range(block_size):
                memory[out + i] = _select_branchless(_is_in_bitset(bitsets, start, memory[x + i]), float32(-1), zero)


@compile_kernel()
def traverse_trees(
    nodes: Any,
    bitsets: Any,
    leaves: Any,
    roots: Any,
    first_output: Any,
    background_size: int,
    values: Any,
    row_count: int,
    sums: Any,
) -> None:
    """Follow each row's decision path, and an alternative path wherever a driver's background rows diverge from it.

    An alternative path has a current node, a key (driver * BLOCK_SIZE + row), and the total weight of the driver's
    background rows that follow it. No loop that loads nodes has a branch, or stores to an address that depends on the
    loaded node, so that the loads overlap.
    """
    driver_count = sums.shape[1] - 1
    capacity = BLOCK_SIZE * (driver_count * background_size + 1)
    cursors, keys, weights = (
        np.empty(capacity, np.uint32),
        np.empty(capacity, np.uint32),
        np.empty(capacity, np.float32),
    )
    scratch, row_leaves = np.empty((3, capacity), np.uint32), np.empty(BLOCK_SIZE, np.uint32)
    block = np.empty(len(values) * BLOCK_SIZE, np.float32)
    sums[:] = 0
    for start in range(0, row_count, BLOCK_SIZE):
        first_row, size = uint64(start), uint64(min(BLOCK_SIZE, row_count - start))
        for column in range(len(values)):
            for i in range(size):
                block[_get_offset(column) + i] = values[column, first_row + i]
        for tree in range(len(roots)):
            path_count = _follow_decision_paths(
                nodes, bitsets, block, roots[tree], row_leaves[:size], cursors, keys, weights, scratch[0], scratch[1]
            )
            path_count = _follow_alternative_paths(
                nodes, bitsets, block, cursors, keys, weights, path_count, scratch[0], scratch[1], scratch[2]
            )
            for k in range(leaves.shape[1]):
                output = uint64(first_output[tree] + k)
                for i in range(size):
                    sums[output, driver_count, first_row + i] += leaves[row_leaves[i], k]
                for j in range(path_count):
                    driver, i = keys[j] // uint64(BLOCK_SIZE), keys[j] % uint64(BLOCK_SIZE)
                    sums[output, driver, first_row + i] += weights[j] * (
                        leaves[row_leaves[i], k] - leaves[cursors[j], k]
                    )


@compile_kernel()
def _follow_decision_paths(
    nodes: Any,
    bitsets: Any,
    block: Any,
    root: int,
    row_nodes: Any,
    cursors: Any,
    keys: Any,
    weights: Any,
    active_rows: Any,
    is_active: Any,
) -> Any:
    """Advance `row_nodes` to each row's leaf, one depth at a time. Return the number of alternative paths started."""
    for i in range(len(row_nodes)):
        active_rows[i], row_nodes[i] = i, root
    active_count, path_count = uint64(len(row_nodes) if nodes[root].yes >= 0 else 0), uint64(0)
    while active_count:
        for j in range(active_count):
            row = active_rows[j]
            node = nodes[row_nodes[row]]
            child = uint32(_get_child(node, bitsets, block[_get_offset(uint32(node.column)) + row]))
            is_yes = child == uint32(node.yes)
            cursors[path_count + j] = _select_branchless(is_yes, node.no, node.yes)
            keys[path_count + j] = _get_offset(uint32(node.driver)) + row
            weights[path_count + j] = _select_branchless(is_yes, node.no_weight, node.yes_weight)
            row_nodes[row], is_active[j] = child, nodes[child].yes >= 0
        # Compact both lists: drop the rows that reached a leaf, and the paths of zero weight.
        next_count, first_path = uint64(0), path_count
        for j in range(active_count):
            active_rows[next_count], weight = active_rows[j], weights[first_path + j]
            cursors[path_count], keys[path_count], weights[path_count] = (
                cursors[first_path + j],
                keys[first_path + j],
                weight,
            )
            next_count, path_count = next_count + is_active[j], path_count + uint64(weight > 0)
        active_count = next_count
    return path_count


@compile_kernel()
def _follow_alternative_paths(
    nodes: Any,
    bitsets: Any,
    block: Any,
    cursors: Any,
    keys: Any,
    weights: Any,
    path_count: Any,
    active_paths: Any,
    states: Any,
    forking_paths: Any,
) -> Any:
    """Advance each alternative path to its leaf, and return the new `path_count`.

    At a split on its own driver, a path follows the background rows, and forks if they go to both children.
    """
    active_count, started_count = uint64(0), uint64(0)
    while active_count or started_count < path_count:
        for j in range(started_count, path_count):
            active_paths[active_count] = j
            active_count += uint64(1)
        for j in range(active_count):
            path = active_paths[j]
            index, key = cursors[path], keys[path]
            node = nodes[index]
            child = uint32(
                _get_child(node, bitsets, block[_get_offset(uint32(node.column)) + key % uint64(BLOCK_SIZE)])
            )
            is_split = node.yes >= 0
            is_fork = is_split & (uint64(node.driver) == key // uint64(BLOCK_SIZE))
            cursors[path] = next_index = _select_branchless(is_split ^ is_fork, child, index)
            states[j] = uint32(nodes[next_index].yes >= 0) + uint32(is_fork)  # 0 at a leaf, 2 at a fork, else 1
        next_count, fork_count, started_count = uint64(0), uint64(0), path_count
        for j in range(active_count):
            path, state = active_paths[j], states[j]
            active_paths[next_count] = forking_paths[fork_count] = path
            next_count, fork_count = next_count + uint64(state > 0), fork_count + uint64(state > 1)
        for j in range(fork_count):
            path = forking_paths[j]
            node = nodes[cursors[path]]
            has_yes = node.yes_weight > 0
            cursors[path_count], keys[path_count], weights[path_count] = node.no, keys[path], node.no_weight
            cursors[path] = _select_branchless(has_yes, node.yes, node.no)
            weights[path] = _select_branchless(has_yes, node.yes_weight, node.no_weight)
            path_count += uint64(has_yes & (node.no_weight > 0))
        active_count = next_count
    return path_count
