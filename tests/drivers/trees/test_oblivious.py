"""CatBoost's oblivious trees, against brute force."""

import numpy as np
import pandas as pd
import pytest

import whywhere as ww
from tests.support.brute_force import compute_brute_force_effects
from tests.support.driver_models import GENERAL_METHOD, NUMERIC_COLUMNS, make_mixed_table, make_shallow_catboost
from tests.support.optional_libraries import requires_catboost


@requires_catboost
@pytest.mark.parametrize("options", [{}, {"nan_mode": "Max"}, {"cat_features": ["many"]}, {"grow_policy": "Depthwise"}])
def test_catboost_effects_match_brute_force(options):
    frame, signal = make_mixed_table()
    frame = frame[NUMERIC_COLUMNS + options.get("cat_features", [])]
    model = make_shallow_catboost(**options).fit(frame, signal > 1)
    drivers = ww.attribute(model, frame, reference=frame, method="kernel")
    assert drivers.method == (GENERAL_METHOD if {"cat_features", "grow_policy"} & set(options) else "tree kernel")
    np.testing.assert_allclose(
        drivers.effects, compute_brute_force_effects(model.predict_proba, frame, drivers, "log-odds")[1], atol=1e-5
    )
    assert ww.cross_check(model, drivers).agreement > 0.6


@requires_catboost
@pytest.mark.parametrize(("loss", "class_count"), [("MultiClassOneVsAll", 3), ("MultiClass", 2)])
def test_catboost_unsupported_loss_takes_the_general_path(loss, class_count, caplog):
    frame, signal = make_mixed_table()
    model = make_shallow_catboost(loss_function=loss).fit(
        frame[NUMERIC_COLUMNS], pd.qcut(signal, class_count, labels=False)
    )
    assert ww.attribute(model, frame[NUMERIC_COLUMNS], reference=frame).method == GENERAL_METHOD
    assert not caplog.text
