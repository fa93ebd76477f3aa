import json

import numpy as np
import pytest

import whywhere as ww
from tests.support.biased_tables import make_sliced_features

ROW_COUNT = 3_000


def test_boosted_stage_improves_on_rules_without_barred_columns():
    features, _, rng = make_sliced_features(6, ROW_COUNT)
    features = features.assign(sex=rng.choice(["f", "m"], ROW_COUNT))
    y = (
        1e9
        + np.sin(2 * features["x0"])
        + features["x1"] * features["x2"]
        + 2 * (features["sex"] == "f")
        + rng.normal(0, 0.3, ROW_COUNT)
    )
    constant = np.full(ROW_COUNT, 1e9 + 1)
    repair = ww.repair(features, y, constant, barred="sex")
    errors = [np.std(y - repair.predict(features, constant, rules_only=rules_only)) for rules_only in (True, False)]
    assert errors[1] < 0.93 * errors[0]
    assert repair.to_frame()["share"].sum() == pytest.approx(1)
    assert np.array_equal(
        repair.predict(features.assign(sex="f"), constant), repair.predict(features.drop(columns="sex"), constant)
    )
    loaded = ww.Repair.from_json(json.loads(json.dumps(repair.to_json(), allow_nan=False)))
    assert np.array_equal(loaded.predict(features, constant), repair.predict(features, constant))
