"""Single neutral values, and their dtypes."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import whywhere as ww
from tests.support.models import make_numeric_table, make_xgboost
from whywhere.drivers.attribution import attribute
from whywhere.drivers.neutral import compute_neutral_value

attribute_to_mean = partial(attribute, neutral="mean")


def test_neutral_values_by_column_kind_and_strategy():
    frame = pd.DataFrame(
        {
            "infinite": [1, 2, np.inf, 9],
            "half": [np.nan, np.nan, 1, 3],
            "mostly": [np.nan, np.nan, np.nan, 3],
            "tie": ["b", "a", "b", "a"],
            "flag": [True, True, False, True],
            "day": pd.to_datetime(["2020-01-01", "2020-01-02", "2020-01-06", None]),
        }
    )

    def get_neutral_values(neutral):
        return dict(attribute(lambda rows: np.zeros(len(rows)), frame, reference=frame, neutral=neutral).neutral)

    values = get_neutral_values("mean")
    assert np.isnan(values.pop("mostly"))
    assert values == {"infinite": 4, "half": 2, "tie": "a", "flag": True, "day": pd.Timestamp("2020-01-03")}
    assert get_neutral_values("median")["infinite"] == 2
    assert get_neutral_values({"infinite": -1})["infinite"] == -1
    assert compute_neutral_value(frame["infinite"], "mean", missing_value=9) == 1.5


def test_neutral_values_preserve_dtypes_where_possible():
    frame = pd.DataFrame(
        {
            "int": [1, 2, 2],
            "integer_mean": [1, 2, 3],
            "nullable": pd.array([1, None, 2], dtype="Int64"),
            "arrow": pd.array([1, None, 2], dtype="int64[pyarrow]"),
            "single": np.float32([1, 2, 4]),
            "text": ["a", "b", "b"],
            "object": pd.Series(["a", "b", "b"], dtype=object),
            "empty": pd.Series([None, None, "b"], dtype="str"),
            "level": pd.Categorical(["x", "y", "y"], ordered=True),
            "flag": [True, False, False],
            "maybe": pd.array([True, None, None], dtype="boolean"),
            "day": pd.to_datetime(["2020-01-01", "2020-01-02", "2020-01-06"]).tz_localize("Asia/Tokyo"),
        }
    )
    changed = set()

    def predict_score(rows):
        changed.update(rows.columns[rows.dtypes != frame.dtypes])
        rows["int"] = rows["int"] * 1  # a function may write to what it is given
        return rows["int"] + rows.nullable.fillna(0) + (rows.text == "a") + rows.day.dt.day + rows["empty"].isna()

    drivers = attribute_to_mean(predict_score, frame, reference=frame)
    assert changed == {"int", "nullable", "arrow"}
    first = drivers.effects.iloc[0]
    assert first[first != 0].to_dict() == pytest.approx({"int": -2 / 3, "nullable": -0.5, "text": 1, "day": -2})
    assert drivers.to_frame().iloc[0][["pos_1_value", "neg_1_value"]].tolist() == ["a", frame.day[0]]


def test_neutral_mean_excludes_the_missing_value_sentinel():
    frame, y = make_numeric_table()
    with_sentinel = frame.assign(a=frame.a.where(frame.c < 1, -999))
    drivers = attribute_to_mean(
        make_xgboost(missing=-999).fit(with_sentinel, y), with_sentinel, reference=with_sentinel
    )
    assert drivers.neutral["a"] == pytest.approx(frame.a[frame.c < 1].mean())


def test_neutral_values_have_only_known_codes_and_no_rejected_missing_values():
    frame = pd.DataFrame({"code": [10, 20, 20, 70], "x": [1.0, 2, 6, np.nan]})

    def predict_score(rows):
        return [{10: 0, 20: 4, 70: 8}[code] + int(x) for code, x in zip(rows.code, rows.x, strict=True)]

    assert ww.attribute(predict_score, frame.head(1), reference=frame).effects.iloc[0].tolist() == pytest.approx(
        [-4, -2]
    )


@pytest.mark.parametrize("statistic", ["mean", "median"])
@pytest.mark.parametrize("weights", [[1, 2, 2, 1], [4, 1, 1, 1]])
def test_weighted_neutral_value_equals_that_of_repeated_rows(statistic, weights):
    column = pd.Series([7.0, 1.0, 4.0, 2.0])
    expected = getattr(np, statistic)(np.repeat(column, weights))
    assert compute_neutral_value(column, statistic, weights=np.array(weights, float)) == pytest.approx(expected)
