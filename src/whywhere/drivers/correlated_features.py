"""Clustering of columns so strongly associated that changing one alone gives an out-of-distribution row."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from whywhere.drivers.one_hot import ColumnGroups
from whywhere.io.column_types import get_column_kind, to_float_array
from whywhere.stats.arrays import FloatArray
from whywhere.stats.sampling import sample_indices

MIN_GROUP_ASSOCIATION = 0.8  # the mean association between the two clusters that form a group
MAX_GROUP_SIZE = 8  # a larger group is too unspecific to serve as a driver
MAX_NAMED_MEMBERS = 4  # the name of a larger group lists only its first two columns
MIN_ASSOCIATION_ROW_COUNT, MAX_ASSOCIATION_ROW_COUNT = 10, 3_000
MAX_COLUMN_LEVELS, MAX_TOTAL_LEVELS = 50, 1_500  # indicator vectors for one categorical column, and for all


def find_correlated_groups(
    rows: pd.DataFrame, candidates: Sequence[Hashable], categorical_columns: Sequence[Hashable]
) -> ColumnGroups:
    """Cluster `candidates` by average linkage, and name each group after its members. No group has every column."""
    if len(candidates) < 2 or len(rows) < MIN_ASSOCIATION_ROW_COUNT:
        return {}
    sample = rows[list(candidates)].take(sample_indices(len(rows), MAX_ASSOCIATION_ROW_COUNT))
    distances = 1 - _compute_associations(sample, categorical_columns)[np.triu_indices(len(candidates), 1)]
    if distances.min() > 1 - MIN_GROUP_ASSOCIATION:  # avoids importing SciPy
        return {}
    from scipy.cluster.hierarchy import linkage, to_tree

    clusters = sorted(_cut_dendrogram(to_tree(linkage(distances, "average")), min(MAX_GROUP_SIZE, rows.shape[1] - 1)))
    groups = [tuple(candidates[index] for index in cluster) for cluster in clusters]
    return {name: members for members in groups if (name := _format_group_name(members)) not in rows.columns}


def _cut_dendrogram(root: Any, max_size: int) -> Iterator[list[int]]:
    """Yield the largest clusters of 2 to `max_size` leaves whose association is at least MIN_GROUP_ASSOCIATION."""
    stack = [root]
    while stack:
        node = stack.pop()
        if node.dist > 1 - MIN_GROUP_ASSOCIATION or node.count > max_size:
            stack += [node.left, node.right]
        elif not node.is_leaf():
            yield sorted(node.pre_order())


def _format_group_name(members: Sequence[Hashable]) -> str:
    if len(members) > MAX_NAMED_MEMBERS:
        members = [*members[:2], f"{len(members) - 2} related"]
    return " & ".join(map(str, members))


def _compute_associations(rows: pd.DataFrame, categorical_columns: Sequence[Hashable]) -> FloatArray:
    """Return a lower confidence bound on the association of each pair of columns, by Fisher's z transformation.

    The association is the root mean squared canonical correlation, less its null expectation. It is Spearman's
    correlation for two numeric columns, the correlation ratio of ranks for one, and Cramér's V for none.
    """
    categorical = [
        name for name, column in rows.items() if name in categorical_columns or get_column_kind(column) == "categorical"
    ]
    max_levels = int(np.clip(MAX_TOTAL_LEVELS // max(len(categorical), 1), 2, MAX_COLUMN_LEVELS))
    bases = [
        _build_level_basis(column, max_levels) if name in categorical else _build_rank_basis(column)
        for name, column in rows.items()
    ]
    sizes = np.array([len(basis) for basis in bases])
    starts = sizes.cumsum() - sizes
    vectors = np.concatenate(bases, dtype=np.float32)
    observed = np.add.reduceat(np.add.reduceat((vectors @ vectors.T) ** 2, starts), starts, axis=1)
    degrees_of_freedom = np.maximum(sizes - 1, 1)
    expected = np.outer(degrees_of_freedom, degrees_of_freedom) / (len(rows) - 1)
    maximum = np.minimum.outer(degrees_of_freedom, degrees_of_freedom)
    associations = np.sqrt(((observed - expected) / np.maximum(maximum - expected, 0.5)).clip(0, 1 - 1e-6))
    return np.tanh(np.arctanh(associations) - 2 / np.sqrt(len(rows) - 3)).clip(0)


def _build_rank_basis(column: pd.Series) -> FloatArray:
    """Return the centred ranks as one unit vector. Missing values take the mean rank."""
    ranks = pd.Series(to_float_array(column)).rank()
    centred = (ranks - ranks.mean()).fillna(0).to_numpy()
    return centred[None] / (np.linalg.norm(centred) or 1)


def _build_level_basis(column: pd.Series, max_levels: int) -> FloatArray:
    """Return one centred, scaled indicator vector per level. The rarest levels are pooled, to leave `max_levels`."""
    codes = pd.factorize(column, use_na_sentinel=False)[0]
    frequency_ranks = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
    codes = np.minimum(frequency_ranks, max_levels - 1)[codes]
    counts = np.bincount(codes)[:, None]
    return ((codes == np.arange(len(counts))[:, None]) - counts / len(codes)) / np.sqrt(counts)
