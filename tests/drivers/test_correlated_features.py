"""Groups of correlated columns."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LinearRegression

import whywhere as ww
from whywhere.directions.curve_selection import select_curves
from whywhere.directions.notes import CORRELATED_SIGN
from whywhere.drivers.correlated_features import _compute_associations, find_correlated_groups
from whywhere.drivers.explainer import Explainer


def make_correlated_table(row_count=900):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"tenure": rng.uniform(1, 72, row_count), "noise": rng.normal(size=row_count)})
    frame["total"] = frame.tenure * rng.uniform(40, 70, row_count)
    frame["years"] = rng.integers(0, 5, row_count)
    frame["school"] = frame.years.map(dict(enumerate("caebd")))
    frame["loose"] = frame.noise + rng.normal(size=row_count)
    frame["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 300, row_count), "D")
    return frame.assign(y=frame.total / 60 - 2 * frame.tenure + 3 * frame.years + rng.normal(size=row_count))


def test_correlated_columns_form_one_driver_and_keep_their_directions():
    frame = make_correlated_table()
    study = ww.Study(frame, "y")
    assert study.drivers.groups == {"tenure & total": ("tenure", "total"), "years & school": ("years", "school")}
    assert study.drivers.importance.index[0] == "tenure & total"
    by_feature = study.directions.by_feature.set_index("feature")
    assert by_feature.loc["tenure", ["direction", "verdict"]].tolist() == ["down", "agrees"]
    assert by_feature.loc["total", ["direction", "verdict", "note"]].tolist() == [
        "down",
        "inconclusive",
        CORRELATED_SIGN,
    ]
    assert {curve.name for curve in select_curves(study.directions.by_feature, study.directions.curves)} >= {
        "tenure",
        "total",
        "years",
        "school",
    }

    saved = json.loads(json.dumps(study.explainer.to_json(frame.columns), allow_nan=False))
    repeated_drivers = Explainer.from_json(study.explainer.scorer, saved, {"day": "date"}).drivers(study.drivers.values)
    pd.testing.assert_frame_equal(repeated_drivers.to_frame(3), study.drivers.to_frame(3))
    assert study.drivers.to_frame(3).filter(like="effect").abs().min(axis=None) > 0.009 * frame.y.std()

    model = LinearRegression().fit(frame[["tenure", "total", "noise"]], frame.y)
    for options, expected in [({}, 1), ({"together": "none"}, 0), ({"neutral": "mean"}, 0)]:
        assert len(ww.Study(frame, "y", model=model, **options).drivers.groups) == expected
    assert not ww.attribute(model, frame, reference=frame).groups
    assert list(ww.attribute(model, frame, reference=frame, groups="auto").groups) == ["tenure & total"]


def test_correlated_columns_with_reversed_signs_disagree_with_the_glm():
    frame = make_correlated_table()[["tenure", "total", "noise", "y"]]
    by_feature = ww.Study(frame, "y", model=lambda rows: rows.tenure - rows.total / 60).directions.by_feature
    assert "disagrees" in by_feature["verdict"].tolist()


def test_associations_match_spearman_correlation_ratio_and_cramers_v():
    rng = np.random.default_rng(0)
    row_count = 200
    x, y, u, v = rng.normal(size=row_count) + 0.5 * rng.normal(size=(4, row_count))
    frame = pd.DataFrame({"x": x, "y": y, "u": pd.qcut(u, 3, list("abc")), "v": pd.qcut(v, 4, list("defg"))})

    def compute_lower_bound(squared_sum, first_df, second_df):
        null_mean = first_df * second_df / (row_count - 1)
        association = np.sqrt((squared_sum - null_mean) / (min(first_df, second_df) - null_mean))
        return np.tanh(np.arctanh(association) - 2 / np.sqrt(row_count - 3))

    kruskal_h = stats.kruskal(*(x[frame.u == level] for level in "abc")).statistic
    chi_squared = stats.chi2_contingency(pd.crosstab(frame.u, frame.v)).statistic
    associations = _compute_associations(frame, [])
    assert associations[0, 1] == pytest.approx(
        compute_lower_bound(stats.spearmanr(x, y).statistic ** 2, 1, 1), abs=1e-5
    )
    assert associations[0, 2] == pytest.approx(compute_lower_bound(kruskal_h / (row_count - 1), 1, 2), abs=1e-5)
    assert associations[2, 3] == pytest.approx(compute_lower_bound(chi_squared / row_count, 2, 3), abs=1e-5)


def test_find_correlated_groups_abbreviates_long_names_and_never_takes_every_column():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 1)) + 0.1 * rng.normal(size=(300, 5)), columns=list("abcde"))
    assert all(len(group) < 5 for group in find_correlated_groups(frame, list(frame), []).values())
    frame["noise"] = rng.normal(size=300)
    assert find_correlated_groups(frame, list(frame), []) == {"a & b & 3 related": tuple("abcde")}
