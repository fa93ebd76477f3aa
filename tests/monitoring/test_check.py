import json
import shutil

import numpy as np
import pandas as pd
import pytest

import whywhere as ww
from tests.support.monitored_tables import make_rare_events, make_unlabelled_customers, open_prediction_run
from tests.support.tables import make_customers, read_files, save_run, write_csv
from whywhere.monitoring import check
from whywhere.monitoring.metrics import OVERALL_SEGMENT
from whywhere.runs.run_directory import REFERENCE_FILE


@pytest.mark.parametrize("variant", ["format 2", "format 1", "not held out"])
def test_check_fails_uninformative_scores_of_rare_class(variant, tmp_path):
    run = open_prediction_run(make_rare_events(6_000, 0), tmp_path, held_out=variant != "not held out")
    if variant == "format 1":
        del run.summary["files"][REFERENCE_FILE]
    new = make_rare_events(6_000, 1)
    assert run.summary["slices"]
    assert run.check(new).passed
    noise = np.random.default_rng(0).random(6_000)
    for scores in (noise, noise / 25, 0.02, 0):
        result = run.check(new.assign(p=scores))
        assert not result.passed
        assert not {"better", "fixed"} & {test.status for test in result.revisited}


def test_check_result_has_documented_attributes(customer_run):
    labelled = customer_run.check(make_customers())
    frame = labelled.to_frame()
    assert list(frame) == ["name", "rule", "status", "rows", "mean", "p_value", "measure", "then", "now"]
    assert [test.place.name for test in labelled.revisited] == list(frame["name"])
    assert labelled.revisited[0].place == OVERALL_SEGMENT
    assert (labelled.expected, labelled.periods, labelled.feed.faults) == (None, None, ())
    assert list(labelled.drift.to_frame()) == ["kind", "rule", "rows", "before", "share", "effect", "p_value"]
    unlabelled = customer_run.check(make_customers().drop(columns="left"))
    assert (unlabelled.measured, unlabelled.revisited) == (None, ())
    assert list(unlabelled.to_frame()) == list(frame)
    assert unlabelled.expected is not None


def test_check_rejects_too_few_rows(customer_run, cli, tmp_path):
    for table in (make_customers(3), make_customers(3).drop(columns="left")):
        status, _, stderr = cli("check", customer_run.folder, write_csv(tmp_path / "new.csv", table))
        assert status == 2
        assert "too few usable rows: 3" in stderr


def test_check_passes_unchanged_unlabelled_rows(noise_run, cli, tmp_path):
    path = write_csv(tmp_path / "new.csv", make_unlabelled_customers().assign(left=None))
    status, stdout, _ = cli("check", noise_run.folder, path)
    assert status == 0
    assert stdout.startswith("1,500 rows were checked. None has a value for left.")
    assert "No change stands out" in stdout
    assert "EXPECT   Accuracy" in stdout


def test_check_reports_out_of_fold_slices_as_same_on_new_rows(tmp_path):
    table = make_customers(3_000).drop(columns=["customer", "email"])
    run = ww.open_run(save_run(ww.Study(table, "left"), tmp_path))
    assert run.summary["searched_rows"] > run.summary["test_rows"]
    for seed in range(1, 6):
        assert {test.status for test in ww.Check(run, make_customers(4_000, seed)).measured.tests} == {"same"}


def test_check_ignores_change_within_tolerance(customer_run):
    table = make_customers(40_000, seed=6)
    scorer = customer_run.scorer(ww.Settings())

    def predict(frame):
        return 0.97 * scorer.predict(scorer.select_inputs(frame))

    def is_overall_worse(**options):
        worse_tests = ww.Check(customer_run, table, model=predict, **options).measured.worse
        return any(test.place == OVERALL_SEGMENT for test in worse_tests)

    assert not is_overall_worse()
    assert is_overall_worse(tolerance=0)
    with pytest.raises(ww.InputError, match=r"tolerance.*got 5"):
        is_overall_worse(tolerance=5)


def test_check_alpha_fractions_sum_to_one():
    fractions = [value for name, value in vars(check).items() if name.endswith("_ALPHA_FRACTION")]
    assert sum(fractions) == pytest.approx(1)


def test_check_parts_render_their_sections(customer_run):
    table = make_customers(1_200, seed=8)
    table.loc[500:, "left"] = None
    result = customer_run.check(table)
    for part in (result.feed, result.population, result.expected, result.measured):
        section = part.build_section()
        assert f"{section.question} {section.lead}" in str(result)
        assert f"<b>{section.lead}</b>" in part._repr_html_()
        assert f"<h2>{section.question}</h2>" in result._repr_html_()


def test_check_page_is_escaped_and_overwrites_no_file(customer_run, cli, tmp_path):
    run_directory = shutil.copytree(customer_run.folder, tmp_path / "run")
    table = make_customers(1_200, seed=8).assign(day=pd.date_range("2025-01-01", periods=1_200, freq="4h"))
    table.loc[600:, "left"] = None
    table["region"] = table["region"].replace("east", "<script>alert(1)</script>")
    path = write_csv(tmp_path / "new.csv", table.assign(spend=table["spend"] * 100))
    files_before = read_files(run_directory)
    (tmp_path / "check.html").write_text("mine")
    assert cli("check", run_directory, path, "--out", tmp_path)[0] == 2
    assert (tmp_path / "check.html").read_text() == "mine"
    status, stdout, _ = cli("check", run_directory, path, "--time", "day", "--out", run_directory)
    assert status == 1
    assert stdout.startswith(cli("check", run_directory, path)[1])
    files_after = read_files(run_directory)
    assert files_before.items() <= files_after.items()
    assert str(tmp_path).encode() not in files_after["check.ipynb"]
    record = json.loads(files_after["check.json"])
    assert not record["passed"]
    assert record["feed"][0]["column"] == "spend"
    assert list(record["feed"][0]) == ["column", "kind", "text", "share", "reliance", "fails"]
    assert record["periods"][0]["period"] == "2025-01"
    page = files_after["check.html"].decode()
    assert "The feed is broken: spend" in page
    assert "<svg" in page
    assert "&lt;script&gt;alert" in page
    assert "<script>alert" not in page
