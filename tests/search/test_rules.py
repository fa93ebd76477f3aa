import json

import numpy as np
import pandas as pd
import pytest

from whywhere.errors import InputError
from whywhere.search.rules import InLevels, Missing, Outside, Range, Rule

FRAME = pd.DataFrame(
    {
        "age": [20, 45, 46, np.nan, np.inf],
        "plan": ["basic", "trial", "gold", None, "basic"],
        "day": pd.to_datetime(["2024-01-01", "2024-03-01", "2024-03-02", None, "2025-01-01"]),
    },
    index=[7] * 5,
)
CASES = [
    ((), "all rows", "11111"),
    ((Range("age", 45),), "age > 45", "00101"),
    ((Range("age", high=45, or_missing=True),), "age <= 45 or missing", "11010"),
    ((Range("age", 20, 45.5),), "20 < age <= 45.5", "01000"),
    ((Outside("age", 20, 45),), "age <= 20 or age > 45", "10101"),
    ((Range("day", pd.Timestamp("2024-03-01")),), "day > 2024-03-01", "00101"),
    ((Missing("day"),), "day is missing", "00010"),
    ((Missing("plan", negated=True),), "plan is not missing", "11101"),
    ((InLevels("plan", ("basic",), negated=True),), 'plan is not "basic"', "01100"),
    ((InLevels("plan", ("basic", "gold"), True, True),), 'plan is none of "basic", "gold", or is missing', "01010"),
    ((Range("age", 40), InLevels("plan", ("basic", "trial"))), 'age > 40 and plan is "basic" or "trial"', "01001"),
    (
        (Outside("age", 20, 45), InLevels("plan", ("gold",), or_missing=True)),
        '(age <= 20 or age > 45) and (plan is "gold" or missing)',
        "00100",
    ),
]


@pytest.mark.parametrize(("conditions", "text", "expected_bits"), CASES)
def test_rule_formats_selects_and_round_trips(conditions, text, expected_bits):
    rule = Rule(conditions)
    assert str(rule) == text
    assert Rule.from_json(json.dumps(rule.to_json())) == rule
    retyped = FRAME.assign(
        plan=FRAME["plan"].astype(pd.CategoricalDtype(["unused", "trial", "gold", "basic"])),
        age=FRAME["age"].astype("Float64"),
        day=FRAME["day"].dt.strftime("%Y-%m-%d"),
    )
    for frame in (FRAME, retyped):
        assert rule.mask(frame).tolist() == [digit == "1" for digit in expected_bits]


def test_rule_matches_levels_of_any_dtype():
    rule = Rule([InLevels("code", ("1",))])
    for column in ([1, 2], [1.0, np.nan], ["1", "x"], pd.Categorical([1, 2])):
        assert rule.mask(pd.DataFrame({"code": column})).tolist() == [True, False]


def test_rule_rounds_edge_for_float32_column():
    assert Rule([Range("x", high=0.1)]).mask(pd.DataFrame({"x": np.float32([0.1, 0.2])})).tolist() == [True, False]


def test_rule_quotes_ambiguous_names():
    assert str(Rule([Range("0", 1), Missing("this and that")])) == "`0` > 1 and `this and that` is missing"


def test_rule_names_invalid_input():
    with pytest.raises(InputError, match="no column 'height'"):
        Rule([Range("height", 1)]).mask(FRAME)
    with pytest.raises(InputError, match="'plan' does not hold numbers"):
        Rule([Range("plan", 1)]).mask(FRAME)
    with pytest.raises(InputError, match="damaged"):
        Rule.from_json([{"type": "circle"}])


def test_abbreviate_keeps_every_condition_and_whole_levels():
    levels = tuple(f"L{number}" for number in range(30))
    rule = Rule((InLevels("grade", levels), InLevels("state", levels, negated=True, or_missing=True)))
    assert (
        rule.abbreviate(2) == 'grade is "L0", "L1" or 28 more and (state is none of "L0", "L1", 28 more, or is missing)'
    )
    assert rule.abbreviate(30) == str(rule)


def test_to_json_writes_saved_keys():
    rule = Rule(
        [Range("a", pd.Timestamp("2024-03-01")), Outside("b", 1, 2, True), InLevels("c", ("x",), True), Missing("d")]
    )
    assert rule.to_json() == [
        {"type": "range", "feature": "a", "low": "2024-03-01T00:00:00", "high": None, "or_missing": False},
        {"type": "outside", "feature": "b", "low": 1, "high": 2, "or_missing": True},
        {"type": "levels", "feature": "c", "levels": ["x"], "negated": True, "or_missing": False},
        {"type": "missing", "feature": "d", "negated": False},
    ]


def test_range_differs_from_outside_with_same_edges():
    assert Range("a", 1, 2) != Outside("a", 1, 2)
