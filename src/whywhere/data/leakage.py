"""Detection of target leakage: columns that determine the target, alone or in a formula."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from whywhere.data.formula_leakage import find_classification_formula, find_regression_formula
from whywhere.data.screening import find_unusable_columns
from whywhere.formatting import format_list, shorten
from whywhere.io.column_types import get_column_kind, to_float_array
from whywhere.stats.arrays import Array, FloatArray, IndexArray

MAX_LEAK_ROW_COUNT = 6_000
MIN_LEAK_ROW_COUNT = 20
MIN_CLASS_ROW_COUNT = 5  # a smaller class can be isolated by chance
MIN_ROWS_PER_LEVEL = 5  # a column with fewer memorises rows
MAX_LEAK_BIN_COUNT = 100
# Lower bounds of `Leak.score`. Legitimate features do reach 0.9, but rarely with only one value per class.
MIN_RECODING_SCORE = 0.86
MIN_CLASSIFICATION_SCORE = 0.94
MIN_REGRESSION_SCORE = 0.98
MIN_TREND_SCORE = 0.9  # a target that follows time this closely also follows any other growing column
MAX_DETRENDED_ERROR = 0.1  # the error that a leak may leave, as a fraction of the error that time leaves
MAX_MISORDERED_FRACTION = 0.03  # of the rows outside the largest bin; rounding moves some across a bin edge


@dataclass(frozen=True)
class Leak:
    feature: str
    score: float  # the fraction of a naive baseline's leave-one-out error that the column removes; 1 for a formula
    description: str  # a phrase for the report, with no cell values


def find_leaks(
    features: pd.DataFrame, y: Array, kind: str, *, seed: int = 0, time_columns: Sequence[str] = ()
) -> tuple[Leak, ...]:
    """Return the columns that alone predict `y` almost perfectly, by descending score, and then those of a formula.

    `kind` is the task's. A numeric target that follows the first of `time_columns`, and no other, has a trend.
    """
    y = np.asarray(y)
    if kind == "regression":
        indices = np.random.default_rng(seed).choice(len(y), min(len(y), MAX_LEAK_ROW_COUNT), replace=False)
    else:
        indices = _sample_balanced(y, np.random.default_rng(seed))
    sample, y = features.iloc[indices], y[indices]
    if len(y) < MIN_LEAK_ROW_COUNT or y.min() == y.max():
        return ()
    if kind == "regression":
        leaks, terms = _find_regression_leaks(sample, y, time_columns)
    else:
        codes = pd.factorize(y)[0]
        leaks = [leak for name, column in sample.items() if (leak := _test_classification_leak(name, column, codes))]
        terms = find_classification_formula(sample.drop(columns=[leak.feature for leak in leaks]), codes)
    leaks.sort(key=lambda leak: -leak.score)
    for name in terms:
        other_names = format_list(shorten(term) for term in terms if term != name)
        inputs = f"it and {other_names} together" if other_names else "it"
        leaks.append(Leak(name, 1.0, f"the target can be worked out from {inputs}"))
    identifiers = find_unusable_columns(features[[leak.feature for leak in leaks]])  # these track a sorted target
    return tuple(leak for leak in leaks if leak.feature not in identifiers)


def _sample_balanced(y: Array, rng: np.random.Generator) -> IndexArray:
    """Sample row indices with the same limit for each class, so that a rare class is represented."""
    counts = np.bincount(y.astype(np.intp))
    classes = np.flatnonzero(counts >= MIN_CLASS_ROW_COUNT)
    max_rows = max(MAX_LEAK_ROW_COUNT // max(len(classes), 1), 50)
    samples = [rng.choice(np.flatnonzero(y == code), min(counts[code], max_rows), replace=False) for code in classes]
    return np.concatenate([np.empty(0, dtype=np.intp), *samples])


def _find_regression_leaks(sample: pd.DataFrame, y: Array, time_columns: Sequence[str]) -> tuple[list[Leak], list[str]]:
    """Return the single-column leaks and the terms of a formula, without those that a trend explains."""
    ranks = _compute_centred_ranks(y)
    leaks = [leak for name, column in sample.items() if (leak := _test_regression_leak(name, column, y, ranks))]
    has_time = bool(time_columns) and sample[time_columns[0]].notna().all()
    if has_time:
        times = to_float_array(sample[time_columns[0]])
        leaks = [
            leak for leak in leaks if leak.feature != time_columns[0] and not _is_trend(leak, sample, times, ranks)
        ]
    terms = find_regression_formula(sample.drop(columns=[leak.feature for leak in leaks]), y)
    is_trend = has_time and [name for name in terms if name in time_columns] == [time_columns[0]]
    return leaks, [] if is_trend else terms


def _is_trend(leak: Leak, sample: pd.DataFrame, times: FloatArray, ranks: FloatArray) -> bool:
    """Return whether the column of `leak` only grows with `times` as the target does, or labels periods of time."""
    trend_score = _compute_squared_spearman(times, ranks)
    if trend_score < MIN_TREND_SCORE:
        return False
    if leak.score >= MIN_REGRESSION_SCORE:
        return 1 - leak.score > (1 - trend_score) * MAX_DETRENDED_ERROR + 1e-9
    return bool(_test_regression_leak(leak.feature, sample[leak.feature], times, _compute_centred_ranks(times)))


def _test_classification_leak(name: str, column: pd.Series, y: IndexArray) -> Leak | None:
    """Return the leak, if the missingness, the levels or the ranges of `column` determine the class codes `y`."""
    class_count = y.max() + 1
    is_missing = column.isna().to_numpy()
    if is_missing.any() and (score := _score_classification(is_missing.astype(np.intp), y, MIN_RECODING_SCORE)):
        return Leak(name, score, "whether it is missing gives away the target")
    levels = pd.factorize(column, use_na_sentinel=False)[0]
    flags = is_missing.astype(np.intp) if is_missing.any() else levels
    if class_count > 2 and flags.max() == 1 and _is_class_indicator(flags, y):
        return Leak(
            name, 1 / (class_count - 1), f"{'whether it is missing' if is_missing.any() else 'it'} marks one class"
        )
    if levels.max() + 1 <= class_count + is_missing.any():
        score = _score_classification(levels, y, MIN_RECODING_SCORE)
        description = (
            "it is the target under other labels" if score == 1 else "it matches the target in nearly every row"
        )
    elif get_column_kind(column) == "categorical":
        score = _score_classification(levels, y, MIN_CLASSIFICATION_SCORE) if _has_few_levels(levels) else None
        description = "its levels give away the target"
    else:
        numbers = to_float_array(column)
        if not is_missing.any() and (_measure_ranges(numbers, y)[1] > 0).all():
            return Leak(name, 1.0, "each class has its own range of this column")
        score = _score_classification(_assign_bins(numbers, 1 / np.bincount(y)[y]), y, MIN_CLASSIFICATION_SCORE)
        description = "its value gives away the target in nearly every row"
    return Leak(name, score, description) if score else None


def _has_few_levels(levels: IndexArray) -> bool:
    return bool((levels.max() + 1) * MIN_ROWS_PER_LEVEL <= len(levels))


def _is_class_indicator(flags: IndexArray, y: IndexArray) -> bool:
    """Return whether one value of the binary `flags` occurs in all rows of one class and in no others."""
    return any(
        mask.sum() >= MIN_LEAK_ROW_COUNT and np.array_equal(mask, y == y[mask.argmax()])
        for mask in (flags == 0, flags == 1)
    )


def _score_classification(groups: IndexArray, y: IndexArray, min_score: float) -> float | None:
    """Return the chance-adjusted balanced accuracy of a leave-one-out vote within `groups`.

    Return None unless it exceeds `min_score` by one standard error.
    """
    sizes = np.bincount(y)
    counts = np.bincount(groups * len(sizes) + y, minlength=(groups.max() + 1) * len(sizes)).reshape(-1, len(sizes))
    votes = counts / sizes
    second_votes, top_votes = np.sort(votes, axis=1)[:, -2:].T[:, :, None]
    competing_votes = np.where(votes == top_votes, second_votes, top_votes)
    error_counts = (counts * ((counts - 1) / sizes <= competing_votes)).sum(axis=0)
    score = 1 - (error_counts / sizes).sum() / (len(sizes) - 1)
    standard_error = np.sqrt((error_counts / sizes**2).sum()) / (len(sizes) - 1)
    return float(score) if score - standard_error >= min_score else None


def _test_regression_leak(name: str, column: pd.Series, y: Array, ranks: FloatArray) -> Leak | None:
    """Return the leak, if `column` determines `y`. It uses the centred `ranks` of `y`, so outliers have no effect."""
    is_present = column.notna().to_numpy()
    groups = pd.factorize(column, use_na_sentinel=False)[0]
    has_few_levels = _has_few_levels(groups)
    if get_column_kind(column) != "categorical":
        numbers = to_float_array(column)
        if is_present.sum() >= max(len(column) / 2, MIN_LEAK_ROW_COUNT):
            score = _compute_squared_spearman(numbers[is_present], ranks[is_present])
            if score > 1 - 1e-9:
                return Leak(name, score, "it is the target on another scale")
            if score >= MIN_REGRESSION_SCORE:
                return Leak(name, score, "it follows the target almost exactly")
        groups = groups if has_few_levels else _assign_bins(numbers, np.ones(len(numbers)))
    elif not has_few_levels:
        return None
    leave_one_out_means = (np.bincount(groups, ranks)[groups] - ranks) / (np.bincount(groups)[groups] - 1).clip(min=1)
    score = float(1 - ((ranks - leave_one_out_means) ** 2).sum() / (ranks @ ranks))
    if score >= MIN_REGRESSION_SCORE:
        return Leak(name, score, "its value gives away the target")
    if (
        has_few_levels
        and _are_target_bins(ranks[is_present], groups[is_present])
        and _are_ranges_adjacent(y[is_present], groups[is_present])
    ):
        return Leak(name, score, "it is the target cut into bands")
    if _are_target_bins(ranks, is_present.astype(np.intp)):
        return Leak(name, score, "whether it is missing depends on the target alone")
    return None


def _are_target_bins(ranks: FloatArray, groups: IndexArray) -> bool:
    """Return whether sorting by `ranks` also sorts by `groups`. Tied rows must be in random order."""
    codes = pd.factorize(groups)[0]
    sizes = np.bincount(codes)
    if (sizes >= MIN_CLASS_ROW_COUNT).sum() < 2:
        return False
    order = np.argsort(np.bincount(codes, ranks) / sizes)
    misordered_count = np.count_nonzero(codes[np.argsort(ranks, kind="stable")] != np.repeat(order, sizes[order]))
    return bool(misordered_count <= MAX_MISORDERED_FRACTION * (len(codes) - sizes.max()))


def _are_ranges_adjacent(y: Array, groups: IndexArray) -> bool:
    """Return whether the groups' ranges of `y` adjoin, as bins do and the design points of an experiment do not."""
    widths, spacings = _measure_ranges(y, groups)
    max_spacings = np.maximum(widths[1:], widths[:-1])
    return len(widths) == 2 or bool((spacings <= max_spacings.clip(np.diff(np.unique(y)).min())).all())


