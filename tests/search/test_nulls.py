"""Each null hypothesis's p-value, estimate and detection limit, against SciPy, statsmodels and brute force.

A slice is always the table's first rows.
"""

import math
from dataclasses import astuple
from functools import partial
from itertools import combinations, product

import numpy as np
import pytest
from scipy import optimize, special, stats
from statsmodels.api import GLM, WLS, add_constant, families

from whywhere.search.bins import bin_table
from whywhere.search.nulls.bernoulli import compute_class_event, compute_coverage_event, fit_bernoulli_null
from whywhere.search.nulls.calibration import compute_bucket_quantiles
from whywhere.search.nulls.loss import fit_loss_null
from whywhere.search.nulls.residual import ResidualNull
from whywhere.search.nulls.zero_inflated import ZeroInflatedNull, is_zero_inflated
from whywhere.search.selection_bias import (
    estimate_selected_mean,
    estimate_selected_positive_mean,
    estimate_selected_rate,
)
from whywhere.stats.empirical_likelihood import BettingMartingale
from whywhere.stats.tail_bounds import (
    compute_bernoulli_log_tail,
    compute_chernoff_log_tail,
    compute_cumulants,
    compute_hypergeometric_log_tail,
)

SELECTION_ARGUMENTS = (0.8, 2)  # threshold and parameter count
fit_class_null = partial(fit_bernoulli_null, event=partial(compute_class_event, 1))


def make_table(weights=None, **values):
    row_count = len(next(iter(values.values())))
    return bin_table(np.arange(row_count) % 2, values, weights=weights)


def sum_first_rows(table, null, row_count):
    return table.chunks.sum(lambda chunk: null.compute_sums(chunk, chunk.rows[:row_count]))


def fit_slice(fit_null, row_count, weights=None, **values):
    table = make_table(weights, **values)
    null = fit_null(table)
    return null, sum_first_rows(table, null, row_count)


def make_events(*groups):
    """Concatenate a run of ones and zeros for each (event count, row count)."""
    return np.concatenate([np.arange(row_count) < event_count for event_count, row_count in groups]).astype(float)


def compute_binomial_llr(event_count, row_count, probability):
    return special.rel_entr(
        [event_count, row_count - event_count], row_count * np.array([probability, 1 - probability])
    ).sum()


def compute_empirical_llr(residuals):
    """Return Owen's log likelihood ratio for a mean of zero, against a positive mean."""
    bounds = (0, -0.999 / residuals.min())
    return -optimize.minimize_scalar(lambda fraction: -np.log1p(fraction * residuals).sum(), bounds=bounds).fun


def assert_bounds_empirical_likelihood(log_p_value, residuals):
    """Check that the grid of bet fractions loses little of the maximum, and never exceeds it."""
    assert 0.9 <= -log_p_value / compute_empirical_llr(residuals) <= 1 + 1e-4


def fit_weighted_mean(values, weights):
    fit = WLS(values, np.ones(len(values)), weights).fit(cov_type="HC1")
    return fit.params[0], fit.bse[0]


@pytest.mark.parametrize("error_loss", [1, 7])
def test_loss_null_of_two_values_is_fisher_exact_test(error_loss):
    null, sums = fit_slice(fit_loss_null, 50, loss=error_loss * make_events((20, 50), (30, 250)))
    expected = stats.fisher_exact([[20, 30], [30, 220]], alternative="greater").pvalue
    assert null.compute_log_p_value(sums, 1) == pytest.approx(math.log(expected))
    assert null.compute_means(sums) == pytest.approx((0.4 * error_loss, 0.12 * error_loss, 0.12 * error_loss, 50))


def test_loss_null_of_real_values_is_chernoff_bound():
    loss = 3.0 + np.repeat([511, 200, 0, 511, 200, 0], [15, 15, 20, 10, 60, 180])
    null, sums = fit_slice(fit_loss_null, 50, loss=loss)
    expected = optimize.minimize_scalar(
        lambda t: 50 * special.logsumexp(t * loss, b=1 / 300) - t * loss[:50].sum(), bounds=(0, 0.05)
    ).fun
    assert null.compute_log_p_value(sums, 1) == pytest.approx(expected, rel=3e-3)
    assert null.mean_loss == pytest.approx(loss.mean())


