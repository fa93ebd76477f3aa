"""The sequential permutation test, on statistics with known values."""

import math
from dataclasses import replace
from itertools import chain, repeat

import numpy as np
import pytest

from whywhere.search.bins import bin_table
from whywhere.search.permutation_test import compute_permutation_p_value, is_borderline


@pytest.fixture(scope="module")
def table():
    return bin_table(np.arange(100), {"loss": np.arange(100.0)})


@pytest.mark.parametrize(
    ("extreme_count", "expected", "expected_calls"),
    [(0, 1 / 67 / 0.9, 66), (1, 2 / 67 / 0.9, 66), (2, 3 / 67 / 0.9, 66), (3, None, 3)],
)
def test_permutation_p_value_counts_ties_and_stops_early(table, extreme_count, expected, expected_calls):
    """66 is the fewest permutations for which 3 / (permutations + 1) is within nine tenths of alpha."""
    statistics = chain(repeat(-5.0, extreme_count), repeat(0.0))
    permutations = []

    def compute_statistic(permuted):
        (loss,) = permuted.chunks.gather(lambda chunk: chunk.values["loss"])
        permutations.append(tuple(loss))
        return next(statistics)

    assert compute_permutation_p_value(table, -5.0, compute_statistic, 0.05) == pytest.approx(expected)
    assert len(set(permutations)) == expected_calls
    assert {tuple(sorted(loss)) for loss in permutations} == {tuple(range(100))}


@pytest.mark.parametrize(
    ("bound", "is_exact", "expected"),
    [
        (0.0049, True, False),
        (0.0051, True, True),
        (1.9, True, True),
        (2.1, True, False),
        (19, False, True),
        (21, False, False),
    ],
)
def test_is_borderline_between_multiples_of_alpha(table, bound, is_exact, expected):
    assert is_borderline(table, math.log(bound), 0.05, is_exact=is_exact) == expected


def test_is_borderline_is_false_where_permutations_are_too_slow(table):
    assert not is_borderline(table, math.log(0.01), 0.01, is_exact=True)
    assert not is_borderline(replace(table, row_count=40_000), math.log(0.05), 0.05, is_exact=True)
    assert not is_borderline(replace(table, features=table.features * 100), math.log(0.05), 0.05, is_exact=True)
