"""Run directories of every released format must open. The fixtures represent users' runs: never regenerate one."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import whywhere as ww
from tests.support.tables import make_customers, read_summary
from whywhere.runs.run_directory import FORMAT_VERSION, hash_file

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize("format_version", range(1, FORMAT_VERSION + 1))
def test_open_run_reproduces_saved_scores_and_drivers(format_version):
    run_directory = FIXTURE_DIRECTORY / f"format-{format_version}"
    run = ww.open_run(run_directory)
    expected = pd.read_csv(run_directory / "drivers.csv", index_col=0, dtype={"customer": str})
    actual = run.explain(make_customers(1_500)).set_index("customer").loc[expected.index]
    for column in ("prediction", "pos_1_effect", "neg_1_effect"):
        assert actual[column].to_numpy() == pytest.approx(expected[column].to_numpy(), abs=1e-5, nan_ok=True)
    assert list(actual["pos_1"].fillna("")) == list(expected["pos_1"].fillna(""))
    assert run.summary["format_version"] == format_version
    assert run.check(make_customers(1_500, seed=9)).passed


def test_format_1_model_reads_bound_as_missing(tmp_path):
    run_directory = shutil.copytree(FIXTURE_DIRECTORY / "format-1", tmp_path / "run")
    scoring = json.loads((run_directory / "scoring.json").read_bytes())
    scoring["schema"]["untidy"] = ["age"]  # as after training on a column that contains "70+"
    (run_directory / "scoring.json").write_text(json.dumps(scoring))
    summary = read_summary(run_directory)
    summary["files"]["scoring.json"] = hash_file(run_directory / "scoring.json")
    (run_directory / "summary.json").write_text(json.dumps(summary))
    table = pd.concat([make_customers(1)] * 3).assign(age=["70+", "", "70"])
    bound, missing, number = ww.open_run(run_directory).explain(table)["prediction"]
    assert bound == missing != number


def test_format_1_run_is_checked_with_reconstructed_reference():
    run = ww.open_run(FIXTURE_DIRECTORY / "format-1")
    table = make_customers(1_500, seed=2)
    result = run.check(table)
    assert result.passed
    assert result.to_frame().query("name != 'Overall'")[["name", "status"]].to_numpy().tolist() == [["Slice 1", "same"]]
    assert "A new run would add" in str(result)
    unlabelled = table.drop(columns="left")
    assert run.check(unlabelled).passed
    assert run.check(unlabelled).expected.estimates
    for spend in (np.nan, 50.0, table["spend"] * 100):
        assert run.check(unlabelled.assign(spend=spend)).feed.is_broken
