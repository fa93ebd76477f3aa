"""An explainer or an opened run prepares its model once, and uses the tree kernel at every batch size."""

import cloudpickle
import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import treelite
import xgboost as xgb
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import whywhere as ww
from tests.support.tables import make_customers, make_normal_frame, read_summary, save_run
from whywhere.drivers import fast_path
from whywhere.drivers.attribution import Attribution
from whywhere.drivers.explainer import parse_neutral_values
from whywhere.settings import Settings

FEATURES = make_normal_frame(600).round(2)
TARGET = (FEATURES["x0"] + FEATURES["x1"] * FEATURES["x2"] + make_normal_frame(600, seed=1)["x0"] > 0) * 1
MODEL_FACTORIES = {
    "xgboost": lambda: xgb.XGBClassifier(n_estimators=8, max_depth=3),
    "lightgbm": lambda: lgb.LGBMClassifier(n_estimators=8, verbose=-1),
    "forest": lambda: RandomForestClassifier(10, random_state=0),
    "pipeline": lambda: make_pipeline(StandardScaler(), xgb.XGBClassifier(n_estimators=8)),
}


def make_study(name):
    model = MODEL_FACTORIES[name]().fit(FEATURES[:300], TARGET[:300])
    return ww.Study(FEATURES.assign(y=TARGET)[300:], "y", model=model, held_out=True), model


@pytest.fixture
def prepare_calls(monkeypatch):
    calls = []
    prepare = Attribution.prepare

    def record_call(*arguments):
        calls.append(arguments)
        return prepare(*arguments)

    monkeypatch.setattr(Attribution, "prepare", record_call)
    return calls


@pytest.mark.parametrize("name", MODEL_FACTORIES)
def test_explainer_gives_the_same_effects_at_every_batch_size(name, prepare_calls):
    explainer = make_study(name)[0].explainer
    batches = [explainer.drivers(FEATURES.head(row_count)) for row_count in (1, 0, 7, 257, 600)]
    assert len(prepare_calls) == 1
    for drivers in batches:
        assert drivers.method == "tree kernel"
        np.testing.assert_allclose(drivers.effects, batches[-1].effects.head(len(drivers.effects)), atol=1e-7)


@pytest.mark.parametrize("name", MODEL_FACTORIES)
def test_opened_run_prepares_once_and_gives_the_models_own_scores(name, tmp_path, prepare_calls, monkeypatch):
    monkeypatch.setattr(fast_path, "MAX_EXACT_ROW_COUNT", 10)
    study, model = make_study(name)
    run = ww.open_run(save_run(study, tmp_path / "run"))
    assert run.summary["drivers_method"] == "tree kernel"
    prepare_calls.clear()
    single_rows = pd.concat([run.explain(FEATURES.iloc[[index]]) for index in range(3)])
    explained = run.explain(FEATURES)
    assert len(prepare_calls) == 1
    pd.testing.assert_frame_equal(single_rows, explained.head(3), atol=1e-7)
    np.testing.assert_array_equal(explained["prediction"], model.predict_proba(FEATURES)[:, 1])
    np.testing.assert_array_equal(explained["class"].astype(int), model.predict(FEATURES))
    assert name != "forest" or (explained["prediction"] == 0.5).any()


@pytest.mark.filterwarnings("ignore:.*logitraw")
def test_explain_prints_nothing_for_a_model_with_deprecated_parameters(tmp_path, capfd):
    model = xgb.XGBClassifier(n_estimators=3, objective="binary:logitraw").fit(FEATURES, TARGET)
    directory = save_run(ww.Study(FEATURES.assign(y=TARGET), "y", model=model), tmp_path / "run")
    assert len(ww.open_run(directory).explain(FEATURES)) == len(FEATURES)
    assert capfd.readouterr() == ("", "")


def test_report_of_the_default_fit_takes_the_kernel(run):
    assert read_summary(run)["drivers_method"] == "tree kernel"


