"""`explain`: flagged rows, reason codes, expected counts and edited outputs."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import whywhere as ww
from tests.support.tables import make_customers, save_run
from whywhere.errors import InputError

FORMAT_1_RUN = Path(__file__).parents[1] / "fixtures" / "format-1"


@pytest.fixture(scope="module")
def opened_run(tmp_path_factory):
    table = make_customers().assign(months=lambda rows: 12 * rows["age"])
    study = ww.Study(table, "left", id="customer", drop="email")
    return ww.open_run(save_run(study, tmp_path_factory.mktemp("explain") / "run")), table, study


def test_explain_reproduces_study_drivers_and_names_probability_class(opened_run):
    run, table, study = opened_run
    explained, expected = run.explain(table).loc[study.drivers.effects.index], study.drivers.to_frame()
    for column in ("prediction", "pos_1", "pos_1_effect", "neg_2", "neg_2_effect"):
        pd.testing.assert_series_equal(explained[column], expected[column], atol=1e-5)
    assert set(explained["probability_of"]) == {"yes"}
    assert set(explained["class"]) == {"yes", "no"}
    assert max(len(item["shares"]) for item in run.scoring["draws"]) <= 32
    assert not {"customer", "email", "left"} & {name for item in run.scoring["draws"] for name in item["values"]}


def test_explain_uses_single_neutral_value_of_format_1():
    run, table = ww.open_run(FORMAT_1_RUN), make_customers(40).dropna(subset="age")
    explained, scorer = run.explain(table, top=4), run.scorer(run.settings_for_new_rows({}))
    expected = scorer.score(table) - scorer.score(table.assign(age=run.scoring["neutral"]["age"]))
    ranks = [f"{side}_{rank}" for side in ("pos", "neg") for rank in range(1, 5)]
    actual = sum(explained[f"{rank}_effect"].where(explained[rank] == "age", 0) for rank in ranks)
    assert np.abs(expected).max() > 0.01
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_explain_maps_flagged_rows_to_distinct_reasons(opened_run):
    run, table, _ = opened_run
    reasons = {
        "AGE": ("Your age", "07"),
        "months": ("Your age", "07"),
        "plan": ("Account", "11"),
        "spend": ("Account", "11"),
    }
    all_rows, flagged = run.explain(table, top=4), run.explain(table, top=3, flagged=True, reasons=reasons)
    assert 0 < len(flagged) < len(table)
    assert flagged.index.equals(all_rows.index[all_rows["class"] == "yes"])
    reason_by_driver = {"age & months": "Your age", "plan": "Account", "spend": "Account", "region": "region"}
    for label, row in flagged.head(60).iterrows():
        expected = all_rows.loc[label, ["pos_1", "pos_2", "pos_3", "pos_4"]].dropna().map(reason_by_driver).unique()
        assert row[["reason_1", "reason_2", "reason_3"]].dropna().tolist() == list(expected)
        assert row["reason_1_code"] == {"Your age": "07", "Account": "11", "region": ""}[row["reason_1"]]
    assert run.explain(table.loc[all_rows["class"] == "no"], flagged=True, reasons=reasons).empty
    with pytest.raises(InputError, match="did you mean 'spend'"):
        run.explain(table, reasons={"spent": "Account"})


def test_explain_command_reads_reasons_file_and_backs_up_edited_output(opened_run, cli, tmp_path):
    run, table, _ = opened_run
    new, reasons, out = tmp_path / "new.csv", tmp_path / "book.csv", tmp_path / "out.csv"
    table.head(200).to_csv(new, index=False)
    reasons.write_text("Feature,Reason,Code\nage,=Your age,007\n", encoding="utf-8-sig")
    status, stdout, _ = cli("explain", run.folder, new, "--out", out, "--flagged", "--reasons", reasons)
    assert status == 0
    assert "no text for" in stdout
    assert '"\'=Your age","007"' in out.read_text()
    assert cli("explain", run.folder, new, "--out", out)[0] == 0
    assert not list(tmp_path.glob("out.edited-*"))
    pd.read_csv(out).assign(called="Monday")[["called", "customer"]].to_csv(out)
    edited = shutil.copyfile(out, tmp_path / "mine.csv").read_bytes()
    status, stdout, _ = cli("explain", run.folder, new, "--out", out)
    (backup,) = tmp_path.glob("out.edited-*.csv")
    assert status == 0
    assert backup.name in stdout
    assert backup.read_bytes() == edited != out.read_bytes()


def test_explain_command_warns_of_flagged_rows_without_reason(cli, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"debt": rng.uniform(0, 1, 600)})
    table["refused"] = rng.random(600) < 0.3 + 0.6 * table["debt"]
    model = LogisticRegression().fit(table[["debt"]], table["refused"])
    run = save_run(ww.Study(table, "refused", model=model, positive="True", threshold=0.1), tmp_path / "run")
    new, reasons = tmp_path / "new.csv", tmp_path / "book.csv"
    new.write_text("debt\n0.05\n0.1\n0.9\n")
    reasons.write_text("feature,reason\ndebt,Your debt\n")
    options = "--out", tmp_path / "out.csv", "--flagged", "--reasons", reasons, "--trust-pickle"
    assert "no one feature raises the score of 2 flagged rows" in cli("explain", run, new, *options)[1]


def test_explain_adds_range_and_expected_count_to_rate(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.uniform(18, 80, 900), "power": rng.normal(size=900)})
    table["years"] = rng.uniform(0.2, 3, 900)
    table["claims"] = rng.poisson(table["years"] * 60 / table["age"])
    run = ww.open_run(save_run(ww.Study(table, "claims", exposure="years"), tmp_path / "run"))
    new = table.assign(years=table["years"].mask(table.index == 0))
    explained = run.explain(new)
    np.testing.assert_allclose(explained["expected"], explained["prediction"] * new["years"])
    assert (table["claims"] / table["years"]).between(explained["low"], explained["high"]).mean() > 0.85
    assert "expected" not in run.explain(table.drop(columns="years"))
    with pytest.raises(InputError, match="two classes"):
        run.explain(table, flagged=True)


def test_explain_keeps_raw_scores_and_warns_of_other_units(tmp_path):
    table = ww.pima()
    features = table.drop(columns="outcome")
    model = make_pipeline(StandardScaler(), LinearSVC()).fit(features, table["outcome"])
    run = ww.open_run(save_run(ww.Study(table, "outcome", model=model), tmp_path / "run"))
    explained = run.explain(features, flagged=True, reasons={"glucose": "Blood sugar"})
    np.testing.assert_allclose(explained["prediction"], model.decision_function(features.loc[explained.index]))
    assert "probability_of" not in explained
    assert explained["reason_1"].mode()[0] == "Blood sugar"
    with pytest.warns(UserWarning, match="do not look like the model|may be in other units") as caught:
        run.explain(features.assign(glucose=features["glucose"] * 1000))
    assert len(caught) == 2


@pytest.mark.parametrize("missing", [-999, "-999", "age=-999"])
def test_explain_accepts_scalar_missing_option(opened_run, missing):
    run, table, _ = opened_run
    new = table.head(40).assign(age=[-999, 9] * 20)
    pd.testing.assert_frame_equal(run.explain(new, missing=missing), run.explain(new, missing=[missing]))
