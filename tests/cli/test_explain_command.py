"""`whywhere explain`."""

import numpy as np
import pandas as pd
import pytest
import xgboost

import whywhere as ww
from tests.support.tables import (
    make_customers,
    make_normal_frame,
    save_run,
    write_csv,
)


def test_explain_reproduces_run_drivers_in_input_order(run, cli, tmp_path):
    table = make_customers().sample(frac=1, random_state=0).drop(columns=["left", "email"])
    new_path = write_csv(tmp_path / "new.csv", table[table.columns[::-1]], sep=";", decimal=",")
    assert cli("explain", run, new_path, "--out", tmp_path / "out.csv")[0] == 0
    explained, drivers = (
        pd.read_csv(path, dtype={"customer": str}, index_col=0) for path in (tmp_path / "out.csv", run / "drivers.csv")
    )
    assert list(explained.index) == list(table["customer"])
    pd.testing.assert_frame_equal(explained.loc[drivers.index, drivers.columns], drivers, atol=1e-5)
    line = explained.dropna(subset="pos_1").iloc[0]
    assert line["explanation"].startswith("The chance of left = yes is")
    assert f"raised most by {line['pos_1']} = " in line["explanation"]


def test_explain_counts_unseen_levels_and_scores_them_as_missing(run, cli, tmp_path):
    table = pd.concat([make_customers(1)] * 3).assign(plan=["gold", None, "GOLD"], spend=45.0)
    status, stdout, _ = cli("explain", run, write_csv(tmp_path / "new.csv", table), "--out", tmp_path / "out.csv")
    assert status == 0
    assert "2 rows had a level of plan" in stdout
    assert pd.read_csv(tmp_path / "out.csv")["prediction"].nunique() == 1


def test_explain_overwrites_only_earlier_output_atomically(run, cli, tmp_path):
    new_path, out = write_csv(tmp_path / "new.csv", make_customers(50)), tmp_path / "out.csv"
    assert [cli("explain", run, new_path, "--out", path)[0] for path in (out, out, new_path)] == [0, 0, 2]
    expected = out.read_bytes()
    status, _, stderr = cli("explain", run, write_csv(new_path, make_customers(50).drop(columns="age")), "--out", out)
    assert status == 2
    assert "'age'" in stderr
    assert out.read_bytes() == expected


def test_explain_writes_single_row_without_garbage(run, cli, tmp_path):
    for _, row in make_customers(6).groupby(level=0):
        assert cli("explain", run, write_csv(tmp_path / "new.csv", row), "--out", tmp_path / "out.csv")[0] == 0
        _, line = (tmp_path / "out.csv").read_text(encoding="utf-8").splitlines()
        assert line.startswith(f'"{row["customer"].item()}",')
        assert line.isprintable()


def test_explain_keeps_constant_column_and_merges_missing_codes(cli, tmp_path):
    table = make_normal_frame(200).assign(constant=1.0)
    y = table["x0"] + (table["x1"] > 1)
    table.loc[:9, ["x0", "x1"]] = np.nan
    model = xgboost.XGBRegressor(n_estimators=3).fit(table.to_numpy(), y)
    study = ww.Study(table.fillna(-999).assign(y=y), "y", model=model, missing=-999)
    new_path = write_csv(tmp_path / "new.csv", table.fillna({"x0": -999, "x1": 77}))
    assert (
        cli("explain", save_run(study, tmp_path / "run"), new_path, "--missing", "77", "--out", tmp_path / "out.csv")[0]
        == 0
    )
    assert pd.read_csv(tmp_path / "out.csv")["prediction"].to_numpy() == pytest.approx(model.predict(table.to_numpy()))