def test_loss_null_estimates_rate_from_row_count():
    null, sums = fit_slice(fit_loss_null, 50, loss=make_events((20, 50), (30, 250)))
    assert null.estimate_mean(sums, *SELECTION_ARGUMENTS) == pytest.approx(
        estimate_selected_rate(0.4, 0.12, 50, *SELECTION_ARGUMENTS)
    )


@pytest.mark.parametrize(("offset", "estimate"), [(1, estimate_selected_positive_mean), (-1, estimate_selected_mean)])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_loss_null_estimates_mean_from_standard_error(offset, estimate, is_weighted):
    rng = np.random.default_rng(0)
    loss = offset + rng.exponential(size=300) * np.repeat([4, 1], [50, 250])
    weights = rng.lognormal(size=300) if is_weighted else np.ones(300)
    null, sums = fit_slice(fit_loss_null, 50, weights, loss=loss)
    observed, error = fit_weighted_mean(loss[:50], weights[:50])
    expected = estimate(observed, np.average(loss[50:], weights=weights[50:]), error, *SELECTION_ARGUMENTS)
    assert null.estimate_mean(sums, *SELECTION_ARGUMENTS) == pytest.approx(expected)


def test_loss_null_detection_limit_is_critical_error_rate():
    null = fit_loss_null(make_table(loss=make_events((100, 1000))))
    critical_count = stats.hypergeom.isf(1e-6, 1000, 100, 50) + 1
    assert null.compute_detection_limit(50, math.log(1e-6)) == critical_count / 50
    assert null.compute_detection_limit(3, math.log(1e-6)) is None


def test_weighted_loss_null_approaches_empirical_likelihood_for_small_slice():
    loss = make_events((25, 50), (1000, 10_000))
    weights = 1.0 + np.arange(len(loss)) % 2
    null, sums = fit_slice(fit_loss_null, 50, weights, loss=loss)
    residuals = weights * (loss - np.average(loss[50:], weights=weights[50:]))
    assert 0.9 <= -null.compute_log_p_value(sums, 1) / compute_empirical_llr(residuals[:50]) <= 1


def test_weighted_loss_null_detection_limit_solves_bernstein_bound():
    loss = make_events((100, 1000))
    weights = 0.5 + np.arange(1000) % 2
    limit = fit_loss_null(make_table(weights, loss=loss)).compute_detection_limit(100, -12)
    variance, third_moment = (stats.moment(weights * (loss - 0.1), order) for order in (2, 3))
    bias = limit - 0.1
    assert 100 * bias**2 / (2 * variance + 2 * third_moment / variance * bias / 3) == pytest.approx(12)


@pytest.mark.parametrize(("event_count", "sign"), [(45, 1), (5, -1)])
def test_bernoulli_null_is_binomial_likelihood_ratio(event_count, sign):
    outcome = make_events((event_count, 100), (40, 200))
    null, sums = fit_slice(fit_class_null, 100, outcome=outcome, predicted=np.full(300, 0.2))
    expected = -compute_binomial_llr(event_count, 100, 0.2)
    assert null.compute_log_p_value(sums, sign) == pytest.approx(expected, rel=3e-3)
    assert null.compute_log_p_value(sums, -sign) == 0
    assert null.estimate_mean(sums, *SELECTION_ARGUMENTS) == pytest.approx(
        estimate_selected_rate(event_count / 100, 0.2, 100, *SELECTION_ARGUMENTS)
    )


def test_bernoulli_null_bounds_poisson_binomial_tail():
    predicted = np.linspace(0.02, 0.6, 60)
    null, sums = fit_slice(fit_class_null, 60, outcome=make_events((35, 60)), predicted=predicted)
    exact = math.log(stats.poisson_binom.sf(34, predicted))
    assert exact < null.compute_log_p_value(sums, 1) < exact + 2


@pytest.mark.parametrize("probability", [0.2, 0.8])
def test_bernoulli_null_detection_limit_inverts_likelihood_ratio(probability):
    null = fit_class_null(make_table(outcome=make_events((40, 200)), predicted=np.full(200, probability)))
    limit = null.compute_detection_limit(100, -12)
    assert compute_binomial_llr(100 * (0.2 + limit), 100, 0.2) == pytest.approx(12, rel=3e-3)


