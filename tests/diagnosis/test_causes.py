import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import whywhere as ww
from tests.support.diagnosis_scenarios import (
    SCENARIOS,
    TableGenerator,
    compute_base_log_odds,
    find_planted_case,
    make_binary_table,
    run_scenario,
)
from tests.support.tables import make_normal_frame, sigmoid
from whywhere.diagnosis.causes import detect_linear_bias
from whywhere.scoring.rows import ScoredRows
from whywhere.scoring.tasks import Regression

parametrize_seeds = pytest.mark.parametrize("seed", [0, 1, 2])


@parametrize_seeds
def test_diagnose_slice_names_noise_hard(seed):
    frame = make_binary_table(5_000, seed, lambda rows: 0)
    case = find_planted_case(ww.Study(frame, target="y"), frame)
    assert case.diagnosis.cause == "hard"
    assert case.remedy is None


@parametrize_seeds
@pytest.mark.parametrize("shift", [5, -5])
def test_diagnose_slice_names_offset_biased(seed, shift):
    frame = make_binary_table(5_000, seed, compute_base_log_odds)
    study = ww.Study(
        frame, target="y", model=lambda rows: sigmoid(compute_base_log_odds(rows) + shift * (rows["x0"] > 1))
    )
    case = find_planted_case(study, frame)
    assert (case.diagnosis.cause, case.diagnosis.lean) == ("biased", "high" if shift > 0 else "low")
    assert case.diagnosis.misleading_features[0] == "x0"
    assert case.remedy.is_effective
    assert case.remedy.loss_after < 0.6 * case.remedy.loss_before
    assert study.blind_spots.cases[-1].diagnosis.cause == "biased"


@parametrize_seeds
def test_diagnose_slice_names_overconfidence_extreme(seed):
    frame = make_binary_table(5_000, seed, lambda rows: 0.3 * rows["x1"])
    case = find_planted_case(ww.Study(frame, target="y", prediction=sigmoid(compute_base_log_odds(frame))), frame)
    assert (case.diagnosis.cause, case.diagnosis.lean) == ("biased", "extreme")
    assert case.remedy.is_effective


@parametrize_seeds
def test_diagnose_slice_names_overfitting_extreme(seed):
    frame = make_binary_table(6_000, seed, lambda rows: 0)
    case = find_planted_case(ww.Study(frame, target="y", recipe="plain", xgboost={"max_depth": 10}), frame)
    assert (case.diagnosis.cause, case.diagnosis.lean) == ("biased", "extreme")
    assert case.diagnosis.training_loss < case.diagnosis.loss / 3
    assert case.remedy.is_effective


@parametrize_seeds
def test_diagnose_slice_names_few_training_rows_thin(seed):
    train, test = (
        make_binary_table(4_000, seed + seed_offset, lambda rows: -compute_base_log_odds(rows))
        for seed_offset in (0, 10)
    )
    train = pd.concat([train[train["x0"] <= 1], train[train["x0"] > 1].head(8)])
    case = find_planted_case(ww.Study(train, target="y", test=test), test)
    assert (case.diagnosis.cause, case.remedy.kind) == ("thin", "weight")


@parametrize_seeds
@pytest.mark.parametrize(
    "test_log_odds",
    [lambda rows: compute_base_log_odds(rows) + 6, lambda rows: -compute_base_log_odds(rows)],
    ids=["rate", "relation"],
)
def test_diagnose_slice_names_concept_shift(seed, test_log_odds):
    train = make_binary_table(4_000, seed, compute_base_log_odds)
    test = make_binary_table(4_000, seed + 10, test_log_odds)
    assert find_planted_case(ww.Study(train, target="y", test=test), test).diagnosis.cause == "shifted"


@parametrize_seeds
def test_diagnose_slice_separates_noise_from_bias_in_regression(seed):
    frame = make_normal_frame(5_000, seed=seed)
    noise = np.random.default_rng([seed, 1]).normal(size=5_000)
    noisy = frame.assign(y=3 * frame["x1"] + noise * np.where(frame["x0"] > 1, 3, 1))
    assert find_planted_case(ww.Study(noisy, target="y"), frame).diagnosis.cause == "hard"
    raised = frame.assign(y=3 * frame["x1"] + noise + 3 * (frame["x0"] > 1))
    case = find_planted_case(ww.Study(raised, target="y", prediction=3 * frame["x1"]), frame)
    assert (case.diagnosis.cause, case.diagnosis.lean, case.remedy.is_effective) == ("biased", "low", True)


