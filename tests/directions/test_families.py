"""Diagnostics and standard errors of the GLM families."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss
from statsmodels.genmod.families import Binomial, Poisson
from statsmodels.genmod.generalized_linear_model import GLM

from tests.support.glm_data import draw_features, draw_labels, fit_glm_on_frame
from tests.support.tables import make_rows
from whywhere.directions.design import build_design
from whywhere.directions.families import Gaussian, Tweedie
from whywhere.directions.glm import fit_glm

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize("case", ["alone", "jointly", "level", "reference level"])
def test_binomial_separation_is_noted_with_finite_coefficient(rng, case):
    frame = draw_features(rng, 600, "abc")
    y = draw_labels(rng, frame["c"])
    if "level" in case:
        pure = np.arange(600) < (25 if case == "level" else 400)
        frame["a"], y = pd.Categorical(np.where(pure, "pure", "mixed")), np.where(pure, 1, y)
    else:
        y = (frame["a"] + frame["b"] * (case == "jointly") > 0).to_numpy().astype(int)
    glm = fit_glm_on_frame(frame, y, kind="binary")
    row = glm.to_frame().iloc[1]
    assert row["note"].startswith("separates the outcome")
    assert row["p_value"] < 0.05
    assert abs(row["coefficient"]) < 100
    assert log_loss(glm.baseline.cross_validated.outcomes, glm.baseline.cross_validated.predictions) < log_loss(
        y, np.full(600, y.mean())
    )


def test_binomial_outlier_is_not_separation(rng):
    frame = draw_features(rng, 600, "ab")
    y = draw_labels(rng, frame["a"])
    frame.loc[y.argmax(), "a"] = 1e5
    row = fit_glm_on_frame(frame, y, kind="binary").to_frame().iloc[1]
    assert (row["note"], row["z"] > 5) == ("", True)


def test_gaussian_single_row_indicator_is_not_significant(rng):
    frame = draw_features(rng, 300, "a").assign(once=np.arange(300) == 7).astype(float)
    table = fit_glm_on_frame(frame, frame["a"].to_numpy() + rng.normal(size=300), kind="regression").to_frame()
    assert list(table["p_value"][1:] < 0.05) == [True, False]
    assert table["note"][2] == "rests on a single row"


def test_binomial_robust_errors_are_finite_at_probability_one(rng):
    frame = draw_features(rng, 2_000, "ab")
    frame.loc[:4, "a"] = 60.0
    y, weights = draw_labels(rng, 2 * frame["a"]), rng.uniform(0.5, 2, 2_000)
    glm = fit_glm(build_design(replace(make_rows(frame, y, "binary"), weights=weights)))
    # Those five rows have a fitted probability of 1, so they do not affect the fit.
    terms = frame.assign(one=1.0)[5:]
    expected = GLM(y[5:], terms, Binomial(), var_weights=weights[5:]).fit(cov_type="HC0")
    assert glm.coefficients.set_index("feature")["z"]["a"] == pytest.approx(expected.tvalues["a"], rel=0.01)


def test_tweedie_matches_quasi_poisson(rng):
    matrix = rng.normal(size=(400, 2))
    y = rng.negative_binomial(2, 2 / (2 + np.exp(1 + matrix[:, 0] / 2))).astype(float)
    terms = pd.DataFrame(np.column_stack([np.ones(400), matrix]))
    poisson = GLM(y, terms, Poisson()).fit()
    family = Tweedie(power=1)
    dispersion = poisson.pearson_chi2 / poisson.df_resid
    np.testing.assert_allclose(
        family.fit(pd.Series(y), terms, np.ones(400)).bse, poisson.bse * dispersion**0.5, rtol=1e-5
    )
    np.testing.assert_allclose(family.fit_ridge(matrix, y, np.ones(400), 1e-9), poisson.params, atol=1e-5)


def test_gaussian_fit_ridge_matches_normal_equations(rng):
    matrix, y, weights = rng.normal(size=(40, 2)), rng.normal(size=40), rng.uniform(0.5, 1.5, 40)
    terms = np.column_stack([np.ones(40), matrix])
    expected = np.linalg.solve(terms.T * weights @ terms + np.diag([0, 5, 5]), terms.T * weights @ y)
    np.testing.assert_allclose(Gaussian(power=0).fit_ridge(matrix, y, weights, 5), expected)