@pytest.mark.parametrize(("sign", "expected"), [(1, [True, False, False]), (-1, [True, True, False])])
def test_coverage_event_counts_tie_in_favour_of_null(sign, expected):
    occurred, probabilities = compute_coverage_event(0.9, sign, np.array([1.0, 2, 3]), np.full(3, 2.0))
    assert occurred.tolist() == expected
    assert probabilities.tolist() == [0.9] * 3


@pytest.mark.parametrize(("event_count", "sign"), [(90, 1), (16, -1)])
def test_weighted_bernoulli_null_is_empirical_likelihood(event_count, sign):
    outcome = make_events((event_count, 200), (160, 800))
    weights = 1.0 + np.arange(1000) % 2
    null, sums = fit_slice(fit_class_null, 200, weights, outcome=outcome, predicted=np.full(1000, 0.2))
    assert_bounds_empirical_likelihood(null.compute_log_p_value(sums, sign), (sign * weights * (outcome - 0.2))[:200])
    assert null.compute_log_p_value(sums, -sign) == 0


def test_weighted_bernoulli_null_estimates_rate_from_effective_sample_size():
    outcome = make_events((90, 200), (160, 800))
    weights = 1.0 + np.arange(1000) % 2
    null, sums = fit_slice(fit_class_null, 200, weights, outcome=outcome, predicted=np.full(1000, 0.2))
    kish_size = 300**2 / 500
    assert null.estimate_mean(sums, *SELECTION_ARGUMENTS) == pytest.approx(
        estimate_selected_rate(0.45, 0.2, kish_size, *SELECTION_ARGUMENTS)
    )


@pytest.mark.parametrize(("event_count", "sign"), [(50, 1), (6, -1)])
def test_zero_inflated_null_is_empirical_likelihood(event_count, sign):
    outcome = 30 * make_events((event_count, 200), (80, 800))
    null, sums = fit_slice(ZeroInflatedNull, 200, outcome=outcome, predicted=np.full(1000, 3.0))
    assert_bounds_empirical_likelihood(null.compute_log_p_value(sums, sign), sign * (outcome[:200] - 3))
    assert null.compute_log_p_value(sums, -sign) == 0
    expected = estimate_selected_positive_mean(outcome[:200].mean(), 3, stats.sem(outcome[:200]), *SELECTION_ARGUMENTS)
    assert null.estimate_mean(sums, *SELECTION_ARGUMENTS) == pytest.approx(expected)


def test_zero_inflated_null_without_claims_uses_rule_of_three():
    outcome = 30 * make_events((0, 200), (80, 800))
    null, sums = fit_slice(ZeroInflatedNull, 200, outcome=outcome, predicted=np.full(1000, 3.0))
    assert null.estimate_mean(sums, *SELECTION_ARGUMENTS) == pytest.approx((30 / 200, 0, 3 * 30 / 200))


@pytest.mark.parametrize(
    ("outcome", "expected"),
    [([0, 0, 1, 2], True), ([0, 1, 1, 2], False), ([0, 0, 0, 0], False), ([0, 0, -1, 2], False)],
)
def test_is_zero_inflated_requires_half_zeros_and_no_negatives(outcome, expected):
    assert is_zero_inflated(make_table(outcome=outcome)) == expected


@pytest.mark.parametrize(("slice_scale", "sign"), list(product([0.2, 3], [1, -1])))
def test_residual_null_is_self_normalised_sum_with_skew_allowance(slice_scale, sign):
    """The slice's own variance is used if it is above the table's, and otherwise a mixture of the two."""
    residuals = np.tile([-1.0, 1.0], 300)
    residuals[:60] = slice_scale * residuals[:60] + sign * 0.7
    null, sums = fit_slice(ResidualNull, 60, outcome=5 + residuals, predicted=np.full(600, 5.0))
    slice_variance = np.mean(residuals[:60] ** 2)
    variance = slice_variance if slice_scale > 1 else (slice_variance + 2 * np.mean(residuals**2)) / 3
    z = 0.7 * math.sqrt(60 / variance)
    assert null.compute_log_p_value(sums, sign) == pytest.approx(-(z**2) / 2 / (1 + 0.5 * z / math.sqrt(60)))
    assert null.compute_log_p_value(sums, -sign) == 0
    expected = estimate_selected_mean(5 + sign * 0.7, 5, stats.sem(residuals[:60]), *SELECTION_ARGUMENTS)
    assert null.estimate_mean(sums, *SELECTION_ARGUMENTS) == pytest.approx(expected)