@parametrize_seeds
def test_diagnose_slice_does_not_attribute_global_bias_to_slice(seed):
    """As after training with balanced classes: every score's log-odds are raised alike."""
    frame = make_normal_frame(6_000, seed=seed)
    log_odds = 1.5 * frame["x1"] - 3
    frame["y"] = (np.random.default_rng([seed, 1]).random(6_000) < sigmoid(log_odds)) * 1
    study = ww.Study(frame, target="y", prediction=sigmoid(log_odds + 2.4))
    assert [case.diagnosis.cause for case in study.blind_spots.cases] == ["miscalibrated"]
    assert study.slices
    assert not any(case.is_fault for case in study.slices.cases)
    first = study.slices.cases[0].diagnosis
    assert not first.is_globally_miscalibrated or first.expected_loss == pytest.approx(first.loss, abs=0.06)


@pytest.mark.parametrize("kind", ["rates", "costs", "quantile"])
def test_diagnose_slice_finds_no_fault_in_true_model(kind):
    frame = make_normal_frame(6_000)
    rng = np.random.default_rng(1)
    frame["w"] = rng.uniform(0.05, 2, 6_000)
    scale = np.exp(frame["x1"] - 1.5)
    true_prediction, outcome, options = {
        "rates": (scale, rng.poisson(scale * frame["w"]), {"exposure": "w"}),
        "costs": (scale / (5 + scale), rng.random(6_000) < scale / (5 + scale), {"weight": "w", "cost_ratio": 5}),
        "quantile": (1.2816 * scale, rng.normal(0, scale), {"quantile": 0.9}),
    }[kind]
    predicted = true_prediction * frame["w"] if kind == "rates" else true_prediction
    study = ww.Study(frame.assign(y=outcome), "y", prediction=predicted, held_out=True, **options)
    assert study.slices
    assert not any(case.is_fault for case in (*study.slices.cases, *study.blind_spots.cases))
    case = study.slices.cases[0]
    expected_phrases = {"rates": "per unit of w", "costs": "cost per row", "quantile": "pinball loss"}
    assert case.diagnosis.loss == pytest.approx(case.slice.observed)
    assert expected_phrases[kind] in study.slices._repr_html_()


@pytest.mark.parametrize(
    ("scenario_name", "kind", "mode"),
    [
        ("shifted in relation", "binary", "model+test"),
        ("shifted in relation", "regression", "model+test"),
        ("overfitted", "regression", "neighbors+test"),
        ("overfitted", "multiclass", "neighbors+test"),
        ("overconfident", "multiclass", "scores"),
        ("hard", "regression", "scores"),
        ("missed pattern", "regression", "model"),
    ],
)
def test_diagnose_slice_matches_scenario_with_supplied_model(scenario_name, kind, mode):
    assert (
        run_scenario(SCENARIOS[scenario_name], TableGenerator(kind, 1), mode).diagnosis.cause
        == SCENARIOS[scenario_name].cause
    )


@pytest.mark.parametrize(
    ("offset", "slope", "direction"), [(-1, 0, "high"), (1, 0, "low"), (0, -1, "extreme"), (0, 1, "timid")]
)
@pytest.mark.parametrize("effect_size", [0.1, 0.35, 0.65])
def test_detect_linear_bias_matches_ols(offset, slope, direction, effect_size):
    scores, noise = np.random.default_rng(0).normal(size=(2, 2_000))
    residuals = effect_size * (offset + slope * scores) + noise
    rows = ScoredRows(Regression("y"), pd.DataFrame(index=range(2_000)), scores + residuals, scores)
    explained_fraction = 1 - sm.OLS(residuals, sm.add_constant(scores)).fit().ssr / (residuals @ residuals)
    no_rows = rows.take(np.arange(0))
    assert detect_linear_bias(rows, no_rows, None, min_z_score=4) == (explained_fraction > 0.2, direction)
