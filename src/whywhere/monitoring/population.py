"""Population change since the run: the groups and columns that drifted, and the size of each known slice."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from whywhere.display.section import Item, Section
from whywhere.drift.histograms import Histogram, snap_rule
from whywhere.drift.results import DRIFT_QUESTION, Drift, build_drift_section, render_drift
from whywhere.drift.search import NONSTATIONARY_REASON, create_search_options, detect_drift
from whywhere.formatting import format_count, format_percent
from whywhere.monitoring.check_part import CheckPart
from whywhere.monitoring.metrics import Segment
from whywhere.monitoring.reference import Reference
from whywhere.monitoring.row_sample import BottomKSample
from whywhere.scoring.tasks import Task
from whywhere.stats.arrays import Array
from whywhere.stats.block_means import BlockMean, compute_block_sums, compute_increase_p_value

MAX_IMPORTANCE_WEIGHT = 20  # the largest density ratio at which reference rows still represent new ones


@dataclass(frozen=True)
class SegmentGrowth:
    segment: Segment
    reference_fraction: float
    current_fraction: float
    has_grown: bool  # significantly, and by more than the tolerance


@dataclass(frozen=True)
class PopulationShift(CheckPart):
    """How the new rows differ from the run's, and how well the run's can represent them."""

    task: Task
    drift: Drift | None  # None if the run saved no histogram of these columns
    slices: tuple[SegmentGrowth, ...]
    overlaps: Mapping[str, float] = field(default_factory=dict)  # of each important column or rule that shifted
    variance_inflation: float = 1.0  # the highest of those columns and rules

    def build_section(self) -> Section:
        section = Section(DRIFT_QUESTION, "There is nothing to compare the columns with.")
        if self.drift is not None:
            section = build_drift_section(self.drift, self.task.format_effect)
        if not self.slices:
            return section
        items = tuple(
            Item(
                tag="grew" if growth.has_grown else "size",
                name=f"{growth.segment.name}: {growth.segment.rule}",
                text=f"A known weakness: {format_percent(growth.reference_fraction)} of rows then, "
                f"{format_percent(growth.current_fraction)} now.",
                is_minor=not growth.has_grown,
            )
            for growth in self.slices
        )
        grown_count = sum(growth.has_grown for growth in self.slices)
        subject = format_count(grown_count, "known weak slice") if grown_count else "No known weak slice"
        return replace(section, lead=f"{section.lead} {subject} grew.", items=section.items + items)

    def _repr_html_(self) -> str:
        return render_drift(self.drift, self.build_section())


def compare_populations(
    reference: Reference, sample: BottomKSample, task: Task, segments: Sequence[Segment], alpha: float, tolerance: float
) -> PopulationShift:
    """Detect the drift of `sample` from `reference`, and test whether each of `segments` grew, both at `alpha`."""
    growths = _test_growth(reference, sample, segments, alpha, tolerance)
    histograms = reference.select_histograms(sample.features.columns)
    if not histograms:
        return PopulationShift(task, None, growths)
    current = sample.quantize(histograms).to_drift_sample(task)
    reference_rows = None
    if reference.sample:
        reference_rows = reference.sample.to_drift_sample(task)
        reference_rows = replace(reference_rows, features=reference_rows.features[current.features.columns])
    drift = detect_drift(
        histograms,
        reference_rows,
        current,
        create_search_options(alpha, len(sample) + len(reference.sample or ())),
        skipped={
            histogram.name: NONSTATIONARY_REASON
            for histogram in reference.baseline.histograms
            if histogram.kind == "moving"
        },
    )
    drift = replace(
        drift, items=tuple(replace(group, definition=snap_rule(group.definition, histograms)) for group in drift)
    )
    # Unfamiliar values matter only in the columns that the model depends on.
    important_names = {name for name, value in reference.baseline.feature_importance.items() if value > tolerance}
    distributions = {
        histogram.name: _merge_deciles(histogram, histogram.recount(current.features[histogram.name], current.weights))
        for histogram in histograms
        if histogram.name in drift.columns and histogram.name in important_names
    } | {
        group.rule: (np.array([group.before, 1 - group.before]), np.array([group.share, 1 - group.share]))
        for group in drift
        if important_names.intersection(group.definition.features)
    }
    return PopulationShift(
        task,
        drift,
        growths,
        overlaps={name: compute_overlap(*fractions) for name, fractions in distributions.items()},
        variance_inflation=max(
            (compute_variance_inflation(*fractions) for fractions in distributions.values()), default=1.0
        ),
    )


def compute_segment_fraction(sample: BottomKSample, segment: Segment) -> BlockMean | None:
    """Return the weighted fraction of `sample` in `segment`, or None if it has too few groups."""
    return BlockMean.from_sums(
        compute_block_sums(segment.mask(sample.features), sample.weights, sample.arrays["groups"])
    )


def compute_overlap(reference_fractions: Array, current_fractions: Array) -> float:
    """Return the mass of `current_fractions` that importance weights of at most `MAX_IMPORTANCE_WEIGHT` cover."""
    return float(np.minimum(current_fractions, MAX_IMPORTANCE_WEIGHT * reference_fractions).sum())


def compute_variance_inflation(reference_fractions: Array, current_fractions: Array) -> float:
    """Return the factor by which importance weighting, clipped at `MAX_IMPORTANCE_WEIGHT`, raises a mean's variance."""
    weights = current_fractions / np.maximum(reference_fractions, current_fractions / MAX_IMPORTANCE_WEIGHT + 1e-12)
    return float(current_fractions @ weights)


def _test_growth(
    reference: Reference, sample: BottomKSample, segments: Sequence[Segment], alpha: float, tolerance: float
) -> tuple[SegmentGrowth, ...]:
    """Test whether each fraction rose by more than `tolerance` (one-sided t-tests, with Bonferroni's correction)."""
    growths = []
    for segment in segments:
        before = reference.segment_fractions.get(segment.name)
        if before and (after := compute_segment_fraction(sample, segment)):
            p_value = compute_increase_p_value(before, after, after.value - before.value * (1 + tolerance))
            growths.append(SegmentGrowth(segment, before.value, after.value, p_value <= alpha / len(segments)))
    return tuple(growths)


def _merge_deciles(reference: Histogram, current: Histogram) -> tuple[Array, Array]:
    """Return both histograms' fractions. Numeric bins are merged by decile to reduce noise, except in the tails."""
    cells = np.arange(reference.bin_count)
    if reference.kind == "numeric":
        cdf = np.cumsum(reference.fractions[1:]) / (1 - reference.fractions[0] or 1)
        is_central = (cdf > 0.1) & (cdf < 0.9)
        cells[1:][is_central] = reference.bin_count + (10 * cdf[is_central]).astype(np.intp)
    return np.bincount(cells, reference.fractions), np.bincount(cells, current.fractions)
