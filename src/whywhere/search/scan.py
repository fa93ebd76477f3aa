"""The default proposer of rules: boxes on the coarse grids of pairs, refined by coordinate ascent on the fine bins."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from whywhere.jit import map_in_threads
from whywhere.search.bins import BinConditions
from whywhere.search.count_kernels import GRID_SIZE, CountArray
from whywhere.search.counts import BinCounter, Candidate, HistogramQuery
from whywhere.search.scan_kernels import LANE_COUNT, scan_boxes

MAX_SEED_PAIRS = 6  # boxes that are refined
BEAM_WIDTH = 2  # rules that are extended by one condition
MAX_CANDIDATES = 4  # in each direction, that go on to be tested
# Fractions of the rows. If the best rule is larger, a smaller one with a stronger effect, its core, is tested first.
MAX_CORE_FRACTIONS = (0.35, 0.15)
CONDITION_DISCOUNT = 0.96  # factor on the statistic per condition, so that shorter rules win near ties


def propose_rules(counter: BinCounter) -> Iterator[Candidate]:
    """Yield the best rules on the active rows: the best direction first, and within it cores and then the best rule."""
    searches = [CoordinateAscent(counter, sign) for sign in counter.null.signs]
    counter.update_pairs(rule for search in searches for rule in search.univariate_rules)
    by_direction = filter(None, (search.run()[:MAX_CANDIDATES] for search in searches))
    for rules in sorted(by_direction, key=lambda rules: -rules[0].penalized_llr):
        for fraction in MAX_CORE_FRACTIONS:
            rules[:0] = _find_core(counter, rules[0], fraction)
        yield from rules


def rank_candidates(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Return the candidates that have conditions and a finite statistic, best first."""
    valid_rules = (rule for rule in candidates if rule.conditions and rule.penalized_llr > -math.inf)
    return sorted(valid_rules, key=lambda rule: -rule.penalized_llr)


def _find_core(counter: BinCounter, rule: Candidate, max_fraction: float) -> list[Candidate]:
    """Return the best rule of at most `max_fraction` of the rows, if its mean significantly exceeds that of `rule`."""
    if rule.penalized_llr <= 0:
        return []
    model = counter.scan_models[rule.sign]
    (sums,) = counter.sum_rules([rule.conditions])
    max_rows = max_fraction * model.row_count
    cores = CoordinateAscent(counter, rule.sign, max_rows).run()[:1] if sums[0] > max_rows else []
    if not cores or cores[0].penalized_llr < rule.penalized_llr / 2:
        return []
    (core_sums,) = counter.sum_rules([cores[0].conditions])
    mean = model.compute_mean_excess(sums)
    difference = model.compute_mean_excess(core_sums) - mean
    inverse_weight = max(1 / core_sums[1] - 1 / sums[1], 0.25 / core_sums[1])
    variance = model.compute_relative_variance(mean) / model.variance * inverse_weight
    return (
        cores if difference > 0 and difference**2 / variance / 2 > counter.compute_penalty(cores[0].conditions) else []
    )


