import numpy as np
from scipy.special import expit

import whywhere as ww
from tests.support.biased_tables import make_sliced_features

ROW_COUNT = 3_000


def test_repair_rows_exclude_protected_and_unused_columns():
    features, slice_mask, rng = make_sliced_features(7, ROW_COUNT)
    table = features.assign(sex=rng.choice(["f", "m", "m"], ROW_COUNT))
    table["y"] = rng.random(ROW_COUNT) < expit(features["x1"] + 2 * slice_mask - 2 * (table["sex"] == "f"))

    class Model:
        feature_names_in_ = np.array(["x1", "x2"])
        classes_ = np.array([False, True])

        def predict(self, rows):
            return rows["x1"] > 0

        def predict_proba(self, rows):
            return expit(np.outer(rows["x1"], [-1, 1]))

    study = ww.Study(table, "y", model=Model(), protected="sex", held_out=True)
    assert list(study.repair_rows.features) == ["x1", "x2"]
    assert set(study.repair.features) <= {"x1", "x2"}
    barred = [case for case in study.blind_spots.cases if {"sex", "x0"} & set(case.slice.definition.features)]
    assert any(case.protected for case in barred)
    assert all(case.remedy is None for case in barred)
    assert not any(word in str(study.findings).lower() for word in ("lower the scores", "raise the scores"))
