"""The public Python interface, and the examples in its docstrings and in the manual."""

import doctest
import inspect
import re
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest
from sklearn.linear_model import LogisticRegression

import whywhere as ww
from tests.support.tables import make_customers, make_normal_frame
from tools import golden_outputs, write_reference
from whywhere.errors import use_flag_names

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("name", ww.__all__)
def test_public_name_has_runnable_doctest(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    public = getattr(ww, name)
    variables = {"ww": ww, "example_run": ROOT / "reports"}
    test = doctest.DocTestParser().get_doctest(public.__doc__, variables, name, None, 0)
    assert test.examples
    assert not doctest.DocTestRunner().run(test).failed
    methods = write_reference.list_members(public) if inspect.isclass(public) else ()
    assert not [key for key in methods if not inspect.getdoc(getattr(public, key))]


def test_public_signatures_are_unchanged():
    expected = (ROOT / "tests" / "fixtures" / "public-signatures.txt").read_text(encoding="utf-8").splitlines()
    assert set(expected) - set(golden_outputs.list_signatures().splitlines()) == set()


def test_study_signature_matches_settings():
    keywords = inspect.signature(ww.Study).parameters
    assert set(keywords) == {setting.name for setting in fields(ww.Settings)}
    assert ww.Settings(**{name: keyword.default for name, keyword in keywords.items()}) == ww.Settings()
    assert all(re.search(rf"\b{name}\b", ww.Study.__doc__) for name in set(keywords) - {"scheduler"})
    with pytest.raises(ww.InputError, match="did you mean 'seed'"):
        ww.Study(sede=1)


@pytest.mark.parametrize("page", sorted(path.name for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]))
def test_documentation_snippets_run(page, tmp_path, monkeypatch):
    """Run each snippet with the variables that it assumes. `render` is stubbed, as other tests cover it."""
    text = (ROOT / page if page == "README.md" else ROOT / "docs" / page).read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ww.Study, "render", lambda self, folder: self.findings)
    monkeypatch.setattr(ww, "open_run", lambda folder, real=ww.open_run: real(ROOT / "reports"), raising=False)
    frame = ww.pima().assign(churned=lambda rows: rows["outcome"])
    features, outcome = frame.drop(columns=["outcome", "churned"]), frame["outcome"]
    model = LogisticRegression(max_iter=500).fit(features, outcome)
    predicted, wrong = model.predict_proba(features)[:, 1], model.predict(features) != outcome
    for name in ("train.csv", "new.csv"):
        frame.assign(id=frame.index).to_csv(name, index=False)
    names = {"ww": ww, "frame": frame, "model": model, "rows": features, "train": features, "features": features}
    names |= {"outcome": outcome, "predicted": predicted, "wrong": wrong, "correct": ~wrong, "values": frame["age"]}
    for snippet in re.findall(r"(?s)```python\n(.*?)```", text):
        exec(snippet, names)


@pytest.mark.parametrize("convert", [polars.from_pandas, pyarrow.table, lambda rows: polars.from_pandas(rows).lazy()])
def test_study_accepts_polars_and_arrow(convert):
    train, test = make_customers(400), make_customers(200, seed=1)
    expected = ww.Study(train, "left", test=test).performance.metrics
    assert ww.Study(convert(train), "left", test=convert(test)).performance.metrics == expected


def test_study_accepts_arrays():
    table = make_normal_frame(400)
    x, y = table.to_numpy(), np.where(table["x0"] > table["x1"], "up", "down")
    expected = ww.Study(table.assign(y=y), "y").performance.metrics
    for arguments in ((x, y), (table, pd.Series(y)), (x.tolist(), y.tolist()), (table, polars.Series(y))):
        assert ww.Study(*arguments).performance.metrics == expected
    model = LogisticRegression().fit(x[:300], y[:300])
    study = ww.Study(x[:300], y[:300], test=(x[300:], y[300:]), model=model)
    assert study.performance.metrics["accuracy"] == model.score(x[300:], y[300:])
    with pytest.raises(ww.InputError, match="one for each row"):
        ww.Study(x, y[1:])


def test_input_error_translates_flags_outside_command_line():
    with pytest.raises(ww.InputError, match=r"^'--drop' is needed, so it cannot also be named in drop=$") as raised:
        ww.Study(make_normal_frame(50).rename(columns={"x0": "--drop"}), "--drop", drop="--drop").validate()
    with use_flag_names():
        assert str(raised.value).endswith("named in --drop")


def test_plot_draws_every_result():
    table = make_customers(300)
    for study in (ww.Study(table, "left"), ww.Study(table, "left", prediction=table["spend"] < 45)):
        for result in (getattr(study, name) for name in study.stage_names):
            if hasattr(result, "plot") and not isinstance(result, pd.DataFrame):
                axes = result.plot()
                assert axes.has_data() or axes.texts or not result
                pytest.importorskip("matplotlib.pyplot").close()


def test_stage_assignment_invalidates_later_stages():
    study = ww.Study()
    dataset, before = study.dataset, study.performance
    study.model = lambda rows: rows["age"] / 100
    assert study.performance.metrics["auc"] < before.metrics["auc"]
    assert study.performance.held_out
    study.split = ww.Split(range(700), range(700, 768))
    assert (study.performance.rows, study.performance.model) == (68, "XGBoost classifier")
    assert study.dataset is dataset
    study.split = ww.Split(range(700), range(600, 768))
    with pytest.raises(ww.InputError, match="each occur once"):
        study.validate()


def test_saved_run_matches_commands(run, cli, tmp_path):
    table, saved_run = make_customers(300, seed=2), ww.open_run(run)
    table.to_csv(tmp_path / "new.csv", index=False)
    assert cli("explain", run, tmp_path / "new.csv", "--out", tmp_path / "out.csv")[0] == 0
    assert list(saved_run.explain(table)["explanation"]) == list(pd.read_csv(tmp_path / "out.csv")["explanation"])
    assert f"{saved_run.check(table)}\n" == cli("check", run, tmp_path / "new.csv")[1]
    assert not saved_run.check(table, model=lambda rows: np.full(len(rows), 0.9)).passed


def test_python_reference_is_up_to_date():
    assert write_reference.PAGE_PATH.read_text(encoding="utf-8") == write_reference.build_reference(), "run `make docs`"
