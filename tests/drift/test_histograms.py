import numpy as np
import pandas as pd
import pytest

from whywhere.drift.histograms import Histogram, snap_rule
from whywhere.search.rules import Range, Rule


@pytest.mark.parametrize("seed", range(5))
def test_snap_rule_selects_same_rows_on_raw_values(seed):
    rng = np.random.default_rng(seed)
    column = pd.Series(rng.lognormal(sigma=3, size=700).round(seed) * rng.integers(-1, 2, 700), name="x")
    histogram = Histogram.from_column(column)
    rule = Rule((Range("x", *np.sort(rng.choice(column, 2))),))
    quantized = pd.DataFrame({"x": histogram.quantize(column)})
    assert (rule.mask(quantized) == snap_rule(rule, [histogram]).mask(column.to_frame())).all()
    assert histogram.counts == tuple(np.bincount(histogram.encode(column), minlength=histogram.bin_count))
    assert histogram.counts[1] == histogram.counts[-1] == 0


def test_encode_separates_missing_and_unseen_levels():
    histogram = Histogram.from_column(pd.Series(["b", "a"], name="plan"))
    assert list(histogram.encode(pd.Series([None, "a", "b", "A", "NA"]))) == [0, 1, 2, 3, 3]


def test_weighted_counts_sum_to_effective_sample_size():
    histogram = Histogram.from_column(pd.Series(["a", "a", "b"], name="plan"), np.array([1.0, 2.0, 3.0]))
    assert histogram.counts == pytest.approx([0, 18 / 14, 18 / 14, 0])
