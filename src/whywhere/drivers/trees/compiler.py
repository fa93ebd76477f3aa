"""Compile shallow trees into a branch-free program of vector instructions.

In pre-order, each split gets a mask of the rows that reach it. In post-order, one select gives the value of its
subtree. At the first split on a driver along a path, the masked rows accumulate that value minus the subtree's value
with the driver neutralised: the average of its children's values, weighted by the background rows that go to each.
A child's neutralised value needs further instructions only if the driver is split on again below it.

Instructions are first emitted in static single assignment form, where a result is named by its instruction's index.
Dead instructions are then removed, and registers allocated, reusing the last one freed so that they stay in cache.

At depths 2 to 4, `attribute` takes a fifth to a seventh of the time with these programs that it takes by traversal.
"""

from typing import Any

import numpy as np

from whywhere.drivers.trees.kernels import (
    INSTRUCTION_DTYPE,
    OP_ACCUMULATE,
    OP_ACCUMULATE_AVERAGE,
    OP_ACCUMULATE_LEAVES,
    OP_ADD,
    OP_AVERAGE,
    OP_FILL,
    OP_MASK_NO,
    OP_MASK_YES,
    OP_SELECT,
    OP_SELECT_LEAVES,
    OP_TEST_BITSET,
)
from whywhere.jit import compile_kernel
from whywhere.models.forest import Forest
from whywhere.stats.arrays import Array

# Before register allocation, a non-negative operand is an instruction's result. A negative value operand is the
# constant leaves[~value], a negative `x` is the input column ~x, and any other negative field is unused.
NO_OPERAND = np.int64(-1)


def compile_program(
    forest: Forest, nodes: Array, leaves: Array, *, column_count: int, driver_count: int
) -> tuple[Array, int]:
    """Return the program for `nodes` and their scalar `leaves`, and the number of registers that it requires."""
    visits, depths = _list_visits(nodes, forest.roots)
    # A split emits at most a bitset test, two masks, and one instruction and two fills for itself and each ancestor.
    # Memory pages that are never written cost nothing.
    program = np.empty(int((3 * depths[nodes["yes"] >= 0] + 12).sum()) + 2 * len(forest.roots) + 1, INSTRUCTION_DTYPE)
    node_outputs = np.repeat(forest.first_output.astype(np.int64), np.diff(forest.roots, append=len(nodes)))
    sum_offsets = column_count + node_outputs * (driver_count + 1)
    size = _emit_trees(program, nodes, leaves.copy(), visits, depths, sum_offsets, driver_count)
    size, register_count = _allocate_registers(
        program[:size], column_count + len(forest.base_margins) * (driver_count + 1)
    )
    return program[:size].copy(), register_count


@compile_kernel()
def _list_visits(nodes: Any, roots: Any) -> Any:
    """Return the depth-first visits (`index` in pre-order, `~index` in post-order), and each node's depth."""
    visits, stack = np.empty(2 * len(nodes), np.int64), np.empty(2 * len(nodes) + 1, np.int64)
    depths, visit_count = np.zeros(len(nodes), np.int64), 0
    for root in roots:
        stack[0], size = root, 1
        while size:
            size -= 1
            index = visits[visit_count] = stack[size]
            visit_count += 1
            if index >= 0 and nodes[index].yes >= 0:
                stack[size], stack[size + 1], stack[size + 2] = ~index, nodes[index].no, nodes[index].yes
                depths[nodes[index].yes] = depths[nodes[index].no] = depths[index] + 1
                size += 3
    return visits[:visit_count], depths


@compile_kernel()
def _emit_instruction(program: Any, size: Any, opcode: Any, node: Any, x: Any) -> Any:
    """Initialise `program[size]` with the condition of `node`, and return the new size."""
    entry = program[size]
    entry.opcode, entry.x, entry.bitset_start, entry.bitset_size = opcode, x, node.bitset_start, node.bitset_size
    entry.a = entry.b = entry.mask = entry.baseline = entry.sum = NO_OPERAND
    # For a categorical split, x is the result of OP_TEST_BITSET: -1 for yes and 0 for no.
    entry.sign, entry.threshold = (
        (node.sign, node.threshold) if node.bitset_start < 0 else (np.float32(1), np.float32(-0.5))
    )
    entry.out, entry.leaf_a, entry.leaf_b, entry.leaf_baseline, entry.weight = 0, 0, 0, 0, 0
    return size + 1


