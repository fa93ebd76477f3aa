import numpy as np
import pandas as pd
import pytest
from scipy import stats

import whywhere as ww
from tests.support.monitored_tables import make_rare_events, make_unlabelled_customers, open_prediction_run
from tests.support.tables import make_normal_frame, write_csv
from whywhere.drift.histograms import Histogram
from whywhere.drift.search import DriftSample
from whywhere.monitoring.data_quality import DataQualityBaseline, check_score_shift
from whywhere.scoring.tasks import Regression


def make_baseline(frame):
    histograms = [Histogram.from_column(column) for _, column in frame.items()]
    return DataQualityBaseline(histograms, dict.fromkeys(frame, 1.0), len(frame), {}, 0.5)


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("blank", {"spend": np.nan}),
        ("blank", {"spend": lambda frame: frame["spend"].where(frame.index % 4 > 0)}),
        ("constant", {"spend": 50.0}),
        ("units", {"spend": lambda frame: frame["spend"] * 2.2}),
        ("units", {"spend": lambda frame: frame["spend"] / 100}),
        ("units", {"spend": lambda frame: frame["spend"].where(frame.index % 4 > 0, -999)}),
        ("new levels", {"plan": lambda frame: "plan " + frame["plan"]}),
    ],
)
def test_check_fails_on_column_fault(kind, change, noise_run):
    check = ww.Check(noise_run, make_unlabelled_customers().assign(**change))
    assert [(fault.column, fault.kind, fault.is_blocking) for fault in check.feed.faults] == [(*change, kind, True)]
    assert not check.result.passed
    assert check.expected.declined_reason == "The feed must be mended first."


def test_check_passes_fault_in_unimportant_column(noise_run):
    result = noise_run.check(make_unlabelled_customers().assign(unused=np.nan))
    assert result.passed
    assert result.feed.faults[0].column == "unused"
    assert result.expected.estimates


def test_check_fails_on_constant_scores_with_one_positive(tmp_path):
    run = open_prediction_run(make_rare_events(2_000, 0), tmp_path)
    new = make_rare_events(100, 1).assign(y=[1, *[0] * 99])
    assert run.check(new).passed
    assert "UNTESTED Overall: ranking" in str(run.check(new))
    assert str(run.check(new.assign(p=0.02))).endswith("Failed. Every row has the same score.")


def test_check_fails_on_case_mismatch_for_user_model(pipeline_run):
    run, new = pipeline_run
    assert run.check(new).passed
    assert str(run.check(new.assign(grade=new["grade"].str.lower()))).endswith("The feed is broken: grade.")


def test_explain_warns_only_of_blocking_fault(noise_run, cli, tmp_path):
    table = make_unlabelled_customers(60)
    for spend, expects_warning in ((np.nan, True), (table["spend"], False)):
        path = write_csv(tmp_path / "new.csv", table.assign(spend=spend, unused=np.nan))
        status, stdout, _ = cli("explain", noise_run.folder, path, "--out", tmp_path / "out.csv")
        assert status == 0
        assert ("spend is blank in 100%" in stdout) == expects_warning
        assert "unused" not in stdout


@pytest.mark.parametrize(("alpha_factor", "fault_count"), [(1.01, 1), (0.99, 0)])
def test_missing_rate_threshold_matches_fisher_exact_with_bonferroni(alpha_factor, fault_count):
    reference, new = make_normal_frame(200, 2), make_normal_frame(50, 2, seed=1)
    reference.loc[:9, "x0"] = new.loc[:11, "x0"] = np.nan
    p_value = stats.fisher_exact([[12, 38], [10, 190]], alternative="greater").pvalue
    result = make_baseline(reference).check_columns(DriftSample(new), alpha=alpha_factor * p_value * 2 * 4)
    assert [fault.fraction for fault in result.faults] == pytest.approx([(0.24 - 0.05) / 0.95] * fault_count)


