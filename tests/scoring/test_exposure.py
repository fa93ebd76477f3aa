import duckdb
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import PoissonRegressor

import whywhere as ww
from tests.support.tables import save_run


def make_priced_policies(seed, bias_factor=1.0, row_count=40_000, min_years=0.6):
    """Return policies whose `pred` is each policy's expected claims, times `bias_factor`."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"risk": rng.normal(size=row_count), "years": rng.uniform(min_years, 1, row_count)})
    table["region"] = rng.choice(list("ABCD"), row_count)
    expected = 0.15 * np.exp(0.5 * table["risk"]) * table["years"]
    return table.assign(claims=rng.poisson(expected), pred=bias_factor * expected)


def make_study(table):
    return ww.Study(table, "claims", exposure="years", prediction="pred", held_out=True)


@pytest.mark.parametrize(("bias_factor", "as_rates"), [(1.25, False), (0.8, True)])
def test_select_rates_does_not_hide_bias(bias_factor, as_rates):
    table = make_priced_policies(0, bias_factor)
    study = make_study(table.assign(pred=table["pred"] / table["years"]) if as_rates else table)
    ratio = study.performance.metrics["actual_to_expected"]
    assert ratio == pytest.approx(table["claims"].sum() / table["pred"].sum())
    assert "off across the whole table" in str(study.findings)


def test_repair_sql_accepts_predicted_totals(tmp_path):
    scored = make_priced_policies(0, 1.5)
    study = make_study(scored)
    repaired = duckdb.sql((save_run(study, tmp_path) / "repair.sql").read_text()).df()["repaired"]
    expected = study.repair.predict(scored, scored["pred"] / scored["years"], rules_only=True)
    np.testing.assert_allclose(repaired, expected)


def test_check_detects_underpricing_with_and_without_labels(tmp_path):
    run = ww.open_run(save_run(make_study(make_priced_policies(0)), tmp_path))
    assert run.check(make_priced_policies(1)).passed
    assert run.check(make_priced_policies(1).drop(columns="claims")).passed
    result = run.check(make_priced_policies(1, 0.75))
    assert [test.measure for test in result.revisited if test.status != "same"] == ["gap"]
    assert not result.passed
    assert "scores have moved" in repr(run.check(make_priced_policies(1, 0.5).drop(columns="claims")))


def test_paired_check_rejects_underpriced_challenger(tmp_path):
    table = make_priced_policies(0).drop(columns=["pred", "region"])
    rates = table["claims"] / table["years"]
    champion, low = (PoissonRegressor(alpha=0).fit(table[["risk"]], rates * k, table["years"]) for k in (1, 0.75))
    run = ww.open_run(save_run(ww.Study(table, "claims", exposure="years", model=champion, held_out=True), tmp_path))
    result = run.check(make_priced_policies(1), model=low)
    assert result.measured.is_paired
    assert not result.passed
    assert run.check(make_priced_policies(1), model=champion).passed


def test_diagnosis_reports_underpriced_slice_as_biased():
    table = make_priced_policies(0)
    table["claims"] += np.random.default_rng(1).poisson(0.6 * table["pred"] * (table["risk"] > 0.8))
    assert make_study(table).slices.cases[0].diagnosis.cause == "biased"
    assert not any(case.is_fault for seed in range(3) for case in make_study(make_priced_policies(seed)).slices.cases)


def test_ranges_cover_long_and_short_exposures():
    ranges, new = make_study(make_priced_policies(0, min_years=0.02)).ranges, make_priced_policies(1, min_years=0.02)
    _, high = ranges.predict(new, (new["pred"] / new["years"]).to_numpy(), new["years"].to_numpy())
    is_covered = new["claims"] / new["years"] <= high
    assert is_covered.groupby(pd.qcut(new["years"], 4), observed=True).mean().min() > 0.88
