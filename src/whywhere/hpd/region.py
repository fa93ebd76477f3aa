"""Highest-density regions of one numeric column."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from whywhere.display.base import Charted
from whywhere.display.html import render_fragment
from whywhere.errors import InputError
from whywhere.hpd import charts
from whywhere.hpd.density import DensityCurve, compute_robust_scale, estimate_curve, is_heavy_tailed
from whywhere.stats.arrays import BoolArray, FloatArray, IndexArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Interval = tuple[float, float]

MAX_DISCRETE_VALUES = 10  # a column with at most this many distinct values, each repeated, has only point masses
MIN_POINT_MASS_FRACTION = 0.1  # of the values
MIN_POINT_MASS_RATIO = 4  # of its count to that of either adjacent value
MAX_HISTOGRAM_BINS = 40
MIN_MODE_DENSITY = 0.05  # as a fraction of the maximum density


@dataclass(frozen=True, eq=False)
class HpdRegion(Charted):
    """The highest-density region of a column, with the density estimate and histogram for its chart.

    >>> ww.hpd_region(ww.pima()["glucose"]).contains([110, 190]).tolist()
    [True, False]
    """

    intervals: list[Interval]  # closed and in ascending order; an isolated point mass is (value, value)
    mass: float  # the requested probability mass
    share: float  # the fraction of the values inside; smoothing and ties make it differ from `mass`
    level: float  # the density at the region's ends; infinite when point masses alone reach `mass`
    rows: int  # finite values
    bandwidth: float  # 0 when there are only point masses
    modes: list[float]
    point_masses: dict[float, float]  # value to fraction; these are excluded from `density`
    grid: FloatArray = field(repr=False)  # empty when there are only point masses; uneven for heavy tails
    density: FloatArray = field(repr=False)  # integrates to the fraction of the values that are not point masses
    counts: IndexArray = field(repr=False)
    edges: FloatArray = field(repr=False)  # of the histogram; extreme outliers lie beyond them

    def contains(self, values: ArrayLike) -> NDArray[np.bool_]:
        """Return the mask of the `values` that lie in the region. Missing values do not."""
        return mask_intervals(to_float_column(values), self.intervals)

    def to_frame(self) -> pd.DataFrame:
        """Return one row per interval."""
        return pd.DataFrame(self.intervals, columns=["low", "high"])

    def _repr_html_(self) -> str:
        return render_fragment("hpd/templates/region.html", result=self, draw=self._draw)

    def _draw(self, ax: Axes, **options: Any) -> None:
        """Draw the density over the histogram. `options` are keywords of `charts.draw_histogram`."""
        if len(self.grid):
            charts.draw_density(ax, self.grid, self.density, self.modes, self.level, self.edges, self.rows)
        charts.draw_histogram(ax, self.counts, self.edges, self.intervals, self.mass, **options)


class MixedDensity:
    """A column's distribution as point masses plus a kernel density, from which regions of any mass are computed."""

    def __init__(
        self, values: FloatArray, *, robust: bool, bandwidth: float | None = None, grid_size: int = 2000
    ) -> None:
        values = np.sort(values)
        values = self.sorted_values = values[values.searchsorted(-np.inf, "right") : values.searchsorted(np.inf)]
        if not len(values):
            raise InputError("there are no finite values to estimate a density from")
        self._point_masses, continuous, self._lattice_step = (
            _split_point_masses(values) if robust or values[0] == values[-1] else ({}, values, 0.0)
        )
        self._curve = DensityCurve(continuous, continuous, 0.0, continuous)  # remains if `continuous` is empty
        if len(continuous):
            curve = estimate_curve(
                continuous, bandwidth=bandwidth, grid_size=grid_size, lattice_step=self._lattice_step, robust=robust
            )
            self._curve = replace(curve, density=curve.density * len(continuous) / len(values))

    def find_intervals(self, mass: float) -> list[Interval]:
        """Return the region of `mass`: the largest point masses first, and then the curve's superlevel set."""
        level = self._find_level(mass)
        if level == 0:
            return [(float(self.sorted_values[0]), float(self.sorted_values[-1]))]
        intervals = self._curve.find_intervals(level) if np.isfinite(level) else []
        included_mass = 0.0
        for value, fraction in self._point_masses.items():
            if included_mass < mass - 1e-12 and not any(low <= value <= high for low, high in intervals):
                intervals.append((value, value))
            included_mass += fraction
        return sorted(intervals)

    def locate_intervals(self, intervals: list[Interval]) -> IndexArray:
        """Return, for each interval, the start and stop index of its values in `sorted_values`."""
        lows, highs = np.array(intervals).T
        return np.column_stack([self.sorted_values.searchsorted(lows), self.sorted_values.searchsorted(highs, "right")])

    def locate_edges(self, edges: FloatArray) -> IndexArray:
        """Return the index in `sorted_values` of each histogram edge. The last bin is closed, as in NumPy."""
        return np.append(
            self.sorted_values.searchsorted(edges[:-1]), self.sorted_values.searchsorted(edges[-1], "right")
        )

    def compute_region(self, mass: float) -> HpdRegion:
        intervals = self.find_intervals(mass)
        edges = _compute_histogram_edges(self.sorted_values, self._lattice_step)
        density = self._curve.density
        padded = np.pad(density, 1)
        is_mode = (density > padded[:-2]) & (density >= padded[2:]) & (density >= MIN_MODE_DENSITY * padded.max())
        return HpdRegion(
            intervals=intervals,
            mass=mass,
            share=float(np.diff(self.locate_intervals(intervals)).sum() / len(self.sorted_values)),
            level=self._find_level(mass),
            rows=len(self.sorted_values),
            bandwidth=self._curve.bandwidth,
            modes=self._curve.grid[is_mode].tolist(),
            point_masses=self._point_masses,
            grid=self._curve.grid,
            density=density,
            counts=np.diff(self.locate_edges(edges)),
            edges=edges,
        )

    def _find_level(self, mass: float) -> float:
        """Return the density level whose superlevel set, together with the point masses, has probability `mass`."""
        discrete_mass = sum(self._point_masses.values())
        if mass <= discrete_mass + 1e-12:
            return np.inf
        return 0.0 if mass == 1 else self._curve.find_level((mass - discrete_mass) / (1 - discrete_mass))


