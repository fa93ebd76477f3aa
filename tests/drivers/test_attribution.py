"""The arguments and input types of `attribute`."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import whywhere as ww
from tests.support.models import (
    CATEGORICAL_MODEL_FACTORIES,
    convert_to_typed_table,
    make_numeric_table,
    make_raw_table,
    make_xgboost,
)
from tests.support.reference import load_reference_split
from whywhere.drivers import model_agnostic
from whywhere.drivers.attribution import attribute
from whywhere.errors import InputError

attribute_to_mean = partial(attribute, neutral="mean")


def test_attribute_explains_the_requested_or_top_class():
    frame, y = make_numeric_table()
    labels = np.array(["low", "mid", "top"])[y + (frame.c > 0.5)]
    model = LogisticRegression().fit(frame, labels)
    differences = model.predict_proba(frame) - model.predict_proba(frame.assign(a=frame.a.mean()))
    top_class = attribute_to_mean(model, frame, reference=frame)
    assert top_class.explained.tolist() == model.predict(frame).tolist()
    np.testing.assert_allclose(
        top_class.effects.a, differences[np.arange(len(y)), model.predict_proba(frame).argmax(axis=1)]
    )
    np.testing.assert_allclose(
        attribute_to_mean(model, frame, reference=frame, for_class="Mid").effects.a, differences[:, 1]
    )
    np.testing.assert_allclose(
        attribute_to_mean(model.predict_proba, frame, reference=frame).effects, top_class.effects
    )

    binary_model = LogisticRegression().fit(frame, y)
    second, first = (attribute_to_mean(binary_model, frame, reference=frame, for_class=label) for label in (None, "0"))
    assert second.explained is None
    np.testing.assert_allclose(second.predictions, binary_model.predict_proba(frame)[:, 1])
    np.testing.assert_allclose(first.effects, -second.effects, atol=1e-12)


def test_attribute_neutralises_a_group_jointly():
    frame, _ = make_numeric_table()
    drivers = attribute_to_mean(
        lambda rows: rows.a * rows.c + rows.b, frame, reference=frame, groups={"both": ["c", "a"]}
    )
    assert list(drivers.effects) == ["both", "b"]
    np.testing.assert_allclose(drivers.effects["both"], frame.a * frame.c - frame.a.mean() * frame.c.mean())
    index = drivers.effects["both"].idxmax()
    assert drivers.to_frame().at[index, "pos_1_value"] == f"{frame.c[index]}, {frame.a[index]}"


def test_attribute_accepts_arrays_single_rows_repeated_names_and_no_rows():
    frame, y = make_numeric_table()
    model = make_xgboost().fit(frame, y)
    expected = attribute_to_mean(model, frame, reference=frame).effects
    pd.testing.assert_frame_equal(
        attribute_to_mean(model, frame.to_numpy(), reference=frame.to_numpy()).effects, expected
    )
    pd.testing.assert_frame_equal(attribute_to_mean(model, frame.iloc[3], reference=frame).effects, expected.iloc[[3]])
    unnamed_model, repeated = make_xgboost().fit(frame.to_numpy(), y), frame.set_axis(["x", "x", 0], axis=1)
    for scorer in (unnamed_model, lambda rows: unnamed_model.predict_proba(np.c_[rows["x"], rows[0]])):
        np.testing.assert_allclose(attribute_to_mean(scorer, repeated, reference=repeated).effects, expected, atol=1e-7)
    np.testing.assert_allclose(attribute_to_mean(unnamed_model, frame, reference=frame.to_numpy()).effects, expected)
    assert attribute_to_mean(model, frame[:0], reference=frame).to_frame().shape == (0, 13)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference": None}, "reference="),
        ({"reference": make_numeric_table()[0][["a"]]}, "reference.*lacks: 'b', 'c'"),
        ({"reference": make_numeric_table()[0][:0]}, "no rows"),
        ({"neutral": "mode"}, "'mean', 'median'"),
        ({"weights": [1, 2]}, "weights must give"),
        ({"groups": "all"}, "list of columns"),
        ({"neutral": {"d": 1}}, "given for 'd'"),
        ({"neutral": {"a": "high"}}, "does not suit column 'a'"),
        ({"groups": {"g": ["a", "z"]}}, "names 'z'"),
        ({"groups": {"g": ["a"], "h": ["a"]}}, "twice"),
        ({"groups": {"c": ["a", "b"]}}, "rename the group"),
        ({"groups": {"g": "a"}}, "list of columns"),
        ({"for_class": 5}, "its classes are '0', '1'"),
        ({"method": "fast"}, "'auto'"),
    ],
)
def test_attribute_rejects_invalid_options(options, message):
    frame, y = make_numeric_table()
    with pytest.raises(InputError, match=message):
        attribute_to_mean(LogisticRegression().fit(frame, y), frame, **{"reference": frame, **options})


@pytest.mark.parametrize("kind", ["xgboost", "lightgbm", "histogram", "one-hot"])
def test_attribute_matches_brute_force_on_raw_and_typed_frames(kind, monkeypatch):
    monkeypatch.setattr(model_agnostic, "MAX_BATCH_CELLS", 600)
    frame, y = make_raw_table()
    model = CATEGORICAL_MODEL_FACTORIES[kind]().fit(frame, y)
    typed = convert_to_typed_table(frame).astype({"zone": int})  # a mean of these codes would be no level at all
    results = [attribute_to_mean(model, version, reference=version) for version in (frame, typed)]
    for name, column in frame.items():
        neutral = column.mean() if name == "pay rate" else column.mode()[0]
        perturbed = frame.assign(**{name: pd.Series(neutral, index=frame.index, dtype=column.dtype)})
        expected = (model.predict_proba(frame) - model.predict_proba(perturbed))[:, 1]
        for drivers in results:
            np.testing.assert_allclose(drivers.effects[name], expected, atol=1e-6)


def test_attribute_average_reports_the_modal_level_and_avoids_an_unobserved_mean():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"plan": rng.choice(["monthly", "yearly"], 400, p=[0.6, 0.4])})
    frame["gain"] = np.where(rng.random(400) < 0.9, 0, 10_000 * rng.uniform(1, 2, 400))

    def predict_score(rows):
        return expit(2 * (rows.plan == "monthly") + 3 * (rows.gain >= 5000) - 3 * rows.gain.between(1, 5000))

    rows = frame[(frame.plan == "monthly") & (frame.gain == 0)]
    single_value, averaged = (
        ww.attribute(predict_score, rows, reference=frame, neutral=strategy).top(1) for strategy in ("mean", "average")
    )
    assert set(single_value["pos_1"]) == {"gain"}
    assert set(map(tuple, averaged.to_numpy())) == {("plan", "gain")}


@pytest.mark.parametrize("neutral", [None, "average"])
def test_attribute_ranks_glucose_first_on_the_reference_split(neutral):
    train, test = load_reference_split()
    drivers = ww.Study(train, "outcome", test=test, recipe="reference", neutral=neutral).drivers
    assert drivers.averaged == bool(neutral)
    assert (drivers.to_frame().nlargest(6, "prediction")["pos_1"] == "glucose").sum() >= 5
