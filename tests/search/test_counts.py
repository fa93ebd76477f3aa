"""The multiplicity penalty for a rule's direction and features, against enumeration."""

import math

import numpy as np
import pandas as pd
import pytest

from whywhere.search.binned_features import BinCondition
from whywhere.search.bins import bin_table
from whywhere.search.counts import BinCounter
from whywhere.search.nulls.loss import fit_loss_null
from whywhere.search.nulls.residual import ResidualNull
from whywhere.search.options import SearchOptions

RNG = np.random.default_rng(0)
FEATURES = pd.DataFrame(RNG.choice(list("abc"), (200, 5)))
VALUES = dict(zip(("loss", "outcome", "predicted"), RNG.random((3, 200)), strict=True))


def make_counter(fit_null, max_features):
    table = bin_table(FEATURES, VALUES)
    return BinCounter(table, fit_null(table), SearchOptions(0.05, max_features, 10, None, 0.6), table.all_rows)


@pytest.mark.parametrize(("fit_null", "direction_count"), [(fit_loss_null, 1), (ResidualNull, 2)])
@pytest.mark.parametrize(("max_features", "expected"), [(1, [1]), (2, [0.5, 0.5]), (3, [0.4, 0.4, 0.2])])
def test_size_penalty_divides_alpha_among_directions_and_feature_sets(
    fit_null, direction_count, max_features, expected
):
    counter = make_counter(fit_null, max_features)
    fractions = [
        direction_count * math.comb(5, size) * math.exp(-counter.compute_size_penalty(size))
        for size in range(1, max_features + 1)
    ]
    assert fractions == pytest.approx(expected)


def test_penalty_of_rule_includes_every_condition():
    conditions = (BinCondition(0, levels=(1,)), BinCondition(3, levels=(2,)))
    expected = 0.4 / math.comb(5, 2) * (0.62 * 0.999 / 2 / 3) ** 2
    assert math.exp(-make_counter(fit_loss_null, 3).compute_penalty(conditions)) == pytest.approx(expected)
