"""Data quality checks of new rows: a column that has become missing or constant, or has new levels or other units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from whywhere.cautions import Caution
from whywhere.display.section import Item, Section
from whywhere.drift.histograms import Histogram, read_numbers
from whywhere.drift.results import Drift
from whywhere.drift.search import DriftSample
from whywhere.formatting import format_list, format_number, format_percent, format_value, shorten
from whywhere.monitoring.check_part import CheckPart
from whywhere.monitoring.metrics import DEFAULT_TOLERANCE
from whywhere.scoring.tasks import Task
from whywhere.stats.arrays import Array
from whywhere.stats.distributions import compute_t_tail
from whywhere.stats.means import compute_effective_sample_size, compute_quantile, estimate_mean
from whywhere.stats.two_sample import compute_fisher_p_value
from whywhere.stats.weights import normalize_weights

type FaultKind = Literal["blank", "constant", "new levels", "units"]
type _Anomaly = tuple[FaultKind, str, float]  # with its description, and the fraction of rows that it affects

TESTS_PER_COLUMN = 4  # for Bonferroni's correction
MIN_FAULT_FRACTION = 0.05  # of the rows; a smaller increase is drift, not a fault
MIN_ODDS_RATIO = 3  # of an anomaly, between the new rows and the reference rows
MIN_CONSTANT_FRACTION = 0.99  # of the non-missing values
MIN_UNIT_FACTOR = 1.5  # between two units; also the largest ratio between the factors of the three quartiles
MIN_NONZERO_COUNT = 30  # values, to estimate a scale
# A run of format 1 saved no counts. These are conservative bounds that replace them.
ASSUMED_MISSING_FRACTION = 0.5
ASSUMED_MODE_FRACTION = 0.9
MIN_MEAN_FACTOR = 5
SCORE_TOLERANCE_FACTOR = 5  # times the tolerance, in standard deviations: scores may depend on columns that we lack
CONSTANT_SCORES_CAUTION = Caution(
    "blocking", "Every row has the same score.", "In the run they varied.", "Check the model, and what it is given."
)


@dataclass(frozen=True)
class ColumnFault:
    column: str
    kind: FaultKind
    text: str
    fraction: float  # of the rows that it affects
    importance: float  # of the column; see feature_importance.py
    is_blocking: bool


@dataclass(frozen=True)
class DataQualityResult(CheckPart):
    """The faults found in new rows, the most harmful first."""

    faults: tuple[ColumnFault, ...]
    column_count: int  # of the columns that were checked
    cautions: tuple[Caution, ...] = ()  # evidence that the model does not match these rows

    @property
    def is_broken(self) -> bool:
        return bool(self.list_failures())

    def list_failures(self) -> list[str]:
        """Return a sentence for each reason why the check fails on data quality."""
        failures = list(dict.fromkeys(caution.lead for caution in self.cautions if caution.level == "blocking"))
        if columns := [shorten(fault.column) for fault in self.faults if fault.is_blocking]:
            failures.append(f"The feed is broken: {format_list(columns)}.")
        return failures

    def build_section(self) -> Section:
        effects = {True: "The scores depend on it.", False: "That moves the scores little, if at all."}
        findings = [
            (shorten(fault.column), f"It {fault.text}. {effects[fault.is_blocking]}", fault.is_blocking)
            for fault in self.faults
        ] + [
            (caution.lead, f"{caution.detail} {caution.recommendation}", caution.level == "blocking")
            for caution in self.cautions
        ]
        items = tuple(
            Item(tag="broken" if is_blocking else "odd", name=name, text=text, is_fault=is_blocking)
            for name, text, is_blocking in findings
        )
        if items:
            lead = "Yes." if self.is_broken else "Not where it matters."
        elif self.column_count:
            lead = "No. No column has gone blank or constant, or has new levels or other units."
        else:
            lead = "That cannot be told, as these rows have none of the run’s features."
        return Section("Is the feed broken?", lead, items=items, warning=self.is_broken)


@dataclass(frozen=True)
class DataQualityBaseline:
    """The statistics of the run's columns and scores."""

    histograms: Sequence[Histogram]
    feature_importance: Mapping[str, float]
    row_count: int
    means: Mapping[str, float]  # of numeric columns, only where the histograms have no counts
    score_mode_fraction: float  # of the rows that had the most frequent score

    def check_columns(
        self,
        sample: DriftSample,
        *,
        alpha: float,
        tolerance: float = DEFAULT_TOLERANCE,
        case_mismatch_fractions: Mapping[str, float] | None = None,
    ) -> DataQualityResult:
        """Find the faults of `sample`. One is blocking if its fraction times its importance exceeds `tolerance`.

        `case_mismatch_fractions` has, by column, the fraction of rows whose level differs in case from the model's.
        Our reader corrects the case, but the user's production code may not.
        """

        def create_fault(name: str, kind: FaultKind, text: str, fraction: float) -> ColumnFault:
            importance = self.feature_importance.get(name, 0.0)
            return ColumnFault(name, kind, text, fraction, importance, fraction * importance > tolerance)

        columns = dict(sample.features.items())
        weights = normalize_weights(sample.weights, len(sample))
        histograms = [histogram for histogram in self.histograms if histogram.name in columns]
        faults = []
        for histogram in histograms:
            checker = _ColumnChecker(self, histogram, weights, alpha / len(histograms) / TESTS_PER_COLUMN)
            if anomaly := checker.find_anomaly(columns[histogram.name]):
                faults.append(create_fault(histogram.name, *anomaly))
        faults.sort(key=lambda fault: -fault.fraction * fault.importance)
        for name, fraction in (case_mismatch_fractions or {}).items():
            if fraction > MIN_FAULT_FRACTION:
                text = f"is spelt in other capitals than the model knows, in {format_percent(fraction)} of rows"
                faults.append(create_fault(name, "new levels", text, fraction))
        # There may be too few labels to show that a model has stopped working, but constant scores need none.
        has_constant_scores = (
            sample.scores is not None
            and not np.ptp(sample.scores)
            and self.score_mode_fraction ** (len(sample) - 1) <= alpha / TESTS_PER_COLUMN
        )
        return DataQualityResult(
            tuple(faults),
            column_count=len(histograms),
            cautions=(CONSTANT_SCORES_CAUTION,) if has_constant_scores else (),
        )


