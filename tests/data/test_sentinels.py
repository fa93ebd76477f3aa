"""Detection of sentinel values."""

import numpy as np
import pandas as pd
import pytest

import whywhere as ww
from whywhere.data.example import pima
from whywhere.data.sentinels import Sentinel, find_sentinels

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_overview_lists_target_sentinel_first(rng):
    table = pd.DataFrame({"bmi": rng.normal(25, 4, 400), "flow": rng.normal(0, 80, 400).clip(-150, 250)})
    table["y"] = rng.normal(10, 3, 400)
    table["bmi"] = table["bmi"].mask(table.index % 3 == 0, 0)
    for name, step in (("flow", 7), ("y", 9)):
        table[name] = table[name].mask(table.index % step == 0, -250)
    overview = ww.Study(table, "y").overview
    assert [(sentinel.feature, sentinel.value) for sentinel in overview.placeholders] == [
        ("y", -250),
        ("flow", -250),
        ("bmi", 0),
    ]
    caution = overview.cautions[0]
    assert caution.level == "blocking"
    assert "y=-250" in caution.recommendation
    assert not ww.Study(table, "y", missing=["-250", "bmi=0"]).overview.placeholders


@pytest.mark.parametrize("fraction", [0.03, 0.3])
def test_find_sentinels_ignores_true_zero_amounts(rng, fraction):
    sizes = {name: rng.normal(900, 150, 500).round() for name in ("cellar_sqft", "garage")}
    table = pd.DataFrame(sizes).mul(rng.random(500) > fraction, axis=0)
    assert not find_sentinels(table.assign(memory=2 ** rng.integers(17, size=500)))


def test_find_sentinels_detects_pima_zeros_without_names():
    actual = find_sentinels(pima().set_axis(list("abcdefghi"), axis=1))
    assert [sentinel.feature for sentinel in actual] == list("bcdef")


def test_find_sentinels_counts_pima_zeros():
    expected = {"glucose": 5, "blood_pressure": 35, "skin_fold": 227, "insulin": 374, "bmi": 11}
    assert find_sentinels(pima()) == tuple(Sentinel(name, 0, rows) for name, rows in expected.items())


@pytest.mark.parametrize("codes", [[-999], [9999], [-1], [0], [999.9], [-999, -1], [-999, 999], [998, 999], [0, 9999]])
def test_find_sentinels_detects_conventional_codes(rng, codes):
    ages = np.append(rng.integers(18, 90, 500), np.repeat(codes, 7))
    assert {(actual.value, actual.row_count) for actual in find_sentinels(pd.DataFrame({"age": ages}))} == {
        (code, 7) for code in codes
    }


def test_find_sentinels_ignores_legitimate_values(rng):
    uniform = rng.random(2000)
    frame = pd.DataFrame(
        {
            "visits": rng.poisson(3, 2000),
            "tenure": rng.integers(73, size=2000),
            "rare": rng.normal(2000, 300, 2000) * (uniform < 0.1),
            "skewed": rng.lognormal(3, 1.2, 2000) * (uniform < 0.7),
            "Balance": rng.normal(120_000, 20_000, 2000) * (uniform < 0.7),
            "sign": rng.integers(-1, 2, 2000),
            "flag": rng.integers(2, size=2000),
            "score": rng.integers(100, size=2000),
            "change": rng.integers(-99, 100, 2000),
            "tier": rng.choice([0, 10, 20, 50], 2000),
            "empty": np.nan,
        }
    )
    assert find_sentinels(frame) == ()
