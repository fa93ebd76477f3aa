"""The choice between a kernel and the general path."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from sklearn.linear_model import LinearRegression

from tests.support.driver_models import make_target, make_tree_model, make_tree_table
from whywhere.drivers.attribution import attribute
from whywhere.models.adapters.registry import as_model


def test_attribute_falls_back_on_kernel_mismatch(caplog):
    frame, signal = make_tree_table(7)
    fitted = make_tree_model("XGB", "regression").fit(frame, signal)
    model = as_model(fitted)
    model.forest = replace(model.forest, missing_left=~model.forest.missing_left)
    drivers = attribute(model, frame, reference=frame, method="kernel")
    assert drivers.method == "one prediction per neutral value"
    assert "does not reproduce this XGBoost regressor" in caplog.text
    np.testing.assert_array_equal(drivers.predictions, fitted.predict(frame))


@pytest.mark.parametrize(
    ("library", "task", "options", "unreadable_option"),
    [
        ("LGBM", "regression", {"linear_tree": True}, "linear_tree"),
        ("LGBM", "regression", {"zero_as_missing": True}, "zero_as_missing"),
        ("LGBM", "regression", {"reg_sqrt": True}, ""),
        ("LGBM", "multiclass", {"objective": "multiclassova"}, ""),
        ("XGB", "binary", {"objective": "binary:hinge"}, ""),
        ("GradientBoosting", "regression", {"init": LinearRegression()}, "init"),
    ],
)
def test_attribute_takes_the_general_path_for_unsupported_models(library, task, options, unreadable_option, caplog):
    frame, signal = make_tree_table(8, has_categories=False, has_missing=False)
    fitted = make_tree_model(library, task, **options).fit(frame, make_target(signal, task))
    drivers = attribute(fitted, frame, reference=frame, for_class=None if task == "regression" else 1)
    assert drivers.method == "one prediction per neutral value"
    assert not caplog.text
    np.testing.assert_allclose(
        drivers.predictions, fitted.predict(frame) if task == "regression" else fitted.predict_proba(frame)[:, 1]
    )
    is_named = [unreadable_option in caution.detail for caution in as_model(fitted).cautions]
    assert is_named == ([True] if unreadable_option else [])


def test_tree_import_prints_nothing_for_stored_levels(capfd):
    frame = pd.DataFrame({"plan": pd.Categorical(["basic", "gold", "trial"] * 20), "x": np.arange(60.0)})
    model = xgb.XGBRegressor(n_estimators=3, enable_categorical=True).fit(frame, frame["plan"] == "gold")
    assert attribute(model, frame, reference=frame, method="kernel").method == "tree kernel"
    assert capfd.readouterr() == ("", "")