def test_residual_null_allows_for_skew_against_the_long_tail():
    residuals = 10 * make_events((0, 60), (60, 540)) - 1
    null, sums = fit_slice(ResidualNull, 60, outcome=5 + residuals, predicted=np.full(600, 5.0))
    z = math.sqrt(60 / ((1 + 2 * residuals.var()) / 3))
    expected = -(z**2) / 2 / (1 + stats.skew(residuals) * z / math.sqrt(60))
    assert null.compute_log_p_value(sums, -1) == pytest.approx(expected)


def test_residual_null_detection_limit_is_in_unit_of_outcome():
    null = ResidualNull(make_table(outcome=np.tile([-4.0, 4.0], 300), predicted=np.zeros(600)))
    bias = null.compute_detection_limit(100, -12) / 4
    z = bias * math.sqrt(100 / (1 + bias**2))
    assert z**2 / 2 / (1 + 0.5 * z / 10) == pytest.approx(12, rel=1e-3)


@pytest.mark.parametrize("event_counts", [(35, 65, 85), (45, 50, 55)], ids=["level", "slope"])
def test_calibration_p_value_is_bonferroni_adjusted_g_test(event_counts):
    probabilities = (0.25, 0.5, 0.75)
    outcome = make_events(*((count, 100) for count in event_counts))
    null, sums = fit_slice(fit_class_null, 300, outcome=outcome, predicted=np.repeat(probabilities, 100))
    grouped_llr = sum(map(compute_binomial_llr, event_counts, [100] * 3, probabilities, strict=True))
    overall_llr = -optimize.minimize_scalar(
        lambda t: 100 * np.log1p(np.expm1(t) * np.array(probabilities)).sum() - t * sum(event_counts), bounds=(0, 5)
    ).fun
    expected = 3 * min(stats.chi2.sf(2 * grouped_llr, 3), stats.chi2.sf(2 * overall_llr, 1))
    assert math.log(null.compute_calibration_p_value(sums)) == pytest.approx(math.log(expected), abs=0.05)


@pytest.mark.parametrize("fit_null", [fit_class_null, ZeroInflatedNull])
def test_calibration_p_value_of_betting_test_has_two_degrees_of_freedom(fit_null):
    weights = 1.0 + np.arange(200) % 2
    null, sums = fit_slice(fit_null, 200, weights, outcome=make_events((70, 200)), predicted=np.full(200, 0.2))
    expected = math.log(3) + null.compute_log_p_value(sums, 1)
    assert math.log(null.compute_calibration_p_value(sums)) == pytest.approx(expected)


@pytest.mark.parametrize("fit_null", [fit_class_null, ResidualNull, ZeroInflatedNull])
def test_recalibrate_matches_expectation_to_each_group_rate(fit_null):
    table = make_table(outcome=make_events((30, 100), (40, 100)), predicted=np.repeat([0.1, 0.6], 100))
    null = fit_null(table)
    recalibrated = null.recalibrate(table, sum_first_rows(table, null, 200))
    means = recalibrated.compute_means(sum_first_rows(table, recalibrated, 100))
    assert means == pytest.approx((0.3, 0.1, 0.3, 100), rel=1e-4)


def test_chernoff_bound_holds_without_replacement():
    values = np.random.default_rng(1).lognormal(size=14)
    totals = np.sort([sum(subset) for subset in combinations(values, 4)])[::-1]
    bounds = [compute_chernoff_log_tail(total, 4 * compute_cumulants(values, np.ones(14))) for total in totals]
    assert np.all(np.exp(bounds) >= np.arange(1, len(totals) + 1) / len(totals))
    assert min(bounds) < -2


def test_bernoulli_bound_is_close_to_binomial_tail():
    exact = stats.binom.logsf(59, 200, 0.1)
    assert exact < compute_bernoulli_log_tail(60, np.array([200.0]), np.array([0.1])) < exact + 3


@pytest.mark.parametrize("counts", [(9, 20, 30, 300), (20, 20, 30, 300), (2, 5, 2, 9), (5_200, 50_000, 10**5, 10**6)])
def test_hypergeometric_tail_matches_scipy_at_extreme_counts(counts):
    error_count, row_count, total_errors, total_rows = counts
    expected = stats.hypergeom.logsf(error_count - 1, total_rows, total_errors, row_count)
    assert compute_hypergeometric_log_tail(*counts) == pytest.approx(expected)


