"""The newest estimators give their own library's scores, and the drivers that brute force gives."""

import re

import numpy as np
import pandas as pd
import pytest
import skrub
import xgboost as xgb
from sklearn import ensemble, tree
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import whywhere as ww
from tests.support.brute_force import compute_brute_force_effects
from tests.support.tables import save_run, write_csv
from whywhere.drivers.crosscheck import compute_tree_shap

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def make_table(row_count=300):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=row_count), "city": rng.choice(["a", "b", "c", "d"], row_count)})
    frame["code"] = rng.choice([7, 30, 500], row_count)
    signal = frame["x"] + 2 * frame["city"].isin(["a", "c"]) - 2 * (frame["code"] == 30) + rng.normal(size=row_count)
    return frame.mask(rng.random(frame.shape) < [0.05, 0.05, 0]), signal.to_numpy()


def list_xgboost_objectives():
    """Return the objectives named in XGBoost's error message, so that a new one is tested as soon as it is released."""
    with pytest.raises(xgb.core.XGBoostError) as caught:
        xgb.train({"objective": "unknown"}, xgb.DMatrix(np.zeros((1, 1)), [0]), 1)
    return sorted(re.findall(r"Objective candidate: (\S+)", str(caught.value)))


def assert_matches_brute_force(model, frame, predict, scale):
    drivers = ww.attribute(model, frame.head(40), reference=frame)
    scores, effects = compute_brute_force_effects(predict, frame.head(40), drivers, scale)
    np.testing.assert_allclose(drivers.predictions, scores, atol=1e-5)
    np.testing.assert_allclose(drivers.effects, effects, atol=1e-5)
    assert effects.abs().max(axis=None) > 0.01
    return drivers


def assert_scores_from_file(model, frame, target, expected, directory):
    """Check the scores of `frame`, and of new rows with one level a column, using the run's saved model if any."""
    study = ww.Study(write_csv(directory / "rows.csv", frame.assign(y=target)), "y", model=model, held_out=True)
    np.testing.assert_allclose(study.drivers.predictions, expected, atol=1e-6)
    run, is_chosen = ww.open_run(save_run(study, directory / "run")), (frame["city"] == "c") & (frame["code"] == 500)
    explained = run.explain(
        write_csv(directory / "new.csv", frame[is_chosen]), model=None if run.scoring["model"] else model
    )
    np.testing.assert_allclose(explained["prediction"], expected[is_chosen], atol=1e-6)
    return study, run


def test_xgboost_lists_its_objectives():
    assert {"reg:normal", "reg:expectileerror", "multi:softprob"} <= set(list_xgboost_objectives())


@pytest.mark.parametrize("objective", sorted(set(list_xgboost_objectives()) - {"binary:hinge"}))
@pytest.mark.parametrize("strategy", ["one_output_per_tree", "multi_output_tree"])
def test_tree_kernel_supports_every_xgboost_objective(objective, strategy, capfd):
    frame, signal = make_table()
    frame, family = frame.astype({"city": "category"}), objective.partition(":")[0]
    is_probability = family in ("binary", "multi") or objective == "reg:logistic"
    label = signal > 0 if is_probability or family == "rank" else np.exp(signal / 3)
    data = xgb.DMatrix(frame, label, label_lower_bound=label, label_upper_bound=label, enable_categorical=True)
    parameters = {"objective": objective, "multi_strategy": strategy, "quantile_alpha": 0.8, "expectile_alpha": 0.8}
    booster = xgb.train(parameters | {"num_class": 2 * (family == "multi")}, data, 6)

    def predict(rows):
        rows = xgb.DMatrix(rows, enable_categorical=True)
        if not is_probability:
            return booster.predict(rows, strict_shape=True)[:, 0]
        margins = booster.predict(rows, output_margin=True, strict_shape=True).astype(float)
        return 1 / (1 + np.exp(-(margins @ [-1, 1] if family == "multi" else margins[:, 0])))

    scale = (np.log1p, np.expm1) if objective == "reg:squaredlog1perror" else ""
    if is_probability:
        scale = (lambda scores: np.log(scores / (1 - scores)), lambda margins: 1 / (1 + np.exp(-margins)))
    elif objective in ("count:poisson", "reg:gamma", "reg:tweedie") or family == "survival":
        scale = "log"
    assert assert_matches_brute_force(booster, frame, predict, scale).method == "tree kernel"
    assert capfd.readouterr() == ("", "")


