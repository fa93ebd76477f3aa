import numpy as np
import pandas as pd

import whywhere as ww
from tests.support.tables import make_normal_frame

ROW_COUNT = 3_000


def test_find_corrections_ignores_group_effects():
    rng = np.random.default_rng(0)
    group = np.arange(ROW_COUNT) // 50
    features = make_normal_frame(60, seed=0).iloc[group].reset_index(drop=True)
    y = rng.normal(size=60)[group] + rng.normal(size=ROW_COUNT)
    constant = np.zeros(ROW_COUNT)
    assert ww.repair(features, y, constant, rules_only=True)
    assert not ww.repair(features, y, constant, groups=group)


def test_find_corrections_screens_wide_table():
    rng = np.random.default_rng(9)
    features = (
        pd.DataFrame(rng.normal(size=(ROW_COUNT, 120))).add_prefix("x").assign(shop=rng.choice(list("abcd"), ROW_COUNT))
    )
    y = 1.5 * ((features["x99"] > 0.5) & (features["shop"] == "a")) + rng.normal(size=ROW_COUNT)
    assert ww.repair(features, y, np.zeros(ROW_COUNT), rules_only=True).rules[0].definition.features == ("x99", "shop")