@compile_kernel()
def _load_constant(program: Any, size: int, node: Any, leaves: Any, value: int) -> Any:
    """Return the new size, and `value` as an instruction's result. Emit a fill if it is a constant."""
    if value >= 0:
        return size, value
    _emit_instruction(program, size, OP_FILL, node, NO_OPERAND)
    program[size].leaf_a = leaves[~value]
    return size + 1, size


@compile_kernel()
def _emit_select(program: Any, size: int, node: Any, leaves: Any, x: int, a: int, b: int) -> Any:
    """Emit a select between the values `a` and `b` as the last instruction, and return the new size."""
    if a < 0 and b < 0:
        _emit_instruction(program, size, OP_SELECT_LEAVES, node, x)
        program[size].leaf_a, program[size].leaf_b = leaves[~a], leaves[~b]
        return size + 1
    size, a = _load_constant(program, size, node, leaves, a)
    size, b = _load_constant(program, size, node, leaves, b)
    _emit_instruction(program, size, OP_SELECT, node, x)
    program[size].a, program[size].b = a, b
    return size + 1


@compile_kernel()
def _emit_average(program: Any, size: int, nodes: Any, leaves: Any, index: int, a: int, b: int) -> Any:
    """Return the new size, and the value of split `index` with its driver neutralised.

    An average of two constants is folded into `leaves[index]`.
    """
    node = nodes[index]
    if node.yes_weight == 0 or node.no_weight == 0:
        return size, b if node.yes_weight == 0 else a
    weight = node.yes_weight / (node.yes_weight + node.no_weight)
    if a < 0 and b < 0:
        leaves[index] = leaves[~b] + weight * (leaves[~a] - leaves[~b])
        return size, ~index
    size = _emit_select(program, size, node, leaves, NO_OPERAND, a, b)
    program[size - 1].opcode, program[size - 1].weight = OP_AVERAGE, weight
    return size, size - 1


@compile_kernel()
def _emit_accumulate(program: Any, size: int, node: Any, leaves: Any, x: int, a: int, b: int, baseline: int) -> Any:
    """Emit a select that also accumulates its difference from `baseline`. The caller sets `mask` and `sum`."""
    if a < 0 and b < 0:
        size = _emit_select(program, size, node, leaves, x, a, b)
        program[size - 1].opcode, program[size - 1].leaf_baseline = OP_ACCUMULATE_LEAVES, leaves[~baseline]
        return size
    size, loaded = _load_constant(program, size, node, leaves, baseline)
    size = _emit_select(program, size, node, leaves, x, loaded if a == baseline else a, loaded if b == baseline else b)
    program[size - 1].opcode, program[size - 1].baseline = OP_ACCUMULATE, loaded
    return size


@compile_kernel()
def _emit_trees(
    program: Any, nodes: Any, leaves: Any, visits: Any, depths: Any, sum_offsets: Any, driver_count: int
) -> Any:
    """Emit the instructions for all `visits`, and return the size of `program`."""
    height = depths.max() + 1
    path, inputs, masks = np.empty(height, np.int64), np.empty(height, np.int64), np.zeros(height, np.int64)
    # values[depth, side, 0] is the value of the last subtree completed there. values[depth, side, 1 + level] is its
    # value with the driver of its ancestor at depth `level` neutralised.
    values = np.empty((height + 1, 2, height + 1), np.int64)
    size = _emit_instruction(program, np.int64(0), OP_FILL, nodes[0], NO_OPERAND)
    program[0].leaf_a = 1  # the mask of every root
    for visit in visits:
        index = visit if visit >= 0 else ~visit
        node, depth = nodes[index], depths[index]
        side = 1 if depth and nodes[path[depth - 1]].no == index else 0
        if node.yes < 0:
            values[depth, side, :] = ~index
        elif visit >= 0:
            path[depth], inputs[depth] = index, ~np.int64(node.column)
            if depth:
                size = _emit_instruction(
                    program, size, OP_MASK_NO if side else OP_MASK_YES, nodes[path[depth - 1]], inputs[depth - 1]
                )
                program[size - 1].mask, masks[depth] = masks[depth - 1], size - 1
            if node.bitset_start >= 0:
                size = _emit_instruction(program, size, OP_TEST_BITSET, node, inputs[depth])
                inputs[depth] = size - 1
            continue
        else:
            size = _emit_split(program, size, nodes, leaves, path, depth, inputs[depth], values, side)
            if program[size - 1].opcode in (OP_ACCUMULATE, OP_ACCUMULATE_LEAVES, OP_ACCUMULATE_AVERAGE):
                program[size - 1].mask, program[size - 1].sum = masks[depth], sum_offsets[index] + node.driver
        if depth == 0:
            size, value = _load_constant(program, size, node, leaves, values[0, 0, 0])
            size = _emit_instruction(program, size, OP_ADD, node, NO_OPERAND)
            program[size - 1].a, program[size - 1].sum = value, sum_offsets[index] + driver_count
    return size