class CoordinateAscent:
    """Optimises one condition of a rule at a time. Several rules advance together, to share each pass over the rows."""

    def __init__(self, counter: BinCounter, sign: int, max_rows: float = math.inf) -> None:
        self._counter = counter
        self._sign = sign
        self._model = counter.scan_models[sign]._replace(max_rows=min(max_rows, counter.scan_models[sign].max_rows))
        self._features = counter.table.features
        # The best rule by its fixed conditions, and then by the feature of its added condition.
        self._cache: defaultdict[frozenset, dict[int, Candidate]] = defaultdict(dict)
        self._fit_conditions((), range(len(self._features)), counter.marginals)
        self.univariate_rules = list(self._cache[frozenset()].values())

    def run(self) -> list[Candidate]:
        """Return the best rule on each set of features visited by seeding, forward selection and backward steps."""
        rules = self.univariate_rules + self._refine_rules(self._extend_rules(self._scan_pairs()), step_count=2)
        for size in range(1, min(self._counter.options.max_features, len(self._features))):
            parents = _deduplicate_rules(rule for rule in rules if len(rule.conditions) == size)
            children = self._extend_rules(
                [
                    (rule.conditions, sorted(set(range(len(self._features))) - _get_feature_indices(rule)))
                    for rule in parents[: BEAM_WIDTH if size > 1 else 1]
                ]
            )
            rules += self._refine_rules(_deduplicate_rules(children)[:BEAM_WIDTH], step_count=size + 1)
        while pruned_rules := self._prune_rules(_deduplicate_rules(rules)[:MAX_CANDIDATES]):
            rules += self._refine_rules(pruned_rules, step_count=2)
        return _deduplicate_rules(rules)

    def _scan_pairs(self) -> list[HistogramQuery]:
        """Return, for the best boxes, the condition on the first feature and the index of the second."""
        llrs = np.empty(len(self._counter.pair_grids.pairs), np.float32)
        sides = np.zeros((len(llrs), 2), np.int64)

        def scan_batch(batch: slice) -> None:
            workspace = np.zeros((2, GRID_SIZE + 1, GRID_SIZE + 1, LANE_COUNT), np.float32)
            scan_boxes(self._counter.pair_grids.grids[batch], self._model, llrs[batch], sides[batch], workspace)

        batches = [slice(start, start + LANE_COUNT) for start in range(0, len(llrs), LANE_COUNT)]
        list((map_in_threads if len(batches) > 4 else map)(scan_batch, batches))  # threads take longer than four scans
        selected = _select_diverse_pairs(self._counter.pair_grids.pairs, llrs)
        return [
            ((self._counter.cover_coarse_bins(first, *side),), [second])
            for (first, second), side in zip(
                self._counter.pair_grids.pairs[selected].tolist(), sides[selected], strict=True
            )
        ]

    def _refine_rules(self, rules: list[Candidate], *, step_count: int) -> list[Candidate]:
        """Refit each rule's oldest condition given the others, `step_count` times."""
        for _ in range(step_count):
            rules = self._extend_rules(
                [(rule.conditions[1:], [rule.conditions[0].feature_index]) for rule in _deduplicate_rules(rules)]
            )
        return rules

    def _prune_rules(self, rules: Sequence[Candidate]) -> list[Candidate]:
        """Return the unvisited rules that result from dropping one condition and refitting the oldest of the rest."""
        subsets = [
            rule.conditions[:index] + rule.conditions[index + 1 :]
            for rule in rules
            for index in range(len(rule.conditions))
        ]
        queries = [(subset[1:], [subset[0].feature_index]) for subset in subsets if subset]
        return self._extend_rules(self._drop_cached(queries))

    def _drop_cached(self, queries: Sequence[HistogramQuery]) -> list[HistogramQuery]:
        reduced = [
            (fixed, [i for i in indices if i not in self._cache[frozenset(fixed)]]) for fixed, indices in queries
        ]
        return [(fixed, indices) for fixed, indices in reduced if indices]

    def _extend_rules(self, queries: Sequence[HistogramQuery]) -> list[Candidate]:
        """Return, for each feature of each query, the query's conditions plus the best condition on that feature."""
        new_queries = self._drop_cached(queries)
        for query, histograms in zip(new_queries, self._counter.count_histograms(new_queries), strict=True):
            self._fit_conditions(*query, histograms)
        return [self._cache[frozenset(fixed)][index] for fixed, indices in queries for index in indices]

    def _fit_conditions(self, fixed: BinConditions, indices: Sequence[int], histograms: Sequence[CountArray]) -> None:
        """Cache the best rule that adds to `fixed` one condition on each feature in `indices`."""
        penalty = self._counter.compute_size_penalty(len(fixed) + 1) - math.log(self._counter.options.alpha)
        # A seed may list more than MAX_CONDITION_LEVELS levels, which has an infinite penalty.
        penalty += sum(min(self._features[term.feature_index].compute_penalty(term), 1000.0) for term in fixed)
        restrictive = tuple(term for term in fixed if not self._features[term.feature_index].is_always_true(term))
        cached_rules = self._cache[frozenset(fixed)]
        for index, histogram in zip(indices, histograms, strict=True):
            llr, condition = self._features[index].find_best_condition(index, histogram, penalty, self._model)
            conditions = restrictive if self._features[index].is_always_true(condition) else (*restrictive, condition)
            discount = CONDITION_DISCOUNT ** len(conditions) if llr > 0 else 1
            cached_rules[index] = Candidate(conditions, self._sign, llr * discount)


def _select_diverse_pairs(pairs: CountArray, llrs: np.ndarray) -> list[int]:
    """Return the indices of the best pairs, with no feature in over half of them and none far below the first."""
    selected: list[int] = []
    for index in np.argsort(-llrs, kind="stable")[: 100 * MAX_SEED_PAIRS].tolist():
        if len(selected) == MAX_SEED_PAIRS or (selected and llrs[index] < llrs[selected[0]] / 2 - 20):
            break
        if all(np.count_nonzero(pairs[selected] == feature) < MAX_SEED_PAIRS // 2 for feature in pairs[index]):
            selected.append(index)
    return selected


def _get_feature_indices(rule: Candidate) -> frozenset[int]:
    return frozenset(condition.feature_index for condition in rule.conditions)


def _deduplicate_rules(rules: Iterable[Candidate]) -> list[Candidate]:
    """Return the best rule on each set of features, best first."""
    best_rules: dict[frozenset[int], Candidate] = {}
    for rule in rank_candidates(rules):
        best_rules.setdefault(_get_feature_indices(rule), rule)
    return list(best_rules.values())
