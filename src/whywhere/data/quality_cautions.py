"""The first screen's cautions about leaks, sentinel values and near-perfect scores."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

import pandas as pd

from whywhere.cautions import Caution
from whywhere.data.leakage import Leak
from whywhere.data.sentinels import Sentinel
from whywhere.formatting import format_count, format_list, format_percent, shorten
from whywhere.scoring.performance import Performance

MAX_NAMED_FEATURE_COUNT = 3
MIN_WARNING_SENTINEL_FRACTION = 0.05  # of the rows
MIN_NEAR_PERFECT_SCORE = 0.99  # AUC or R²
MAX_UNOBSERVED_ERROR_COUNT = 3  # a test set may lack this many errors by chance (the rule of three)
MAX_NEAR_PERFECT_ERROR_RATIO = 0.03  # to the errors of the naive baseline


def build_leak_caution(leaks: Sequence[Leak]) -> Caution:
    """Return the blocking caution about one or more `leaks`."""
    names = _format_features(leak.feature for leak in leaks)
    return Caution(
        "blocking",
        f"{names} {'gives' if len(leaks) == 1 else 'give'} away the target.",
        f"Look at {shorten(leaks[0].feature)}: {leaks[0].description}. Unless that is known before the outcome is, "
        "the scores in this report say nothing about real use.",
        f"Check {names}. Leave out (--drop) whatever is not known at the time of prediction, and run this again.",
    )


def build_sentinel_cautions(sentinels: Sequence[Sentinel], target: str, row_count: int) -> Iterator[Caution]:
    """Yield a caution for each of the first two distinct values of `sentinels`, which is sorted by severity."""
    for value in list(dict.fromkeys(sentinel.value for sentinel in sentinels))[:2]:
        matches = [sentinel for sentinel in sentinels if sentinel.value == value]
        is_in_target = any(sentinel.feature == target for sentinel in matches)
        names = _format_features(sentinel.feature for sentinel in matches)
        locations = format_list(
            (f"{shorten(sentinel.feature)} ({format_count(sentinel.row_count, 'row')})" for sentinel in matches), 5
        )
        is_serious = is_in_target or (value != 0 and matches[0].row_count >= MIN_WARNING_SENTINEL_FRACTION * row_count)
        level: Literal["warning", "notice"] = "warning" if is_serious else "notice"
        consequence = ", even in the target, which distorts every score" if is_in_target else ""
        yield Caution(
            "blocking" if is_in_target and value != 0 else level,
            f"{value:.15g} looks like a stand-in for “unknown” in {names}.",
            f"It lies apart from the other values of {locations}, and was taken at face value{consequence}.",
            f"Check {value:.15g} in {names}. If it means “unknown”, name it in --missing as "
            f"“{shorten(matches[0].feature)}={value:.15g}”{', and so on' if len(matches) > 1 else ''}.",
        )


def check_near_perfect_score(
    performance: Performance, importance: pd.Series | None, leaks: Sequence[Leak]
) -> tuple[Caution, ...]:
    """Return a warning if the score is near perfect and `leaks` is empty. `importance` is in descending order."""
    if leaks or not (score := _describe_near_perfect_score(performance)):
        return ()
    drivers = [] if importance is None else list(importance.index[importance > importance.iloc[0] / 10])
    names = _format_features(drivers[:MAX_NAMED_FEATURE_COUNT]) or "all the model's inputs"
    verb = "is" if len(drivers) == 1 else "are"
    return (
        Caution(
            "warning",
            f"The score is nearly perfect ({score}). {verb.capitalize()} {names} known at the time of prediction?",
            "Scores this high often come from a leak: columns that were filled in after the outcome.",
            f"Check that {names} {verb} known before the outcome is. If not, use --drop and run this again.",
        ),
    )


def _describe_near_perfect_score(performance: Performance) -> str | None:
    """Return the formatted R², AUC or accuracy, or None if it is not near perfect."""
    metrics = performance.metrics
    if not performance.task.is_classification:
        return f"R² {metrics['r2']:.3f}" if metrics.get("r2", 0) >= MIN_NEAR_PERFECT_SCORE else None
    naive_error_count = performance.rows * (1 - performance.naive["accuracy"])
    if performance.task.positive and "auc" in metrics:
        return (
            f"AUC {metrics['auc']:.3f}"
            if metrics["auc"] >= MIN_NEAR_PERFECT_SCORE and naive_error_count >= 10
            else None
        )
    max_error_count = performance.rows * (1 - metrics["accuracy"]) + MAX_UNOBSERVED_ERROR_COUNT
    is_near_perfect = max_error_count <= MAX_NEAR_PERFECT_ERROR_RATIO * naive_error_count
    return f"accuracy {format_percent(metrics['accuracy'])}" if is_near_perfect else None


def _format_features(features: Iterable[object]) -> str:
    return format_list(map(shorten, features), MAX_NAMED_FEATURE_COUNT)
