import json
import math

import numpy as np
import pytest

import whywhere as ww
from tests.support.biased_tables import make_sliced_features
from whywhere.scoring.rows import ScoredRows
from whywhere.scoring.tasks import Regression
from whywhere.search.rules import Range, Rule
from whywhere.slices.conformal import compute_conformal_quantile, fit_conformal_ranges


@pytest.mark.parametrize("row_count", [10, 50, 200])
def test_conformal_quantile_is_the_split_conformal_order_statistic(row_count):
    values = np.random.default_rng(0).normal(size=row_count)
    expected = np.sort(values)[math.ceil(0.9 * (row_count + 1)) - 1]
    assert compute_conformal_quantile(values, np.ones(row_count), 0.9) == expected


def test_fit_conformal_ranges_matches_normal_quantiles_in_each_slice():
    features, mask, rng = make_sliced_features(0, 40_000)
    rows = ScoredRows(Regression("y"), features, rng.normal(0, np.where(mask, 4, 1)), np.zeros(len(mask)))
    ranges = fit_conformal_ranges(rows, {"Slice 1": Rule((Range("x0", low=1),))}, seed=0)
    assert np.array(ranges.offsets) == pytest.approx(1.645 * np.array([[-4, 4], [-1, 1]]), rel=0.06)
    coverage = ranges.to_frame().set_index("where")["coverage"].to_dict()
    assert coverage == pytest.approx(dict.fromkeys(["All rows", "Slice 1", "Other rows"], 0.9), abs=0.02)
    assert ww.Ranges.from_json(json.loads(json.dumps(ranges.to_json()))).to_json() == ranges.to_json()
