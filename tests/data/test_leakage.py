"""Detection of target leakage."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_iris, load_wine

import whywhere as ww
from tests.support.tables import make_normal_frame, sigmoid
from whywhere.data.leakage import find_leaks

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize(
    ("formula", "kind"),
    [
        (lambda rows: rows["a"] + rows["b"], "regression"),
        (lambda rows: (rows["a"] * rows["b"]).round(), "regression"),
        (lambda rows: (rows["a"] / rows["b"] ** 2).mask(rows.index % 40 == 0, 1), "regression"),
        (lambda rows: (rows["a"] > rows["b"]) * 1, "binary"),
    ],
)
def test_find_leaks_detects_formula(rng, formula, kind):
    table = make_normal_frame(800, 30).assign(a=rng.gamma(9, 5, 800), b=rng.gamma(9, 5, 800))
    y = formula(table).to_numpy()
    table["a"] = table["a"].mask(table.index % 11 == 0)
    assert {leak.feature for leak in find_leaks(table, y, kind)} == {"a", "b"}


def test_overview_reports_date_difference_after_single_column_leak(rng):
    start, days = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(900, size=500), "D"), rng.poisson(20, 500)
    table = make_normal_frame(500).assign(start=start, end=start + pd.to_timedelta(days, "D"), weeks=days / 7, y=days)
    overview = ww.Study(table, "y").overview
    assert [leak.feature for leak in overview.leaks] == ["weeks", "start", "end"]
    assert overview.cautions[0].level == "blocking"


def test_find_leaks_detects_indicator_of_one_class(rng):
    y = rng.integers(4, size=600)
    table = make_normal_frame(600).assign(refund=np.where(y == 2, rng.normal(size=600), np.nan), lost=y == 0, low=y < 2)
    assert {leak.feature for leak in find_leaks(table, y, "multiclass")} == {"refund", "lost"}


def test_find_leaks_ignores_strong_legitimate_relations(rng):
    table = make_normal_frame(2_000)
    signal = (table["x0"] + table["x1"]).to_numpy()
    assert not find_leaks(table, signal + rng.normal(0, 0.1, 2_000), "regression")
    assert not find_leaks(table, (rng.random(2_000) < sigmoid(8 * signal)) * 1, "binary")
    assert not find_leaks(
        table.assign(day=range(2_000)), signal + np.arange(2_000) / 99, "regression", time_columns=["day"]
    )
    features, species = load_iris(return_X_y=True, as_frame=True)
    assert not find_leaks(features.iloc[:100, :2], species[:100].to_numpy(), "binary")  # apart, with a gap


@pytest.mark.parametrize("fraction", [0.05, 0.5])
def test_find_leaks_detects_thresholded_target_after_rounding(rng, fraction):
    y = rng.normal(3_300, 500, 2_000)
    low = y < np.quantile(y, fraction)
    table = pd.DataFrame({"band": np.where(low, "low", "normal"), "care": np.where(low, y % 7, np.nan)})
    table["honest"] = y + rng.normal(0, 200, 2_000) < np.quantile(y, fraction)
    assert {leak.feature for leak in find_leaks(table, y.round(), "regression")} == {"band", "care"}


def test_overview_reports_leak_of_total_but_not_exposure(rng):
    years = rng.uniform(0.2, 3, 900)
    claims = rng.poisson(years)
    table = make_normal_frame(900).assign(years=years, claimed=claims > 0, fee=40 * claims, y=claims)
    leaks = ww.Study(table, "y", exposure="years", task="regression").overview.leaks
    assert {leak.feature for leak in leaks} == {"claimed", "fee"}


@pytest.mark.parametrize(("rows", "rate"), [(400, 0.4), (50_000, 0.01)])
def test_find_leaks_detects_classification_leaks(rng, rows, rate):
    y = np.sort(rng.random(rows) < rate).astype(int)
    leaks = {
        "copy": y,
        "recoded": pd.Categorical(np.where(y, "closed", "open")),
        "flipped": y ^ (np.arange(rows) % 50 == 0),
        "noisy": y + rng.normal(size=rows) / 6,
        "reason": pd.Categorical((rng.integers(5, size=rows) + 5 * y).astype(str)),
        "left_on": pd.Series(pd.date_range("2020", periods=rows, freq="h")).where(y == 1),
    }
    legitimate = {
        "strong": 2.5 * y + rng.normal(size=rows),
        "sex": y ^ (rng.random(rows) < 0.2),
        "counter": np.arange(rows),
        "pairs": pd.Categorical((np.arange(rows) // 2).astype(str)),
        "empty": np.nan,
    }
    actual = {leak.feature: leak for leak in find_leaks(pd.DataFrame(leaks | legitimate), y, "binary")}
    assert set(actual) == set(leaks)
    assert actual["copy"].score == 1
    assert "missing" in actual["left_on"].description


@pytest.mark.parametrize("rows", [60, 9000])
def test_find_leaks_detects_regression_leaks(rng, rows):
    y = rng.lognormal(size=rows)
    leaks = {
        "log": -np.log(y),
        "noisy": y * rng.normal(1, 0.03, rows),
        "gaps": np.where(np.arange(rows) % 4, y, np.nan),
        "band": pd.qcut(y, 4, labels=list("abcd")),
    }
    legitimate = {"strong": np.log(y) + rng.normal(size=rows) / 3, "name": np.arange(rows).astype(str), "same": 1}
    assert {leak.feature for leak in find_leaks(pd.DataFrame(leaks | legitimate), y, "regression")} == set(leaks)


@pytest.mark.parametrize("load", [load_iris, load_wine, load_breast_cancer])
def test_find_leaks_ignores_strong_features_of_public_tables(rng, load):
    features, y = load(return_X_y=True, as_frame=True)
    for _ in range(10):
        rows = rng.permutation(len(y))[: 2 * len(y) // 3]
        leaky_features = features.assign(grade=y * 7 % 5).iloc[rows]
        assert [leak.feature for leak in find_leaks(leaky_features, y.to_numpy()[rows], "multiclass")] == ["grade"]


def test_find_leaks_has_no_false_positive_on_rare_class(rng):
    frame = pd.DataFrame(rng.normal(size=(60, 300))).add_prefix("x")
    for positives in (1, 3, 6):
        assert find_leaks(frame, (np.arange(60) < positives).astype(int), "binary") == ()


@pytest.mark.parametrize(
    "classes",
    [
        lambda rows: np.digitize(rows["a"] + rows["b"], [75, 90, 105]),
        lambda rows: np.digitize(rows["a"] / rows["b"] ** 2, [0.015, 0.03]),
        lambda rows: (rows["a"] * rows["b"] > 2_000) * 1,
    ],
)
def test_find_leaks_detects_binned_formula(rng, classes):
    table = make_normal_frame(800, 10).assign(a=rng.gamma(9, 5, 800), b=rng.gamma(9, 5, 800))
    assert {leak.feature for leak in find_leaks(table, np.asarray(classes(table)), "multiclass")} == {"a", "b"}
    noisy_table = table.assign(a=table["a"] * rng.lognormal(0, 0.1, 800))
    assert not find_leaks(noisy_table, np.asarray(classes(table)), "multiclass")


def test_find_leaks_ignores_experimental_settings(rng):
    volts = np.tile([1, 2, 3, 4, 5], 80)
    current = 3 * volts + rng.normal(0, 0.2, 400)
    table = pd.DataFrame({"volts": volts, "band": np.digitize(current, [6, 9, 12])})
    assert [leak.feature for leak in find_leaks(table, current, "regression")] == ["band"]


def test_find_leaks_ignores_common_trend(rng):
    year = np.arange(300)
    exports, people = (np.exp(year / 30 + rng.normal(0, 0.15, 300)) for _ in range(2))
    exports *= np.where(year < 150, 1, 2)
    table = pd.DataFrame({"year": year, "people": people, "in_euros": exports * 0.9})
    table["first_recorded_later"] = np.where(year < 150, np.nan, rng.normal(size=300))
    assert len(find_leaks(table, exports, "regression")) == 4
    assert [leak.feature for leak in find_leaks(table, exports, "regression", time_columns=["year"])] == ["in_euros"]
