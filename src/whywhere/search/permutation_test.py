"""A sequential permutation test of the whole search, for borderline rules (Besag and Clifford, 1991).

The Bonferroni bound is about twenty times too conservative, because rules overlap. Permutation is exact, but repeats
the search. So the bound accepts rules at a tenth of alpha, rules far above alpha are dropped, and the permutation test
decides the others with the rest of alpha.
"""

import math
import zlib
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from whywhere.io.partitions import Partitions
from whywhere.search.bins import MAX_SAMPLE_ROWS, BinnedTable, concatenate_chunks

MIN_ALPHA_MULTIPLE, MAX_ALPHA_MULTIPLE = 0.1, 40  # of a Bonferroni-adjusted p-value that is borderline
CHERNOFF_SLACK = 10  # the further factor by which a Chernoff bound overstates a p-value
PENALTY_FACTOR = 0.8  # on a rule's penalty in the test statistic: more heavily penalized rules overlap more
STOPPING_COUNT = 3  # permutations at least as extreme as the data, at which the test stops without rejecting
MAX_PERMUTATIONS, MAX_PERMUTED_CELLS = 200, 32_000_000  # about a second of searching
OVERHEAD_ROWS = 5_000  # the fixed time of one search, in equivalent rows


def is_borderline(table: BinnedTable, log_bound: float, alpha: float, *, is_exact: bool) -> bool:
    """Return whether the permutation test decides, given the best rule's adjusted log p-value `log_bound`.

    Where the permutations would take too long, the Bonferroni bound has all of `alpha` instead.
    """
    cell_count = _count_permutations(alpha) * (table.row_count + OVERHEAD_ROWS) * len(table.features)
    max_multiple = MAX_ALPHA_MULTIPLE * (1 if is_exact else CHERNOFF_SLACK)
    return (
        table.row_count <= MAX_SAMPLE_ROWS
        and _count_permutations(alpha) <= MAX_PERMUTATIONS
        and cell_count <= MAX_PERMUTED_CELLS
        and math.log(MIN_ALPHA_MULTIPLE * alpha) < log_bound <= math.log(max_multiple * alpha)
    )


def compute_permutation_p_value(
    table: BinnedTable, observed: float, compute_statistic: Callable[[BinnedTable], float], alpha: float
) -> float | None:
    """Return the p-value of a statistic as low as `observed`, or None as soon as it must exceed `alpha`."""
    chunk = concatenate_chunks(*table.chunks.gather(lambda chunk: chunk))
    # With a canonical row order, and a seed derived from the data, the result does not depend on the rows' order.
    order = np.lexsort((chunk.values["loss"], *chunk.codes))
    codes = np.ascontiguousarray(chunk.codes[:, order])
    loss = chunk.values["loss"][order]
    rng = np.random.default_rng(zlib.crc32(loss.tobytes()))
    extreme_count = 0
    for _ in range(_count_permutations(alpha)):
        permuted = replace(chunk, codes=codes, values={"loss": rng.permutation(loss)})
        extreme_count += compute_statistic(replace(table, chunks=Partitions([permuted]))) <= observed + 1e-9
        if extreme_count == STOPPING_COUNT:
            return None
    return min((extreme_count + 1) / (_count_permutations(alpha) + 1) / (1 - MIN_ALPHA_MULTIPLE), alpha)


def _count_permutations(alpha: float) -> int:
    """Return the fewest permutations for which under `STOPPING_COUNT` extreme ones give a p-value within `alpha`."""
    return math.ceil(STOPPING_COUNT / (1 - MIN_ALPHA_MULTIPLE) / alpha) - 1
