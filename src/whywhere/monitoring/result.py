"""The combined result of a check, and its verdict."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from whywhere.display.base import Displayed
from whywhere.display.html import render_fragment
from whywhere.display.section import Section, render_text
from whywhere.drift.results import Drift
from whywhere.errors import translate_flags
from whywhere.io.writers import to_json_records
from whywhere.monitoring.data_quality import DataQualityResult
from whywhere.monitoring.degradation_results import DegradationResult, SegmentTestResult
from whywhere.monitoring.metrics import get_metric_format
from whywhere.monitoring.performance_estimation import PerformanceEstimates
from whywhere.monitoring.periods import PeriodMetrics
from whywhere.monitoring.population import PopulationShift
from whywhere.scoring.tasks import Task


@dataclass(frozen=True, eq=False, repr=False)
class CheckResult(Displayed):
    """The verdict on whether a model is still fit for new rows. Printing it gives the verdict in words.

    `measured` is None without labels, and `expected` with them. `periods` needs a time column.

    >>> ww.open_run(example_run).check(ww.pima()).passed
    True
    """

    task: Task
    rows: int
    labelled: int
    notes: tuple[str, ...]
    feed: DataQualityResult
    population: PopulationShift
    measured: DegradationResult | None
    expected: PerformanceEstimates | None
    periods: PeriodMetrics | None

    @property
    def passed(self) -> bool:
        """Whether the feed is valid, and no measured or estimated metric is significantly and materially worse."""
        return not self._list_failures()

    @property
    def drift(self) -> Drift | None:
        """The groups and columns that shifted; None if the run saved nothing to compare them with."""
        return self.population.drift

    @property
    def revisited(self) -> tuple[SegmentTestResult, ...]:
        """The tests on labelled rows."""
        return self.measured.tests if self.measured else ()

    def to_frame(self) -> pd.DataFrame:
        """Return one row for each test on labelled rows. `mean` is a slice's error or bias, as in the report."""
        return pd.DataFrame(
            map(self._build_test_record, self.revisited),
            columns=["name", "rule", "status", "rows", "mean", "p_value", "measure", "then", "now"],
        )

    def to_json(self) -> dict[str, Any]:
        """Return the contents of check.json."""
        return {
            "passed": self.passed,
            "verdict": self._describe_verdict(),
            "rows": self.rows,
            "labelled_rows": self.labelled,
            "notes": self.notes,
            "feed": [
                {
                    "column": fault.column,
                    "kind": fault.kind,
                    "text": fault.text,
                    "share": fault.fraction,
                    "reliance": fault.importance,
                    "fails": fault.is_blocking,
                }
                for fault in self.feed.faults
            ],
            "misfits": [
                {
                    "level": caution.level,
                    "lead": caution.lead,
                    "detail": caution.detail,
                    "action": caution.recommendation,
                }
                for caution in self.feed.cautions
            ],
            "tests": to_json_records(self.to_frame()),
            "paired": bool(self.measured and self.measured.is_paired),
            "drift": None if self.drift is None else to_json_records(self.drift.to_frame()),
            "slice_shares": [
                {
                    "name": growth.segment.name,
                    "before": growth.reference_fraction,
                    "share": growth.current_fraction,
                    "grown": growth.has_grown,
                }
                for growth in self.population.slices
            ],
            "expected": self.expected.to_json() if self.expected else None,
            "periods": self.periods.to_json() if self.periods else None,
        }

    def __str__(self) -> str:
        paragraphs = [
            *(render_text(section, status_column=True) for section in self._build_sections()),
            self._describe_verdict(),
        ]
        return translate_flags("\n".join([*self.notes, *(f"\n{paragraph}" for paragraph in paragraphs)]))

    def __repr__(self) -> str:
        return f"<CheckResult: {self._describe_verdict()}>"

    def _repr_html_(self) -> str:
        return render_fragment(
            "monitoring/templates/check.html",
            result=self,
            verdict=self._describe_verdict(),
            sections=self._build_sections(),
        )

    def _build_sections(self) -> list[Section]:
        return [part.build_section() for part in (self.feed, self.population, self.expected, self.measured) if part]

    def _list_failures(self) -> list[str]:
        failures = self.feed.list_failures() + (self.measured.list_failures() if self.measured else [])
        if self.expected and self.expected.is_worse:
            scope = "once all these rows have labels" if self.measured else "on these rows"
            failures.append(f"The model is expected to do clearly worse {scope}.")
        return failures

    def _describe_verdict(self) -> str:
        if failures := self._list_failures():
            return " ".join(["Failed.", *failures])
        if not self.measured and self.expected and not self.expected.estimates:
            return "Passed. Nothing can be said of how well the model does on these rows."
        return "Passed."

    def _build_test_record(self, test: SegmentTestResult) -> dict[str, Any]:
        metric = get_metric_format(test.measure or "error", self.task)  # an untested segment's values are NaN
        return {
            "name": test.place.name,
            "rule": test.place.rule,
            "status": test.status,
            "rows": test.row_count,
            "mean": test.search_values[1] if test.search_values else metric.convert(test.current_value),
            "p_value": test.p_value,
            "measure": metric.key if test.measure else None,
            "then": metric.convert(test.reference_value),
            "now": metric.convert(test.current_value),
        }
