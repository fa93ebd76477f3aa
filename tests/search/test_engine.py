"""Whole searches on tables with a known truth: p-values, weights, exposure, costs and quantiles."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.support import planted
from whywhere.errors import InputError
from whywhere.hpd.scan import hpd_scan
from whywhere.search.selection_bias import estimate_selected_rate
from whywhere.slices.blind_spots import find_blind_spots
from whywhere.slices.weak_slices import find_slices


def search_losses(table, **options):
    return find_slices(table.features, table.outcome, weights=table.weights, **options)


def search_residuals(table, **options):
    return find_blind_spots(table.features, table.outcome, table.predicted, weights=table.weights, **options)


def assert_recovers_box(slices, table, baseline=None):
    item = next(item for item in slices if item.definition.conditions)
    mask, weights = item.mask(table.features), table.weights
    reference = (table.outcome[~mask], weights[~mask]) if baseline is None else (baseline[mask], weights[mask])
    observed, expected = (
        np.average(table.outcome[mask], weights=weights[mask]),
        np.average(reference[0], 0, reference[1]),
    )
    assert planted.compute_recovery([mask], [table.box]) > 0.8
    assert (item.rows, item.weight) == (mask.sum(), pytest.approx(weights[mask].sum()))
    assert (item.observed, item.baseline) == pytest.approx((observed, expected))
    assert item.excess == pytest.approx(weights[mask].sum() * (observed - expected))
    assert item.interval[0] < item.estimate < item.interval[1]


@pytest.mark.parametrize("scheme", ["lognormal", "by_outcome", "by_both"])
def test_search_recovers_box_with_weighted_statistics(scheme):
    errors, events = (planted.make_weighted_events(scheme, 15_000, 1, 1.8, flat=flat) for flat in (True, False))
    assert_recovers_box(search_losses(errors), errors)
    assert_recovers_box(search_residuals(events), events, events.predicted)
    values = errors._replace(outcome=errors.outcome + 0.3 * errors.box)
    assert_recovers_box(search_residuals(values), values, values.predicted)


@pytest.mark.parametrize(("effect", "amounts"), [(1.0, False), (-2.0, False), (1.2, True)])
def test_search_recovers_mispriced_group_of_claims(effect, amounts):
    claims = planted.make_claims(20_000, 1, effect, amounts=amounts)
    assert_recovers_box(search_residuals(claims), claims, claims.predicted)


def test_search_reports_uniform_underprediction_once():
    claims = planted.make_claims(20_000, 2)
    assert [item.rule for item in search_residuals(claims._replace(predicted=0.7 * claims.predicted))] == ["all rows"]


def test_search_reports_negative_predicted_rate():
    claims = planted.make_claims(20_000, 2)
    predicted = np.where(claims.box, -0.01, claims.predicted)
    first, *_ = slices = search_residuals(claims._replace(predicted=predicted))
    assert first.excess > 0
    assert planted.compute_recovery([item.mask(claims.features) for item in slices], [claims.box]) > 0.8


def test_search_with_unequal_weights_has_few_false_positives():
    cases = list(product(planted.WEIGHT_SCHEMES, range(6)))
    assert (
        sum(bool(search_losses(planted.make_weighted_events(scheme, 1_000, seed, flat=True))) for scheme, seed in cases)
        <= 1
    )
    assert sum(bool(search_residuals(planted.make_weighted_events(scheme, 1_000, seed))) for scheme, seed in cases) <= 1
    assert sum(bool(search_residuals(planted.make_claims(3_000, seed, amounts=seed > 15))) for seed in range(32)) <= 1


def test_weighted_search_false_positive_rate_is_within_alpha():
    """With one feature the Bonferroni bound is nearly tight, so the last comparison fails at five times alpha."""
    rng = np.random.default_rng(0)
    feature = pd.Series(pd.Categorical(np.arange(1_000) % 2))
    weights = rng.lognormal(size=1_000) * (1 + 2 * feature.cat.codes)
    searches = (find_slices(feature, rng.random(1_000) < 0.3, weights=weights, alpha=0.5) for _ in range(300))
    p_values = np.array([slices[0].p_value if slices else 1 for slices in searches])
    assert (p_values <= 0.1).mean() <= 0.025 < (p_values <= 0.5).mean() <= 0.5


def test_weighted_search_ignores_unweighted_loss():
    row_count = 6_000
    table = pd.DataFrame({"zone": np.repeat([*"abcd"], row_count // 4)})
    has_large_weight, phase = np.arange(row_count) % 5 == 0, np.arange(row_count) // 5 % 20
    errors = phase < np.where(table["zone"] == "a", np.where(has_large_weight, 16, 1), 4)  # 20% in every zone
    assert find_slices(table, errors) == []
    assert [item.rule for item in find_slices(table, errors, weights=1 + 9 * has_large_weight)] == ['zone is "a"']
    sampled = planted.make_weighted_events("by_both", row_count, 1, flat=True)
    assert find_slices(sampled.features, sampled.outcome)
    assert not search_losses(sampled)


def test_search_is_invariant_to_weight_scale_and_drops_zero_weights():
    table = planted.make_weighted_events("lognormal", 4_000, 1, 2.5, flat=True)
    (item,), (scaled,) = search_losses(table), search_losses(table._replace(weights=table.weights * 1e6))
    assert (scaled.rule, scaled.p_value) == (item.rule, pytest.approx(item.p_value, rel=1e-3, abs=0))
    included = np.arange(4_000) % 3 > 0
    (equally_weighted,), (unweighted,) = (
        search_losses(table._replace(weights=2 * included)),
        find_slices(*table[:2], among=included),
    )
    assert (equally_weighted.rule, equally_weighted.p_value, equally_weighted.excess) == (
        unweighted.rule,
        unweighted.p_value,
        pytest.approx(2 * unweighted.excess),
    )
    assert search_losses(table, method="freaai")


@pytest.mark.parametrize("weights", [[1, -1, 1], [1, np.nan, 1], [1, np.inf, 1], [0, 0, 0], [1, 2]])
def test_search_rejects_invalid_weights(weights):
    for search in (find_slices, hpd_scan):
        with pytest.raises(InputError, match="weights"):
            search(np.arange(3), [0, 1, 0], weights=weights)


def test_search_of_costs_finds_rare_expensive_errors():
    """Errors are equally common everywhere, and under 2% of them are expensive: all in one zone."""
    rng = np.random.default_rng(0)
    row_count = 10_000
    zone = pd.Series(rng.integers(20, size=row_count).astype(str), name="zone")
    cost = (rng.random(row_count) < 0.3) * np.where((zone == "7") & (rng.random(row_count) < 0.3), 20, 1)
    (item,) = find_slices(zone, cost)
    assert (item.rule, item.observed) == ('zone is "7"', pytest.approx(cost[zone == "7"].mean()))


def test_search_of_quantile_model_tests_coverage():
    claims = planted.make_claims(8_000, 0)
    features, box = claims.features, claims.box
    rng = np.random.default_rng(0)
    scale, noise = np.exp(features["x2"].to_numpy() / 4), rng.normal(size=len(features))
    predicted = scale * stats.norm.ppf(0.9)
    assert find_blind_spots(features, scale * noise, predicted, quantile=0.9) == []
    outcome = scale * noise * np.where(box, 4, 1)  # the mean is still right
    item = find_blind_spots(features, outcome, predicted, quantile=0.9)[-1]
    assert planted.compute_recovery([mask := item.mask(features)], [box]) > 0.8
    assert (item.observed, item.baseline) == pytest.approx(((outcome <= predicted)[mask].mean(), 0.9))
    counts = rng.poisson(scale / 3)  # ties make a true quantile cover more than its level
    assert (
        find_blind_spots(features, counts, stats.poisson.ppf(0.9, scale / 3), weights=claims.weights, quantile=0.9)
        == []
    )


def test_search_p_value_is_fisher_p_value_over_alpha_fraction():
    errors = np.arange(400) % 10 == 0
    errors[:40] = True
    (item,) = find_slices(pd.DataFrame({"group": np.repeat([*"abcd"], 100)}), errors)
    fisher_p_value = stats.fisher_exact([[46, 54], [30, 270]], alternative="greater").pvalue
    alpha_fraction = 0.62 * 0.999 / 2 / 4
    assert item.p_value == pytest.approx(fisher_p_value / alpha_fraction, rel=1e-6, abs=0)
    assert item.cost == pytest.approx(-np.log(alpha_fraction))
    threshold = np.sqrt(np.log(0.05 * alpha_fraction) / np.log(fisher_p_value))
    assert (item.estimate, *item.interval) == pytest.approx(estimate_selected_rate(0.46, 0.1, 100, threshold, 1))


@pytest.mark.parametrize(("alpha_multiple", "expected_count"), [(0.99, 0), (1.01, 1)])
def test_search_reports_slice_only_if_adjusted_p_value_is_within_alpha(alpha_multiple, expected_count):
    """This alpha is too small for the permutation test, so the Bonferroni bound decides."""
    errors = np.arange(400) % 10 == 0
    errors[:20] = True
    p_value = stats.fisher_exact([[28, 72], [30, 270]], alternative="greater").pvalue / (0.62 * 0.999 / 2 / 4)
    slices = find_slices(pd.DataFrame({"group": np.repeat([*"abcd"], 100)}), errors, alpha=alpha_multiple * p_value)
    assert len(slices) == expected_count
