"""With at most 1,021 rows, each row is its own block, so the tests on block sums equal SciPy's on the rows."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.support.tables import compute_churn_probability, is_random_segment, make_customers, sigmoid, write_csv
from whywhere.monitoring.degradation_tests import DegradationTester
from whywhere.monitoring.metrics import (
    OVERALL_SEGMENT,
    ReferenceMetric,
    Segment,
    compute_metric_sums,
    compute_reference_metrics,
)
from whywhere.scoring.rows import ScoredRows
from whywhere.scoring.tasks import Binary
from whywhere.search.rules import Range, Rule
from whywhere.stats.block_means import BlockMean, compute_block_sums

ROW_COUNT = 400
SEGMENTS = [Segment(Rule((Range("x", low=0.5),)), f"Slice {number}") for number in (1, 2)]
PROPER_KEY = "Overall", "proper"
LOSSES = np.random.default_rng(0).exponential(size=ROW_COUNT)
NOISE = np.random.default_rng(1).normal(size=ROW_COUNT)


def sum_rows(values):
    return compute_block_sums(values, None, np.arange(len(values)))


def make_reference_metric(values, **fields):
    mean = BlockMean.from_sums(sum_rows(values))
    return replace(ReferenceMetric(mean, mean, mean.value), **fields)


def compute_expected_p_value(difference, row_std):
    """Return the one-sided p-value of a difference between two means of `ROW_COUNT` rows."""
    return stats.t.sf(difference / (row_std * np.sqrt(2 / ROW_COUNT)), ROW_COUNT - 1)


@pytest.mark.parametrize(("factor", "status"), [(1.4, "worse"), (0.7, "better")])
def test_unpaired_p_value_matches_t_distribution(factor, status):
    tester = DegradationTester(
        {PROPER_KEY: make_reference_metric(LOSSES)}, {PROPER_KEY: sum_rows(factor * LOSSES)}, {}, tolerance=0.05
    )
    result = tester.test_metric(OVERALL_SEGMENT, "proper", test_count=3, alpha=0.05)
    tail = compute_expected_p_value((abs(factor - 1) - 0.05) * LOSSES.mean(), max(factor, 1) * LOSSES.std(ddof=1))
    assert result.status == status
    assert result.p_value == pytest.approx(2 * 3 * tail)
    assert (result.reference_value, result.current_value) == pytest.approx((LOSSES.mean(), factor * LOSSES.mean()))


@pytest.mark.parametrize(("sign", "status"), [(1, "worse"), (-1, "better")])
def test_paired_p_value_matches_scipy(sign, status):
    losses = LOSSES + sign * (0.1 + 0.2 * NOISE)
    tester = DegradationTester({}, {PROPER_KEY: sum_rows(losses)}, {PROPER_KEY: sum_rows(LOSSES)}, tolerance=0.05)
    result = tester.test_metric(OVERALL_SEGMENT, "proper", test_count=3, alpha=0.05)
    expected = stats.ttest_rel(losses, LOSSES + sign * 0.05 * LOSSES.mean())
    assert result.status == status
    assert result.p_value == pytest.approx(3 * expected.pvalue)


def test_paired_bias_p_value_uses_twice_the_standard_error():
    key = "Overall", "gap"
    residuals = NOISE - NOISE.mean() + 0.1
    reference_metrics = {key: make_reference_metric(residuals, tolerance_scale=2.0)}
    tester = DegradationTester(reference_metrics, {key: sum_rows(residuals - 0.6)}, {key: sum_rows(residuals)}, 0.05)
    t_statistic = (0.5 - 0.1 - 0.05 * 2.0) / (2 * stats.sem(residuals))
    result = tester.test_metric(OVERALL_SEGMENT, "gap", test_count=1, alpha=0.05)
    assert result.p_value == pytest.approx(2 * stats.t.sf(t_statistic, ROW_COUNT - 1))


@pytest.mark.parametrize(
    ("overall_kinds", "segment_count", "factors"),
    [(["proper", "error"], 2, [2 / 0.6] * 2 + [2 / 0.4] * 2), (["proper", "error"], 0, [2, 2]), ([], 2, [2, 2])],
)
def test_test_segments_applies_weighted_bonferroni_correction(overall_kinds, segment_count, factors):
    segments = SEGMENTS[:segment_count]
    keys = [("Overall", kind) for kind in overall_kinds] + [(segment.name, "proper") for segment in segments]
    tester = DegradationTester(
        dict.fromkeys(keys, make_reference_metric(LOSSES)), dict.fromkeys(keys, sum_rows(1.3 * LOSSES)), {}, 0
    )
    tail = compute_expected_p_value(0.3 * LOSSES.mean(), 1.3 * LOSSES.std(ddof=1))
    p_values = [result.p_value for result in tester.test_segments(segments, 0.05)]
    assert p_values == pytest.approx([2 * tail * factor for factor in factors])


@pytest.mark.parametrize(("retained_skill", "status"), [(0.3, "same"), (0.2, "worse")])
def test_training_metrics_fail_only_on_collapse(retained_skill, status):
    reference_metric = make_reference_metric(LOSSES, naive_baseline=LOSSES.mean() + 2)
    sums = {PROPER_KEY: sum_rows(LOSSES + 2 * (1 - retained_skill))}
    tester = DegradationTester({PROPER_KEY: reference_metric}, sums, {}, 0.05, is_held_out=False)
    assert [result.status for result in tester.test_segments([], 0.05)] == [status]


@pytest.mark.parametrize(
    ("group_size", "are_groups_known", "min_count", "max_count"),
    [(1, True, 0, 10), (20, True, 0, 10), (20, False, 40, 100)],
)
def test_test_segments_controls_false_positive_rate(group_size, are_groups_known, min_count, max_count):
    """At a level of 10%, with no tolerance. The case with unknown groups shows that they matter."""
    rng = np.random.default_rng(0)
    segments = [OVERALL_SEGMENT, SEGMENTS[0]]

    def draw_rows():
        groups = np.arange(2_000) // group_size
        x, bias = rng.normal(size=(2, 2_000))[:, groups]
        outcomes = (rng.random(2_000) < sigmoid(x + 2 * bias)).astype(int)
        task = Binary("y", ("0", "1"))
        features = pd.DataFrame({"x": x})
        return ScoredRows(task, features, outcomes, sigmoid(x), groups=groups if are_groups_known else None)

    false_positive_count = 0
    for _ in range(100):
        reference_metrics = {
            key: replace(metric, selection_adjusted=metric.observed)
            for key, metric in compute_reference_metrics(draw_rows(), segments, "all").items()
        }
        tester = DegradationTester(reference_metrics, compute_metric_sums(draw_rows(), segments, "all"), {}, 0)
        false_positive_count += any(result.status != "same" for result in tester.test_segments(segments[1:], 0.1))
    assert min_count <= false_positive_count <= max_count


@pytest.mark.parametrize(("accuracy", "status"), [(0.5, "same"), (0.98, "fixed"), (0.8, "better"), (0.2, "worse")])
def test_check_reports_slice_status(accuracy, status, customer_run, cli, tmp_path):
    table = make_customers(6_000, seed=3)
    confidence = max(accuracy, 1 - accuracy)
    is_correct = np.random.default_rng(0).random(6_000) < accuracy
    slice_scores = np.where((table["left"] == "yes") == is_correct, confidence, 1 - confidence)
    table["newer"] = np.where(is_random_segment(table), slice_scores, compute_churn_probability(table))
    path = write_csv(tmp_path / "new.csv", table)
    exit_status, stdout, _ = cli("check", customer_run.folder, path, "--prediction", "newer")
    assert exit_status == (status == "worse")
    assert f"{status.upper():8} Slice 1" in stdout


def test_check_reports_empty_slice_as_untested(customer_run):
    table = make_customers(900, seed=1)
    assert "UNTESTED Slice 1" in str(customer_run.check(table[~is_random_segment(table)]))


def test_check_tests_predicted_labels_by_balanced_accuracy(customer_run):
    result = customer_run.check(make_customers(900, seed=1).assign(p=0), prediction="p")
    assert "WORSE    Overall: accuracy with each class" in str(result)


@pytest.mark.parametrize(
    ("noise_std", "remaining_excess", "status"),
    [(0.1, 0.2, "fixed"), (0.1, 0.3, "better"), (2.0, 0.19, "fixed"), (3.2, 0.3, "fixed"), (3.2, 0.4, "better")],
)
def test_slice_is_fixed_within_a_quarter_or_two_standard_errors(noise_std, remaining_excess, status):
    """The reference excess is 1. A `noise_std` of 3.2 gives a standard error of 0.16."""
    key = SEGMENTS[0].name, "proper"
    noise = stats.zscore(NOISE, ddof=1)
    reference_metrics = {key: make_reference_metric(2 + 0.1 * noise, null_value=1.0)}
    tester = DegradationTester(reference_metrics, {key: sum_rows(1 + remaining_excess + noise_std * noise)}, {}, 0)
    (result,) = tester.test_segments(SEGMENTS[:1], 0.05)
    assert result.status == status
