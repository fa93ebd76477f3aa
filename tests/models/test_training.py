"""The default XGBoost fit."""

import numpy as np
import pytest
import xgboost as xgb

import whywhere as ww
from tests.support.models import make_people
from tests.support.tables import make_rows


@pytest.fixture(scope="module")
def rows():
    frame, _, y = make_people()
    return make_rows(frame, y, "binary")


@pytest.mark.parametrize(("stopping", "predicted_count"), [("cross-validation", 800), ("validation", 80)])
def test_fit_xgboost_keeps_round_of_lowest_validation_loss(rows, stopping, predicted_count):
    fit = ww.fit_xgboost(rows, ww.Recipe(patience=4, stopping=stopping))
    validation_loss = fit.learning.checking
    assert fit.learning.rounds == validation_loss.argmin() + 1
    assert fit.model.booster.num_boosted_rounds() == fit.learning.rounds
    assert len(validation_loss) == fit.learning.rounds + 4
    out_of_fold = fit.out_of_fold(rows, rows.task)
    assert len(out_of_fold) == pytest.approx(predicted_count, abs=2)
    assert out_of_fold.metrics()["log_loss"] == pytest.approx(validation_loss.min(), rel=1e-3)


def test_fit_xgboost_without_stopping_equals_native_training(rows):
    fit = ww.fit_xgboost(rows, ww.Recipe({"max_depth": 2}, rounds=7, stopping="none"))
    data = xgb.QuantileDMatrix(rows.features, rows.outcomes)
    expected = xgb.train({"objective": "binary:logistic", "max_depth": 2}, data, 7).inplace_predict(rows.features)
    np.testing.assert_allclose(fit.model.predict(rows.features)[:, 1], expected, atol=1e-6)
    np.testing.assert_allclose(fit.refit(rows)(rows.features), expected, atol=1e-6)
    assert fit.learning.checking is None
