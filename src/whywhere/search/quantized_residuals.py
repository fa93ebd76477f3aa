"""Weighted residuals as the integer scores that the kernels scan."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from whywhere.search.count_kernels import MAX_SCORE, ScoreArray
from whywhere.search.scan_kernels import ScanModel
from whywhere.stats.arrays import FloatArray

CLIPPING_QUANTILE = 0.999  # only scores are clipped; the test uses the residuals themselves


@dataclass(frozen=True)
class ResidualQuantizer:
    """Each row has a residual, of mean zero under the null, and a mass, to which its variance is proportional."""

    max_residual: float = 1.0
    max_mass: float = 1.0
    clipping_bias: float = 0.0  # this and the next two are per unit of mass
    standard_deviation: float = 1.0
    skew: float = 0.0
    min_skew: float = 0.0  # that the scan assumes, in either direction

    @classmethod
    def from_sample(cls, residuals: FloatArray, masses: FloatArray) -> Self:
        max_residual = float(np.quantile(np.abs(residuals), CLIPPING_QUANTILE, method="higher")) or 1.0
        clipped = residuals.clip(-max_residual, max_residual)
        total_mass = float(masses.sum())
        standard_deviation = math.sqrt(clipped @ clipped / total_mass) or 1.0
        return cls(
            max_residual=max_residual,
            max_mass=float(np.quantile(masses, CLIPPING_QUANTILE, method="higher")),
            clipping_bias=float((clipped - residuals).sum()) / total_mass,
            standard_deviation=standard_deviation,
            skew=float(((clipped / standard_deviation) ** 3).sum()) / total_mass,
        )

    def quantize(self, residuals: FloatArray, masses: FloatArray) -> tuple[ScoreArray, ScoreArray]:
        """Return scores from `-MAX_SCORE` to `MAX_SCORE`, and weights from 1 to `MAX_SCORE`."""
        scores = MAX_SCORE * np.clip(residuals / self.max_residual, -1, 1)
        weights = np.clip(MAX_SCORE / self.max_mass * masses, 1, MAX_SCORE)
        return round_scores(scores), round_scores(weights)

    def invert_bernstein_bound(self, mass: float, log_alpha: float) -> float:
        """Return the residual per unit of mass at which Bernstein's bound for rows of this `mass` equals alpha."""
        skew_term = max(self.skew, 0.0) * -log_alpha / mass / 3
        return self.standard_deviation * (skew_term + math.sqrt(skew_term**2 - 2 * log_alpha / mass))

    def make_scan_model(self, sign: int) -> ScanModel:
        return ScanModel(
            null_mean=self.clipping_bias * self.max_mass / self.max_residual,
            scale=sign * self.max_residual / MAX_SCORE / self.standard_deviation,
            variance=self.max_mass / MAX_SCORE,
            skew=max(sign * self.skew, self.min_skew),
            curvature=0.0,
        )


def round_scores(values: FloatArray) -> ScoreArray:
    return np.rint(values).astype(np.int32)
