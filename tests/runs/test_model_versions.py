"""A stored model gives its earlier scores, or an error. The fixtures were written by older libraries."""

import json
import pickle
import shutil
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
import sklearn.base
import skops.io
import xgboost as xgb
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import whywhere as ww
from tests.support.optional_libraries import requires_catboost
from tests.support.tables import make_customers, read_summary, save_run, write_csv
from whywhere.models.sklearn_version import find_saved_version
from whywhere.runs.run_directory import hash_file

FIXTURES = Path(__file__).parents[1] / "fixtures" / "older-libraries"
ROWS, SCORES = (pd.read_csv(FIXTURES / name) for name in ("rows.csv", "scores.csv"))
SKLEARN_FILES = [name for name in SCORES if name.endswith((".skops", ".joblib"))]
FIXTURE_VERSION = "1.7.2"
BOTH_VERSIONS = rf"scikit-learn {FIXTURE_VERSION}.*{sklearn.__version__}"

requires_other_sklearn = pytest.mark.skipif(
    sklearn.__version__ == FIXTURE_VERSION, reason="needs another scikit-learn than wrote the fixtures"
)


def double_values(frame):
    return 2 * frame


def rewrite_scoring(directory, change):
    scoring, summary = json.loads((directory / "scoring.json").read_bytes()), read_summary(directory)
    change(scoring)
    (directory / "scoring.json").write_text(json.dumps(scoring))
    summary["files"]["scoring.json"] = hash_file(directory / "scoring.json")
    (directory / "summary.json").write_text(json.dumps(summary))


@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("xgboost-latin.json", "tree kernel"),
        ("xgboost-cjk.ubj", "tree kernel"),
        ("lightgbm.txt", "tree kernel"),
        pytest.param("catboost.cbm", "one prediction per neutral value", marks=requires_catboost),
    ],
)
def test_older_booster_file_gives_its_own_scores(name, method, tmp_path):
    study = ww.Study(FIXTURES / "rows.csv", "y", model=FIXTURES / name, held_out=True)
    np.testing.assert_allclose(study.drivers.predictions, SCORES[name], atol=1e-6)
    assert study.drivers.method == method
    explained = ww.open_run(save_run(study, tmp_path / "run")).explain(ROWS)
    np.testing.assert_allclose(explained["prediction"], SCORES[name], atol=1e-6)


def test_truncated_levels_are_completed_only_where_unambiguous():
    is_zurich = ROWS["city"] == "Zürich"
    actual = ww.load_model(FIXTURES / "xgboost-latin.json").predict(ROWS[is_zurich])[:, 1]
    np.testing.assert_allclose(actual, SCORES["xgboost-latin.json"][is_zurich], atol=1e-6)
    with pytest.raises(ww.InputError, match="truncated the non-ASCII levels"):
        ww.load_model(FIXTURES / "xgboost-cjk.ubj").predict(ROWS[ROWS["prefecture"] == "東京"])


@pytest.mark.parametrize("name", SKLEARN_FILES)
def test_sklearn_file_loads_only_under_its_own_version(name):
    if sklearn.__version__ == FIXTURE_VERSION:
        model = ww.load_model(FIXTURES / name, trust_pickle=True)
        np.testing.assert_allclose(model.predict(ROWS)[:, 1], SCORES[name], atol=1e-6)
        return
    with pytest.raises(ww.InputError, match=rf"{BOTH_VERSIONS}.*install.*allow_version_mismatch=True") as caught:
        ww.load_model(FIXTURES / name, trust_pickle=True)
    assert "damaged" not in str(caught.value)


@requires_other_sklearn
def test_allow_version_mismatch_loads_the_file_with_a_caution():
    study = ww.Study(ROWS, "y", model=FIXTURES / "logistic.skops", allow_version_mismatch=True)
    np.testing.assert_allclose(study.test_rows.predictions, SCORES["logistic.skops"], atol=1e-6)
    assert f"saved with scikit-learn {FIXTURE_VERSION}" in str(study.findings)
    with pytest.raises(ww.InputError, match=BOTH_VERSIONS):
        ww.load_model(FIXTURES / "forest.skops", allow_version_mismatch=True)