def test_betting_martingale_has_expectation_one_over_all_outcomes():
    weights = np.array([0.1, 1, 1, 3, 50])
    probabilities = np.array([0.5, 0.02, 0.3, 0.9, 0.1])
    martingale = BettingMartingale.from_sample(weights * (np.arange(5) % 2 - probabilities), weights)
    mean_return = 0
    for outcome in map(np.array, product((0, 1), repeat=5)):
        log_returns = martingale.iter_log_returns(weights * (outcome - probabilities), weights * probabilities)
        outcome_probability = np.where(outcome, probabilities, 1 - probabilities).prod()
        mean_return += np.exp(np.sum(list(log_returns), axis=1)) * outcome_probability
    assert mean_return == pytest.approx(1, abs=1e-4)


def test_weighted_loss_null_caps_weights_in_test_but_not_in_means():
    loss = make_events((25, 50), (100, 950))
    fits = [fit_slice(fit_loss_null, 50, np.r_[weight, np.ones(999)], loss=loss) for weight in (100, 1000)]
    first, second = (null.compute_log_p_value(sums, 1) for null, sums in fits)
    assert first < -10
    assert second == pytest.approx(first, rel=1e-4)
    assert [null.compute_means(sums).observed for null, sums in fits] == pytest.approx([124 / 149, 1024 / 1049])


def test_weighted_bernoulli_null_detection_limit_uses_effective_sample_size():
    weights = 0.5 + np.arange(200) % 2
    null = fit_class_null(make_table(weights, outcome=make_events((40, 200)), predicted=np.full(200, 0.2)))
    sample_size = 100 / np.mean(weights**2)
    limit = null.compute_detection_limit(100, -12)
    assert compute_binomial_llr(sample_size * (0.2 + limit), sample_size, 0.2) == pytest.approx(12, rel=3e-3)


def test_weighted_residual_null_uses_kish_size_and_larger_null_variance():
    weights = np.tile([0.5, 0.5, 1.5, 1.5], 150)
    residuals = np.tile([-1.0, 1.0], 300)
    residuals[:60] = 0.7
    null, sums = fit_slice(ResidualNull, 60, weights, outcome=5 + residuals, predicted=np.full(600, 5.0))
    weighted = weights * residuals
    null_variance = np.mean(weighted**2) * 30 * (0.5 + 1.5**2 / 1.25)
    z = weighted[:60].sum() / math.sqrt((np.sum(weighted[:60] ** 2) + 2 * null_variance) / 3)
    kish_size = 60 / 1.25
    assert null.compute_log_p_value(sums, 1) == pytest.approx(-(z**2) / 2 / (1 + 0.5 * z / math.sqrt(kish_size)))


def test_zero_inflated_null_detection_limit_solves_bernstein_bound():
    outcome = 30 * make_events((100, 1000))
    bias = ZeroInflatedNull(make_table(outcome=outcome, predicted=np.full(1000, 3.0))).compute_detection_limit(100, -12)
    variance, third_moment = (stats.moment(outcome, order) for order in (2, 3))
    scale = third_moment / variance
    assert 100 * bias**2 / (2 * variance + 2 * scale * bias / 3) == pytest.approx(12)


def sum_scan_scores(table, null, row_count, sign):
    """Return the excess of the first rows and its null variance, as the scan computes them from integer scores."""
    ((scores, weights),) = table.chunks.gather(null.compute_scores)
    model = null.make_scan_model(sign)
    sums = np.array([row_count, weights[:row_count].sum(), scores[:row_count].sum()])
    return model.compute_excess(sums), model.variance * sums[1]


def compute_row_expectations(table, null, indices):
    (chunk,) = table.chunks.gather(lambda chunk: chunk)
    return [null.compute_means(null.compute_sums(chunk, chunk.rows[[index]])).expected for index in indices]


def recalibrate_table(fit_null, table):
    null = fit_null(table)
    return null.recalibrate(table, sum_first_rows(table, null, table.row_count))


@pytest.mark.parametrize(
    ("counts", "min_skew", "curvature"),
    [((30, 0, 270), -math.inf, -1), ((270, 0, 30), -math.inf, -1), ((20, 40, 240), 0, 0), ((240, 40, 20), 0, 0)],
)
def test_loss_null_scan_model_standardises_loss(counts, min_skew, curvature):
    loss = 3 + 2.0 * np.repeat([511, 200, 0], counts)
    table = make_table(loss=loss)
    null = fit_loss_null(table)
    assert sum_scan_scores(table, null, 25, 1) == pytest.approx((stats.zscore(loss)[:25].sum(), 25))
    model = null.make_scan_model(1)
    assert (model.skew, model.curvature) == pytest.approx((max(stats.skew(loss), min_skew), curvature))


