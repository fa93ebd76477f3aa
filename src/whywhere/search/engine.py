"""The greedy search: test the proposed rules, accept the first significant one, remove its rows, and repeat."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from whywhere.io.partitions import Partitions
from whywhere.search import permutation_test
from whywhere.search.bins import BinConditions, BinnedTable, Chunk, RowFilter
from whywhere.search.count_kernels import RowIndices
from whywhere.search.counts import BinCounter, Candidate, exclude_rows
from whywhere.search.edge_refinement import make_widened_filter, move_edges_to_median, simplify_conditions
from whywhere.search.freaai import FreaAiProposer
from whywhere.search.nulls.base import NullHypothesis, SliceMeans
from whywhere.search.nulls.loss import ExchangeableLossNull
from whywhere.search.options import SearchOptions
from whywhere.search.results import DetectionLimit, Slice
from whywhere.search.rules import Rule
from whywhere.search.scan import propose_rules
from whywhere.search.selection_bias import MeanEstimate
from whywhere.stats.arrays import Array, FloatArray
from whywhere.stats.tail_bounds import compute_log_binomial

MIN_DUPLICATE_OVERLAP = 0.6  # fraction of the smaller slice's rows that two slices must share to be duplicates
DETECTION_LIMIT_FRACTIONS = (0.02, 0.05, 0.2)  # of the rows
TYPICAL_CONDITION_PENALTY = 6.0  # between that of a threshold and that of a range


@dataclass(frozen=True)
class BinnedSlice:
    """A reported slice, with its rule in terms of the table's bins."""

    conditions: BinConditions
    slice: Slice


@dataclass(frozen=True)
class _TestedRule:
    candidate: Candidate
    sums: FloatArray  # the null's sufficient statistics over all the rule's rows
    log_p_value: float  # unadjusted
    penalty: float


def search_slices(
    table: BinnedTable,
    null: NullHypothesis,
    options: SearchOptions,
    *,
    method: str = "scan",
    refit: Callable[[Partitions], NullHypothesis] | None = None,
) -> list[BinnedSlice]:
    """Return the slices in which `null` is rejected, at a family-wise error rate of at most `options.alpha`.

    `refit`, if given, estimates the null hypothesis again from the rows that remain after each slice.
    """
    if not table.features:
        return []
    propose = propose_rules if method == "scan" else FreaAiProposer(table)
    counter = BinCounter(table, null, options, table.all_rows)
    slices: list[BinnedSlice] = []
    for iteration in range(2 * options.max_slices):  # an iteration that finds only duplicates just removes rows
        rules: Iterable[_TestedRule] = _test_candidates(counter, propose(counter))
        if iteration == 0 and method == "scan" and isinstance(null, ExchangeableLossNull):
            rules = _apply_permutation_test(counter, null, list(rules))
        conditions = _accept_first_rule(counter, rules, slices, move_edges=method == "scan")
        if not conditions or len(slices) == options.max_slices:
            break
        row_filter = make_widened_filter(counter, conditions)
        if refit is None:
            counter.deactivate_rows(row_filter)
        else:
            active_rows = table.chunks.map(partial(exclude_rows, row_filter), counter.active_rows)
            counter = BinCounter(table, refit(active_rows), options, active_rows)
    return slices


def summarize_slice(
    table: BinnedTable,
    rule: Rule,
    row_count: int,
    means: SliceMeans,
    estimate: MeanEstimate,
    p_value: float,
    penalty: float,
) -> Slice:
    """Return the `Slice` of `rule`, with weights in their original unit. `p_value` already includes `penalty`."""
    weight = means.weight * (table.mean_weight or 1)
    return Slice(
        definition=rule,
        rows=row_count,
        share=row_count / table.row_count,
        observed=means.observed,
        baseline=means.baseline,
        estimate=estimate.value,
        interval=(estimate.low, estimate.high),
        excess=weight * (means.observed - means.baseline),
        p_value=p_value,
        cost=penalty,
        weight=None if table.mean_weight is None else weight,
    )


def is_duplicate(table: BinnedTable, result: BinnedSlice, accepted_slices: Sequence[BinnedSlice]) -> bool:
    """Return whether `result` and any of `accepted_slices` overlap by `MIN_DUPLICATE_OVERLAP` of the smaller."""
    if not accepted_slices:
        return False
    accepted_filters = [table.make_filter(accepted.conditions) for accepted in accepted_slices]
    overlaps = table.chunks.sum(partial(_count_overlaps, table.make_filter(result.conditions), accepted_filters))
    smaller_sizes = np.minimum(result.slice.rows, [accepted.slice.rows for accepted in accepted_slices])
    return bool(np.any(overlaps >= MIN_DUPLICATE_OVERLAP * smaller_sizes))


def sort_by_excess(slices: Iterable[Slice]) -> tuple[Slice, ...]:
    return tuple(sorted(slices, key=lambda item: -abs(item.excess)))


def compute_detection_limits(
    table: BinnedTable, null: NullHypothesis, options: SearchOptions
) -> tuple[DetectionLimit, ...]:
    """Return the effect at which a typical rule on two features becomes significant, for several slice sizes."""
    size = min(2, len(table.features), options.max_features)
    log_alpha = (
        math.log(0.4 * options.alpha / len(null.signs))  # 0.4 is the fraction of alpha for rules of one size
        - compute_log_binomial(len(table.features), size)
        - size * TYPICAL_CONDITION_PENALTY
    )

    def compute_limit(fraction: float) -> DetectionLimit:
        row_count = round(fraction * table.row_count)
        is_allowed = size > 0 and row_count >= options.get_min_rows(table.row_count) and fraction <= options.max_share
        return DetectionLimit(
            fraction, row_count, null.compute_detection_limit(row_count, log_alpha) if is_allowed else None
        )

    return tuple(map(compute_limit, DETECTION_LIMIT_FRACTIONS))


