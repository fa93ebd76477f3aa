"""`whywhere check`."""

import json
import re
import shutil
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest
import xgboost

from tests.support.tables import (
    make_customers,
    read_summary,
    write_csv,
)

FORMAT_1_RUN = Path(__file__).parents[1] / "fixtures" / "format-1"


def test_check_rejects_changed_model_and_newer_format(run, cli, tmp_path):
    directory, new_path = shutil.copytree(run, tmp_path / "run"), write_csv(tmp_path / "new.csv", make_customers(50))
    (directory / "model.ubj").write_bytes((run / "model.ubj").read_bytes()[:500])
    assert "has changed" in cli("check", directory, new_path)[2]
    (directory / "summary.json").write_text(json.dumps(read_summary(run) | {"format_version": 999}))
    assert "newer whywhere" in cli("check", directory, new_path)[2]


@pytest.mark.parametrize("coded_as_one", ["yes", "no"])
def test_check_accepts_model_with_other_columns_and_class_codes(coded_as_one, run, cli, tmp_path):
    table = make_customers(2_000, seed=5).assign(double=lambda rows: 2 * rows["spend"])
    new_path, path = write_csv(tmp_path / "new.csv", table), tmp_path / "model.json"
    xgboost.XGBClassifier(n_estimators=5).fit(table[["double"]], table["left"] == coded_as_one).save_model(path)
    status, stdout, _ = cli("check", run, new_path, "--model", path)
    assert f"'{coded_as_one}'." in stdout
    assert float(re.search(r"error rate is ([\d.]+)%", stdout)[1]) < 10
    assert status == 1
    assert "WORSE    Overall: log loss" in stdout  # five trees on one column are the poorer model
    status, _, stderr = cli("explain", run, new_path, "--model", path, "--out", tmp_path / "out.csv")
    assert status == 2
    assert "no neutral value for 'double'" in stderr


@pytest.mark.parametrize("keys", ["files", "settings", "settings/missing", "metrics/accuracy", "slices/0/definition"])
def test_check_rejects_summary_with_missing_key(cli, tmp_path, keys):
    directory = shutil.copytree(FORMAT_1_RUN, tmp_path / "run")
    make_customers(200).to_csv(tmp_path / "new.csv", index=False)
    summary = json.loads((directory / "summary.json").read_bytes())
    *path, last = (int(key) if key.isdigit() else key for key in keys.split("/"))
    del reduce(getitem, path, summary)[last]
    (directory / "summary.json").write_text(json.dumps(summary))
    status, _, stderr = cli("check", directory, tmp_path / "new.csv")
    assert (status, stderr.count("\n")) == (2, 1)
    assert "summary.json" in stderr or "saved rule" in stderr