def check_score_shift(
    reference: DriftSample, current: DriftSample, drift: Drift, task: Task, alpha: float, tolerance: float
) -> list[Caution]:
    """Return a caution if the mean score has changed significantly more than `drift` explains (two-sided t-test)."""
    assert reference.scores is not None and current.scores is not None
    before, before_error = estimate_mean(reference.scores, reference.weights)
    after, after_error = estimate_mean(current.scores, current.weights)
    explained_change = sum(abs(shift.effect or 0) for shift in (*drift, *drift.columns.values()))
    score_std = reference.average((reference.scores - before) ** 2) ** 0.5
    excess = abs(after - before) - (explained_change + SCORE_TOLERANCE_FACTOR * tolerance * score_std)
    if 2 * compute_t_tail(excess, before_error**2 + after_error**2, min(len(reference), len(current))) > alpha:
        return []
    return [
        Caution(
            "blocking",
            "The scores have moved by more than the rows have.",
            f"They average {task.show(after)}, against {task.show(before)} in the run.",
            "Check what wrote them.",
        )
    ]


@dataclass(frozen=True)
class _ColumnChecker:
    """The tests of one column against its reference `histogram`, each at the level `alpha`."""

    baseline: DataQualityBaseline
    histogram: Histogram
    weights: Array
    alpha: float

    def find_anomaly(self, column: pd.Series) -> _Anomaly | None:
        """Return the first anomaly of `column`, in the order: missing, new levels, constant, other units."""
        numbers = read_numbers(column) if self.histogram.kind == "numeric" else None
        codes = self.histogram.encode(column) if numbers is None else self.histogram.encode_numbers(numbers)
        is_present = codes > 0
        missing_before = self.histogram.fractions[0] if self.histogram.counts else ASSUMED_MISSING_FRACTION
        if fraction := self._test_increase(~is_present, missing_before):
            comparison = f", against {format_percent(missing_before)} before" if self.histogram.counts else ""
            text = f"is blank in {format_percent(fraction)} of rows{comparison}"
            return "blank", text, (fraction - missing_before) / (1 - missing_before)
        if self.histogram.kind == "moving" or not is_present.any():
            return None
        is_unseen = codes == self.histogram.bin_count - 1
        if numbers is None and (fraction := self._test_increase(is_unseen, self._estimate_unseen_fraction())):
            top_levels = column[is_unseen].astype(str).value_counts().index[:3]
            examples = format_list(f"“{shorten(level, 30)}”" for level in top_levels)
            return (
                "new levels",
                f"has levels new to the run, such as {examples}, in {format_percent(fraction)} of rows",
                fraction,
            )
        # A value that nearly all rows have is also their median.
        values = column.array.factorize()[0] if numbers is None else numbers
        present_count = np.count_nonzero(is_present)
        is_mode = values == np.partition(values[is_present], present_count // 2)[present_count // 2]
        if np.count_nonzero(is_mode) >= MIN_CONSTANT_FRACTION * present_count:
            mode_before = (
                self.histogram.fractions[codes[is_mode.argmax()]] / (1 - missing_before or 1)
                if self.histogram.counts
                else ASSUMED_MODE_FRACTION
            )
            if self._test_increase(is_mode[is_present], mode_before, is_present, min_increase=0):
                return "constant", f"has gone constant, at {format_value(column.iloc[is_mode.argmax()])}", 1.0
        return None if numbers is None else self._find_unit_change(numbers)

    def _find_unit_change(self, numbers: Array) -> _Anomaly | None:
        if factor := self._estimate_unit_factor(numbers):
            change = f"{format_number(max(factor, 1 / factor), 2)} times {'larger' if factor > 1 else 'smaller'}"
            return "units", f"may be in other units: its values are about {change}", 1.0
        if self.histogram.edges:
            low, high = self.histogram.edges[0], self.histogram.edges[-1]
            if fraction := self._test_increase(np.abs(numbers - (low + high) / 2) > 1.5 * (high - low), 0.0):
                outliers = f"{format_percent(fraction)} of rows lie far outside its earlier range"
                return "units", f"may be in other units, or hold a code for missing: {outliers}", fraction
        return None

    def _estimate_unit_factor(self, numbers: Array) -> float | None:
        """Return the ratio of the medians, if all quartiles scaled alike and the interquartile ranges are disjoint."""
        is_nonzero = np.isfinite(numbers) & (numbers != 0)
        if np.count_nonzero(is_nonzero) < MIN_NONZERO_COUNT:
            return None
        if not self.histogram.counts:
            mean = self.baseline.means.get(self.histogram.name, 0.0)
            factor = np.nanmean(numbers) / mean if mean > 0 and np.nanmin(numbers) >= 0 else 1.0
            return float(factor) if max(factor, 1 / factor) >= MIN_MEAN_FACTOR else None
        magnitudes = np.abs(self.histogram.edges)
        counts = np.array(self.histogram.counts[1:-1])[magnitudes > 0]
        if counts.sum() < MIN_NONZERO_COUNT:
            return None
        before = compute_quantile(magnitudes[magnitudes > 0], [0.25, 0.5, 0.75], counts)
        after = compute_quantile(np.abs(numbers[is_nonzero]), [0.25, 0.5, 0.75], self.weights[is_nonzero])
        factors = after / before
        is_rescaled = (
            (after[0] > before[2] or after[2] < before[0])
            and max(factors.min(), 1 / factors.max()) >= MIN_UNIT_FACTOR
            and factors.max() <= MIN_UNIT_FACTOR * factors.min()
        )
        return float(factors[1]) if is_rescaled else None

    def _estimate_unseen_fraction(self) -> float:
        """Return the Good-Turing estimate of the probability of a new level: the fraction of singleton levels."""
        counts = np.array(self.histogram.counts)
        if not len(counts):
            return min(len(self.histogram.levels) / self.baseline.row_count, 1.0)
        return float((counts[1:-1][counts[1:-1] < 1.5].sum() + counts[-1]) / counts.sum())

    def _test_increase(
        self,
        mask: Array,
        reference_fraction: float,
        selection: Array | slice = slice(None),
        min_increase: float = MIN_FAULT_FRACTION,
    ) -> float | None:
        """Return the weighted fraction of `mask`, if it is far above `reference_fraction`, and significantly (Fisher).

        `mask` has one entry for each of the rows in `selection`.
        """
        if not np.count_nonzero(mask):
            return None
        weights = self.weights[selection]
        fraction = float(weights[mask].sum() / weights.sum())
        has_low_odds = fraction * (1 - reference_fraction) < MIN_ODDS_RATIO * reference_fraction * (1 - fraction)
        if fraction - reference_fraction <= min_increase or has_low_odds:
            return None
        row_count = round(compute_effective_sample_size(weights))
        reference_count = round(sum(self.histogram.counts) or self.baseline.row_count)
        p_value = compute_fisher_p_value(
            round(fraction * row_count), row_count, round(reference_fraction * reference_count), reference_count
        )
        return fraction if p_value <= self.alpha else None