def _test_candidates(counter: BinCounter, candidates: Iterable[Candidate]) -> Iterator[_TestedRule]:
    """Yield each eligible candidate with the larger of its p-values on all its rows and on its active rows."""
    for candidate in candidates:
        if row_sets := _sum_if_eligible(counter, candidate.conditions, candidate.sign):
            log_p_value = max(counter.null.compute_log_p_value(sums, candidate.sign) for sums in row_sets)
            yield _TestedRule(candidate, row_sets[0], log_p_value, counter.compute_penalty(candidate.conditions))


def _sum_if_eligible(counter: BinCounter, conditions: BinConditions, sign: int) -> list[FloatArray]:
    """Return the sufficient statistics of a rule's rows and, if they differ, of its active rows.

    Return none if the rule's size is out of bounds, or if its effect is not in the direction `sign`.
    """
    sum_chunk = partial(_sum_chunk, counter.null, counter.table.make_filter(conditions))
    sums, active_sums = counter.table.chunks.sum(sum_chunk, counter.active_rows)
    row_count, active_count = sums[0].sum(), active_sums[0].sum()
    if active_count < counter.scan_models[sign].min_rows or row_count > counter.scan_models[sign].max_rows:
        return []
    means = counter.null.compute_means(sums)
    # A broad blind spot biases the recalibration, and must not make calibrated rows appear to deviate the other way.
    if sign * (means.observed - means.baseline) > max(sign * (means.observed - means.expected) / 2, 0):
        return [sums, active_sums] if active_count < row_count else [sums]
    return []


def _apply_permutation_test(
    counter: BinCounter, null: ExchangeableLossNull, rules: list[_TestedRule]
) -> list[_TestedRule]:
    """Drop all `rules`, or lower their penalties to match a permutation p-value, if the best is borderline."""
    log_bound = min((rule.log_p_value + rule.penalty for rule in rules), default=math.inf)
    if not permutation_test.is_borderline(counter.table, log_bound, counter.options.alpha, is_exact=null.is_exact):
        return rules

    def search_permutation(table: BinnedTable) -> float:
        permuted = BinCounter(table, null, counter.options, table.all_rows)
        return _compute_permutation_statistic(_test_candidates(permuted, propose_rules(permuted)))

    p_value = permutation_test.compute_permutation_p_value(
        counter.table, _compute_permutation_statistic(rules), search_permutation, counter.options.alpha
    )
    if p_value is None:
        return []
    reduction = max(log_bound - math.log(p_value) + 1e-9, 0)
    return [replace(rule, penalty=max(rule.penalty - reduction, 0.0)) for rule in rules]


def _compute_permutation_statistic(rules: Iterable[_TestedRule]) -> float:
    return min((rule.log_p_value + permutation_test.PENALTY_FACTOR * rule.penalty for rule in rules), default=math.inf)


def _accept_first_rule(
    counter: BinCounter, rules: Iterable[_TestedRule], slices: list[BinnedSlice], *, move_edges: bool
) -> BinConditions:
    """Append to `slices` the first significant rule that duplicates none of them, and return its conditions.

    If every significant rule is a duplicate, return the conditions of the first; if there is none, no conditions.
    """
    first_duplicate: BinConditions = ()
    for rule in rules:
        # This comparison controls the family-wise error rate: no slice is reported without passing it.
        if rule.log_p_value <= math.log(counter.options.alpha) - rule.penalty:
            result = _finalize_rule(counter, rule, move_edges=move_edges)
            if not is_duplicate(counter.table, result, slices):
                slices.append(result)
                return result.conditions
            first_duplicate = first_duplicate or result.conditions
    return first_duplicate


def _finalize_rule(counter: BinCounter, rule: _TestedRule, *, move_edges: bool) -> BinnedSlice:
    """Refine the edges of a significant rule, and estimate its mean with a correction for selection bias."""
    conditions, sums = rule.candidate.conditions, rule.sums
    moved = move_edges_to_median(counter, rule.candidate) if move_edges else conditions
    if moved != conditions and (row_sets := _sum_if_eligible(counter, moved, rule.candidate.sign)):
        conditions, sums = moved, row_sets[0]
    conditions = simplify_conditions(counter, conditions)
    parameter_count = sum(counter.table.features[term.feature_index].count_parameters(term) for term in conditions)
    selection_threshold = math.sqrt(max((math.log(counter.options.alpha) - rule.penalty) / rule.log_p_value, 0))
    summary = summarize_slice(
        counter.table,
        counter.table.decode_rule(conditions),
        int(sums[0].sum()),
        counter.null.compute_means(sums),
        counter.null.estimate_mean(sums, selection_threshold, parameter_count),
        math.exp(rule.log_p_value + rule.penalty),
        rule.penalty,
    )
    return BinnedSlice(conditions, summary)


def _sum_chunk(null: NullHypothesis, row_filter: RowFilter, chunk: Chunk, active_rows: RowIndices) -> FloatArray:
    """Stack the sufficient statistics of the rows that pass `row_filter`, and of those that are also active."""
    sums = null.compute_sums(chunk, chunk.select_rows(row_filter, chunk.rows))
    if len(active_rows) == len(chunk.rows):
        return np.stack([sums, sums])
    return np.stack([sums, null.compute_sums(chunk, chunk.select_rows(row_filter, active_rows))])


def _count_overlaps(row_filter: RowFilter, accepted_filters: Sequence[RowFilter], chunk: Chunk) -> Array:
    rows = chunk.select_rows(row_filter, chunk.rows)
    return np.array([len(chunk.select_rows(accepted_filter, rows)) for accepted_filter in accepted_filters])