@pytest.mark.parametrize(("value_count", "percentile"), [(10, 100), (200, 98)])
def test_loss_null_caps_scores_only_with_many_distinct_losses(value_count, percentile):
    excesses = np.geomspace(1, 500, value_count)
    table = make_table(loss=np.r_[3 + excesses, np.full(50, 3)])
    ((scores, _),) = table.chunks.gather(fit_loss_null(table).compute_scores)
    expected = np.interp(excesses, [0, np.percentile(excesses, percentile)], [0, 511])
    assert scores[:value_count] == pytest.approx(expected, abs=0.501)


def test_loss_null_detection_limit_inverts_chernoff_bound():
    loss = 3 + 2.0 * np.repeat([511, 200, 0], [25, 75, 200])
    limit = fit_loss_null(make_table(loss=loss)).compute_detection_limit(50, -12)
    log_bound = optimize.minimize_scalar(
        lambda t: 50 * (special.logsumexp(t * loss, b=1 / 300) - t * limit), bounds=(0, 0.02)
    ).fun
    assert log_bound == pytest.approx(-12, rel=5e-3)


def test_weighted_loss_null_is_invariant_to_shift_of_loss():
    loss = make_events((25, 50), (100, 950))
    weights = 1.0 + np.arange(1000) % 2
    (null, sums), (shifted_null, shifted_sums) = (
        fit_slice(fit_loss_null, 50, weights, loss=loss + offset) for offset in (0, 5)
    )
    assert shifted_null.compute_log_p_value(shifted_sums, 1) == pytest.approx(null.compute_log_p_value(sums, 1))
    assert shifted_null.mean_loss == pytest.approx(np.average(loss + 5, weights=weights))


def test_weighted_loss_null_has_no_detection_limit_above_error_rate_of_one():
    null = fit_loss_null(make_table(1.0 + np.arange(200) % 2, loss=make_events((100, 200))))
    assert null.compute_detection_limit(5, -12) is None


def test_weighted_loss_null_scan_scores_give_z_score_of_weighted_residuals():
    loss = 5 + make_events((25, 50), (50, 450))
    weights = 0.5 + np.arange(500) % 2
    table = make_table(weights, loss=loss)
    residuals = weights * (loss - np.average(loss, weights=weights))
    expected = (residuals[:50].sum() / residuals.std(), 50)
    assert sum_scan_scores(table, fit_loss_null(table), 50, 1) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("probabilities", "variances"),
    [
        ((0.3, 0.6), (0.21, 0.24)),
        ((0.001, 0.5), (0.01, 0.25)),
        ((0.001, 0.04), (0.039399 / 8, 0.0384)),
        ((1e-6, 1e-6), (2**-15, 2**-15)),
    ],
    ids=["unbounded", "absolute_bound", "quarter_of_mean_variance", "one_score_unit"],
)
def test_bernoulli_null_scan_scores_are_residuals_with_bounded_variance(probabilities, variances):
    table = make_table(outcome=make_events((30, 200)), predicted=np.tile(probabilities, 100))
    expected = (-(30 - 50 * sum(probabilities)), 50 * sum(variances))
    assert sum_scan_scores(table, fit_class_null(table), 100, -1) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("fit_null", "variance_function"), [(fit_class_null, stats.bernoulli.var), (ZeroInflatedNull, stats.poisson.var)]
)
def test_weighted_scan_scores_give_quasi_likelihood_z_score(fit_null, variance_function):
    outcome = make_events((40, 60), (100, 440))
    predicted = np.linspace(0.1, 0.5, 500)
    weights = 0.5 + np.arange(500) % 2
    table = make_table(weights, outcome=outcome, predicted=predicted)
    residuals = weights * (outcome - predicted)
    variances = weights * variance_function(predicted)
    dispersion = np.sum(residuals**2) / variances.sum()
    expected = (residuals[:60].sum() / math.sqrt(dispersion), variances[:60].sum())
    assert sum_scan_scores(table, fit_null(table), 60, 1) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(("event_count", "sign"), [(20, 1), (0, -1)])
