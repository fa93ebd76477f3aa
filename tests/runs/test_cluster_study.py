"""The commands on a real two-process cluster agree with the in-memory path."""

import os
import re

import numpy as np
import pandas as pd
import psutil
import pytest
import xgboost
from distributed import Client, LocalCluster

from tests.support.tables import make_customers, read_page_text, read_summary, write_edited_notebooks


@pytest.fixture(scope="module")
def address():
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        yield cluster.scheduler_address


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    directory, table = tmp_path_factory.mktemp("cluster"), make_customers(9_000, seed=5)
    features = table[["age", "spend"]]
    model = xgboost.XGBClassifier(n_estimators=15, max_depth=3).fit(features[:2_000], table["left"][:2_000] == "yes")
    model.save_model(directory / "model.json")
    table["score"] = model.predict_proba(features)[:, 1]
    table["estimate"] = table["spend"] + np.random.default_rng(0).normal(size=9_000) * (
        1 + 2 * (table["plan"] == "plus")
    )
    table["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(9_000) % 300, unit="D")
    table["tier"] = pd.cut(table["spend"], [-np.inf, 40, 60, np.inf], labels=["low", "mid", "top"])
    table["label"] = pd.cut(table["estimate"], [-np.inf, 40, 60, np.inf], labels=["low", "mid", "top"])
    table.loc[8_900:, "left"] = None  # so the last file has no usable row
    (directory / "data").mkdir()
    for index, (start, stop) in enumerate([(0, 10), (10, 4_000), (4_000, 8_900), (8_900, 9_000)]):
        table[start:stop].to_parquet(directory / "data" / f"part.{index}.parquet", index=False)
    return directory


@pytest.mark.parametrize(
    "options",
    ["--target left --model model.json", "--target spend --prediction estimate", "--target tier --prediction label"],
)
def test_cluster_report_matches_in_memory(options, address, data_directory, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(data_directory)
    edited = write_edited_notebooks(
        tmp_path, {1: {"setup": "import whywhere.runs.cluster_study as c; c.MAX_SAMPLE_ROWS = 3_000"}}
    )
    arguments = ["report", "data", *options.split(), "--drop", "score", "--id", "customer"]
    if "--model" in options:
        arguments += ["--neutral-value", "age=50", "--neutral-value", "spend=50"]
    assert cli(*arguments, "--out", tmp_path / "local")[0] == 0
    assert cli(*arguments, "--out", tmp_path / "distributed", "--scheduler", address, "--notebooks", edited)[0] == 0
    local, distributed = read_summary(tmp_path / "local"), read_summary(tmp_path / "distributed")
    assert distributed["metrics"] == pytest.approx(local["metrics"])
    assert (distributed["rows"], distributed["rows_left_out"]) == (local["rows"], local["rows_left_out"])
    for kind in ("slices", "blind_spots"):
        assert [(item["rule"], item["rows"]) for item in distributed[kind]] == [
            (item["rule"], item["rows"]) for item in local[kind]
        ]
    assert local["slices"]
    assert re.search(r"the GLM use [23],\d+ of them", read_page_text(tmp_path / "distributed"))
    if "--model" in options:
        pd.testing.assert_frame_equal(
            *(pd.read_csv(tmp_path / side / "drivers.csv") for side in ("local", "distributed"))
        )


def test_cluster_explain_and_check_survive_worker_loss(address, data_directory, run, cli, tmp_path):
    assert cli("explain", run, data_directory / "data", "--out", tmp_path / "local.csv")[0] == 0
    assert (
        cli("explain", run, data_directory / "data", "--out", tmp_path / "distributed.csv", "--scheduler", address)[0]
        == 0
    )
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "local.csv"), pd.read_csv(tmp_path / "distributed.csv"))
    with Client(address) as client:
        psutil.Process(next(iter(client.run(os.getpid).values()))).kill()
    assert (
        cli("check", run, data_directory / "data", "--scheduler", address)[:2]
        == cli("check", run, data_directory / "data")[:2]
    )


def test_local_cluster_runs_check(data_directory, run, cli):
    status, stdout, _ = cli("check", run, data_directory / "data", "--scheduler", "local")
    assert status == 0
    assert "On 8,900 rows (100 unusable rows left out)" in stdout
