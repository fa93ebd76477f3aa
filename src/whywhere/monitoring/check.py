"""The stages of a check of whether a model is still fit for new rows."""

import operator
from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

import pandas as pd

from whywhere.data.dataset import MIN_DATA_ROW_COUNT
from whywhere.data.duplicates import assign_duplicate_ids
from whywhere.data.sources import to_source
from whywhere.display.base import Absent
from whywhere.errors import InputError
from whywhere.io.column_types import get_column_kind
from whywhere.io.dask_client import connect_to_cluster
from whywhere.io.partitions import is_dask
from whywhere.monitoring.accumulation import NewRows, PartitionSummarizer
from whywhere.monitoring.data_quality import DataQualityResult, check_score_shift
from whywhere.monitoring.degradation_results import DegradationResult
from whywhere.monitoring.degradation_tests import DegradationTester
from whywhere.monitoring.metrics import (
    DEFAULT_TOLERANCE,
    NONADDITIVE_KINDS,
    OVERALL_SEGMENT,
    MetricKind,
    MetricSums,
    compute_metric_sums,
    get_metric_format,
    load_segments,
)
from whywhere.monitoring.new_slices import find_new_slices, find_regressions
from whywhere.monitoring.notes import iter_notes
from whywhere.monitoring.performance_estimation import PerformanceEstimates, estimate_metrics
from whywhere.monitoring.periods import PeriodMetrics, tabulate_periods
from whywhere.monitoring.population import PopulationShift, compare_populations
from whywhere.monitoring.reference import Reference
from whywhere.monitoring.result import CheckResult
from whywhere.monitoring.row_sample import BottomKSample
from whywhere.monitoring.run_protocol import MonitoredRun
from whywhere.monitoring.scorers import CheckScorers
from whywhere.name_matching import find_names, match_name
from whywhere.scoring.tasks import Task
from whywhere.stages import Staged, stage
from whywhere.stats.block_means import BlockMean
from whywhere.stats.distributions import Z_95

# The tests that can fail a check divide alpha between them. Drift cannot, and so is tested at the full alpha.
KNOWN_SEGMENT_ALPHA_FRACTION = 0.7
NEW_SLICE_ALPHA_FRACTION = 0.2
DATA_QUALITY_ALPHA_FRACTION = 0.05
ESTIMATE_ALPHA_FRACTION = 0.05
MIN_POPULATION_OVERLAP = 0.7  # for an estimate; see population.compute_overlap


