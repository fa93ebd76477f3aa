import numpy as np
import pandas as pd
import pytest

import whywhere as ww
from tests.support.tables import is_random_segment, make_customers, make_normal_frame
from whywhere.drift.histograms import Histogram
from whywhere.drift.univariate import find_shifted_columns
from whywhere.slices import weak_slices


def make_features(row_count, seed):
    return make_customers(row_count, seed).drop(columns="left")


def subsample_rows(table, probabilities, seed=0):
    return table[np.random.default_rng(seed).random(len(table)) < probabilities]


def test_find_drift_reports_grown_group_but_not_its_complement():
    old, population = make_features(20_000, 1), make_features(50_000, 2)
    new = subsample_rows(population, np.where(is_random_segment(population), 1, 0.4))
    (group,) = drift = ww.find_drift(old, new)
    assert (group.mask(new) == is_random_segment(new)).all()
    assert group.rows == is_random_segment(new).sum()
    assert (group.before, group.share) == pytest.approx((is_random_segment(old).mean(), is_random_segment(new).mean()))
    assert set(drift.columns) == {"plan", "region"}
    assert set(drift.skipped) == {"customer", "email"}
    assert "1 group grew and 2 columns shifted." in drift._repr_html_()
    assert [line.get_xdata()[0] for line in drift.plot().lines] == [group.before, group.share]
    frame = drift.to_frame()
    assert list(frame["kind"]) == ["group", "column", "column"]
    assert list(frame.iloc[0, 1:5]) == [group.rule, group.rows, group.before, group.share]


def test_find_drift_reports_shrunk_group():
    old, new = make_features(4_000, 1), make_features(4_000, 2)
    (group,) = ww.find_drift(old, subsample_rows(new, np.where(is_random_segment(new), 0.2, 1)))
    assert (group.mask(old) == is_random_segment(old)).all()
    assert group.share < group.before


def test_find_drift_ranks_by_score_effect():
    old, new = make_normal_frame(4_000, seed=1), make_normal_frame(4_000, seed=2) + np.array([0.6, 0.2, 0, 0])
    assert list(ww.find_drift(old, new).columns) == ["x0", "x1"]
    columns = ww.find_drift(old, new, scores=(3 * old["x1"], 3 * new["x1"])).columns
    assert list(columns) == ["x1", "x0"]
    assert columns["x1"].effect == pytest.approx(3 * (new["x1"].mean() - old["x1"].mean()), abs=0.03)


def test_group_effect_equals_change_of_mean_score():
    old, new = (pd.DataFrame({"plan": np.where(np.arange(1_000) < count, "a", "b")}) for count in (100, 300))
    (group,) = ww.find_drift(old, new, scores=[2.0 * (frame["plan"] == "a") for frame in (old, new)])
    assert group.effect == pytest.approx(2 * (0.3 - 0.1))


def test_find_drift_divides_alpha_between_columns_and_searches(monkeypatch):
    searches = []
    search = weak_slices.search_binned_table

    def record_search(table, options):
        searches.append((options.alpha, search(table, options)))
        return searches[-1][1]

    monkeypatch.setattr(weak_slices, "search_binned_table", record_search)
    old, new = (pd.DataFrame({"plan": np.where(np.arange(1_000) < count, "a", "b")}) for count in (100, 200))
    drift = ww.find_drift(old, new, alpha=0.05)
    (shift,) = find_shifted_columns([Histogram.from_column(old["plan"])], new, None, None, 0.05)
    assert drift.columns["plan"].p_value / shift.p_value == pytest.approx(10)
    assert [alpha for alpha, _ in searches] == pytest.approx([0.04, 0.005])
    assert drift[0].p_value / searches[0][1][0].p_value == pytest.approx(1 / 0.8)


def test_find_drift_weights_undo_sampling_bias():
    old, population = make_features(3_000, 1).assign(w=1.0), make_features(9_000, 2)
    probabilities = np.where(is_random_segment(population), 1, 0.3)
    new = subsample_rows(population.assign(w=1 / probabilities), probabilities)
    assert ww.find_drift(old, new, ignore="w")
    assert not ww.find_drift(old, new, weights="w")


def test_find_drift_ignores_related_rows_times_and_counters():
    def make_visits(seed):
        shops = make_normal_frame(100, seed=seed).assign(shop=np.arange(100) + 100 * seed)
        days = pd.date_range(pd.Timestamp("2024-01-01") + pd.Timedelta(days=100 * seed), periods=2_000, freq="h")
        return shops.loc[np.arange(2_000) // 20].assign(row=np.arange(2_000) + 2_000 * seed, day=days)

    assert ww.find_drift(make_visits(1), make_visits(2), ignore="shop")
    drift = ww.find_drift(make_visits(1), make_visits(2), group="shop")
    assert not drift
    assert set(drift.skipped) == {"row", "day"}


def test_find_drift_aligns_float32_text_and_empty_columns():
    old = make_normal_frame(2_000).round(1)
    assert not ww.find_drift(old.astype("float32"), old.assign(x1=old["x1"].astype(str)))
    assert ww.find_drift(old, old.assign(x2=None)).columns["x2"].rule == "x2 is missing"


@pytest.mark.parametrize(
    ("new", "options", "message"),
    [
        (make_normal_frame(0), {}, "no rows"),
        (make_normal_frame(50).add_prefix("other"), {}, "share no column"),
        (make_normal_frame(50), {"weights": "x0"}, "above zero"),
        (make_normal_frame(50), {"scores": np.ones(50)}, "one array for each table"),
        (make_normal_frame(50), {"max_rows": 0}, "max_rows .* got 0"),
    ],
)
def test_find_drift_rejects_invalid_input(new, options, message):
    with pytest.raises(ww.InputError, match=message):
        ww.find_drift(make_normal_frame(50), new, **options)
