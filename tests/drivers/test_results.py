"""The ranking of top drivers."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

from tests.support.models import (
    make_numeric_table,
)
from whywhere.drivers import results
from whywhere.drivers.attribution import attribute

attribute_to_mean = partial(attribute, neutral="mean")


@pytest.mark.parametrize("seed", range(4))
def test_top_drivers_match_a_sort_within_each_sign(seed, monkeypatch):
    monkeypatch.setattr(results, "MAX_CHUNK_CELLS", 64)
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(60, 2 + seed)) * (rng.random((60, 2 + seed)) < 0.6)).add_prefix("x")
    drivers = attribute_to_mean(lambda rows: rows.sum(axis=1), frame, neutral=dict.fromkeys(frame, 0))
    table = drivers.to_frame(3)
    pd.testing.assert_frame_equal(drivers.top(3), table[["pos_1", "pos_2", "pos_3", "neg_1", "neg_2", "neg_3"]])
    for index, row in frame.iterrows():
        for sign, ranked in (("pos", row[row > 0].sort_values(ascending=False)), ("neg", row[row < 0].sort_values())):
            for rank in range(3):
                name, value, effect = (
                    table.at[index, f"{sign}_{rank + 1}{suffix}"] for suffix in ("", "_value", "_effect")
                )
                if rank < len(ranked):
                    assert (name, value, effect) == (ranked.index[rank], ranked.iloc[rank], pytest.approx(value))
                else:
                    assert pd.isna([name, value, effect]).all()
    pd.testing.assert_frame_equal(drivers.take([5, 2]).to_frame(3), table.iloc[[5, 2]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_top_drivers_exclude_rounding_error(dtype):
    frame = make_numeric_table()[0].abs().astype(dtype) + 1
    drivers = attribute_to_mean(lambda rows: rows.a * rows.b / rows.b, frame, reference=frame)
    assert (drivers.effects.b != 0).any()
    assert set(drivers.top().stack().dropna()) == {"a"}
