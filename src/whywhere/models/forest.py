"""One representation of every tree ensemble."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from whywhere.stats.arrays import BoolArray, FloatArray


@dataclass(frozen=True, eq=False)
class Forest:
    """The nodes of all trees in flat arrays. A margin is `base_margins` plus one leaf value from each tree."""

    roots: NDArray[np.int64]  # each tree's first node; its other nodes follow
    first_output: NDArray[np.int32]  # the output to which each tree adds its leaf's first value
    left: NDArray[np.int64]  # -1 at a leaf
    right: NDArray[np.int64]
    column: NDArray[np.int64]
    threshold: FloatArray  # a value at most this goes left
    missing_left: BoolArray
    is_categorical: BoolArray  # such a node has a list of category codes in place of a threshold
    categories_left: BoolArray  # whether the listed codes go left
    category_node: NDArray[np.int64]  # node category_node[i] lists the code category_code[i]
    category_code: NDArray[np.int64]
    leaf_values: FloatArray  # by node and output: one value, or one for every output
    base_margins: FloatArray  # by output

    def select_numeric_splits(self) -> tuple[NDArray[np.int64], FloatArray, BoolArray]:
        """Return `column`, `threshold` and `missing_left` of the nodes that split on a threshold."""
        is_numeric = (self.left >= 0) & ~self.is_categorical
        return self.column[is_numeric], self.threshold[is_numeric], self.missing_left[is_numeric]

    def combine_outputs(self, weights: FloatArray | None) -> Self:
        """Return the forest whose only margin is the sum of these margins times `weights`; this one for None."""
        if weights is None:
            return self
        node_output = np.repeat(self.first_output, np.diff(self.roots, append=len(self.left)))
        leaf_weights = weights[node_output[:, None] + np.arange(self.leaf_values.shape[1])]
        return replace(
            self,
            first_output=np.zeros_like(self.first_output),
            leaf_values=(self.leaf_values * leaf_weights).sum(axis=1, keepdims=True),
            base_margins=self.base_margins[None] @ weights,
        )
