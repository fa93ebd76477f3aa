"""The GLM's coefficient table."""

import pickle

import numpy as np
import pandas as pd
import pytest
from statsmodels.genmod.families import Binomial
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.regression.linear_model import OLS

from tests.support.glm_data import draw_features, draw_labels, fit_glm_on_frame
from tests.support.reference import FEATURES, load_reference_split
from tests.support.tables import make_rows
from whywhere.directions.design import build_design
from whywhere.directions.glm import read_glm
from whywhere.errors import InputError

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

R_COEFFICIENTS = [
    (-0.8444, 0.1429, -5.911),
    (0.3025, 0.1612, 1.876),
    (1.2242, 0.1687, 7.256),
    (-0.3798, 0.1452, -2.615),
    (0.7898, 0.1647, 4.795),
    (0.3843, 0.1644, 2.337),
]


def test_fit_glm_matches_r():
    train, _ = load_reference_split()
    glm = fit_glm_on_frame(train[FEATURES], train["outcome"].to_numpy(), kind="binary")
    table = glm.to_frame().round({"coefficient": 4, "std_error": 4, "z": 3})
    assert list(table["feature"]) == ["(intercept)", *FEATURES]
    assert list(zip(table["coefficient"], table["std_error"], table["z"], strict=True)) == R_COEFFICIENTS
    assert np.round([glm.null_deviance, glm.deviance, glm.aic], 2).tolist() == [480.61, 338.16, 350.16]


@pytest.mark.parametrize("kind", ["binary", "regression"])
def test_fit_glm_matches_statsmodels_on_manual_design(rng, kind):
    x, level = rng.normal(5, 3, 900), rng.choice(["a", "b", "c"], 900, p=[0.2, 0.5, 0.3])
    signal = x / 3 - 1.5 + (level == "a")
    y = draw_labels(rng, signal) if kind == "binary" else signal + rng.normal(size=900) * x
    frame = pd.DataFrame({"x": x, "level": pd.Categorical(level)})
    design = np.column_stack([np.ones(900), (x - x.mean()) / x.std(ddof=1), level == "c", level == "a"])

    def fit(columns):
        used = design[:, columns]
        return GLM(y, used, Binomial()).fit() if kind == "binary" else OLS(y, used).fit(cov_type="HC3")

    glm, expected = fit_glm_on_frame(frame, y, kind=kind), fit([0, 1, 2, 3])
    table = glm.to_frame()
    assert (list(table["level"][2:]), set(table["reference"][2:])) == (["c", "a"], {"b"})
    np.testing.assert_allclose(table[["coefficient", "std_error"]].T, [expected.params, expected.bse], rtol=1e-4)
    np.testing.assert_allclose(table[["low", "high"]], expected.conf_int(), rtol=1e-3)
    np.testing.assert_allclose(table["alone"][1:], [fit([0, 1]).params[1], *fit([0, 2, 3]).params[1:]], rtol=1e-4)
    assert glm.aic == pytest.approx(expected.aic)
    recoded = frame.assign(level=frame["level"].cat.set_categories(["z", "c", "b", "a"]))
    np.testing.assert_allclose(pickle.loads(pickle.dumps(glm)).predict(recoded), expected.fittedvalues, atol=1e-6)


def test_fit_glm_reports_univariate_sign_flip(rng):
    frame = draw_features(rng, 3000, "ab")
    frame["b"] = frame["a"] + frame["b"] / 2
    row = fit_glm_on_frame(frame, draw_labels(rng, 3 * frame["a"] - frame["b"]), kind="binary").to_frame().iloc[2]
    assert row["high"] < 0 < row["alone"]


def test_fit_glm_ignores_rounding_errors_of_perfect_fit(rng):
    frame = draw_features(rng, 200, "abcd")
    table = fit_glm_on_frame(frame, frame["a"].to_numpy() * 3, kind="regression").to_frame()
    assert list(table["p_value"][1:] < 0.05) == [True, False, False, False]


@pytest.mark.parametrize("kind", ["binary", "regression"])
def test_fit_glm_wald_statistics_and_deviances_match_statsmodels(rng, kind):
    frame = draw_features(rng, 300, "ab")
    y = draw_labels(rng, frame["a"] / 3) if kind == "binary" else frame["a"].to_numpy() / 8 + rng.normal(size=300)
    matrix = np.column_stack([np.ones(300), (frame - frame.mean()) / frame.std()])
    expected = GLM(y, matrix, Binomial() if kind == "binary" else None).fit()
    wald = expected if kind == "binary" else OLS(y, matrix).fit(cov_type="HC3")
    glm = fit_glm_on_frame(frame, y, kind=kind)
    np.testing.assert_allclose(glm.to_frame()[["z", "p_value"]].T, [wald.tvalues, wald.pvalues], rtol=1e-6)
    assert [glm.null_deviance, glm.deviance] == pytest.approx([expected.null_deviance, expected.deviance])


def test_read_glm_rejects_wrong_number_of_fits(rng):
    design = build_design(make_rows(draw_features(rng, 50, "a"), rng.normal(size=50), "regression"))
    with pytest.raises(InputError, match="1 tables, got 0"):
        read_glm(design, [])
