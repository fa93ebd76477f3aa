"""The search for slices that the run did not report, and in which the model has got worse."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, zip_longest

import numpy as np

from whywhere.drift.histograms import Histogram, snap_rule
from whywhere.monitoring.degradation_results import SegmentTestResult
from whywhere.monitoring.degradation_tests import DegradationTester
from whywhere.monitoring.metrics import Segment, compute_metric_sums, compute_reference_metrics
from whywhere.monitoring.reference import Reference
from whywhere.monitoring.row_sample import BottomKSample
from whywhere.scoring.rows import ScoredRows
from whywhere.scoring.tasks import Task
from whywhere.search.results import compute_jaccard_index
from whywhere.settings import Settings
from whywhere.slices.design_effect import adjust_for_design_effect
from whywhere.slices.search_rows import search_blind_spots, search_weak_slices

MAX_CANDIDATE_COUNT = 4
MAX_OVERLAP = 0.6  # Jaccard index or overlap coefficient, above which a slice duplicates another


def find_new_slices(
    reference: Reference,
    sample: BottomKSample,
    task: Task,
    known_segments: Sequence[Segment],
    settings: Settings,
    alpha: float,
    tolerance: float,
) -> list[SegmentTestResult]:
    """Search half of the groups for slices, and test on the other half whether each is worse than in `reference`.

    A slice that the reference rows cannot test has the status "new", which does not fail: it may always have been weak.
    """
    histograms = reference.select_histograms(sample.features.columns)
    rows = sample.to_scored_rows(task)
    if not (reference.sample and histograms):
        candidates = _select_distinct(_search_candidates(rows, settings), rows, known_segments)
        return _renumber(result for result in candidates if _is_unexplained(result.place, rows, known_segments))
    search_mask = np.unique(rows.group_numbers, return_inverse=True)[1] % 2 == 0
    search_rows = sample.quantize(histograms).to_scored_rows(task).take(search_mask)
    candidates = _select_distinct(_search_candidates(search_rows, settings, histograms), rows, known_segments)
    segments = [candidate.place for candidate in candidates]
    reference_task = replace(task, has_scores=reference.error_table is None or not task.is_classification)
    tester = DegradationTester(
        compute_reference_metrics(reference.sample.to_scored_rows(reference_task), segments, settings.errors),
        compute_metric_sums(rows.take(~search_mask), segments, settings.errors),
        champion_sums={},
        tolerance=tolerance,
    )
    results = []
    for candidate in candidates:
        if kind := tester.select_metric(candidate.place):
            result = tester.test_metric(candidate.place, kind, len(candidates) / 2, alpha)  # halved for one tail
            if result.status == "worse":
                results.append(result)
        elif _is_unexplained(candidate.place, rows, known_segments):
            results.append(candidate)
    return _renumber(results)


def find_regressions(
    sample: BottomKSample, task: Task, known_segments: Sequence[Segment], alpha: float, tolerance: float
) -> list[SegmentTestResult]:
    """Return the new slices in which the loss exceeds the champion's by significantly more than `tolerance`."""
    from whywhere.comparison.search import compare  # loads numba

    rows = sample.to_scored_rows(task)
    comparison = compare(
        rows.features,
        rows.outcomes,
        sample.select_labelled().arrays["champion"],
        rows.predictions,
        weights=rows.weights,
        groups=rows.groups,
        alpha=alpha,
        task=task,
    )
    candidates = [
        SegmentTestResult(
            Segment(slice_.definition, ""),
            "worse",
            "proper" if task.has_scores else "error",
            slice_.rows,
            slice_.baseline,
            slice_.observed,
            slice_.p_value,
        )
        for slice_ in comparison.worse
        if slice_.interval[0] > slice_.baseline * (1 + tolerance)
    ]
    return _select_distinct(candidates, rows, known_segments)


def _search_candidates(
    rows: ScoredRows, settings: Settings, histograms: Sequence[Histogram] = ()
) -> list[SegmentTestResult]:
    """Return blind spots and weak slices alternately, as "new". `histograms` are those that quantized `rows`."""
    blind_spots, weak_slices = (
        [
            SegmentTestResult(
                Segment(snap_rule(slice_.definition, histograms), "", is_blind_spot, slice_.label),
                "new",
                "gap" if is_blind_spot else "searched",
                slice_.rows,
                current_value=slice_.observed - slice_.baseline if is_blind_spot else slice_.observed,
                p_value=slice_.p_value,
            )
            for slice_ in adjust_for_design_effect(search(rows, settings), rows, settings.errors)
            if slice_.definition.conditions
        ]
        for search, is_blind_spot in ((search_blind_spots, True), (search_weak_slices, False))
    )
    return [candidate for candidate in chain(*zip_longest(blind_spots, weak_slices)) if candidate]


def _select_distinct(
    candidates: list[SegmentTestResult], rows: ScoredRows, known_segments: Sequence[Segment]
) -> list[SegmentTestResult]:
    """Return the first `MAX_CANDIDATE_COUNT` candidates that duplicate neither a known segment nor each other."""
    masks = [segment.mask(rows.features) for segment in known_segments] if candidates else []
    selected = []
    for candidate in candidates:
        mask = candidate.place.mask(rows.features)
        if all(compute_jaccard_index(mask, other_mask) < MAX_OVERLAP for other_mask in masks):
            masks.append(mask)
            selected.append(candidate)
    return _renumber(selected[:MAX_CANDIDATE_COUNT])


def _is_unexplained(segment: Segment, rows: ScoredRows, known_segments: Sequence[Segment]) -> bool:
    """Return false if `segment` mostly lies in or contains a known segment, which then explains its weakness."""
    mask = segment.mask(rows.features)
    known_masks = (known_segment.mask(rows.features) for known_segment in known_segments)
    return all(
        (mask & known_mask).sum() <= MAX_OVERLAP * min(mask.sum(), known_mask.sum()) for known_mask in known_masks
    )


def _renumber(results: Iterable[SegmentTestResult]) -> list[SegmentTestResult]:
    return [
        replace(result, place=replace(result.place, name=f"New slice {number}"))
        for number, result in enumerate(results, start=1)
    ]
