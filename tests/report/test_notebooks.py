"""Edits to the notebooks change the run."""

import ast
import json
import threading

import nbformat
import numpy as np
import pandas as pd
import papermill
import pytest
import statsmodels.api as sm
from sklearn.metrics import roc_auc_score

import whywhere as ww
from tests.support.tables import (
    make_customers,
    make_normal_frame,
    read_page,
    read_page_text,
    read_summary,
    write_edited_notebooks,
)
from whywhere.report.notebooks import find_notebooks, join_notebooks
from whywhere.settings import SETTING_NAMES

FOREST_CELL = """
from sklearn.ensemble import RandomForestClassifier
training = study.training_rows
study.model = RandomForestClassifier(20, max_depth=3, random_state=0).fit(training.features, training.target)
"""
USER_CELL = """
print("own words:", Path("note.txt").read_text(), helper.VALUE)
try:
    study.score(ww.pima()[["age"]])
except ww.InputError as error:
    print("caught")
ww.pima()[["age"]].head(2).assign(mark="<b>")
"""


def run_notebook_in_process(chapter, **parameters):
    """Execute one notebook's cells in this process, and return its variables and the displayed objects."""
    displayed = []
    variables = {"display": displayed.append}
    for cell in nbformat.read(find_notebooks()[chapter - 1], as_version=4).cells:
        if cell.cell_type == "code":
            exec(cell.source, variables)
            variables |= parameters if "parameters" in cell.metadata.get("tags", ()) else {}
    return variables, displayed


def test_report_applies_edited_parameters_setup_and_cells(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ww.pima().to_csv("mine.csv", index=False)
    (tmp_path / "note.txt").write_text("<i>here")
    (tmp_path / "helper.py").write_text("VALUE = 42")
    parameter_source = 'data, target = "mine.csv", "outcome"\ntest_size = 0.1\ndrop = ["glucose"]\nseed = 5'
    third_chapter_edits = {
        "parameters": "top = 3",
        "setup": "from pathlib import Path\nimport helper",
        "last": USER_CELL,
    }
    edited = write_edited_notebooks(tmp_path, {1: {"parameters": parameter_source}, 3: third_chapter_edits})
    assert cli("report", "--notebooks", edited, "--seed", 1234, "--out", "run")[0] == 0
    summary, page = read_summary(tmp_path / "run"), read_page(tmp_path / "run")
    assert (summary["test_rows"], summary["seed"]) == (77, 1234)
    assert "glucose" not in summary["features"]
    assert "pos_3" in pd.read_csv("run/drivers.csv")
    assert "own words: &lt;i&gt;here 42\ncaught" in page
    assert "<td>&lt;b&gt;</td>" in page.split('<div class="ww"><div class="scroll">')[1]
    assert cli("notebooks", edited)[0] == 2
    assert "helper" in (edited / find_notebooks()[2].name).read_text()


def test_report_uses_model_assigned_in_cell(cli, tmp_path):
    edited = write_edited_notebooks(tmp_path, {}, {2: {"makes-fit": FOREST_CELL}})
    assert cli("report", "--notebooks", edited, "--out", tmp_path / "run")[0] == 0
    variables = {"study": ww.Study()}
    test = variables["study"].test_rows
    exec(FOREST_CELL, variables)
    expected = variables["study"].model.estimator.predict_proba(test.features)[:, 1]
    summary, text = read_summary(tmp_path / "run"), read_page_text(tmp_path / "run")
    assert summary["metrics"]["auc"] == pytest.approx(roc_auc_score(test.outcomes, expected))
    assert summary["held_out"]
    assert "model.skops" in summary["files"]
    assert "model.ubj" not in summary["files"]
    assert "RandomForestClassifier" in text
    assert "learning curve" not in text
    assert pd.read_csv(tmp_path / "run" / "drivers.csv")["prediction"].to_numpy() == pytest.approx(expected)
    assert ww.open_run(tmp_path / "run").explain(test.features)["prediction"].to_numpy() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("additions", "cause"),
    [
        ({1: {"parameters": "seed = 1"}, 4: {"parameters": "seed = 2"}}, "04_direction_check.ipynb.*'seed'"),
        ({1: {"parameters": "test_sise = 0.1"}}, "did you mean 'test_size'"),
        ({3: {"setup": "study = ww.open_study({'seed': 3})"}}, "03_row_drivers.ipynb.*'study'"),
    ],
)
def test_join_notebooks_rejects_conflicting_edits(additions, cause, tmp_path):
    with pytest.raises(ww.InputError, match=cause):
        join_notebooks(find_notebooks(write_edited_notebooks(tmp_path, additions)))


def test_render_keeps_assigned_stage_and_unpicklable_model(tmp_path):
    lock, study = threading.Lock(), ww.Study(make_customers(900), "left")
    study.split = ww.Split(range(600), range(600, 900))
    study.model = lambda rows: (lock.locked() + 0.1 + 0.8 * (rows["spend"] < 45)).to_numpy()
    study.render(tmp_path)
    assert read_summary(tmp_path)["metrics"] == study.performance.metrics
    assert read_summary(tmp_path)["test_rows"] == 300
    assert "Above all spend." in read_page_text(tmp_path)


