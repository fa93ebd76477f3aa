import numpy as np
import pandas as pd
import pytest
from statsmodels.formula.api import ols

from whywhere.drift.histograms import Histogram
from whywhere.drift.search import DriftSample
from whywhere.monitoring.feature_importance import compute_correlation_ratios, normalize_driver_importance


def test_correlation_ratio_matches_anova_r_squared():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"plan": rng.choice(["a", "b", "c"], 500)})
    scores = (frame["plan"] == "a").to_numpy() + rng.normal(size=500)
    r_squared = ols("score ~ plan", frame.assign(score=scores)).fit().rsquared
    ratios = compute_correlation_ratios([Histogram.from_column(frame["plan"])], DriftSample(frame, scores=scores))
    assert ratios["plan"] == pytest.approx(np.sqrt(r_squared - (2 + 3 * 2) / 500))


def test_driver_importance_is_shared_within_feature_group():
    effects = pd.Series({"age": 1.0, "plan": 0.5})
    importance = normalize_driver_importance(effects, {"plan": ["plan_a", "plan_b"]}, np.array([0.0, 4.0]))
    assert importance == {"age": 0.5, "plan_a": 0.25, "plan_b": 0.25}
