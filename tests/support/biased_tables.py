"""Synthetic tables in which a model is biased in one known slice."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from tests.support.planted import make_features
from tests.support.tables import make_normal_frame
from whywhere.stats.arrays import BoolArray

CHAMPION_NOISE = 0.8  # standard deviation, in log-odds


class ModelPair(NamedTuple):
    features: pd.DataFrame
    outcome: BoolArray
    champion: np.ndarray
    challenger: np.ndarray
    slice_mask: BoolArray


def make_sliced_features(seed: int, row_count: int) -> tuple[pd.DataFrame, BoolArray, np.random.Generator]:
    """Return three normal features, the mask of the slice x0 > 1, and an independent generator for the outcomes."""
    features = make_normal_frame(row_count, seed=seed)[["x0", "x1", "x2"]]
    return features, (features["x0"] > 1).to_numpy(), np.random.default_rng([seed, 1])


def make_model_pair(
    row_count: int, seed: int, slice_bias: float = 2.0, noise: float = 0.4, slice_noise: float = 0.0
) -> ModelPair:
    """Return two models that predict the true log-odds plus noise, and a slice of about 6% of the rows.

    The challenger has `noise` everywhere, and also `slice_bias` and `slice_noise` in the slice. By default it is better
    overall and worse in the slice. With `slice_bias=0` it is better everywhere; with `noise=0.8` too, they are equal.
    """
    rng = np.random.default_rng([seed, row_count, 1])
    features = make_features(row_count, rng)
    true_margin = (-0.7 + 0.12 * (features["x0"] - 50) + 0.25 * features["x2"]).to_numpy()
    first, second = (features[name] for name in rng.choice(["x4", "x5", "x6", "x8", "x9"], 2, replace=False))
    start = rng.uniform(0.1, 0.6)
    mask = (first.between(*first.quantile([start, start + 0.27])) & (second > second.quantile(0.77))).to_numpy()
    champion = true_margin + rng.normal(0, CHAMPION_NOISE, row_count)
    challenger = true_margin + rng.normal(0, noise, row_count) + rng.choice([-1, 1]) * slice_bias * mask
    outcome = rng.random(row_count) < expit(true_margin)
    challenger += mask * rng.normal(0, slice_noise, row_count)
    return ModelPair(features, outcome, expit(champion), expit(challenger), mask)
