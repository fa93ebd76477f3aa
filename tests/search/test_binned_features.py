"""Bins and multiplicity penalties, against enumeration."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest

from whywhere.search.binned_features import BinCondition, bin_feature

RNG = np.random.default_rng(0)
FLAGS = (False, True)


@pytest.mark.parametrize(
    "values", [RNG.normal(size=120), RNG.poisson(1, 200), np.where(RNG.random(90) < 0.5, np.nan, 1)]
)
def test_ordered_feature_alpha_fractions_sum_to_at_most_one(values):
    feature = bin_feature(pd.Series(values, name="x"))
    spans = combinations(range(feature.bin_count + 1), 2)
    conditions = {feature.make_range(0, *span, *flags) for span, *flags in product(spans, FLAGS, FLAGS)}
    assert 0.1 < sum(np.exp(-feature.compute_penalty(condition)) for condition in conditions) <= 1 + 1e-9


def test_categorical_feature_alpha_fractions_sum_to_at_most_one():
    feature = bin_feature(pd.Series([*"abcdefg", None] * 5, name="x"))
    level_sets = [levels for size in range(8) for levels in combinations(range(1, 8), size)]
    conditions = [BinCondition(0, 0, 0, *arguments) for arguments in product(level_sets, FLAGS, FLAGS)]
    assert 0.8 < sum(np.exp(-feature.compute_penalty(condition)) for condition in conditions) <= 1


@pytest.mark.parametrize(
    ("low", "high", "outside", "or_missing", "expected_fraction"),
    [
        (0, 1, False, False, 0.22 * 0.75 / 2),
        (2, 3, False, True, 0.22 * 0.25 / 2),
        (1, 2, False, False, 0.68 * 0.75 / 4),
        (1, 2, True, False, 0.16 * 0.75 / 4),
        (0, 3, False, False, 0.04 * 0.75),
        (0, 3, True, True, 0.1 * 0.25),
    ],
)
def test_ordered_feature_penalty_is_product_of_fractions(low, high, outside, or_missing, expected_fraction):
    """The two edges are symmetric, so each has half of the edges' alpha, apart from the quantile at the median."""
    feature = bin_feature(pd.Series([1, 2, 3, np.nan] * 10, name="x"))
    condition = feature.make_range(0, low, high, outside, or_missing)
    assert np.exp(-feature.edge_penalties[1:-1]).sum() == pytest.approx(1)
    tolerance = 0.02 if feature.count_parameters(condition) == 1 else 1e-3
    assert np.exp(-feature.compute_penalty(condition)) == pytest.approx(expected_fraction, rel=tolerance)


@pytest.mark.parametrize(
    ("condition", "expected_fraction"),
    [
        (BinCondition(0, levels=(1,)), 0.62 * 0.75 / 2 / 7),
        (BinCondition(0, levels=(1, 4), negated=True, or_missing=True), 0.26 * 0.25 / 6 / 21),
        (BinCondition(0, or_missing=True), 0.08 * 0.25),
        (BinCondition(0, negated=True), 0.04 * 0.75),
    ],
)
def test_categorical_feature_penalty_is_product_of_fractions(condition, expected_fraction):
    feature = bin_feature(pd.Series([*"abcdefg", None] * 5, name="x"))
    assert np.exp(-feature.compute_penalty(condition)) == pytest.approx(expected_fraction)


@pytest.mark.parametrize("scale", [1e-30, 1e-3, 1, 1e9, 1e30])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_ordered_feature_bins_agree_with_decoded_conditions(scale, dtype):
    values = np.random.default_rng(2).normal(size=5_000).round(3) * scale
    column = pd.Series([*values, np.nan, np.inf, -np.inf], name="x", dtype=dtype)
    feature = bin_feature(column)
    codes = np.empty(len(column), np.uint16)
    feature.encode(column, codes)
    for low, outside in product(range(0, feature.bin_count - 1, 97), FLAGS):
        condition = feature.make_range(0, low, min(low + 300, feature.bin_count), outside, outside)
        expected = feature.decode_condition(condition).evaluate(column)
        np.testing.assert_array_equal(feature.select_bins(condition)[codes], expected)


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ([1.0] * 4, "it has the same value in all or nearly all rows"),
        (["a"] * 4, "it has the same value in all or nearly all rows"),
        ([np.nan] * 4, "it is missing in all or nearly all rows"),
        (list("abcd"), "nearly every row has a value of its own"),
        ([[1], [2]], "it holds lists or other values that cannot be compared"),
    ],
)
def test_bin_feature_returns_reason_for_unsearchable_column(values, reason):
    assert bin_feature(pd.Series(values, name="x")) == reason
