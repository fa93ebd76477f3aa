"""Feature importance: how much each column changes the scores, as a fraction of their spread."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from whywhere.drift.histograms import Histogram
from whywhere.drift.search import DriftSample
from whywhere.stats.arrays import Array


def normalize_driver_importance(
    importance: pd.Series, feature_groups: Mapping[Any, Sequence[Any]], scores: Array
) -> dict[str, float]:
    """Divide each driver's mean absolute effect by the mean absolute deviation of `scores`, capping the result at 1.

    Each column of a driver in `feature_groups` gets the importance of that driver.
    """
    spread = max(float(np.abs(scores - scores.mean()).mean()), float(importance.max()), 1e-300)
    return {
        str(column): float(effect / spread)
        for driver, effect in importance.items()
        for column in feature_groups.get(driver, [driver])
    }


def compute_correlation_ratios(histograms: Sequence[Histogram], sample: DriftSample) -> dict[str, float]:
    """Estimate importance without the model, as the correlation ratio (eta) of the scores with each binned column.

    Eta squared is first reduced by its null mean plus three standard deviations.
    """
    assert sample.scores is not None
    centred = sample.scores - sample.scores.mean()
    ratios = {}
    for histogram in histograms:
        codes = histogram.encode(sample.features[histogram.name])
        bin_counts = np.bincount(codes)
        eta_squared = np.sum(np.bincount(codes, centred) ** 2 / bin_counts.clip(1)) / (centred @ centred or 1)
        degrees_of_freedom = np.count_nonzero(bin_counts) - 1
        null_bound = (degrees_of_freedom + 3 * np.sqrt(2 * degrees_of_freedom)) / len(codes)
        ratios[histogram.name] = float(np.sqrt(max(eta_squared - null_bound, 0)))
    return ratios
