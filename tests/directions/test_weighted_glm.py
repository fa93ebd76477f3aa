import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit

import whywhere as ww
from tests.support.synthetic_portfolios import make_insurance_portfolio
from tests.support.tables import make_normal_frame
from whywhere.scoring.logistic import make_logistic_regression


def test_poisson_glm_matches_statsmodels_with_offset():
    policies = make_insurance_portfolio(6_000).drop(columns=["cost", "area"])
    study = ww.Study(policies, "claims", exposure="years", task="regression")
    train = policies.iloc[study.split.train]
    terms = sm.add_constant((train[["age", "power"]] - train[["age", "power"]].mean()) / train[["age", "power"]].std())
    expected = sm.GLM(train["claims"], terms, sm.families.Poisson(), exposure=train["years"].to_numpy()).fit(scale="X2")
    table = study.glm.to_frame()
    np.testing.assert_allclose(table["coefficient"].to_numpy(), expected.params.to_numpy(), rtol=1e-4)
    np.testing.assert_allclose(table["std_error"].to_numpy(), expected.bse.to_numpy(), rtol=1e-4)
    assert study.learning.parameters["objective"] == "count:poisson"
    assert "years" not in study.drivers.effects
    assert study.performance.metrics["actual_to_expected"] == pytest.approx(1, abs=0.2)


def test_weights_apply_to_model_and_glm():
    """Two groups of rows have opposite coefficients, and the weights select one."""
    rng, table = np.random.default_rng(0), make_normal_frame(3_000, 2)
    is_heavy = rng.random(3_000) < 0.4
    table["y"] = (rng.random(3_000) < expit(np.where(is_heavy, 2, -2) * table["x0"])) * 1
    study = ww.Study(table.assign(w=np.where(is_heavy, 50, 1)), "y", weight="w")
    (y, terms, _), weights = next(study.design.tables()), study.training_rows.weights
    expected = make_logistic_regression(1e-9, tol=1e-10).fit(terms.iloc[:, 1:], y, weights)
    assert study.glm.to_frame()["coefficient"][1] == pytest.approx(expected.coef_[0, 0], rel=1e-3)
    assert study.directions.by_feature.loc[0, ["direction", "verdict"]].tolist() == ["up", "agrees"]
    with pytest.raises(ww.InputError, match="weight= needs a number above zero"):
        ww.Study(table.assign(w=-1.0), "y", weight="w").validate()
