"""Predictions become rates, however a model was given the exposure."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xgboost as xgb
from sklearn.linear_model import PoissonRegressor

import whywhere as ww
from tests.support.models import LIGHTGBM_PARAMETERS, PEOPLE_ROW_COUNT, join_cautions, train_booster
from tests.support.optional_libraries import make_catboost, requires_catboost


def make_claims():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"risk": rng.normal(size=PEOPLE_ROW_COUNT), "years": rng.uniform(0.1, 1.9, PEOPLE_ROW_COUNT)})
    rate = 0.4 * np.exp(frame.risk / 2)
    return frame.assign(y=rng.poisson(rate * frame.years)), rate


@pytest.mark.filterwarnings("ignore")
@requires_catboost
def test_catboost_with_baseline_predicts_rates():
    frame, _ = make_claims()
    model = make_catboost("Regressor", iterations=15, depth=2, loss_function="Poisson", learning_rate=0.3)
    model.fit(frame[["risk"]], frame.y, baseline=np.log(frame.years).to_numpy())
    rows = ww.Study(frame, "y", model=model, exposure="years").test_rows
    np.testing.assert_allclose(rows.predictions, model.predict(frame[["risk"]]), rtol=1e-5)


@pytest.mark.filterwarnings("ignore")
def test_predictions_are_rates_for_each_treatment_of_exposure():
    frame, rate = make_claims()
    years, risk, y = frame.years, frame[["risk"]], frame.y.to_numpy()
    offset = train_booster("count:poisson", xgb.DMatrix(risk, y, base_margin=np.log(years)))
    weighted = train_booster("count:poisson", xgb.DMatrix(risk, y / years, weight=years))
    lightgbm_model = lgb.train(
        LIGHTGBM_PARAMETERS | {"objective": "poisson"}, lgb.Dataset(risk, y, init_score=np.log(years)), 20
    )
    exposure_feature_model = PoissonRegressor(alpha=0).fit(frame[["risk", "years"]], y)
    formula = smf.glm("y ~ risk", frame, family=sm.families.Poisson(), exposure=years).fit()
    columns = sm.Poisson(frame.y, sm.add_constant(risk), offset=np.log(years)).fit(disp=0)
    expected = [
        ({"model": offset}, offset.predict(xgb.DMatrix(risk, base_margin=np.log(years))) / years),
        ({"model": weighted}, weighted.inplace_predict(risk)),
        ({"model": lightgbm_model}, lightgbm_model.predict(risk)),
        ({"model": exposure_feature_model}, exposure_feature_model.predict(frame[["risk", "years"]]) / years),
        ({"model": formula}, formula.fittedvalues / years),
        ({"model": columns}, columns.predict() / years),
        ({"model": lambda rows: 0.4 * np.exp(rows.risk / 2) * rows["years"]}, rate),
        ({"prediction": rate}, rate),
        ({"prediction": rate * years}, rate),
    ]
    for options, rates in expected:
        rows = ww.Study(frame, "y", exposure="years", **options).test_rows
        np.testing.assert_allclose(rows.predictions, rates, rtol=1e-5)

    np.testing.assert_allclose(ww.Study(frame, "y", model=formula).test_rows.predictions, formula.fittedvalues)
    with pytest.raises(ww.InputError, match="fitted with an exposure"):
        ww.Study(frame, "y", model=columns).validate()
    for count_model in (PoissonRegressor(alpha=0).fit(risk, y), PoissonRegressor(alpha=0).fit(risk.to_numpy(), y)):
        study = ww.Study(frame.assign(years=years / 2), "y", exposure="years", model=count_model)
        np.testing.assert_allclose(study.test_rows.predictions, count_model.predict(risk) / (years / 2))
        assert "divided by years" in join_cautions(study)


@pytest.mark.filterwarnings("ignore")
def test_poisson_count_model_of_zero_or_one_claims_keeps_its_objective():
    frame, _ = make_claims()
    frame = frame.assign(y=frame.y.clip(upper=1), years=frame.years / 2)
    count_model = PoissonRegressor(alpha=0).fit(frame[["risk"]], frame.y)
    study = ww.Study(frame, "y", exposure="years", model=count_model)
    assert study.test_rows.task.prediction_format == "count without exposure"
    assert study.scorer.model.objective.measure == "poisson"
    np.testing.assert_allclose(study.test_rows.predictions, count_model.predict(frame[["risk"]]) / frame.years)
