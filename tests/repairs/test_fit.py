import numpy as np
import pytest
from scipy.special import expit, softmax
from scipy.stats import norm
from sklearn.metrics import log_loss

import whywhere as ww
from tests.support.biased_tables import make_sliced_features
from tests.support.sql import evaluate_sql

ROW_COUNT = 3_000


def test_repair_fits_one_rule_whose_gain_generalizes():
    features, slice_mask, rng = make_sliced_features(0, ROW_COUNT)
    repair = ww.repair(features, rng.random(ROW_COUNT) < expit(features["x1"] + 2 * slice_mask), expit(features["x1"]))
    (rule,) = repair.rules
    assert rule.definition.features == ("x0",)
    assert rule.offset == pytest.approx(2, abs=0.35)
    assert not repair.boosted
    features, slice_mask, rng = make_sliced_features(1, 50_000)
    y = rng.random(len(features)) < expit(features["x1"] + 2 * slice_mask)
    scores = expit(features["x1"])
    repaired = repair.predict(features, scores)
    assert repair.interval[0] < log_loss(y, scores) - log_loss(y, repaired) < repair.interval[1]
    assert repair.worth_having
    assert np.array_equal(repaired[~rule.mask(features)], scores[~rule.mask(features)])
    assert evaluate_sql(repair.sql("p"), features.assign(p=scores)) == pytest.approx(repaired, abs=1e-12)
    assert repair.predict(features, np.column_stack([1 - scores, scores]))[:, 1] == pytest.approx(repaired)


def test_repair_leaves_correct_model_unchanged():
    repairs = []
    for seed in range(6):
        features, _, rng = make_sliced_features(seed, 1_000)
        repairs.append(ww.repair(features, rng.random(1_000) < expit(features["x1"]), expit(features["x1"])))
    assert sum(map(bool, repairs)) <= 1
    repair = next(repair for repair in repairs if not repair)
    assert np.array_equal(repair.predict(features, expit(features["x1"])), expit(features["x1"]))
    assert (repair.gain, repair.rules) == (0, ())
    assert "No repair helps" in repair._repr_html_()


def test_repair_multiplies_rates_and_restores_quantile_coverage():
    features, slice_mask, rng = make_sliced_features(3, ROW_COUNT)
    exposure = rng.uniform(0.1, 2, ROW_COUNT)
    rate = np.exp(features["x1"] / 3)
    claims = rng.poisson(exposure * rate * np.where(slice_mask, 2, 1))
    repair = ww.repair(features, claims / exposure, rate, weights=exposure, measure="poisson", rules_only=True)
    assert np.exp(repair.rules[0].offset) == pytest.approx(2, abs=0.25)
    assert evaluate_sql(repair.sql("p"), features.assign(p=rate)) == pytest.approx(repair.predict(features, rate))
    y = features["x1"] + rng.normal(size=ROW_COUNT) * np.where(slice_mask, 4, 1)
    quantile_prediction = features["x1"] + norm.ppf(0.9)
    repaired = ww.repair(features, y, quantile_prediction, quantile=0.9).predict(features, quantile_prediction)
    assert (y <= quantile_prediction)[slice_mask].mean() < 0.7
    assert (y <= repaired)[slice_mask].mean() == pytest.approx(0.9, abs=0.04)


def test_repair_corrects_multiclass_probabilities():
    features, slice_mask, rng = make_sliced_features(4, ROW_COUNT)
    margins = np.column_stack([features["x1"], features["x2"], np.zeros(ROW_COUNT)])
    true_probabilities = softmax(margins + np.outer(slice_mask, [0, 0, 2.5]), axis=1)
    scores = softmax(2 * margins, axis=1)
    y = (rng.random((ROW_COUNT, 1)) > true_probabilities.cumsum(axis=1)).sum(axis=1)
    repair = ww.repair(features, y, scores, classes=list("abc"), rules_only=True)
    repaired = repair.predict(features, scores)
    assert np.abs(repaired - true_probabilities).mean() < np.abs(scores - true_probabilities).mean() / 3
    named = features.assign(a=scores[:, 0], b=scores[:, 1], c=scores[:, 2])
    assert evaluate_sql(repair.sql(list("abc"), label="c"), named) == pytest.approx(repaired[:, 2])
    assert "the chance of c" in repair._repr_html_()


def test_repair_fits_slope_for_local_overconfidence():
    features, slice_mask, rng = make_sliced_features(5, ROW_COUNT)
    y = rng.random(ROW_COUNT) < expit(3 * features["x1"] * ~slice_mask)
    features = features[["x0", "x2"]].assign(score=0)  # so that no rule on x1 can stand in for the slope
    repair = ww.repair(features, y, expit(3 * make_sliced_features(5, ROW_COUNT)[0]["x1"]), rules_only=True)
    assert repair.rules[0].definition.features == ("x0",)
    assert repair.rules[0].slope == pytest.approx(-1, abs=0.15)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"predicted": [0.5] * 99}, "one value a row"),
        ({"predicted": [0, 1] * 50}, "needs probabilities"),
        ({"outcome": ["a", "b"] * 50}, "does not hold numbers"),
        ({"weights": [0] * 100}, "above zero"),
        ({"barred": "x9"}, "x9"),
        ({"measure": "gamma"}, "does not allow"),
    ],
)
def test_repair_rejects_invalid_input(changes, message):
    with pytest.raises(ww.InputError, match=message):
        ww.repair(make_sliced_features(0, 100)[0], **{"outcome": [0, 1] * 50, "predicted": [0.5] * 100} | changes)


def test_repair_interval_matches_paired_difference_in_loss():
    """One offset is stable between folds, so the cross-validated gain is close to the gain on all rows."""
    features, _, rng = make_sliced_features(0, ROW_COUNT)
    outcome = 1 + rng.normal(size=ROW_COUNT)
    repair = ww.repair(features, outcome, np.zeros(ROW_COUNT), rules_only=True)
    gains = outcome**2 - (outcome - outcome.mean()) ** 2
    half_width = 1.96 * np.sqrt(np.mean(gains**2) / ROW_COUNT)  # the paired test's variance under the null
    assert repair.interval == pytest.approx((gains.mean() - half_width, gains.mean() + half_width), abs=0.005)