def _measure_ranges(numbers: Array, groups: IndexArray) -> tuple[FloatArray, FloatArray]:
    """Return the width of each group's range, sorted by minimum, and the spacings between consecutive ranges."""
    lows, highs = np.full(groups.max() + 1, np.inf), np.full(groups.max() + 1, -np.inf)
    np.minimum.at(lows, groups, numbers)
    np.maximum.at(highs, groups, numbers)
    order = np.argsort(lows)[: np.count_nonzero(lows <= highs)]  # without empty groups
    return (highs - lows)[order], lows[order][1:] - highs[order][:-1]


def _compute_squared_spearman(x: Array, y: Array) -> float:
    x_ranks, y_ranks = _compute_centred_ranks(x), _compute_centred_ranks(y)
    return float(x_ranks @ y_ranks) ** 2 / max(float(x_ranks @ x_ranks) * float(y_ranks @ y_ranks), 1.0)


def _compute_centred_ranks(numbers: Array) -> FloatArray:
    return pd.Series(numbers).rank().to_numpy() - (len(numbers) + 1) / 2


def _assign_bins(numbers: FloatArray, weights: FloatArray) -> IndexArray:
    """Bin `numbers` by their weighted mid-rank, which gives a frequent value its own bin. NaN takes the last bin."""
    _, value_indices = np.unique(numbers, return_inverse=True)
    totals = np.bincount(value_indices, weights)
    bin_count = min(MAX_LEAK_BIN_COUNT, len(numbers) // 10)
    bins = ((totals.cumsum() - totals / 2) / totals.sum() * bin_count).astype(np.intp)
    return np.where(np.isnan(numbers), bin_count, bins[value_indices])