def hpd_region(
    values: ArrayLike, mass: float = 0.5, *, bandwidth: float | None = None, grid_size: int = 2000, robust: bool = True
) -> HpdRegion:
    """Compute the highest-density region of probability `mass`, from a Gaussian kernel density estimate of `values`.

    Missing and infinite values are ignored. `bandwidth` is the kernel's standard deviation in the unit of `values`;
    the default is Scott's rule. `robust=False` gives the textbook estimate, with no handling of ties or heavy tails.

    >>> [(round(low), round(high)) for low, high in ww.hpd_region(ww.pima()["glucose"], mass=0.5).intervals]
    [(90, 130)]
    """
    if not 0 < mass <= 1:
        raise InputError(f"mass must be above 0 and at most 1, got {mass!r}")
    if bandwidth is not None and not 0 < bandwidth < np.inf:
        raise InputError(f"bandwidth must be a positive number, got {bandwidth!r}")
    if grid_size < 10:
        raise InputError(f"grid_size must be at least 10, got {grid_size!r}")
    return MixedDensity(
        to_float_column(values), robust=robust, bandwidth=bandwidth, grid_size=grid_size
    ).compute_region(mass)


def to_float_column(values: Any) -> FloatArray:
    """Convert one column of numbers, in any container, to floats with NaN for missing values."""
    try:
        if not isinstance(values, pd.Series):
            array = np.asarray(values)
            values = pd.Series(array.ravel() if array.shape[1:] in ((), (1,)) else array, copy=False)
        if values.dtype.kind in "mM":
            raise TypeError("dates have no natural unit")
        return values.to_numpy(dtype=np.float64, na_value=np.nan)
    except TypeError, ValueError:
        raise InputError("the values must be one column of numbers") from None


def mask_intervals(values: FloatArray, intervals: Iterable[Interval]) -> BoolArray:
    """Return the mask of the `values` that lie in any of the closed `intervals`."""
    mask = np.zeros(len(values), dtype=bool)
    for low, high in intervals:
        mask |= (values >= low) & (values <= high)
    return mask


def _split_point_masses(sorted_values: FloatArray) -> tuple[dict[float, float], FloatArray, float]:
    """Return the point masses in descending order of size, the other values, and their lattice step or 0."""
    count = len(sorted_values)
    is_change = sorted_values[1:] != sorted_values[:-1]
    if is_change.sum() > (1 - MIN_POINT_MASS_FRACTION / 2) * count:  # too few ties for a point mass
        return {}, sorted_values, 0.0
    starts = np.append(0, np.flatnonzero(is_change) + 1)
    distinct, counts = sorted_values[starts], np.diff(starts, append=count)
    adjacent_counts = np.maximum(np.append(counts[1:], 0), np.append(0, counts[:-1]))
    is_mass = (counts >= MIN_POINT_MASS_FRACTION * count) & (counts >= MIN_POINT_MASS_RATIO * adjacent_counts)
    if len(distinct) <= min(MAX_DISCRETE_VALUES, count / 2) or (~is_mass).sum() < 2:
        is_mass[:] = True
    is_rounded = 1 < len(distinct) <= max(counts[~is_mass].sum() / 2, is_mass.sum())
    lattice_step = float(np.median(np.diff(distinct))) if is_rounded else 0.0
    mass_indices = np.flatnonzero(is_mass)[np.argsort(-counts[is_mass], kind="stable")]
    point_masses = {float(distinct[index]): float(counts[index] / count) for index in mass_indices}
    return point_masses, sorted_values[np.repeat(~is_mass, counts)] if is_mass.any() else sorted_values, lattice_step


def _compute_histogram_edges(sorted_values: FloatArray, lattice_step: float) -> FloatArray:
    """Return even bin edges that omit extreme outliers, and span whole lattice steps to avoid aliasing."""
    inliers = sorted_values
    if is_heavy_tailed(sorted_values):
        median = sorted_values[len(sorted_values) // 2]
        radius = 10 * compute_robust_scale(sorted_values)
        inliers = inliers[inliers.searchsorted(median - radius) : inliers.searchsorted(median + radius, "right")]
    low, high = inliers[0], inliers[-1]
    if low == high:
        return np.array([low - 0.5, high + 0.5])
    if lattice_step == 0:
        return np.linspace(low, high, int(np.clip(2 * np.sqrt(len(sorted_values)), 5, MAX_HISTOGRAM_BINS)) + 1)
    width = lattice_step * np.ceil((high - low) / lattice_step / MAX_HISTOGRAM_BINS)
    return low - lattice_step / 2 + width * np.arange((high - low + lattice_step / 2) // width + 2)