@compile_kernel()
def _emit_split(
    program: Any, size: int, nodes: Any, leaves: Any, path: Any, depth: int, x: int, values: Any, side: int
) -> Any:
    """Compute the `values` of split `path[depth]` from its children's. The last instruction gives its own value."""
    node = nodes[path[depth]]
    yes, no, results = values[depth + 1, 0], values[depth + 1, 1], values[depth, side]
    is_first_on_driver = True
    for level in range(1, depth + 1):
        if nodes[path[level - 1]].driver == node.driver:
            size, results[level] = _emit_average(program, size, nodes, leaves, path[depth], yes[level], no[level])
            is_first_on_driver = False
        elif yes[level] != yes[0] or no[level] != no[0]:
            size = _emit_select(program, size, node, leaves, x, yes[level], no[level])
            results[level] = size - 1
        else:
            results[level] = len(program)  # a placeholder for the split's own value, which is emitted last
    is_last_on_driver = yes[depth + 1] == yes[0] and no[depth + 1] == no[0]
    if (
        is_first_on_driver
        and is_last_on_driver
        and max(yes[0], no[0]) >= 0
        and min(node.yes_weight, node.no_weight) > 0
    ):
        size = _emit_select(program, size, node, leaves, x, yes[0], no[0])
        program[size - 1].opcode, program[size - 1].weight = OP_ACCUMULATE_AVERAGE, node.yes_weight
    elif is_first_on_driver:
        size, baseline = _emit_average(program, size, nodes, leaves, path[depth], yes[depth + 1], no[depth + 1])
        size = _emit_accumulate(program, size, node, leaves, x, yes[0], no[0], baseline)
    else:
        size = _emit_select(program, size, node, leaves, x, yes[0], no[0])
    for level in range(depth + 1):
        if level == 0 or results[level] == len(program):
            results[level] = size - 1
    return size


@compile_kernel()
def _allocate_registers(program: Any, first_temporary: int) -> Any:
    """Remove dead instructions and map operands to registers by linear scan, in place.

    Return the numbers of instructions and of registers.
    """
    last_use = np.full(len(program), NO_OPERAND, np.int64)
    for index in range(len(program) - 1, -1, -1):
        entry = program[index]
        if entry.sum >= 0 or last_use[index] >= 0:
            for operand in (entry.x, entry.a, entry.b, entry.mask, entry.baseline):
                if operand >= 0 and last_use[operand] < 0:
                    last_use[operand] = index
    registers, free_list = np.zeros(len(program), np.int64), np.empty(len(program), np.int64)
    size, free_count, register_count = 0, 0, first_temporary
    for index in range(len(program)):
        entry = program[index]
        if entry.sum < 0 and last_use[index] < 0:
            continue
        if free_count:
            free_count -= 1
            registers[index] = free_list[free_count]
        else:
            registers[index], register_count = register_count, register_count + 1
        for operand in (entry.x, entry.a, entry.b, entry.mask, entry.baseline):
            if operand >= 0 and last_use[operand] == index:
                free_list[free_count], free_count = registers[operand], free_count + 1
                last_use[operand] = len(program)  # so that a repeated operand is freed once
        if last_use[index] < 0:
            free_list[free_count], free_count = registers[index], free_count + 1
        entry.out, entry.sum = registers[index], max(entry.sum, 0)
        entry.x = registers[entry.x] if entry.x >= 0 else ~entry.x
        entry.a, entry.b = registers[entry.a], registers[entry.b]
        entry.mask, entry.baseline = registers[entry.mask], registers[entry.baseline]
        program[size] = entry
        size += 1
    return size, register_count
