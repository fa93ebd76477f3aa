"""The comparison with TreeSHAP."""

from functools import partial

import lightgbm as lgb
import numpy as np
import pytest
import xgboost as xgb
from scipy.special import logit
from sklearn.pipeline import make_pipeline

import whywhere as ww
from tests.support.driver_models import make_mixed_table, make_preprocessor, make_shallow_catboost, make_shallow_trees
from tests.support.models import make_numeric_table, make_xgboost
from tests.support.optional_libraries import mark_catboost
from whywhere.drivers.attribution import attribute
from whywhere.drivers.crosscheck import compute_tree_shap, cross_check

attribute_to_mean = partial(attribute, neutral="mean")


@pytest.mark.parametrize("classes", [2, 3])
def test_cross_check_matches_xgboost_contributions(classes):
    frame, y = make_numeric_table()
    model = make_xgboost(n_estimators=20).fit(frame, y + (classes == 3) * (frame.c > 1))
    drivers = attribute_to_mean(model, frame[["c", "a", "b"]], reference=frame)
    shap = model.get_booster().predict(xgb.DMatrix(frame), pred_contribs=True)[..., :-1]
    shap = shap if classes == 2 else shap[np.arange(len(y)), model.predict(frame)]
    shap_names = frame.columns[np.abs(shap).argmax(axis=1)]
    agrees = (drivers.effects.abs().idxmax(axis=1) == shap_names) & drivers.effects.any(axis=1)
    check = cross_check(model, drivers)
    assert check.other.tolist() == shap_names.tolist()
    assert check.differs.tolist() == (~agrees).tolist()
    assert 0.5 < check.agreement == agrees.mean() < 1
    assert cross_check(model.predict_proba, drivers) is None


@pytest.mark.parametrize("library", mark_catboost(["xgboost", "lightgbm", "catboost"]))
def test_tree_shap_of_a_pipeline_sums_to_the_log_odds(library):
    estimator = (
        make_shallow_catboost()
        if library == "catboost"
        else make_shallow_trees(xgb.XGBClassifier if library == "xgboost" else lgb.LGBMClassifier)
    )
    frame, signal = make_mixed_table()
    model = make_pipeline(make_preprocessor(sparse=True), estimator).fit(frame, signal > 1)
    shap = compute_tree_shap(model, ww.attribute(model, frame, reference=frame, neutral="mean")).effects
    assert np.ptp(shap.sum(axis=1) - logit(model.predict_proba(frame)[:, 1])) < 1e-4
    assert shap["few"][frame.few > "x"].mean() > 0.05 > -0.05 > shap["few"][frame.few <= "x"].mean()
