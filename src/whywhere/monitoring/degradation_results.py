"""The results of the tests on labelled rows, and their section."""

import math
from dataclasses import dataclass
from typing import Literal

from whywhere.display.section import Item, Section
from whywhere.formatting import capitalize_first, format_count, format_p_value, shorten
from whywhere.monitoring.check_part import CheckPart
from whywhere.monitoring.metrics import OVERALL_SEGMENT, MetricFormat, MetricKind, Segment, get_metric_format
from whywhere.scoring.tasks import Task

type TestStatus = Literal["fixed", "better", "same", "worse", "untested", "new"]

IMPROVED_STATUSES = ("better", "fixed")


@dataclass(frozen=True)
class SegmentTestResult:
    """The test of one metric in one segment."""

    place: Segment  # the segment that was tested; the changelog documents this name
    status: TestStatus
    measure: MetricKind | None = None  # None if it is untested
    row_count: int = 0
    reference_value: float = math.nan  # the run's or, in a paired test, the champion's on the same rows
    current_value: float = math.nan
    p_value: float = math.nan  # adjusted; of the change that `status` names, or for "same" of being worse
    search_values: tuple[float, float] | None = None  # reference and current, of the segment's `search_kind`
    is_gain_withheld: bool = False  # it improved, but counts as "same" because the whole table got worse


@dataclass(frozen=True)
class DegradationResult(CheckPart):
    """The tests on labelled rows: of the whole table, of the known slices, and of any new ones."""

    task: Task
    tests: tuple[SegmentTestResult, ...]
    is_paired: bool  # against the run's model on the same rows, not against the run's saved metrics
    tolerance: float

    @property
    def worse(self) -> list[SegmentTestResult]:
        return [test for test in self.tests if test.status == "worse"]

    def list_failures(self) -> list[str]:
        """Return the sentence that names the segments that got worse, if any did."""
        names = ", ".join(dict.fromkeys(test.place.name for test in self.worse))
        reference_name = "the run’s model" if self.is_paired else "before"
        return [f"Worse than {reference_name}: {names}."] if names else []

    def build_section(self) -> Section:
        has_improved = any(test.status in IMPROVED_STATUSES for test in self.tests)
        lead = "No, and in part it is better." if has_improved else "Not clearly."
        detail = f"Only a change of more than {100 * self.tolerance:g}% of the earlier loss counts."
        if all(test.place == OVERALL_SEGMENT for test in self.tests):
            detail += " The run has no slices to check."
        return Section(
            question="Is this model worse than the run’s?" if self.is_paired else "Has the model got worse?",
            lead="Yes." if self.worse else lead,
            detail=detail,
            items=tuple(
                Item(
                    tag=test.status,
                    name=self._name_test(test),
                    text=self._describe_test(test),
                    is_fault=test.status == "worse",
                )
                for test in self.tests
            ),
            warning=bool(self.worse),
        )

    def _name_test(self, test: SegmentTestResult) -> str:
        if test.place == OVERALL_SEGMENT:  # only its ranking can be untested
            prefix = "calibration, as " if test.measure == "gap" else ""
            return f"Overall: {prefix}{get_metric_format(test.measure or 'ranking', self.task).name}"
        suffix = f" (for {shorten(test.place.label)})" if test.place.label else ""
        return f"{test.place.name}: {test.place.rule}{suffix}"

    def _describe_test(self, test: SegmentTestResult) -> str:
        if test.measure is None:
            if test.place == OVERALL_SEGMENT:
                return "There are too few rows of one class to tell."
            lacks_scores = test.place.is_blind_spot and not self.task.has_scores
            return "It needs probabilities." if lacks_scores else "There are too few of its rows to tell."
        metric = get_metric_format(test.measure, self.task)
        text = "" if test.place == OVERALL_SEGMENT else f"{capitalize_first(metric.name)}: "
        rows = format_count(test.row_count, "row")
        if test.status == "new":
            value = metric.format(test.current_value)
            return f"{text}{value} ({rows}). The run’s rows cannot tell whether it was so before."
        evidence = "" if test.status == "same" else f", adjusted {format_p_value(test.p_value)}"
        text += f"{self._describe_change(metric, test.reference_value, test.current_value)} ({rows}{evidence})."
        search_metric = get_metric_format(test.place.search_kind, self.task)
        if test.search_values and search_metric.key != metric.key:
            text += (
                f" {capitalize_first(search_metric.name)}: {self._describe_change(search_metric, *test.search_values)}."
            )
        if test.is_gain_withheld:
            text += " The gain is not credited, as the whole table got worse."
        return text

    def _describe_change(self, metric: MetricFormat, reference_value: float, current_value: float) -> str:
        template = "{} for the run’s model, {} for this one" if self.is_paired else "{} then, {} now"
        return template.format(metric.format(reference_value), metric.format(current_value))