@requires_other_sklearn
def test_run_without_probes_refuses_only_its_model(cli, tmp_path):
    directory, rows = FIXTURES / "run-logistic", FIXTURES / "rows.csv"
    status, _, stderr = cli("explain", directory, rows, "--out", tmp_path / "out.csv")
    assert status == 2
    assert f"scikit-learn {FIXTURE_VERSION}, but {sklearn.__version__}" in stderr
    assert "--allow-version-mismatch" in stderr

    status, stdout, _ = cli("explain", directory, rows, "--out", tmp_path / "out.csv", "--allow-version-mismatch")
    assert status == 0
    assert "another scikit-learn" in stdout
    np.testing.assert_allclose(pd.read_csv(tmp_path / "out.csv")["prediction"], SCORES["logistic.skops"], atol=1e-6)

    run = ww.open_run(directory)
    assert "another scikit-learn" in str(run.check(ROWS, allow_version_mismatch=True))
    with pytest.raises(ww.InputError, match=BOTH_VERSIONS):  # the permission held for that call alone
        run.check(ROWS)
    assert run.repair is not None
    assert run.check(ROWS.assign(score=SCORES["logistic.skops"]), prediction="score").passed
    refitted = LogisticRegression().fit(ROWS[["a", "b"]], ROWS["y"])
    assert "was not compared with the run's" in str(run.check(ROWS, model=refitted))


@requires_other_sklearn
def test_report_refuses_another_version_as_bad_input(cli, tmp_path):
    arguments = ["--target", "y", "--model", FIXTURES / "calibrated.skops", "--out", tmp_path / "run"]
    status, _, stderr = cli("report", FIXTURES / "rows.csv", *arguments)
    assert (status, stderr.count("\n")) == (2, 1)
    assert "--allow-version-mismatch" in stderr


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
def test_probes_admit_a_model_that_scores_as_before_under_any_version():
    explained = ww.open_run(FIXTURES / "probed-run-logistic").explain(ROWS)
    np.testing.assert_allclose(explained["prediction"], SCORES["logistic.skops"], atol=1e-6)


@requires_other_sklearn
@pytest.mark.parametrize("allow_mismatch", [False, True])
def test_probes_refuse_a_model_whose_scores_have_changed(allow_mismatch):
    run = ww.open_run(FIXTURES / "probed-run-calibrated")
    with pytest.raises(ww.InputError, match=f"no longer gives its earlier scores.*{BOTH_VERSIONS}"):
        run.explain(ROWS, allow_version_mismatch=allow_mismatch)


@pytest.mark.parametrize("options", [{}, {"neutral": "mean"}, {"rows": False}], ids=str)
@pytest.mark.parametrize("is_supplied", [False, True])
def test_probe_rows_are_synthetic_and_verified(is_supplied, options, tmp_path):
    table = make_customers(400).drop(columns="customer").dropna()
    table["email"] = np.resize(table["email"].head(100), len(table))
    features = table.drop(columns="left")
    encoder = make_column_transformer((OneHotEncoder(), ["email", "plan", "region"]), remainder="passthrough")
    model = make_pipeline(encoder, LogisticRegression(max_iter=1_000)).fit(features, table["left"])
    study = ww.Study(table, "left", model=model if is_supplied else None, keep="email", **options)
    directory = save_run(study, tmp_path / "run")
    probe = json.loads((directory / "scoring.json").read_bytes())["probe"]
    assert np.ptp(np.array(probe["scores"])[:, 1]) > 0.3
    probe_rows = pd.DataFrame(probe["rows"]).astype("str")
    assert probe_rows.merge(features[list(probe_rows)].astype("str")).empty
    assert study.settings.rows or "secret" not in json.dumps(probe)
    expected = study.drivers.predictions
    np.testing.assert_allclose(ww.open_run(directory).explain(table.loc[expected.index])["prediction"], expected)

    def shift_one_score(scoring):
        scoring["probe"]["scores"][5][1] += 0.001

    rewrite_scoring(directory, shift_one_score)
    with pytest.raises(ww.InputError, match=r"differ by up to 0\.001"):
        ww.open_run(directory).check(table)