def test_weighted_bernoulli_null_of_identical_outcomes_is_binomial_probability(event_count, sign):
    outcome = make_events((event_count, 20), (160, 800))
    weights = 1.0 + np.arange(820) % 2
    null, sums = fit_slice(fit_class_null, 20, weights, outcome=outcome, predicted=np.full(820, 0.2))
    assert null.compute_log_p_value(sums, sign) == pytest.approx(stats.binom.logpmf(event_count, 20, 0.2), rel=1e-5)


def test_weighted_zero_inflated_null_of_only_claims_is_markov_bound():
    outcome = 30 * make_events((20, 20), (80, 800))
    null, sums = fit_slice(ZeroInflatedNull, 20, 1.0 + np.arange(820) % 2, outcome=outcome, predicted=np.full(820, 3.0))
    assert null.compute_log_p_value(sums, 1) == pytest.approx(20 * math.log(3 / 30), rel=1e-5)


def test_weighted_zero_inflated_null_without_claims_uses_size_biased_claim():
    """The weighted claims are 15 and 45 in equal numbers, so their size-biased mean is 37.5."""
    outcome = 30 * make_events((0, 200), (80, 800))
    table = make_table(0.5 + np.arange(1000) % 2, outcome=outcome, predicted=np.full(1000, 3.0))
    null = ZeroInflatedNull(table)
    sums = sum_first_rows(table, null, 200)
    assert null.compute_log_p_value(sums, -1) == pytest.approx(-100 * np.log1p([1.5 / 37.5, 4.5 / 45]).sum(), rel=1e-5)
    assert null.estimate_mean(sums, *SELECTION_ARGUMENTS) == pytest.approx((37.5 / 200, 0, 3 * 37.5 / 200))
    assert null.estimate_mean(sum_first_rows(table, null, 10), *SELECTION_ARGUMENTS) == pytest.approx((1.5, 0, 3))


def test_zero_inflated_null_bounds_expectation_below():
    table = make_table(outcome=30 * make_events((0, 100), (20, 100)), predicted=np.repeat([-1.0, 4], 100))
    assert compute_row_expectations(table, ZeroInflatedNull(table), [0, 100]) == pytest.approx([3e-6, 4])


def test_zero_inflated_recalibration_keeps_one_percent_of_prediction():
    table = make_table(outcome=30 * make_events((0, 100), (20, 100)), predicted=np.repeat([2.0, 4], 100))
    assert compute_row_expectations(table, recalibrate_table(ZeroInflatedNull, table), [0, 100]) == pytest.approx(
        [0.02, 6]
    )


def test_zero_inflated_recalibration_is_regression_of_relative_residual_with_poisson_weights():
    """The first group's prediction is below 1% of the mean prediction, which replaces it in the fit."""
    predicted = np.repeat([0.001, 1, 3, 8], 100)
    outcome = 20 * make_events((0, 100), (9, 100), (12, 100), (30, 100))
    weights = np.repeat([0.5, 1.5, 0.8, 1.2], 100)
    table = make_table(weights, outcome=outcome, predicted=predicted)
    means = predicted.clip(np.average(predicted, weights=weights) / 100)
    fit = WLS((outcome - predicted) / means, add_constant(np.log(means)), weights * means).fit()
    indices = [100, 200, 300]
    expected = (predicted * (1 + fit.fittedvalues))[indices]
    assert compute_row_expectations(table, recalibrate_table(ZeroInflatedNull, table), indices) == pytest.approx(
        expected
    )


@pytest.mark.parametrize("group_weights", [(1, 1, 1), (0.5, 1.7, 0.8)])
def test_bernoulli_recalibration_is_logistic_regression_on_log_odds(group_weights):
    predicted = np.repeat([0.1, 0.3, 0.8], 100)
    outcome = make_events((25, 100), (20, 100), (70, 100))
    weights = np.repeat(group_weights, 100)
    table = make_table(weights, outcome=outcome, predicted=predicted)
    fit = GLM(outcome, add_constant(special.logit(predicted)), families.Binomial(), var_weights=weights).fit()
    expectations = compute_row_expectations(table, recalibrate_table(fit_class_null, table), [0, 100, 200])
    assert expectations == pytest.approx(fit.fittedvalues[::100], rel=1e-3)