def test_normal_objective_is_evaluated_by_its_mean(tmp_path):
    frame, signal = make_table()
    frame = frame.astype({"city": "category"})
    model = xgb.XGBRegressor(n_estimators=10, objective="reg:normal", enable_categorical=True).fit(frame, signal)
    means = model.predict(frame)[:, 0]
    study, _ = assert_scores_from_file(model, frame, signal, means, tmp_path)
    assert study.performance.metrics["rmse"] == pytest.approx(np.sqrt(np.mean((means - signal) ** 2)))
    assert np.ptp(compute_tree_shap(study.model, study.drivers).effects.sum(axis=1) - means) < 1e-4


def test_normal_objective_in_pipeline_uses_tree_kernel():
    frame, signal = make_table()
    frame = frame[["x", "code"]]
    model = make_pipeline(StandardScaler(), xgb.XGBRegressor(n_estimators=5, objective="reg:normal")).fit(frame, signal)
    assert assert_matches_brute_force(model, frame, lambda rows: model.predict(rows)[:, 0], "").method == "tree kernel"


def test_expectile_objective_gets_a_caution():
    frame, signal = make_table()
    model = xgb.XGBRegressor(n_estimators=10, objective="reg:expectileerror", expectile_alpha=0.9)
    study = ww.Study(frame[["x"]].assign(y=signal), "y", model=model.fit(frame[["x"]], signal), held_out=True)
    assert "predicts the 0.9 expectile" in str(study.findings)


@pytest.mark.skipif(
    "categorical_features" not in tree.DecisionTreeClassifier().get_params(),
    reason="categorical trees came with scikit-learn 1.10",
)
@pytest.mark.parametrize("role", ["Classifier", "Regressor"])
@pytest.mark.parametrize("name", ["RandomForest", "ExtraTrees", "DecisionTree"])
def test_categorical_trees_match_library_and_brute_force(name, role, tmp_path):
    frame, signal = make_table()
    frame, target = (
        frame.astype({"city": "category", "code": "category"}),
        signal if role == "Regressor" else signal > 0,
    )
    size = {} if name == "DecisionTree" else {"n_estimators": 4}
    model = getattr(ensemble if size else tree, name + role)(max_depth=4, categorical_features="from_dtype", **size)
    predict = getattr(model.set_params(random_state=0).fit(frame, target), "predict_proba", model.predict)
    assert_matches_brute_force(model, frame, predict, "")
    expected = predict(frame).reshape(len(frame), -1)[:, -1]
    study, run = assert_scores_from_file(model, frame, target, expected, tmp_path)
    assert run.scoring["probe"]
    assert study.model.count_unseen_levels(frame.head(3).assign(city="z")) == {"city": 3}
    assert ("not checked for other units" in str(study.findings)) == bool(size)


@pytest.mark.parametrize(
    ("estimator", "method"), [("classification", "tree kernel"), (LogisticRegression(), "closed form")], ids=str
)
def test_skrub_pipeline_matches_library_and_brute_force(estimator, method, tmp_path):
    frame, signal = make_table()
    frame["note"] = [f"call {number % 60} {'late' if value > 1 else 'calm'}" for number, value in enumerate(signal)]
    frame["day"] = (pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(len(frame)) % 50, "D")).strftime("%Y-%m-%d")
    model = skrub.tabular_pipeline(estimator).fit(frame, signal > 0)
    assert assert_matches_brute_force(model, frame, model.predict_proba, "log-odds").method == method
    assert_scores_from_file(model, frame, signal > 0, model.predict_proba(frame)[:, 1], tmp_path)
