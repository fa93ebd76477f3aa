"""Tests of whether the whole table, and each known slice, is fixed, better, the same or worse on labelled rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from whywhere.monitoring.degradation_results import IMPROVED_STATUSES, SegmentTestResult, TestStatus
from whywhere.monitoring.metrics import (
    OVERALL_SEGMENT,
    MetricKey,
    MetricKind,
    MetricSums,
    ReferenceMetric,
    Segment,
    compute_means,
)
from whywhere.stats.block_means import BlockMean, compute_increase_p_value, count_block_rows, subtract_block_sums
from whywhere.stats.distributions import compute_t_tail
from whywhere.stats.multiplicity import adjust_bonferroni

OVERALL_ALPHA_FRACTION = 0.6  # the known slices share the remainder
MIN_RETAINED_SKILL = 0.25  # of the training metric's advantage over the naive baseline; below it, a model has failed


@dataclass(frozen=True)
class DegradationTester:
    """Tests of the metrics in `sums` against `reference_metrics` or, if there are any, against `champion_sums`."""

    reference_metrics: Mapping[MetricKey, ReferenceMetric]
    sums: MetricSums
    champion_sums: MetricSums  # of the run's model on the same rows
    tolerance: float
    is_held_out: bool = True  # whether `reference_metrics` are known to come from test rows
    is_error_redundant: bool = False  # beside the proper loss of the whole table

    def test_segments(self, segments: Sequence[Segment], alpha: float) -> list[SegmentTestResult]:
        """Test the whole table on each available metric, and each of `segments` on one, with Bonferroni's correction.

        For an unchanged model, the probability of any status but "same" or "untested" is at most `alpha`.
        """
        kinds = [kind for kind in OVERALL_SEGMENT.metric_kinds if self._is_testable(OVERALL_SEGMENT, kind)]
        if "ranking" in kinds and "balanced" in kinds:  # "error" already tests the decisions at the run's threshold
            kinds.remove("balanced")
        if self.is_error_redundant and "proper" in kinds and "error" in kinds:
            kinds.remove("error")
        kind_by_segment = {segment: self.select_metric(segment) for segment in segments}
        tested_count = sum(kind is not None for kind in kind_by_segment.values())
        overall_factor = len(kinds) / (OVERALL_ALPHA_FRACTION if tested_count else 1)
        segment_factor = tested_count / (1 - OVERALL_ALPHA_FRACTION if kinds else 1)
        results = [self.test_metric(OVERALL_SEGMENT, kind, overall_factor, alpha) for kind in kinds]
        if (OVERALL_SEGMENT.name, "ranking") in self.sums.keys() - self._means.keys():
            results.append(self._create_untested_result(OVERALL_SEGMENT))
        is_overall_worse = any(result.status == "worse" for result in results)
        results += [
            self.test_metric(segment, kind, segment_factor, alpha) if kind else self._create_untested_result(segment)
            for segment, kind in kind_by_segment.items()
        ]
        # A model that has stopped working can improve on one metric or in one segment, as by flagging no rows.
        return [
            replace(result, status="same", is_gain_withheld=True)
            if is_overall_worse and result.status in IMPROVED_STATUSES
            else result
            for result in results
        ]

    def select_metric(self, segment: Segment) -> MetricKind | None:
        """Return the first metric of `segment` that can be tested."""
        return next((kind for kind in segment.metric_kinds if self._is_testable(segment, kind)), None)

    def test_metric(self, segment: Segment, kind: MetricKind, test_count: float, alpha: float) -> SegmentTestResult:
        """Test both directions of a change beyond the tolerance, with Bonferroni's correction for `test_count`."""
        key = segment.name, kind
        p_values = self._test_paired(key) if self.champion_sums else self._test_unpaired(key)
        worse_p_value, better_p_value = (adjust_bonferroni(p_value, 2 * test_count) for p_value in p_values)
        status: TestStatus = "worse" if worse_p_value <= alpha else "same"
        if better_p_value <= alpha:
            status = "fixed" if segment != OVERALL_SEGMENT and self._is_fixed(segment) else "better"
        search_key = segment.name, segment.search_kind
        search_values = None
        if search_key in self._reference_means and search_key in self._means:
            search_values = self._reference_means[search_key].value, self._means[search_key].value
        return SegmentTestResult(
            segment,
            status,
            kind,
            row_count=self._means[key].row_count,
            reference_value=self._reference_means[key].value,
            current_value=self._means[key].value,
            p_value=better_p_value if better_p_value <= alpha else worse_p_value,
            search_values=search_values,
        )

    @cached_property
    def _means(self) -> dict[MetricKey, BlockMean]:
        return compute_means(self.sums)

    @cached_property
    def _reference_means(self) -> dict[MetricKey, BlockMean]:
        if self.champion_sums:
            return compute_means(self.champion_sums)
        return {key: metric.observed for key, metric in self.reference_metrics.items()}

    def _is_testable(self, segment: Segment, kind: MetricKind) -> bool:
        key = segment.name, kind
        if key not in self._means or key not in self._reference_means:
            return False
        if self.champion_sums:  # in a slice, the proper loss replaces the bias, and gives the more powerful test
            return kind != "gap" or (segment == OVERALL_SEGMENT and key in self.reference_metrics)
        return self.is_held_out or segment != OVERALL_SEGMENT or self.reference_metrics[key].naive_baseline is not None

    def _test_unpaired(self, key: MetricKey) -> tuple[float, float]:
        """Return the one-sided p-values of "worse" and of "better", by two-sample t-tests."""
        reference, current = self.reference_metrics[key], self._means[key]
        magnitude = abs(current.value)  # a bias that changed sign has not gone
        margin = self.tolerance * reference.tolerance_scale
        observed, adjusted, naive = reference.observed, reference.selection_adjusted, reference.naive_baseline
        worse_p_value = compute_increase_p_value(observed, current, magnitude - abs(observed.value) - margin)
        # Any model does worse on new rows than on its training rows, so it must also fall below MIN_RETAINED_SKILL.
        if (
            naive is not None
            and not self.is_held_out
            and magnitude <= naive - MIN_RETAINED_SKILL * (naive - observed.value)
        ):
            worse_p_value = 1.0
        if adjusted is None:
            return worse_p_value, 1.0
        return worse_p_value, compute_increase_p_value(adjusted, current, abs(adjusted.value) - magnitude - margin)

    def _test_paired(self, key: MetricKey) -> tuple[float, float]:
        """Return the one-sided p-values of "worse" and of "better", by t-tests of the row-wise differences."""
        champion = self._reference_means[key]
        increase = BlockMean.from_sums(subtract_block_sums(self.sums[key], self.champion_sums[key]))
        assert increase is not None
        scale = champion.value
        if key[1] == "gap":  # the outcomes may move the two absolute biases in opposite directions: twice the error
            scale = self.reference_metrics[key].tolerance_scale
            absolute_increase = abs(champion.value + increase.value) - abs(champion.value)
            increase = replace(champion, value=absolute_increase, variance=4 * champion.variance)
        margin = self.tolerance * scale + 1e-12
        return (
            compute_t_tail(increase.value - margin, increase.variance, increase.effective_block_count),
            compute_t_tail(-increase.value - margin, increase.variance, increase.effective_block_count),
        )

    def _is_fixed(self, segment: Segment) -> bool:
        """Return whether at most a quarter of the excess loss remains, or at most half and two standard errors."""
        for kind in segment.metric_kinds:
            key = segment.name, kind
            if (reference := self.reference_metrics.get(key)) and (current := self._means.get(key)):
                excess = abs((reference.selection_adjusted or reference.observed).value) - reference.null_value
                remainder = abs(current.value) - reference.null_value
                return remainder <= excess / 4 or remainder <= min(excess / 2, 2 * current.variance**0.5)
        return False

    def _create_untested_result(self, segment: Segment) -> SegmentTestResult:
        return SegmentTestResult(
            segment,
            "untested",
            row_count=max(
                (count_block_rows(sums) for (name, _), sums in self.sums.items() if name == segment.name), default=0
            ),
        )
