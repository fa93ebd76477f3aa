"""Conditions of a rule in words."""

import pandas as pd
import pytest

from whywhere.search.rules import InLevels, Outside, Range, Rule


@pytest.mark.parametrize(
    ("condition", "text"),
    [
        (Range("tenure", 1, 54), "tenure is over 1 but at most 54"),
        (Range("debt", high=0, or_missing=True), "debt is at most 0, or missing"),
        (Range("pay", low=123456.789), "pay is over 123,456.789"),
        (Outside("year", 0, 2020), "year is at most 0 or over 2020"),
        (Range("day", low=pd.Timestamp("2023-03-01")), "day is later than 2023-03-01"),
        (InLevels("plan", ("a", "b")), 'plan is "a" or "b"'),
    ],
)
def test_describe_conditions_keeps_every_bound(condition, text):
    assert Rule((condition,)).describe_conditions() == (text,)
