import numpy as np
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.linear_model import QuantileRegressor

import whywhere as ww
from tests.support.synthetic_portfolios import compute_claim_rate, make_insurance_portfolio, make_loan_portfolio
from tests.support.tables import make_normal_frame, make_rows
from whywhere.scoring.performance import evaluate_performance


@pytest.mark.parametrize("seed", range(2))
def test_performance_of_true_rates_is_unbeaten_and_has_no_fault(seed):
    policies = make_insurance_portfolio(10_000, seed).drop(columns="cost")
    study = ww.Study(policies, "claims", exposure="years", prediction=compute_claim_rate(policies), held_out=True)
    assert study.performance.headline == "deviance"
    assert study.performance.against_naive == "better"
    assert study.performance.against_glm != "worse"
    assert not any(case.is_fault for case in (*study.slices.cases, *study.blind_spots.cases))


def test_performance_of_near_zero_prediction_is_worse_than_naive():
    policies = make_insurance_portfolio(5_000).drop(columns=["cost", "years"])
    assert ww.Study(policies, "claims", prediction=np.full(5_000, 0.001)).performance.against_naive == "worse"


def test_performance_of_quantile_model_uses_pinball_loss():
    table = make_normal_frame(3_000, 2)
    y = table["x0"] + np.random.default_rng(1).normal(size=3_000)
    model = QuantileRegressor(quantile=0.9, alpha=0).fit(table[:2_000], y[:2_000])
    test_table = table.assign(y=y)[2_000:]
    for options in ({"model": model}, {"prediction": model.predict(table[2_000:]), "quantile": 0.9}):
        study = ww.Study(test_table, "y", held_out=True, **options)
        expected = metrics.mean_pinball_loss(y[2_000:], model.predict(table[2_000:]), alpha=0.9)
        assert study.performance.metrics["pinball"] == pytest.approx(expected)
        assert study.performance.against_naive == "better"
        assert study.performance.glm["coverage"] == pytest.approx(0.9, abs=0.01)  # the GLM targets the same quantile
        assert not study.blind_spots
        assert "Do not rely" not in str(study.findings)
    assert "quantile=" in ww.Study(test_table, "y", prediction=model.predict(table[2_000:])).findings.actions[0]
    assert ww.Study(table.assign(y=y), "y", quantile=0.9).performance.metrics["coverage"] == pytest.approx(
        0.88, abs=0.05
    )


def test_performance_section_warns_of_miscalibration_despite_good_auc():
    table = make_loan_portfolio(8_000)
    inflated = 50 * table["probability"] / (1 + 49 * table["probability"])
    section = ww.Study(
        table.drop(columns="probability"), "default", prediction=inflated, held_out=True
    ).findings.answers[0]
    assert section.warning
    assert "probabilities are worse than a naive guess's" in section.lead


def evaluate_regression(outcomes, predictions, glm_predictions):
    rows = make_rows(make_normal_frame(len(outcomes), 1), outcomes, "regression").scored(predictions)
    glm = rows.scored(glm_predictions)
    return evaluate_performance(rows, rows, glm, glm, model="model", caveat="", all_rows=rows)


def test_performance_margins_match_normal_intervals():
    rng = np.random.default_rng(0)
    predictions = rng.uniform(5, 15, 60)
    residuals = rng.normal(size=60)
    outcomes = predictions + residuals
    performance = evaluate_regression(outcomes, predictions, predictions)
    z_score = stats.norm.ppf(0.975)
    assert performance.margin == pytest.approx(z_score * stats.sem(residuals**2) / (2 * performance.metrics["rmse"]))
    assert performance.total_margin == pytest.approx(z_score * stats.sem(residuals) / predictions.mean())
    lower_half = np.argsort(predictions)[:30]
    expected = [predictions[lower_half].mean(), outcomes[lower_half].mean(), z_score * stats.sem(outcomes[lower_half])]
    assert performance.calibration.iloc[0].tolist() == pytest.approx([*expected, 30])


@pytest.mark.parametrize(
    ("z_score", "expected"), [(1.97, "better"), (1.95, "level"), (-1.95, "level"), (-1.97, "worse")]
)
def test_performance_verdict_is_two_sided_paired_z_test(z_score, expected):
    noise = np.random.default_rng(0).uniform(-1, 1, 60)
    gains = noise - noise.mean() + z_score * stats.sem(noise)
    assert evaluate_regression(np.zeros(60), np.full(60, 2.0), np.sqrt(4 + gains)).against_glm == expected