class Check(Staged):
    """A check of a run against new rows. Each stage is computed once, on first use, and can be replaced, as in a study.

    It takes the arguments of `SavedRun.check`, which returns its `result`.

    >>> check = ww.Check(ww.open_run(example_run), ww.pima().assign(glucose=None))
    >>> check.feed.faults[0].column, check.result.passed
    ('glucose', False)
    """

    def __init__(
        self,
        run: MonitoredRun,
        data: Any,
        *,
        model: Any = None,
        tolerance: float | None = None,
        time: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        self._run = run
        self._source = to_source(data)
        if is_dask(self._source):
            raise InputError("data is a Dask table; pass the path of its Parquet files, and --scheduler")
        self._model = model
        self._settings = run.settings_for_new_rows(options | {"model": model})
        self._tolerance = DEFAULT_TOLERANCE if tolerance is None else tolerance
        if not isinstance(self._tolerance, int | float) or not 0 <= self._tolerance < 1:
            raise InputError(
                f"--tolerance must be a fraction of the earlier loss, from 0 to below 1, got {tolerance!r}"
            )
        self._segments = list(load_segments(run.summary))
        self._requested_time_column = time

    @stage
    def reference(self) -> Reference:
        """The statistics and the sample that the run saved for checks."""
        return self._run._reference

    @stage
    def _scorers(self) -> CheckScorers:
        return CheckScorers(
            self._run, self._source, self._settings, self._model, is_training_data=self._is_training_data
        )

    @stage
    def _time_column(self) -> str | None:
        """The requested time column; by default the run's, if the new rows have it."""
        name = self._requested_time_column or self.reference.time_column
        if name and (self._requested_time_column or self._scorers.has_column(name)):
            return match_name(name, self._scorers.first_partition.columns)
        return None

    @stage
    def new_rows(self) -> NewRows:
        """The result of one pass over the rows: sums of all of them, and a sample."""
        schema = self._run.schema
        # Every partition must read the time column with the kind that it has in the first.
        if self._time_column and self._time_column not in schema.kinds:
            kind = get_column_kind(self._scorers.first_partition[self._time_column])
            schema = replace(schema, kinds=schema.kinds | {self._time_column: kind})
        summarize = PartitionSummarizer(
            self._scorers.primary,
            self._scorers.champion,
            list(self._run.summary["features"]),
            [OVERALL_SEGMENT, *self._segments],
            self.reference.group_column,
            self._time_column,
            needs_row_numbers=isinstance(self._source, pd.DataFrame),
        )
        with connect_to_cluster(self._settings.scheduler):
            partitions = self._scorers.read_partitions(self._source, self._settings, schema)
            new_rows = reduce(operator.add, partitions.stream(summarize))
        if new_rows.row_count < MIN_DATA_ROW_COUNT:
            raise InputError(
                f"data has too few usable rows: {new_rows.row_count}; a check requires at least {MIN_DATA_ROW_COUNT}"
            )
        return new_rows

    @stage
    def _sample(self) -> BottomKSample:
        """The sample of the new rows. Without a group column, duplicates form the groups, as in the run."""
        sample, group_column = self.new_rows.sample, self.reference.group_column
        if (group_column and find_names([group_column], self.new_rows.columns)) or sample.features.empty:
            return sample
        return replace(sample, arrays=sample.arrays | {"groups": assign_duplicate_ids(sample.features)})

    @stage
    def feed(self) -> DataQualityResult:
        """The columns that have become missing or constant, or have new levels or other units."""
        baseline = self.reference.baseline
        scorer = self._scorers.primary.scorer
        if self._scorers.has_challenger and scorer and scorer.model.features is not None:
            names = find_names(scorer.model.features, baseline.feature_importance)
            baseline = replace(baseline, feature_importance={name: baseline.feature_importance[name] for name in names})
        alpha = DATA_QUALITY_ALPHA_FRACTION * self._settings.alpha
        sample = self._sample.to_drift_sample(self._task)
        result = baseline.check_columns(
            sample,
            alpha=alpha,
            tolerance=self._tolerance,
            case_mismatch_fractions=self._scorers.measure_case_mismatches(),
        )
        cautions = [*result.cautions, *self._scorers.cautions]
        # Only a prediction column can shift while the features do not, and labels would test it better.
        if (
            self._settings.prediction
            and self.new_rows.is_mostly_unlabelled
            and self._task.has_scores == self._run.task.has_scores
            and self.reference.sample
            and (drift := self.population.drift) is not None
        ):
            cautions += check_score_shift(
                self.reference.sample.to_drift_sample(self._task), sample, drift, self._task, alpha, self._tolerance
            )
        return replace(result, cautions=tuple(cautions))

    @stage
    def population(self) -> PopulationShift:
        """The groups and columns that shifted, and whether the known weak slices grew."""
        return compare_populations(
            self.reference, self._sample, self._task, self._segments, self._settings.alpha, self._tolerance
        )

    @stage
    def expected(self) -> PerformanceEstimates | Absent:
        """The estimated metrics, while most rows have no label."""
        if not self.new_rows.is_mostly_unlabelled:
            return Absent("These rows have labels, so nothing needs to be estimated.")
        if reason := self._find_unmet_precondition() or self._validate_estimator():
            return PerformanceEstimates(declined_reason=reason)
        alpha = ESTIMATE_ALPHA_FRACTION * self._settings.alpha / len(self.reference.estimator_biases)
        estimates = tuple(
            self.reference.estimator_biases[kind].test_estimate(
                get_metric_format(kind, self._task),
                mean,
                self.new_rows.row_count,
                self.population.variance_inflation,
                self._tolerance,
                alpha,
            )
            for kind, mean in self._estimate_uncorrected(self._sample).items()
        )
        caveats = {
            "It also takes the report’s scores to be test scores.": not self._run.summary["held_out"],
            "This run cannot tell whether the new rows resemble the old.": self.population.drift is None,
        }
        return PerformanceEstimates(
            estimates,
            declined_reason="" if estimates else "These rows come from too few groups.",
            caveats=tuple(text for text, applies in caveats.items() if applies),
        )

    @stage
    def measured(self) -> DegradationResult | Absent:
        """The tests on labelled rows: of the whole table, of each known slice, and of any new ones."""
        if self.new_rows.labelled_count < MIN_DATA_ROW_COUNT:
            return Absent("Too few of these rows have labels to measure the model.")
        champion = self._scorers.champion
        tester = DegradationTester(
            self.reference.metrics,
            self.new_rows.sums | self._sum_nonadditive_metrics(self._task, "predictions"),
            self.new_rows.champion_sums | self._sum_nonadditive_metrics(champion.task, "champion") if champion else {},
            self._tolerance,
            is_held_out=self._run.summary["held_out"],
            is_error_redundant=self._task.is_loss_redundant,
        )
        tests = tester.test_segments(self._segments, KNOWN_SEGMENT_ALPHA_FRACTION * self._settings.alpha)
        if all(test.status == "untested" for test in tests):
            raise InputError("nothing can be tested: the labelled rows, or the run's, are too few or in too few groups")
        if not self._sample.features.empty and len(self._sample.select_labelled()) >= MIN_DATA_ROW_COUNT:
            alpha = NEW_SLICE_ALPHA_FRACTION * self._settings.alpha
            if champion:
                tests += find_regressions(self._sample, self._task, self._segments, alpha, self._tolerance)
            else:
                tests += find_new_slices(
                    self.reference, self._sample, self._task, self._segments, self._settings, alpha, self._tolerance
                )
        return DegradationResult(self._task, tuple(tests), champion is not None, self._tolerance)

    @stage
    def periods(self) -> PeriodMetrics | Absent:
        """The metrics of each period."""
        if not self._time_column:
            return Absent("No time column was named, so there are no figures by period.")
        return PeriodMetrics(
            self._task,
            self._time_column,
            tabulate_periods(self._sample, self.new_rows.row_count, self._task, self._estimate_corrected),
            self.reference.metrics,
        )

    @stage
    def result(self) -> CheckResult:
        """All findings, with the verdict."""
        measured = None if isinstance(self.measured, Absent) else self.measured
        notes = self._scorers.list_notes()
        if self._is_training_data and self._model is None and not self._settings.prediction:
            notes.append("The model was trained on this file. Unless its rows are new, it will look too good.")
        notes += iter_notes(self._run, self.reference, self.new_rows, measured)
        return CheckResult(
            self._task,
            self.new_rows.row_count,
            self.new_rows.labelled_count,
            tuple(notes),
            self.feed,
            self.population,
            measured,
            None if isinstance(self.expected, Absent) else self.expected,
            None if isinstance(self.periods, Absent) else self.periods,
        )

    @property
    def _task(self) -> Task:
        return self.new_rows.task

    @property
    def _is_training_data(self) -> bool:
        """Whether the new rows are the file on which the run fitted its model."""
        return (
            isinstance(self._source, Path)
            and bool(self._run.summary["training_rows"])
            and str(self._source.resolve()) == self._run.summary["settings"]["data"]
        )

    def _sum_nonadditive_metrics(self, task: Task, prediction_key: str) -> MetricSums:
        return compute_metric_sums(
            self._sample.to_scored_rows(task, prediction_key),
            [OVERALL_SEGMENT, *self._segments],
            self._settings.errors,
            NONADDITIVE_KINDS,
        )

    def _find_unmet_precondition(self) -> str:
        """Return the reason why the metrics cannot be estimated without labels, or "" if they can."""
        replaces_saved_model = self._scorers.has_challenger and self._run.scoring["model"]
        overlap_source, overlap = min(self.population.overlaps.items(), key=operator.itemgetter(1), default=("", 1.0))
        unmet_by_reason = {
            "The feed must be mended first.": self.feed.is_broken,
            "This run folder does not hold what it takes.": not self.reference.estimator_biases,
            "What the run learnt holds only for its own model; judging another takes labels.": (
                replaces_saved_model or self._task.has_scores != self._run.task.has_scores
            ),
            "These rows lack some of the run’s features.": (
                self._run.repair and not set(self._run.repair.features) <= set(self._sample.features)
            ),
            f"These rows hardly overlap the run’s, above all in {overlap_source}.": overlap < MIN_POPULATION_OVERLAP,
        }
        return next((reason for reason, is_unmet in unmet_by_reason.items() if is_unmet), "")

    def _validate_estimator(self) -> str:
        """Return a sentence if a loss on the labelled rows is below the 95% interval estimated for them, else ""."""
        labelled_sample = self._sample.select_labelled()
        if isinstance(self.measured, DegradationResult) and len(labelled_sample) >= MIN_DATA_ROW_COUNT:
            lower_bounds = {
                kind: mean.value - Z_95 * mean.variance**0.5
                for kind, mean in self._estimate_corrected(labelled_sample).items()
            }
            if any(
                test.current_value < lower_bounds[test.measure]
                for test in self.measured.tests
                if test.place == OVERALL_SEGMENT and test.measure in lower_bounds
            ):
                return "The labelled rows do better than was estimated for them, so its assumption does not hold."
        return ""

    def _estimate_uncorrected(self, sample: BottomKSample) -> Mapping[MetricKind, BlockMean]:
        """Estimate those metrics of `sample` for which the run measured the estimator's bias."""
        means = estimate_metrics(sample, self._task, self._segments, self._run.repair, self.reference.error_table)
        return {kind: mean for kind, mean in means.items() if kind in self.reference.estimator_biases}

    def _estimate_corrected(self, sample: BottomKSample) -> Mapping[MetricKind, BlockMean]:
        """Estimate the metrics of `sample` with bias correction; none if a precondition is not met."""
        means = {} if self._find_unmet_precondition() else self._estimate_uncorrected(sample)
        return {kind: self.reference.estimator_biases[kind].correct(mean, len(sample)) for kind, mean in means.items()}