def test_residual_recalibration_is_spline_regression_with_inverse_variance_weights():
    """With 1,600 rows the spline has three knots, of which the inner one is at the third prediction."""
    predicted = np.repeat([1.0, 2, 3, 5], 400)
    scales = np.repeat([2.0, 3, 5, 4], 400)
    residuals = np.repeat([0.5, -1, 1.5, 0], 400) + scales * np.tile([-1, 1], 800)
    table = make_table(outcome=predicted + residuals, predicted=predicted)
    design = add_constant(np.column_stack([predicted, (predicted - 3).clip(0)]))
    expected = predicted + WLS(residuals, design, scales**-2).fit().fittedvalues
    expectations = compute_row_expectations(table, recalibrate_table(ResidualNull, table), range(0, 1600, 400))
    assert expectations == pytest.approx(expected[::400])


def test_residual_null_divides_by_mean_absolute_residual_at_each_prediction():
    predicted = np.tile([1.0, 2], 400)
    scales = np.tile([2, 6], 400)
    signs = np.where(np.arange(800) < 60, 1, np.tile([1, 1, -1, -1], 200))
    table = make_table(outcome=predicted + scales * signs, predicted=predicted)
    null = ResidualNull(table)
    assert sum_scan_scores(table, null, 60, 1) == pytest.approx((60, 60), rel=1e-3)
    z = math.sqrt(60)
    assert null.compute_log_p_value(sum_first_rows(table, null, 60), 1) == pytest.approx(-(z**2) / 2 / 1.5)
    bias = null.compute_detection_limit(100, -12) / stats.hmean([2, 6])
    z = bias * math.sqrt(100 / (1 + bias**2))
    assert z**2 / 2 / (1 + 0.5 * z / 10) == pytest.approx(12, rel=1e-3)


@pytest.mark.parametrize(("residuals", "scale"), [((0.1, 7.9), 1), ((1e-9, 1e-9), 1.5e-4)], ids=["mean", "rounding"])
def test_residual_null_bounds_scale_below(residuals, scale):
    """The bound is the larger of a quarter of the mean absolute residual and a millionth of the mean outcome."""
    predicted = np.repeat([100.0, 200], 400)
    table = make_table(outcome=predicted + np.repeat(residuals, 400), predicted=predicted)
    excess, _ = sum_scan_scores(table, ResidualNull(table), 400, 1)
    assert excess == pytest.approx(400 * residuals[0] / scale, rel=1e-3)


def test_calibration_bands_are_quintile_means():
    predicted = np.repeat(np.linspace(0.05, 0.95, 20), 10)
    outcome = np.random.default_rng(0).binomial(1, predicted)
    null, sums = fit_slice(fit_class_null, 200, outcome=outcome, predicted=predicted)
    expected = np.column_stack(
        [np.full(5, 40), *(values.reshape(5, 40).mean(axis=1) for values in (predicted, outcome))]
    )
    assert np.array([astuple(band) for band in null.compute_bands(sums)]) == pytest.approx(expected)


@pytest.mark.parametrize(("row_count", "offset", "stride"), [(1024, 2, 4), (512, 1, 2)])
def test_bucket_quantiles_are_midpoints_of_equal_frequency_bins(row_count, offset, stride):
    values = np.random.default_rng(0).permutation(row_count)
    assert compute_bucket_quantiles(values).tolist() == list(range(offset, row_count, stride))


@pytest.mark.parametrize("event_count", [60, 2])
def test_residual_null_skew_allowance_is_central_third_moment_up_to_ten(event_count):
    residuals = 100 * make_events((0, 60), (event_count, 540)) - 1
    null, sums = fit_slice(ResidualNull, 60, outcome=5 + residuals, predicted=np.full(600, 5.0))
    mean_square = np.mean(residuals**2)
    skew = min(stats.moment(residuals, 3) / mean_square**1.5, 10)
    z = math.sqrt(60 / ((1 + 2 * mean_square) / 3))
    assert null.compute_log_p_value(sums, -1) == pytest.approx(-(z**2) / 2 / (1 + skew * z / math.sqrt(60)))


@pytest.mark.parametrize("sign", [1, -1])
def test_bernoulli_null_scan_assumes_same_skew_in_both_directions(sign):
    null = fit_class_null(make_table(outcome=make_events((40, 200)), predicted=np.full(200, 0.2)))
    assert null.make_scan_model(sign).skew == 0.3
