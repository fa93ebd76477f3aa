import numpy as np
import pandas as pd
import pytest

from whywhere.diagnosis.heatmap import build_heatmap
from whywhere.search.rules import InLevels, Range, Rule


def test_build_heatmap_matches_weighted_means_and_pools_rare_levels():
    rng = np.random.default_rng(0)
    features = pd.DataFrame({"shop": np.repeat(list("abcdefg"), [40, 90, 80, 70, 30, 20, 10]), "x": rng.random(340)})
    values, weights = rng.random((2, 340))
    rule = Rule((InLevels("shop", ("a",)), Range("x", low=0.83)))
    heatmap = build_heatmap(rule, features, values, weights)
    shop_axis, x_axis = heatmap.axes
    assert list(shop_axis.ticks.values()) == ["a", "b", "c", "d", "3 others"]
    assert shop_axis.slice_mask.tolist() == [True, False, False, False, False]
    assert list(x_axis.ticks.values())[-1] == "0.83"
    mask = rule.mask(features)
    assert heatmap.means[0, -1] == pytest.approx(np.average(values[mask], weights=weights[mask]))
