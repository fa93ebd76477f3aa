"""One-hot blocks as single drivers."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import whywhere as ww
from tests.support.driver_models import make_mixed_table
from whywhere.directions.curve_selection import select_curves
from whywhere.drivers.attribution import attribute
from whywhere.drivers.one_hot import find_one_hot

attribute_to_mean = partial(attribute, neutral="mean")


def test_one_hot_columns_are_neutralised_jointly():
    colour = pd.Series(["dark_red"] * 5 + ["dark_blue"] * 3 + ["green"] * 2)
    size = pd.Series(["a"] * 6 + ["b"] * 2 + ["c"] * 2)
    frame = pd.get_dummies(colour, prefix="main_colour").join(pd.get_dummies(size, prefix="size", drop_first=True) * 1)
    frame = frame.assign(has_car=[1] * 5 + [0] * 5, has_pet=[1, 0] * 5, size_cm=np.arange(10.0))
    weights = np.array([1, 10, 100, 2, 3, 0, 0, 0])

    def predict_score(rows):
        assert (rows.filter(like="colour").sum(axis=1) == 1).all()
        return rows.to_numpy(dtype=float) @ weights

    drivers = attribute_to_mean(predict_score, frame, reference=frame)
    assert sorted(map(len, drivers.one_hot.values())) == [2, 3]
    expected = np.zeros((10, 8))
    expected[5:8, 0], expected[8:, 2], expected[6:8, 3], expected[8:, 4] = -9, 90, 2, 3
    np.testing.assert_array_equal(drivers.effects, expected)
    repeated_drivers = attribute_to_mean(predict_score, frame, neutral=drivers.neutral, one_hot=drivers.one_hot)
    pd.testing.assert_frame_equal(repeated_drivers.effects, drivers.effects)


def test_one_hot_effect_of_the_dropped_level_goes_to_the_neutral_column():
    frame = pd.DataFrame({"k_b": [0, 0, 0, 0, 1], "k_c": [0, 1, 1, 1, 0]})
    drivers = attribute_to_mean(lambda rows: rows.k_b + 5 * rows.k_c, frame, reference=frame)
    assert drivers.effects.iloc[[0, 4]].to_numpy().tolist() == [[0, -5], [-4, 0]]
    assert find_one_hot(frame.assign(k_b=[0, 1, 0, 0, 1])) == {}


def test_one_hot_block_is_ranked_as_one_driver_with_its_level():
    colour = pd.Series(["red"] * 5 + ["blue"] * 3 + ["green"] * 2)
    frame = pd.get_dummies(colour, prefix="main_colour", drop_first=True).assign(size=np.linspace(0, 1, 10))
    drivers = ww.attribute(lambda rows: rows.to_numpy(dtype=float) @ [10, 4, 1], frame, reference=frame)
    assert drivers.effects.columns.equals(frame.columns)
    assert drivers.importance.to_dict() == pytest.approx({"main_colour": 2.4, "size": 25 / 90})
    table = drivers.to_frame(1)
    assert table.loc[9, ["pos_1", "pos_1_value", "pos_1_effect"]].tolist() == ["main_colour", "green", 6]
    assert table.loc[5, ["neg_1", "neg_1_value", "neg_1_effect"]].tolist() == ["main_colour", "(other)", -4]


@pytest.mark.parametrize("dtype", [bool, int])
def test_one_hot_block_is_detected_in_a_study_for_bool_and_int(dtype):
    frame, signal = make_mixed_table(row_count=600)
    dummies = pd.get_dummies(frame[["a", "few"]], dtype=dtype).assign(y=signal)
    study = ww.Study(dummies, "y")
    assert sorted(study.drivers.importance.index) == ["a", "few"]
    reasons = study.drivers.to_frame(1).query("pos_1 == 'few'")
    assert len(reasons)
    assert reasons["pos_1_value"].tolist() == frame.few[reasons.index].fillna("(other)").tolist()
    assert "disagrees" not in study.directions.table["verdict"].tolist()
    assert sorted(curve.name for curve in select_curves(study.directions.by_feature, study.directions.curves)) == [
        "a",
        "few",
    ]
