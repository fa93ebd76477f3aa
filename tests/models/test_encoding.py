"""The encoding of features for the default model."""

import numpy as np
import pandas as pd

from whywhere.models.encoding import Encoding

FRAME = pd.DataFrame(
    {"plan": pd.Categorical(["b", "b", "b", "?", "?", "a"]), "day": pd.date_range("2024-01-01", periods=6)}
)


def test_to_json_keeps_saved_keys_and_round_trips():
    encoding = Encoding.fit(FRAME)
    expected = {"name": "plan", "kind": "categorical", "origin": 0.0, "levels": ["b", "?", "a"], "coded": 3}
    assert encoding.to_json()[0] == expected | {"calendar": ()}
    assert encoding.to_json()[1]["calendar"] == ["day_of_week"]
    assert Encoding.from_json(encoding.to_json()) == encoding


def test_encode_treats_unseen_and_missing_levels_as_nan():
    encoding = Encoding.fit(FRAME)
    matrix = encoding.encode(FRAME.head(4).assign(plan=pd.Categorical(["a", "B", "new", None])))
    assert encoding.feature_types == ["c", "q", "q"]
    np.testing.assert_array_equal(matrix[:, 0], [2, 0, np.nan, np.nan])
    np.testing.assert_array_equal(matrix[:, 2], [0, 1, 2, 3])