@pytest.mark.parametrize(
    "write",
    [
        lambda model, path: skops.io.dump(model, path),
        *(lambda model, path, protocol=number: path.write_bytes(pickle.dumps(model, protocol)) for number in (0, 2, 5)),
        *(
            lambda model, path, compression=name: joblib.dump(model, path, compression)
            for name in ("zlib", "gzip", "bz2", "xz", "lzma")
        ),
    ],
)
def test_saved_version_is_found_in_every_container(write, tmp_path, monkeypatch):
    model, path = LogisticRegression().fit(ROWS[["a", "b"]], ROWS["y"]), tmp_path / "model"
    with monkeypatch.context() as patch:
        patch.setattr(sklearn.base, "__version__", "1.2.10")
        write(model, path)
    assert find_saved_version(path.read_bytes()) == "1.2.10"
    with pytest.raises(ww.InputError, match=r"scikit-learn 1\.2\.10"):
        ww.load_model(path, trust_pickle=True)


def test_version_is_reported_before_types_that_skops_does_not_trust(tmp_path, monkeypatch):
    """scikit-learn moves its loss classes between releases, and skops trusts only their current names."""
    model = make_pipeline(FunctionTransformer(double_values), LogisticRegression()).fit(ROWS[["a", "b"]], ROWS["y"])
    with monkeypatch.context() as patch:
        patch.setattr(sklearn.base, "__version__", "1.2.10")
        skops.io.dump(model, path := tmp_path / "model.skops")
    with pytest.raises(ww.InputError, match=r"1\.2\.10.*allow_version_mismatch"):
        ww.load_model(path)
    with pytest.raises(ww.InputError, match=r"double_values.*trust_pickle"):
        ww.load_model(path, allow_version_mismatch=True)


def test_probes_notice_a_change_that_is_small_beside_the_scores(tmp_path):
    table = ROWS[["a", "b"]].assign(y=1e9 + 10 * ROWS["a"])
    directory = save_run(ww.Study(table, "y", model=Ridge().fit(table[["a", "b"]], table["y"])), tmp_path / "run")
    assert len(ww.open_run(directory).explain(table)) == len(table)
    rewrite_scoring(directory, lambda scoring: scoring["probe"]["scores"].reverse())
    with pytest.raises(ww.InputError, match="earlier scores"):
        ww.open_run(directory).explain(table)


def test_model_with_random_scores_gets_no_probes_and_says_so(tmp_path, caplog):
    table = ROWS[["a", "b", "y"]]
    model = DummyClassifier(strategy="stratified").fit(table[["a", "b"]], table["y"])
    run = ww.open_run(save_run(ww.Study(table, "y", model=model), tmp_path / "run"))
    assert "no probe rows" in caplog.text
    assert len(run.explain(table)) == len(table)


def test_pickled_booster_does_not_depend_on_the_sklearn_version(tmp_path, monkeypatch):
    import lightgbm as lgb

    model = lgb.LGBMClassifier(n_estimators=2, verbose=-1).fit(ROWS[["a", "b"]], ROWS["y"])
    with monkeypatch.context() as patch:
        patch.setattr(sklearn.base, "__version__", "1.2.10")
        joblib.dump(model, path := tmp_path / "model.joblib")
    assert find_saved_version(path.read_bytes()) == "1.2.10"  # that of its label encoder
    np.testing.assert_allclose(
        ww.load_model(path, trust_pickle=True).predict(ROWS), model.predict_proba(ROWS[["a", "b"]])
    )


def test_repeat_does_not_inherit_allow_version_mismatch(cli, tmp_path, monkeypatch):
    model = make_pipeline(LogisticRegression()).fit(ROWS[["a", "b"]], ROWS["y"])
    with monkeypatch.context() as patch:
        patch.setattr(sklearn.base, "__version__", "1.2.10")
        skops.io.dump(model, path := tmp_path / "model.skops")
    study = ww.Study(write_csv(tmp_path / "rows.csv", ROWS), "y", model=path, allow_version_mismatch=True)
    status, _, stderr = cli("report", "--settings", save_run(study, tmp_path / "run"), "--out", tmp_path / "again")
    assert status == 2
    assert "1.2.10" in stderr


def test_intact_xgboost_file_from_a_later_version_is_not_called_damaged(tmp_path):
    model = json.loads(shutil.copy(FIXTURES / "xgboost-latin.json", tmp_path / "model.json").read_bytes())
    model["learner"]["objective"], model["version"] = {"name": "reg:future"}, [9, 1, 0]
    (tmp_path / "model.json").write_text(json.dumps(model))
    with pytest.raises(ww.InputError, match=rf"XGBoost 9\.1\.0.*{xgb.__version__}") as caught:
        ww.load_model(tmp_path / "model.json")
    assert "damaged" not in str(caught.value)