def test_explainer_follows_a_change_of_columns_or_dtypes():
    study = ww.Study(make_customers(400).drop(columns=["customer", "email"]), "left")
    rows, explainer = study.test_rows.inputs.head(30), study.explainer
    expected = explainer.drivers(rows).effects
    for variant in (rows.iloc[:, ::-1].assign(spare=1), rows.astype({"plan": "str", "age": "Float64"}), rows):
        pd.testing.assert_frame_equal(explainer.drivers(variant).effects[expected.columns], expected)


def test_explainer_does_not_keep_the_float_width_of_an_earlier_batch():
    rows = FEATURES.assign(x0=1.7e9 + 100 * FEATURES["x0"])
    model = LinearRegression().fit(rows, FEATURES["x0"])
    new_explainer, used_explainer = (
        ww.Study(rows.assign(y=FEATURES["x0"]), "y", model=model).explainer for _ in range(2)
    )
    used_explainer.drivers(rows.head(1).astype("float32"))
    pd.testing.assert_frame_equal(used_explainer.drivers(rows).effects, new_explainer.drivers(rows).effects)


def test_pickled_explainer_leaves_out_its_prepared_model():
    explainer = make_study("pipeline")[0].explainer
    size = len(cloudpickle.dumps(explainer))
    expected = explainer.drivers(FEATURES).effects
    data = cloudpickle.dumps(explainer)
    assert len(data) < 1.05 * size
    pd.testing.assert_frame_equal(cloudpickle.loads(data).drivers(FEATURES).effects, expected)


def test_attribute_sees_a_model_that_was_refitted_in_place():
    model = MODEL_FACTORIES["xgboost"]()
    for target in (TARGET, 1 - TARGET):
        drivers = ww.attribute(model.fit(FEATURES, target), FEATURES, reference=FEATURES)
        assert drivers.method == "tree kernel"
        np.testing.assert_allclose(drivers.predictions, model.predict_proba(FEATURES)[:, 1], atol=1e-6)


@pytest.mark.parametrize("name", MODEL_FACTORIES)
def test_tree_import_error_propagates(name, monkeypatch):
    def raise_error(*_):
        raise treelite.TreeliteError("an unknown field")

    monkeypatch.setattr(treelite.Model, "get_tree_accessor", raise_error)
    model = MODEL_FACTORIES[name]().fit(
        FEATURES, np.random.default_rng(5).permutation(TARGET)
    )  # trees that no cache holds
    with pytest.raises(treelite.TreeliteError):
        ww.attribute(model, FEATURES, reference=FEATURES)
    with pytest.raises(treelite.TreeliteError):
        _ = ww.Study(FEATURES.assign(y=TARGET), "y", model=model).findings


def test_large_target_offset_hides_no_driver():
    study = ww.Study(FEATURES.assign(y=1e9 + 3 * FEATURES["x0"]), "y")
    assert study.drivers.method == "tree kernel"
    top = study.drivers.top(1)[study.drivers.values["x0"] > 0.5]
    assert set(top["pos_1"]) == {"x0"}


def test_explainer_to_json_has_the_saved_keys():
    record = make_study("xgboost")[0].explainer.to_json(["x0"])
    assert list(record) == ["neutral", "draws", "one_hot", "groups", "smallest_reason"]
    assert list(record["neutral"]) == ["x0"]
    [sample] = record["draws"]
    assert list(sample) == ["values", "shares"]
    assert np.dot(sample["values"]["x0"], sample["shares"]) == pytest.approx(record["neutral"]["x0"])


def test_parse_neutral_values_rejects_missing_marker_that_is_no_level():
    settings = Settings(neutral_value={"plan": "?"})
    with pytest.raises(ww.InputError, match="not a value that column 'plan' can take"):
        parse_neutral_values(settings, pd.DataFrame({"plan": ["basic", None]}, dtype="category"))
    assert parse_neutral_values(settings, pd.DataFrame({"plan": [None, "?"]}, dtype="category")) == {"plan": "?"}
