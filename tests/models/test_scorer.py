"""Binding of a model to a task."""

import lightgbm as lgb
import numpy as np
import pytest
import xgboost as xgb
from scipy.special import expit

from tests.support.models import (
    LIGHTGBM_PARAMETERS,
    make_people,
    score_table,
    train_booster,
)
from tests.support.optional_libraries import make_catboost, mark_catboost


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("library", mark_catboost(["xgboost", "lightgbm", "catboost"]))
def test_binary_classifier_fitted_on_rates_is_a_regressor(library):
    frame, margin, _ = make_people()
    rate = expit(margin)
    if library == "xgboost":
        model = train_booster("binary:logistic", xgb.DMatrix(frame, rate))
        expected = model.inplace_predict(frame)
    elif library == "lightgbm":
        model = lgb.train(LIGHTGBM_PARAMETERS | {"objective": "cross_entropy"}, lgb.Dataset(frame, rate), 5)
        expected = model.predict(frame)
    else:
        model = make_catboost("Classifier", loss_function="CrossEntropy").fit(frame, rate)
        expected = model.predict_proba(frame)[:, 1]
    rows = score_table(frame, rate, model=model)
    assert rows.task.kind == "regression"
    np.testing.assert_allclose(rows.predictions, expected, atol=1e-6)
