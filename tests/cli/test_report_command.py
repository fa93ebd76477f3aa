"""`whywhere report`, and the repetition of a run."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import lightgbm
import nbformat
import pandas as pd
import pytest
import skops.io

import whywhere as ww
from tests.support.tables import (
    CUSTOMER_FEATURES,
    compute_churn_probability,
    fit_customer_pipeline,
    make_customers,
    read_files,
    read_page_text,
    read_summary,
    save_run,
    write_csv,
)
from whywhere.cli.report import _get_repeated_settings
from whywhere.data.example import PIMA_PATH

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize("kind", ["lightgbm", "pipeline"])
def test_report_saves_model_file_for_explain(kind, cli, tmp_path):
    train, test = make_customers(900), make_customers(400, seed=1)
    if kind == "pipeline":
        model, path = fit_customer_pipeline(train), tmp_path / "model.skops"
        skops.io.dump(model, path)
        expected = model.predict_proba(test[CUSTOMER_FEATURES])[:, 1]
    else:
        categorical_frames = [
            frame[CUSTOMER_FEATURES].astype({"plan": "category", "region": "category"}) for frame in (train, test)
        ]
        model, path = lightgbm.LGBMClassifier(n_estimators=20, verbose=-1), tmp_path / "model.txt"
        model.fit(categorical_frames[0], train["left"]).booster_.save_model(path)
        expected = model.predict_proba(categorical_frames[1])[:, 1]
    data, directory = write_csv(tmp_path / "test.csv", test), tmp_path / "run"
    assert cli("report", data, "--target", "left", "--model", path, "--held-out", "--out", directory)[0] == 0
    assert "400 test rows" in read_page_text(directory)
    path.unlink()
    assert cli("explain", directory, data, "--out", tmp_path / "out.csv")[0] == 0
    for output in (directory / "drivers.csv", tmp_path / "out.csv"):
        assert pd.read_csv(output)["prediction"].to_numpy() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("name", ["format-1", "format-2", "format-3"])
def test_commands_open_run_directory_of_each_format(name, cli, tmp_path):
    """The fixtures are never regenerated: they stand for the directories that users already have."""
    directory, new_path = FIXTURES / name, write_csv(tmp_path / "new.csv", make_customers(1_500))
    assert cli("explain", directory, new_path, "--out", tmp_path / "out.csv")[0] == 0
    expected, actual = (pd.read_csv(path, index_col=0) for path in (directory / "drivers.csv", tmp_path / "out.csv"))
    pd.testing.assert_frame_equal(actual.loc[expected.index, expected.columns], expected, atol=1e-5)
    status, stdout, _ = cli("check", directory, new_path)
    assert status == 0
    assert read_summary(directory)["slices"][0]["rule"] in stdout
    assert (
        cli("report", new_path, "--settings", directory, "--out", shutil.copytree(directory, tmp_path / "run"))[0] == 0
    )


def test_repeat_drops_settings_that_new_options_invalidate(tmp_path):
    data = write_csv(tmp_path / "a.csv", make_customers(200).assign(p=compute_churn_probability))
    directory = save_run(ww.Study(data, "left", prediction="p", held_out=True), tmp_path / "run")
    assert _get_repeated_settings(read_summary(directory), {"top": 3}, has_notebooks=False)["held_out"]
    with_model = _get_repeated_settings(read_summary(directory), {"model": "m.json"}, has_notebooks=False)
    assert not {"held_out", "prediction"} & with_model.keys()


def test_repeat_on_changed_data_keeps_original_and_fails(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = make_customers(300).drop(columns=["customer", "email"])
    original = save_run(ww.Study(write_csv(tmp_path / "sales.csv", table), "left"), Path("reports", "sales"))
    expected = read_files(original)
    write_csv(tmp_path / "sales.csv", table.head(200))
    status, stdout, _ = cli("report", "--settings", original)
    assert (status, read_files(original)) == (1, expected)
    assert "The data has changed" in stdout
    assert read_summary(Path("reports", "sales-2"))["rows"] == 200

    status, stdout, _ = cli("report", write_csv(tmp_path / "copy.csv", table.head(250)), "--settings", original)
    assert status == 0
    assert "The data has changed" in stdout


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
def test_sighup_during_read_leaves_no_copy_of_input(tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    (tmp_path / "slow").mkdir()
    source = "import time; from whywhere.io import files; files.iter_data_blocks = lambda *_: time.sleep(99)"
    source += f"; files.read_table({str(PIMA_PATH)!r})"
    nbformat.write(
        nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)]), tmp_path / "slow" / "only.ipynb"
    )
    process = subprocess.Popen(
        [sys.executable, "-m", "whywhere", "report", "--notebooks", "slow"],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(temporary)},
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # the tests may run under nohup
    )
    try:
        deadline = time.monotonic() + 120
        while not list(temporary.rglob("data.csv")):
            assert time.monotonic() < deadline
            assert process.poll() is None
            time.sleep(0.1)
        assert list(temporary.rglob("kernel.json"))
    finally:
        process.send_signal(signal.SIGHUP)
    assert process.wait(60) == 130
    assert not list(temporary.iterdir())
