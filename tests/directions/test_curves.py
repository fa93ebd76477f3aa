"""Effect curves and the classification of their direction."""

import numpy as np
import pandas as pd
import pytest

from whywhere.directions.curves import EffectThresholds, classify_contrast, classify_trend, compute_effect_curve

THRESHOLDS = EffectThresholds(min_trend=0.1, min_turn=0.5, can_saturate=False)


def test_compute_effect_curve_matches_groupby(rng):
    levels = pd.Series(rng.choice(["a", "b"], 200, p=[0.2, 0.8]), dtype="category")
    effects = pd.Series(rng.normal(size=200))
    groups = effects.groupby(levels)
    expected_errors = np.sqrt(groups.var(ddof=0) * groups.size() + effects.var(ddof=0)) / groups.size()
    curve = compute_effect_curve(levels, effects.to_numpy())
    assert curve["level"].tolist() == ["b", "a"]
    np.testing.assert_allclose(curve["effect"], groups.mean()[::-1])
    np.testing.assert_allclose(curve["std_error"], expected_errors[::-1])


@pytest.mark.parametrize(
    ("means", "error", "expected"),
    [
        ([0, 1], 0.31, "up"),  # 1 - 2 * sqrt(2) * 0.31 = 0.12
        ([0, 1], 0.33, "none"),
        ([1, 0], 0.31, "down"),
        ([0, 2, 1.5], 0, "up"),
        ([0, 2, 1.3], 0, "non-monotonic"),
        ([0, 0.4, 0.1], 0, "none"),
    ],
)
def test_classify_trend_compares_significant_rise_and_fall(means, error, expected):
    assert classify_trend(pd.DataFrame({"effect": means, "std_error": error, "rows": 10}), THRESHOLDS) == expected


@pytest.mark.parametrize(("z_score", "expected"), [(2.05, "up"), (1.95, "none"), (-2.05, "down")])
def test_classify_contrast_requires_two_standard_errors(z_score, expected):
    noise = np.tile([-1.0, 1.0], 10)
    standard_error = np.sqrt(1 / 19 + 1 / 20)
    assert classify_contrast(noise + z_score * standard_error, noise, THRESHOLDS) == expected