@pytest.mark.parametrize(("singleton_count", "fault_count"), [(0, 1), (200, 0)])
def test_new_levels_are_expected_at_good_turing_rate(singleton_count, fault_count):
    reference = pd.DataFrame({"town": [*map(str, range(singleton_count)), *["a", "b"] * 400]})
    new = pd.DataFrame({"town": [f"new {index}" for index in range(200)] + ["a", "b"] * 400})
    assert len(make_baseline(reference).check_columns(DriftSample(new), alpha=0.05).faults) == fault_count


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("alpha_factor", "caution_count"), [(1.01, 1), (0.99, 0)])
def test_score_shift_threshold_matches_two_sided_t_test(sign, alpha_factor, caution_count):
    frame = make_normal_frame(100, 1)
    scores = frame["x0"].to_numpy()
    t_statistic = (0.6 - 5 * 0.05 * scores.std()) / (np.sqrt(2) * stats.sem(scores))
    samples = DriftSample(frame, scores=scores), DriftSample(frame, scores=scores + sign * 0.6)
    alpha = alpha_factor * 2 * stats.t.sf(t_statistic, 99)
    assert len(check_score_shift(*samples, ww.Drift((), {}, 0.05), Regression("y"), alpha, 0.05)) == caution_count


def list_fault_kinds(reference, new):
    baseline = make_baseline(pd.DataFrame({"x": reference}))
    result = baseline.check_columns(DriftSample(pd.DataFrame({"x": new})), alpha=0.05)
    return [fault.kind for fault in result.faults]


@pytest.mark.parametrize(("missing_count", "expected"), [(420, []), (440, ["blank"])])
def test_missing_rate_must_triple_its_odds(missing_count, expected):
    """From 20%, tripled odds are 3/7, or 42.9%."""
    values = pd.Series(np.linspace(1, 2, 1_000)).sample(frac=1, random_state=0, ignore_index=True)
    assert list_fault_kinds(values.mask(values.index < 200), values.mask(values.index < missing_count)) == expected


@pytest.mark.parametrize(("unseen_count", "expected"), [(420, []), (440, ["new levels"])])
def test_unseen_rate_must_triple_good_turing_odds(unseen_count, expected):
    """The 200 singletons in 1,000 rows predict 20% of unseen levels, and tripled odds are 42.9%."""
    reference = [*map(str, range(200)), *["a", "b"] * 400]
    new = [*(f"new {index}" for index in range(unseen_count)), *np.resize(["a", "b"], 1_000 - unseen_count)]
    assert list_fault_kinds(reference, new) == expected


@pytest.mark.parametrize(("factor", "expected"), [(1.4, []), (1.7, ["units"]), (1 / 1.4, []), (1 / 1.7, ["units"])])
def test_unit_change_needs_a_factor_of_one_and_a_half(factor, expected):
    """The tails are wide, so that no rescaled value is an outlier."""
    values = np.concatenate([np.linspace(1, 9, 100), np.linspace(9, 11, 800), np.linspace(11, 100, 100)])
    assert list_fault_kinds(values, factor * values) == expected


@pytest.mark.parametrize(("other_count", "expected"), [(5, ["constant"]), (20, [])])
def test_column_is_constant_from_99_percent(other_count, expected):
    reference = np.resize(["a", "b"], 1_000)
    assert list_fault_kinds(reference, ["b"] * other_count + ["a"] * (1_000 - other_count)) == expected


@pytest.mark.parametrize(
    ("saved_mean", "factor", "expected"), [(10, 4, []), (10, 6, ["units"]), (10, 1 / 6, ["units"]), (-10, 6, [])]
)
def test_unit_change_without_counts_needs_five_times_a_positive_mean(saved_mean, factor, expected):
    """A run of format 1 saved each column's mean, and no histogram."""
    baseline = DataQualityBaseline([Histogram("x", "numeric")], {"x": 1.0}, 1_000, {"x": saved_mean}, 0.5)
    result = baseline.check_columns(DriftSample(pd.DataFrame({"x": factor * np.linspace(5, 15, 200)})), alpha=0.05)
    assert [fault.kind for fault in result.faults] == expected
