"""Model files: a saved model loads with the same predictions, and no file runs code without `trust_pickle`."""

import pickle

import joblib
import numpy as np
import pytest
import skops.io
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import whywhere as ww
from tests.support.models import (
    CATEGORICAL_MODEL_FACTORIES,
    make_lightgbm,
    make_numeric_table,
    make_people,
    make_raw_table,
    make_xgboost,
)
from whywhere.errors import InputError
from whywhere.models.adapters.registry import as_model
from whywhere.models.loading import load_model
from whywhere.models.saving import save_model


def assert_round_trip(fitted, frame, directory):
    model = as_model(fitted)
    loaded = load_model(directory / save_model(model, directory))
    assert (loaded.classes, loaded.name) == (model.classes, model.name)
    np.testing.assert_allclose(loaded.predict(frame), fitted.predict_proba(frame), atol=1e-6)


@pytest.mark.parametrize("kind", CATEGORICAL_MODEL_FACTORIES)
def test_save_model_round_trips(kind, tmp_path):
    frame, y = make_raw_table()
    labels = y if "xgboost" in kind else y.map({0: "no", 1: "sí"})
    assert_round_trip(CATEGORICAL_MODEL_FACTORIES[kind]().fit(frame, labels), frame, tmp_path)


def test_save_model_keeps_best_iteration_and_missing_value(tmp_path):
    frame, y = make_numeric_table()
    frame.loc[y.astype(bool) & (frame.c > 0), "b"] = -999
    fitted = make_xgboost(missing=-999, n_estimators=50, learning_rate=1, early_stopping_rounds=3)
    fitted.fit(frame[:200], y[:200], eval_set=[(frame[200:], y[200:])], verbose=False)
    assert_round_trip(fitted, frame, tmp_path)
    assert fitted.get_booster().attr("whywhere") is None
    fitted.save_model(tmp_path / "native.json")
    loaded = load_model(tmp_path / "native.json", missing=-999)
    np.testing.assert_allclose(loaded.predict(frame), fitted.predict_proba(frame), atol=1e-6)


def double_values(frame):
    return 2 * frame


def test_custom_code_is_neither_saved_nor_loaded_without_trust(tmp_path):
    frame, y = make_numeric_table()
    fitted = make_pipeline(FunctionTransformer(double_values), LogisticRegression()).fit(frame, y)
    assert save_model(as_model(fitted), tmp_path) is None
    assert save_model(as_model(double_values), tmp_path) is None
    assert not list(tmp_path.iterdir())
    skops.io.dump(fitted, tmp_path / "own.skops")
    with pytest.raises(InputError, match=r"double_values.*trust_pickle=True"):
        load_model(tmp_path / "own.skops")
    assert load_model(tmp_path / "own.skops", trust_pickle=True).classes == (0, 1)


@pytest.mark.parametrize(
    "write",
    [
        lambda model, path: path.write_bytes(pickle.dumps(model)),
        lambda model, path: path.write_bytes(pickle.dumps(model, protocol=0)),
        lambda model, path: joblib.dump(model, path, compress=3),
    ],
)
def test_load_model_requires_trust_for_pickle_under_any_extension(write, tmp_path):
    frame, y = make_numeric_table()
    fitted = RandomForestClassifier(2).fit(frame, y)
    write(fitted, path := tmp_path / "model.json")
    with pytest.raises(InputError, match="trust_pickle=True"):
        load_model(path)
    np.testing.assert_allclose(load_model(path, trust_pickle=True).predict(frame), fitted.predict_proba(frame))


@pytest.mark.parametrize("build", [make_xgboost, make_lightgbm, LogisticRegression])
@pytest.mark.parametrize("fraction", [0, 0.02, 0.4, 0.9])
def test_load_model_reports_truncated_file_in_one_line(build, fraction, tmp_path, capfd):
    path = tmp_path / save_model(as_model(build().fit(*make_numeric_table())), tmp_path)
    data = path.read_bytes()
    path.write_bytes(data[: int(fraction * len(data))])
    with pytest.raises(InputError, match=path.name) as caught:
        load_model(path)
    assert "\n" not in str(caught.value)
    assert not capfd.readouterr().err


def test_load_model_rejects_absent_and_unrelated_files(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        load_model(tmp_path / "absent.json")
    (tmp_path / "settings.json").write_text('{"depth": 4}')
    with pytest.raises(InputError, match="not a model"):
        load_model(tmp_path / "settings.json")


@pytest.mark.filterwarnings("ignore")
def test_saved_default_model_keeps_its_encoding(tmp_path):
    frame, _, y = make_people()
    frame = frame.assign(age=1_700_000_000 + frame.age.round(), y=y, kind=np.where(frame.pay > 2e4, "b", "a"))
    study = ww.Study(frame, "y", xgboost={"rounds": 5})
    assert save_model(study.model, tmp_path) == "model.ubj"
    reloaded = ww.Study(frame, "y", model=tmp_path / "model.ubj").test_rows
    np.testing.assert_array_equal(reloaded.predictions[study.split.test], study.test_rows.predictions)
