"""A binned Gaussian kernel density estimate. Every `sorted_values` is finite and in ascending order."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from whywhere.stats.arrays import FloatArray

NORMAL_IQR = 1.349  # the interquartile range of a standard normal
KERNEL_RADIUS = 6  # bandwidths
MIN_LATTICE_BANDWIDTH = 0.6  # lattice steps; a narrower kernel gives rounded data one mode for each value
MAX_TRANSFORMED_DISTANCE = 1e6  # from the median, in units of the scale, so that one outlier cannot fill the grid
MAX_SAMPLE_SIZE = 2048
OVERSMOOTHED_COVERAGE = 0.8  # fraction of the values in the 50% region at which the bandwidth is halved
MAX_HALVINGS = 8


@dataclass(frozen=True, eq=False)
class DensityCurve:
    """A density on a grid, and the bandwidth that produced it."""

    grid: FloatArray
    density: FloatArray
    bandwidth: float
    sample: FloatArray  # evenly spaced order statistics of the values

    @cached_property
    def sample_densities(self) -> FloatArray:
        return np.interp(self.sample, self.grid, self.density, left=0, right=0)

    @cached_property
    def _masses_and_levels(self) -> tuple[FloatArray, FloatArray]:
        """The fraction of the area where the density is at least each level, and those levels in descending order."""
        order = np.argsort(-self.density)
        areas = (self.density * np.gradient(self.grid))[order].cumsum()
        return areas / areas[-1], self.density[order]

    def find_level(self, mass: float) -> float:
        """Return the density level whose superlevel set has the fraction `mass` of the area, and at least one value."""
        return float(min(np.interp(mass, *self._masses_and_levels), self.sample_densities.max())) * (1 - 1e-9)

    def find_intervals(self, level: float) -> list[tuple[float, float]]:
        """Return the intervals where the density is at least `level`, with linearly interpolated ends."""
        is_above = self.density >= level
        cells = np.flatnonzero(is_above[1:] != is_above[:-1])
        fractions = (level - self.density[cells]) / (self.density[cells + 1] - self.density[cells])
        crossings = self.grid[cells] + fractions * (self.grid[cells + 1] - self.grid[cells])
        ends = np.concatenate([self.grid[:1][is_above[:1]], crossings, self.grid[-1:][is_above[-1:]]]).tolist()
        return list(zip(ends[::2], ends[1::2], strict=True))


def compute_standard_deviation(sorted_values: FloatArray) -> float:
    """Return the sample standard deviation, after a rescaling that keeps the squares from overflowing."""
    width = sorted_values[-1] - sorted_values[0]
    return float(width * ((sorted_values - sorted_values[0]) / width).std(ddof=1))


def compute_robust_scale(sorted_values: FloatArray) -> float:
    """Return the standard deviation of a normal distribution with the same interquartile range."""
    last = len(sorted_values) - 1
    return float(sorted_values[3 * last // 4] - sorted_values[last // 4]) / NORMAL_IQR


def is_heavy_tailed(sorted_values: FloatArray) -> bool:
    """Return whether outliers would dominate the bandwidth, or leave most values between two points of an even grid."""
    scale = compute_robust_scale(sorted_values)
    if scale == 0 or len(sorted_values) < 8:
        return False
    stride = len(sorted_values) // 20_000 + 1
    sample = sorted_values[stride // 2 :: stride]
    return bool(sorted_values[-1] > sorted_values[0] + 200 * scale or compute_standard_deviation(sample) > 3 * scale)


def estimate_curve(
    sorted_values: FloatArray, *, bandwidth: float | None, grid_size: int, lattice_step: float, robust: bool
) -> DensityCurve:
    """Estimate the density of at least two distinct values, which are rounded to `lattice_step` unless that is 0.

    The default `bandwidth` is Scott's rule. If `robust`, it is halved while it merges separate clusters, and heavy
    tails are smoothed on an inverse hyperbolic sine scale.
    """
    count = len(sorted_values)
    is_transformed = robust and is_heavy_tailed(sorted_values)
    scale = compute_robust_scale(sorted_values) if is_transformed else compute_standard_deviation(sorted_values)
    sample = sorted_values[np.linspace(0, count - 1, min(count, MAX_SAMPLE_SIZE)).round().astype(np.intp)]

    def smooth(width: float) -> DensityCurve:
        if is_transformed:
            return DensityCurve(*_convolve_asinh(sorted_values, width, grid_size, 2 * scale), width, sample)
        return DensityCurve(*_convolve_gaussian(sorted_values, width, grid_size), width, sample)

    if bandwidth is not None:
        return smooth(bandwidth)
    min_bandwidth = MIN_LATTICE_BANDWIDTH * lattice_step
    curve = smooth(max(scale * count**-0.2, min_bandwidth))
    for _ in range(MAX_HALVINGS if robust and count >= 50 else 0):
        if (
            curve.bandwidth == min_bandwidth
            or (curve.sample_densities >= curve.find_level(0.5)).mean() < OVERSMOOTHED_COVERAGE
        ):
            break
        curve = smooth(max(curve.bandwidth / 2, min_bandwidth))
    return curve


def _convolve_asinh(
    sorted_values: FloatArray, bandwidth: float, grid_size: int, scale: float
) -> tuple[FloatArray, FloatArray]:
    """Apply `_convolve_gaussian` on an axis that is linear within `scale` of the median, and logarithmic beyond."""
    median = sorted_values[len(sorted_values) // 2]
    inliers = sorted_values[np.abs(sorted_values - median) <= MAX_TRANSFORMED_DISTANCE * scale]
    axis, density = _convolve_gaussian(np.arcsinh((inliers - median) / scale), bandwidth / scale, grid_size)
    grid = median + scale * np.sinh(axis)
    grid[[0, -1]] = inliers[[0, -1]]
    return grid, density / (scale * np.cosh(axis)) * len(inliers) / len(sorted_values)


def _convolve_gaussian(sorted_values: FloatArray, bandwidth: float, grid_size: int) -> tuple[FloatArray, FloatArray]:
    """Return an even grid over the values, and their density on it by linear binning and convolution."""
    grid, spacing = np.linspace(sorted_values[0], sorted_values[-1], grid_size, retstep=True)
    width = max(bandwidth / spacing, 0.5)  # in grid steps
    radius = int(min(KERNEL_RADIUS * width + 1, grid_size - 1))
    kernel = np.exp(-0.5 * (np.arange(-radius, radius + 1) / width) ** 2) / (width * spacing * np.sqrt(2 * np.pi))
    fractions = _bin_linearly((sorted_values - sorted_values[0]) / spacing, grid_size) / len(sorted_values)
    # A direct convolution leaves exact zeros between clusters, where an FFT's rounding error would create modes.
    return grid, np.convolve(fractions, kernel)[radius : radius + grid_size]


def _bin_linearly(positions: FloatArray, grid_size: int) -> FloatArray:
    """Divide each of the sorted `positions`, in grid steps, between the two nearest grid points."""
    cells = np.arange(grid_size - 1)
    starts = np.searchsorted(positions, cells)
    counts = np.diff(starts, append=len(positions))
    upper_weights = np.where(counts > 0, np.add.reduceat(positions, starts) - cells * counts, 0).clip(0, counts)
    return np.append(counts - upper_weights, 0) + np.append(0, upper_weights)
