"""Effect curves, which give a feature's mean effect by value, and the classification of their direction."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from whywhere.directions.terms import MISSING_LEVEL
from whywhere.io.column_types import get_column_kind, to_float_array
from whywhere.io.levels import format_level
from whywhere.stats.arrays import Array, FloatArray, IndexArray

MAX_BINS = 10
TARGET_BIN_ROWS = 10
MIN_TREND_BIN_ROWS = 5  # the mean effect of fewer rows mostly reflects their other features
MIN_Z_SCORE = 2.0  # this many standard errors are subtracted from every difference
# Bounds on min(rise, fall) / max(rise, fall), from a curve's largest significant rise and fall:
MIN_TURN_RATIO = 0.3  # for a U shape
MAX_TREND_RATIO = 0.5  # for a monotonic trend


@dataclass(frozen=True)
class EffectThresholds:
    min_trend: float  # the change in effect that counts as a direction
    min_turn: float  # the change in effect that counts as one side of a U shape
    can_saturate: bool  # whether predictions are probabilities


def compute_effect_curve(column: pd.Series, effects: FloatArray) -> pd.DataFrame:
    """Summarize `effects` by level of `column`, the most frequent first, or by bin of its values."""
    if get_column_kind(column) == "categorical":
        values = pd.Categorical(column.array)
        summary = _summarize_groups(values.codes.astype(np.intp) + 1, effects)
        levels = np.array([MISSING_LEVEL, *map(format_level, values.categories.tolist())], dtype=object)
        order = np.argsort(-summary["rows"], kind="stable")[: np.count_nonzero(summary["rows"])]
        return pd.DataFrame({"level": levels[order], **{name: array[order] for name, array in summary.items()}})
    numbers = to_float_array(column)
    is_present = ~np.isnan(numbers)
    bins = _assign_tie_aware_bins(numbers[is_present])
    summary = _summarize_groups(bins, effects[is_present])
    return pd.DataFrame({"value": np.bincount(bins, numbers[is_present]) / summary["rows"], **summary})


def classify_trend(curve: pd.DataFrame, thresholds: EffectThresholds) -> str:
    """Return "up", "down", "non-monotonic" or "none", from the largest significant rise and fall of `curve`."""
    means, errors = curve.loc[curve["rows"] >= MIN_TREND_BIN_ROWS, ["effect", "std_error"]].to_numpy().T
    differences = means - means[:, None]
    error_margins = MIN_Z_SCORE * np.hypot(errors, errors[:, None])
    rise, fall = (np.triu(sign * differences - error_margins, 1).max(initial=0) for sign in (1, -1))
    smaller, larger = sorted([rise, fall])
    if larger <= thresholds.min_trend:
        return "none"
    has_turn = smaller >= MIN_TURN_RATIO * larger
    if has_turn and thresholds.can_saturate and (direction := _classify_zero_crossing(means, errors, thresholds)):
        return direction
    if has_turn and smaller >= thresholds.min_turn:
        return "non-monotonic"
    if smaller >= MAX_TREND_RATIO * larger:
        return "none"
    return "up" if rise > fall else "down"


def classify_contrast(effects: FloatArray, reference_effects: FloatArray, thresholds: EffectThresholds) -> str:
    """Return "up", "down" or "none", by a z-test of mean `effects` against `reference_effects`, or zero if empty."""
    reference_effects = reference_effects if len(reference_effects) else np.zeros(1)
    if len(effects) < 2:
        return "none"
    difference = effects.mean() - reference_effects.mean()
    error = np.sqrt(effects.var(ddof=1) / len(effects) + reference_effects.var() / len(reference_effects))
    if abs(difference) <= max(MIN_Z_SCORE * error, thresholds.min_trend):
        return "none"
    return "up" if difference > 0 else "down"


def _assign_tie_aware_bins(values: FloatArray) -> IndexArray:
    """Return each value's bin. A frequent value has its own bin, and the other bins are about equal in row count."""
    _, value_indices, counts = np.unique(values, return_inverse=True, return_counts=True)
    is_frequent = counts >= max(len(values) / MAX_BINS, 3)
    weights = np.where(is_frequent, 0, counts)
    bin_count = np.clip(weights.sum() // TARGET_BIN_ROWS, 2, MAX_BINS)
    quantile_bins = ((weights.cumsum() - weights / 2) / max(weights.sum(), 1) * bin_count).astype(np.intp)
    starts_bin = (np.diff(quantile_bins) > 0) | is_frequent[1:] | is_frequent[:-1]
    return np.append(0, starts_bin.cumsum())[value_indices]


def _summarize_groups(groups: IndexArray, effects: FloatArray) -> dict[str, Array]:
    """Return the mean effect, its standard error and the row count of groups 0, 1, ..."""
    counts = np.bincount(groups)
    means = np.bincount(groups, effects) / counts.clip(min=1)
    sums_of_squares = np.bincount(groups, (effects - means[groups]) ** 2)
    # One pseudo-observation at the overall variance keeps a group of one or two rows from having no error.
    variances = (sums_of_squares + (effects.var() if len(effects) else 0)) / counts.clip(min=1)
    return {"effect": means, "std_error": np.sqrt(variances / counts.clip(min=1)), "rows": counts}


def _classify_zero_crossing(means: FloatArray, errors: FloatArray, thresholds: EffectThresholds) -> str | None:
    """Return the direction of a curve that crosses zero exactly once, else None.

    Where probabilities approach 0 or 1, effects shrink although the model is monotonic. The curve of a non-monotonic
    model crosses zero again, or stays on one side.
    """
    magnitudes = np.abs(means) - MIN_Z_SCORE * errors
    signs = np.sign(means[magnitudes > max(thresholds.min_trend / 2, 0.1 * magnitudes.max())])
    if (
        np.count_nonzero(np.diff(signs)) != 1
        or min(magnitudes[means > 0].max(), magnitudes[means < 0].max()) < MIN_TURN_RATIO * magnitudes.max()
    ):
        return None
    return "up" if signs[-1] > 0 else "down"
