"""The closed form for linear models."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import whywhere as ww
from tests.support.models import make_numeric_table
from whywhere.drivers import model_agnostic
from whywhere.drivers.attribution import attribute

attribute_to_mean = partial(attribute, neutral="mean")


def test_linear_effects_equal_centred_values_times_coefficients(monkeypatch):
    monkeypatch.setattr(model_agnostic, "MAX_BATCH_CELLS", 200)
    frame, y = make_numeric_table()
    model = LinearRegression().fit(frame, y)
    rows = frame.iloc[:150, ::-1].assign(note="x").set_axis([7] * 150)
    before = rows.copy()
    drivers = attribute_to_mean(model, rows, reference=frame)
    np.testing.assert_allclose(drivers.effects[["a", "b", "c"]], (frame - frame.mean())[:150] * model.coef_, atol=1e-12)
    assert drivers.effects.index.equals(rows.index)
    assert drivers.effects.columns.equals(rows.columns)
    assert (drivers.effects["note"] == 0).all()
    assert drivers.neutral_score == pytest.approx(y.mean())
    assert drivers.importance.index[0] == "a"
    assert drivers.importance["a"] == pytest.approx(drivers.effects.a.abs().mean())
    pd.testing.assert_frame_equal(rows, before)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(drivers)).to_frame(), drivers.to_frame())


@pytest.mark.parametrize("class_count", [2, 3])
def test_linear_float32_batch_matches_float64_batch(class_count):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(60_000, 20))).add_prefix("x").assign(x0=0.1)
    model = LogisticRegression().fit(rows.head(500), pd.qcut(rows.x1 + rows.x2, class_count, labels=False).head(500))
    large, small = (ww.attribute(model, table, reference=rows) for table in (rows, rows.head(500)))
    assert (large.effects.x1.dtype, small.effects.x1.dtype) == (np.float32, np.float64)
    assert not large.effects.x0.any()
    np.testing.assert_allclose(large.effects.head(500), small.effects, atol=1e-6)
