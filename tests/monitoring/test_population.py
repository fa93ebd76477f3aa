import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.support.monitored_tables import make_customers_with_noise
from tests.support.tables import is_random_segment
from whywhere.drift.histograms import Histogram
from whywhere.monitoring.data_quality import DataQualityBaseline
from whywhere.monitoring.metrics import Segment
from whywhere.monitoring.population import (
    _merge_deciles,
    compare_populations,
    compute_overlap,
    compute_segment_fraction,
    compute_variance_inflation,
)
from whywhere.monitoring.reference import Reference
from whywhere.monitoring.row_sample import BottomKSample
from whywhere.scoring.tasks import Regression
from whywhere.search.rules import Range, Rule


def test_check_passes_harmless_drift(noise_run):
    table = make_customers_with_noise(12_000, 2)
    result = noise_run.check(table[table["age"] > 35].drop(columns="left"))
    assert result.passed
    assert list(result.drift.columns) == ["age"]
    assert not result.population.slices[0].has_grown


def test_check_fails_on_shift_into_weak_slice(noise_run):
    table = make_customers_with_noise(12_000, 2)
    shifted = table[is_random_segment(table) | (table.index % 8 == 0)]
    result = noise_run.check(shifted.drop(columns="left"))
    assert not result.passed
    assert result.expected.is_worse
    assert result.population.slices[0].has_grown
    if noise_run.summary["settings"]["rows"]:
        assert (result.drift[0].mask(shifted) == is_random_segment(shifted)).all()


@pytest.mark.parametrize(("alpha_factor", "has_grown"), [(1.01, True), (0.99, False)])
def test_growth_threshold_matches_t_test_with_bonferroni(alpha_factor, has_grown):
    segments = [Segment(Rule((Range("x", low=0.5),)), f"Slice {number}") for number in (1, 2)]
    before, after = (
        BottomKSample(pd.DataFrame({"x": 1.0 * (np.arange(500) < count)}), 500, {"groups": np.arange(500)})
        for count in (100, 140)
    )
    fractions = {"Slice 1": compute_segment_fraction(before, segments[0])}
    reference = Reference(DataQualityBaseline([], {}, 500, {}, 0.5), {}, fractions, {})
    t_statistic = (0.28 - 0.2 * 1.05) / (np.sqrt(2) * stats.sem(after.features["x"]))
    alpha = alpha_factor * 2 * stats.t.sf(t_statistic, 499)
    (growth,) = compare_populations(reference, after, Regression("y"), segments, alpha, 0.05).slices
    assert (growth.reference_fraction, growth.current_fraction) == pytest.approx((0.2, 0.28))
    assert growth.has_grown == has_grown


def test_variance_inflation_matches_kish_design_effect():
    weights = np.repeat([0.5 / 0.8, 0.5 / 0.2], [80, 20])
    expected = 100 * (weights**2).sum() / weights.sum() ** 2
    assert compute_variance_inflation(np.array([0.8, 0.2]), np.array([0.5, 0.5])) == pytest.approx(expected)


def test_overlap_and_variance_inflation_clip_weights():
    fractions = np.array([0.99, 0.01]), np.array([0.5, 0.5])
    assert compute_overlap(*fractions) == pytest.approx(0.5 + 20 * 0.01)
    assert compute_variance_inflation(*fractions) == pytest.approx(0.5 * 0.5 / 0.99 + 0.5 * 20)


def test_merge_deciles_pools_central_bins_and_keeps_tails():
    edges = tuple(np.arange(41.0))
    reference = Histogram("x", "numeric", edges, counts=(0, 1, *[25] * 40, 0))
    fractions, _ = _merge_deciles(reference, reference)
    np.testing.assert_allclose(fractions[fractions > 0] * 1_001, [1, *[25] * 3, *[25] * 5, *[100] * 8])


def test_variance_inflation_is_one_without_drift():
    sample = BottomKSample(pd.DataFrame({"x": np.arange(50.0)}), 50, {"groups": np.arange(50)})
    reference = Reference(DataQualityBaseline([], {}, 50, {}, 0.5), {}, {}, {})
    assert compare_populations(reference, sample, Regression("y"), [], 0.05, 0.05).variance_inflation == 1
