"""Conversion of a treelite model to a `Forest`, through treelite's field accessors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whywhere.models.forest import Forest

# The values of treelite's `node_type` and `cmp` fields, from its model specification
CATEGORICAL_NODE, LESS, LESS_OR_EQUAL = 2, 2, 3


class NodeFields:
    """The node fields of a treelite model, each concatenated over its trees."""

    def __init__(self, model: Any) -> None:
        self._accessors = [model.get_tree_accessor(index) for index in range(model.num_tree)]
        self.node_type, self.tree_sizes = self.read_with_lengths("node_type")
        self.roots = np.cumsum(self.tree_sizes) - self.tree_sizes

    def read(self, name: str, trees: slice = slice(None)) -> NDArray[Any]:
        return np.concatenate([accessor.get_field(name) for accessor in self._accessors[trees]])

    def read_with_lengths(self, name: str) -> tuple[NDArray[Any], NDArray[np.int64]]:
        """Return the field `name`, and the length of each tree's part of it."""
        arrays = [accessor.get_field(name) for accessor in self._accessors]
        return np.concatenate(arrays), np.array([len(array) for array in arrays])

    def read_ragged(self, name: str) -> tuple[NDArray[Any], NDArray[np.int64], NDArray[np.int64]]:
        """Return a field that holds a list for each node: its values, and each node's start index and length."""
        values, lengths = self.read_with_lengths(name)
        begin, end = (self.read(f"{name}_{suffix}").astype(np.int64) for suffix in ("begin", "end"))
        return values, begin + np.repeat(np.cumsum(lengths) - lengths, self.tree_sizes), end - begin


def read_forest(model: Any, column_order: Sequence[int] | None = None) -> Forest:
    """Convert a treelite model. `column_order` gives the matrix column of each of its features."""
    header = model.get_header_accessor()
    nodes = NodeFields(model)
    base_scores = header.get_field("base_scores")
    leaf_width = int(header.get_field("leaf_vector_shape").prod())
    scale = float(header.get_field("sigmoid_alpha")[0]) if header.get_field("postprocessor") == "sigmoid" else 1.0
    trees_averaged = model.num_tree * leaf_width / len(base_scores) if header.get_field("average_tree_output")[0] else 1
    left, feature = nodes.read("cleft"), nodes.read("split_index")
    tree_start = np.repeat(nodes.roots, nodes.tree_sizes)
    is_split, is_categorical = left >= 0, nodes.node_type == CATEGORICAL_NODE
    categories_left, category_node, category_code = _read_category_lists(nodes, is_categorical)
    return Forest(
        roots=nodes.roots,
        # A model has several targets or several classes, never both. A tree that adds to all of them has -1.
        first_output=np.maximum(header.get_field("target_id"), header.get_field("class_id")).clip(0),
        left=np.where(is_split, left + tree_start, -1),
        right=np.where(is_split, nodes.read("cright") + tree_start, -1),
        column=np.where(is_split, feature if column_order is None else np.asarray(column_order)[feature], 0),
        threshold=_read_inclusive_thresholds(nodes, is_split & ~is_categorical),
        missing_left=nodes.read("default_left").astype(bool),
        is_categorical=is_categorical,
        categories_left=categories_left,
        category_node=category_node,
        category_code=category_code,
        leaf_values=_read_leaves(nodes, ~is_split, leaf_width) * (scale / trees_averaged),
        base_margins=base_scores * scale,
    )


def _read_inclusive_thresholds(nodes: NodeFields, is_numeric: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Return thresholds for `value <= threshold`. A library has one operator, so it is read from one split."""
    threshold = nodes.read("threshold")
    if not is_numeric.any():
        return threshold.astype(np.float64)
    node = is_numeric.argmax()
    tree = int(nodes.roots.searchsorted(node, side="right")) - 1
    operator = nodes.read("cmp", slice(tree, tree + 1))[node - nodes.roots[tree]]
    if operator not in (LESS, LESS_OR_EQUAL):
        raise NotImplementedError(f"treelite comparison operator {operator} is neither < nor <=")
    return (np.nextafter(threshold, -np.inf) if operator == LESS else threshold).astype(np.float64)


def _read_leaves(nodes: NodeFields, is_leaf: NDArray[np.bool_], leaf_width: int) -> NDArray[np.float64]:
    if leaf_width == 1:
        return nodes.read("leaf_value").astype(np.float64)[:, None]
    values, start, _ = nodes.read_ragged("leaf_vector")
    leaves = np.zeros((len(is_leaf), leaf_width))
    leaves[is_leaf] = values[start[is_leaf, None] + np.arange(leaf_width)]
    return leaves


def _read_category_lists(
    nodes: NodeFields, is_categorical: NDArray[np.bool_]
) -> tuple[NDArray[np.bool_], NDArray[np.int64], NDArray[np.int64]]:
    """Return `Forest.categories_left`, `Forest.category_node` and `Forest.category_code`."""
    if not is_categorical.any():
        return is_categorical, np.empty(0, np.int64), np.empty(0, np.int64)
    codes, start, lengths = nodes.read_ragged("category_list")
    lengths = np.where(is_categorical, lengths, 0)
    category_node = np.repeat(np.arange(len(lengths)), lengths)
    indexes = np.arange(len(category_node)) + (start - (np.cumsum(lengths) - lengths))[category_node]
    return ~nodes.read("category_list_right_child").astype(bool), category_node, codes[indexes].astype(np.int64)