def test_render_applies_notebook_parameters_to_default_options(tmp_path):
    edited = write_edited_notebooks(tmp_path, {1: {"parameters": "test_size = 0.1\nseed = 1"}})
    ww.Study(ww.pima(), "outcome", seed=2).render(tmp_path / "run", notebooks=edited)
    assert (read_summary(tmp_path / "run")["test_rows"], read_summary(tmp_path / "run")["seed"]) == (77, 2)


def test_render_works_inside_notebook(tmp_path):
    source = (
        "import whywhere as ww\n"
        "study = ww.Study(ww.pima(), target='outcome', model=lambda rows: rows['glucose'] / 200)\n"
        f"study.render({str(tmp_path / 'run')!r})"
    )
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)])
    papermill.execute_notebook(notebook, None, kernel_name="python3", language="python", progress_bar=False)
    assert "Above all glucose." in read_page_text(tmp_path / "run")
    assert "the effects equal those" in read_page_text(tmp_path / "run")
    assert read_summary(tmp_path / "run")["in_memory"] == ["data", "model"]


def test_notebook_accepts_any_option_as_parameter(run):
    parameters = {"data": str(run.parent / "customers.csv"), "target": "left", "drop": "email", "positive": "no"}
    executed = papermill.execute_notebook(find_notebooks()[2], None, parameters=parameters, progress_bar=False)
    assert "chance of left = no" in json.dumps(executed)


def test_notebooks_have_no_outputs_and_shadow_no_option():
    for path in find_notebooks():
        for cell in nbformat.read(path, as_version=4).cells:
            if cell.cell_type != "code":
                continue
            assert not cell.outputs
            names = (node for node in ast.walk(ast.parse(cell.source)) if isinstance(node, ast.Name))
            assigned = {name.id for name in names if isinstance(name.ctx, ast.Store)}
            if "parameters" in cell.metadata.get("tags", ()):
                exec(cell.source, {}, defaults := {})
                assert ww.Settings(**defaults) == ww.Settings()
            else:
                assert not assigned & set(SETTING_NAMES)


def make_study_options():
    mixed = make_normal_frame(400).assign(kind=np.random.default_rng(0).choice(list("abc"), 400))
    dummies = pd.get_dummies(mixed.assign(y=mixed["x0"] + 2 * (mixed["kind"] == "a")), columns=["kind"])
    return {
        "binary": {
            "data": make_customers(600),
            "target": "left",
            "together": {"who": ["age", "region"]},
            "rows": False,
        },
        "multiclass": {"data": mixed.assign(y=mixed.iloc[:, :3].idxmax(axis=1)), "target": "y"},
        "regression": {"data": dummies, "target": "y", "recipe": "plain", "xgboost": {"rounds": 9}},
    }


@pytest.mark.parametrize("task", make_study_options())
def test_notebook_cells_match_library_results(task):
    options = make_study_options()[task]
    library = ww.Study(**options)
    assert list(run_notebook_in_process(1, **options)[0]["study"].split.test) == list(library.split.test)
    assert run_notebook_in_process(2, **options)[0]["study"].performance.metrics == library.performance.metrics

    variables, (note, *averaged) = run_notebook_in_process(3, **options)
    assert "the effects equal those" in note.text
    assert not any("not what whywhere" in averaged_note.text for averaged_note in averaged)
    halved = {name: effect / 2 for name, effect in variables["effects"].items()}
    assert "differ by up to" in variables["example"].checked(variables["scores"], halved).text

    variables, _ = run_notebook_in_process(4, **options)
    pd.testing.assert_frame_equal(variables["study"].glm.to_frame(), library.glm.to_frame())
    assert isinstance(variables["fits"][0].model, sm.WLS if task == "regression" else sm.GLM)

    variables, (steps,) = run_notebook_in_process(5, **options)
    region, loss = library.hpd.profiles[variables["feature"]].region, library.search_rows.loss
    mask = region.contains(library.search_rows.features[variables["feature"]])
    assert list(steps.loc["densest 50%"]) == [mask.sum(), library.task.show(loss[mask].mean())]
    assert variables["study"].found_slices == library.found_slices


@pytest.mark.parametrize("chapter", range(1, 6))
def test_notebooks_run_on_labels_without_numeric_features(chapter):
    table = make_customers(300)[["plan", "region", "left"]].assign(label=lambda rows: rows["left"].sample(frac=1).array)
    assert not run_notebook_in_process(chapter, data=table, target="left", prediction="label")[1]


def test_report_fails_when_result_cannot_render(cli, tmp_path):
    patch_source = (
        "import whywhere.display.figures as figures\ndef fail(*_, **__): raise NotImplementedError('no chart')"
    )
    edited = write_edited_notebooks(tmp_path, {1: {"setup": f"{patch_source}\nfigures.render_svg = fail"}})
    status, _, stderr = cli("report", "--notebooks", edited, "--out", tmp_path / "run")
    assert status == 3
    assert "no chart" in stderr
    assert not (tmp_path / "run" / "report.html").exists()
