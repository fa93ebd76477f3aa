"""Matching of values to category levels."""

import numpy as np
import pandas as pd
import pytest

from whywhere.io.levels import MISSING_CODE, UNSEEN_CODE, Levels, has_boolean_levels


@pytest.mark.parametrize(
    ("levels", "value", "expected"),
    [
        (["yes", "Yes"], "Yes", 1),
        (["01", "1"], "1", 1),
        (["1", "1.0"], "1.0", 1),
        (["No", "Yes"], " yes", 1),
        ([" A", " a"], "a", 1),
        ([" a", "a "], "a", 0),
        (["AA", "aa"], "Aa", UNSEEN_CODE),
        ([False, True], "1.0", 1),
        ([0.0, 1.0], "TRUE", 1),
        (["00501", "00502"], 502, 1),
        (["01", "001"], 1, UNSEEN_CODE),
        ([0.5, 1.5], "1.50", 1),
        (["v1"], "v1.0", UNSEEN_CODE),
        (["12345678901234567890"], "12345678901234567891", UNSEEN_CODE),
    ],
)
def test_find_code_prefers_strictest_match(levels, value, expected):
    assert Levels(levels).find_code(value) == expected


def test_find_codes_reserves_level_for_strict_match_among_distinct_values():
    levels = Levels(["AA", "B", "1"])
    values = ["aa", "AA", "b", "1", "1.0"]
    assert levels.find_codes(values) == [0, 0, 1, 2, 2]
    assert levels.find_codes(values, are_distinct=True) == [UNSEEN_CODE, 0, 1, 2, 2]


@pytest.mark.parametrize("dtype", ["category", "str", object])
def test_encode_separates_missing_from_unseen(dtype):
    column = pd.Series(["Yes", "no", None, "maybe", "N/A"], dtype=dtype)
    assert Levels(["No", "Yes"]).encode(column).tolist() == [1, 0, MISSING_CODE, UNSEEN_CODE, MISSING_CODE]
    assert Levels(["No", "Yes"]).count_unseen(column) == 1
    exact_codes = Levels(["No", "Yes"], exact=True).encode(column)
    assert exact_codes.tolist() == [1, UNSEEN_CODE, MISSING_CODE, UNSEEN_CODE, UNSEEN_CODE]


def test_encode_restores_level_that_reader_converted_to_missing():
    converted = pd.Series(["a", None], dtype="category")
    assert Levels(["a", " ?"]).encode(converted).tolist() == [0, 1]
    assert Levels(["a", "?", None]).encode(converted).tolist() == [0, MISSING_CODE]
    assert Levels(["a", "?"]).encode(pd.Series(["?", None], dtype="category")).tolist() == [1, MISSING_CODE]


def test_map_rows_indexes_outputs_by_code():
    outputs = np.array([10, 20, 98, 99], np.uint16)
    mapped = Levels(["1", "2"], exact=True).map_rows(pd.Series([2.0, 3.0, np.nan, 1.0]), outputs)
    assert mapped.tolist() == [20, 98, 99, 10]
    assert mapped.dtype == np.uint16


def test_decode_maps_negative_codes_to_missing():
    decoded = Levels(["a", "b"]).decode(np.array([1, UNSEEN_CODE, np.nan]))
    assert decoded.codes.tolist() == [1, -1, -1]


def test_with_level_keeps_missing_flag():
    levels = Levels(["a", None]).with_level("b")
    assert levels.values == ["a", "b"]
    assert levels.has_missing


def test_find_case_mismatches_ignores_padding():
    column = pd.Series(["Yes ", "YES", "maybe", None])
    assert Levels(["Yes"]).find_case_mismatches(column).tolist() == [False, True, False, False]


def test_has_boolean_levels_requires_categorical_dtype():
    assert has_boolean_levels(pd.Series(["True", "false"], dtype="category"))
    assert not has_boolean_levels(pd.Series(["True", "false"]))
