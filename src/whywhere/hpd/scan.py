"""The HPD scan: shrink each feature's highest-density region, and flag the bands whose removal lowers the mean loss."""

from collections.abc import Hashable, Iterator
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from whywhere.errors import InputError, format_names
from whywhere.hpd.loss import RowLosses
from whywhere.hpd.permutation_test import summarize_permutations
from whywhere.hpd.region import MixedDensity, mask_intervals, to_float_column
from whywhere.hpd.results import Band, FeatureProfile, HpdScan
from whywhere.io.column_types import get_column_kind
from whywhere.jit import map_in_threads
from whywhere.stats.arrays import FloatArray, IndexArray
from whywhere.stats.multiplicity import adjust_bonferroni
from whywhere.stats.two_sample import compute_fisher_p_value

MIN_MASS_STEP = 0.001


def hpd_scan(
    values: ArrayLike | pd.DataFrame,
    correct: ArrayLike | None = None,
    *,
    loss: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    start: float = 0.95,
    stop: float = 0.5,
    step: float = 0.05,
    min_gain: float = 0.01,
    alpha: float = 0.05,
    shuffles: int = 500,
    seed: int = 0,
    robust: bool = True,
) -> HpdScan:
    """Find the high-loss bands between nested highest-density regions of a numeric column, or of each in a table.

    Pass `correct` (true where the model was right) or, for regression, each row's `loss`. A band is flagged when
    removing it raises accuracy by more than `min_gain`, or lowers the mean loss by that fraction. When errors are
    independent of the values, the probability that any band is confirmed is at most `alpha`. `robust=False` uses the
    textbook density, as the published experiment does. With `weights`, mean losses are weighted and rows of weight
    zero are excluded; the density is still unweighted.

    >>> rows = ww.Study().test_rows
    >>> ww.hpd_scan(rows.features["age"], ~rows.loss).confirmed
    ()
    """
    if not (0 < stop < start <= 1 and MIN_MASS_STEP <= step <= start - stop + 1e-9):
        raise InputError(
            f"the scan needs 0 < stop < start <= 1 and a step from {MIN_MASS_STEP} to start - stop, "
            f"got start={start!r}, stop={stop!r} and step={step!r}"
        )
    if not 0 < alpha < 1:
        raise InputError(f"alpha must be between 0 and 1, got {alpha!r}")
    if not min_gain >= 0:
        raise InputError(f"min_gain must be at least 0, got {min_gain!r}")
    if not shuffles >= 1:
        raise InputError(f"shuffles must be at least 1, got {shuffles!r}")
    masses = [round(start - step * index, 10) for index in range(int((start - stop) / step + 1e-9) + 1)]
    losses = RowLosses(correct, loss, weights)
    columns, skipped = _select_columns(values, losses)
    regions = map_in_threads(partial(_NestedRegions, losses, masses, robust), columns.values())
    band_count = sum(int(np.count_nonzero(np.diff(nested.row_counts))) for nested in regions)
    threshold = min_gain + 1e-12  # a gain of exactly `min_gain` must not pass through rounding error
    bands = [
        band
        for name, nested in zip(columns, regions, strict=True)
        for band in nested.iter_bands(name, threshold, band_count, alpha)
    ]
    return HpdScan(
        bands=tuple(sorted(bands, key=lambda band: (band.p_value, -band.gain))),
        tried=band_count,
        features=tuple(columns),
        skipped=skipped,
        chance=summarize_permutations(losses, [nested.row_counts for nested in regions], threshold, shuffles, seed),
        rows=len(losses.values),
        mean_loss=losses.mean,
        is_error_rate=losses.is_error_rate,
        min_gain=min_gain,
        alpha=alpha,
        robust=robust,
        profiles={name: nested.profile for name, nested in zip(columns, regions, strict=True)},
    )


class _NestedRegions:
    """One feature's regions at each of `masses`, outermost first, with sums over the rows in each."""

    def __init__(self, losses: RowLosses, masses: list[float], robust: bool, values: FloatArray) -> None:
        self._losses = losses
        self._masses = masses
        self._values = values
        density = MixedDensity(values, robust=robust)
        spans = [density.locate_intervals(density.find_intervals(mass)) for mass in masses]
        self._band_intervals = [
            _subtract_spans(density.sorted_values, outer, inner) for outer, inner in pairwise(spans)
        ]
        region = density.compute_region(masses[-1])
        edge_ranks = density.locate_edges(region.edges)
        # Cumulative sums are needed only at these ranks, none of which falls inside a run of ties.
        ranks = np.unique(np.concatenate([edge_ranks, *(span.ravel() for span in spans)]))
        thresholds = np.where(ranks < region.rows, density.sorted_values.take(ranks, mode="clip"), np.inf)

        def sum_below(amounts: FloatArray) -> FloatArray:
            return np.bincount(thresholds.searchsorted(values, "right"), amounts, len(ranks))[: len(ranks)].cumsum()

        errors_below = np.sort(values[losses.is_error]).searchsorted(thresholds)
        losses_below = errors_below.astype(float) if losses.is_error_rate else sum_below(losses.values)
        self.profile = FeatureProfile(region, np.diff(losses_below[ranks.searchsorted(edge_ranks)]))
        sums_below = np.array([ranks, errors_below, ranks, losses_below])
        if losses.weights is not None:
            sums_below[2:] = sum_below(losses.weights), sum_below(losses.weights * losses.values)
        # Of shape (region, 4): row count, error count, weight and weighted loss.
        self._sums = np.array([np.diff(sums_below[:, ranks.searchsorted(span)]).sum(axis=(1, 2)) for span in spans])
        self.row_counts = self._sums[:, 0].astype(np.intp)

    def iter_bands(self, feature: Hashable, min_gain: float, band_count: int, alpha: float) -> Iterator[Band]:
        """Yield the bands whose gain exceeds `min_gain`, each tested with a Bonferroni correction for `band_count`."""
        total_count = len(self._losses.values)
        gains = self._losses.compute_gains(self._sums[:, 3] / self._sums[:, 2])
        for index in np.flatnonzero(gains > min_gain):
            row_count, error_count, weight, loss = (self._sums[index] - self._sums[index + 1]).tolist()
            if self._losses.weights is None:
                other_errors = np.count_nonzero(self._losses.is_error) - error_count
                p_value = compute_fisher_p_value(
                    *map(int, (error_count, row_count, other_errors, total_count - row_count))
                )
            else:
                p_value = self._losses.compute_weighted_p_value(
                    mask_intervals(self._values, self._band_intervals[index])
                )
            p_value = adjust_bonferroni(p_value, band_count)
            loss_elsewhere = (self._losses.mean * total_count - loss) / (total_count - weight)
            yield Band(
                feature=feature,
                outer_mass=self._masses[index],
                inner_mass=self._masses[index + 1],
                intervals=self._band_intervals[index],
                rows=int(row_count),
                loss=loss / weight,
                loss_elsewhere=loss_elsewhere,
                gain=float(gains[index]),
                p_value=p_value,
                confirmed=bool(p_value <= alpha and loss / weight > loss_elsewhere),
            )


def _select_columns(
    values: ArrayLike | pd.DataFrame, losses: RowLosses
) -> tuple[dict[Hashable, FloatArray], dict[Hashable, str]]:
    """Return the columns to scan, for the included rows, and the reason for skipping each of the others."""
    if not isinstance(values, pd.DataFrame):
        name = getattr(values, "name", None)
        name = "value" if name is None else name
        values = pd.DataFrame({name: to_float_column(values)} if np.ndim(values) < 2 else values)
    if len(values) != losses.input_count:
        raise InputError(f"there are {len(values):,} rows of values but {losses.input_count:,} outcomes")
    if values.columns.has_duplicates:
        raise InputError(
            f"repeated column names: {format_names(values.columns[values.columns.duplicated()])}; rename them"
        )
    columns, skipped = {}, {}
    for name, column in values.items():
        if get_column_kind(column) != "numeric":
            skipped[name] = "not numeric"
        elif np.isfinite(numbers := to_float_column(column)[losses.included_rows]).any():
            columns[name] = numbers
        else:
            skipped[name] = "no finite values"
    return columns, skipped


def _subtract_spans(sorted_values: FloatArray, outer: IndexArray, inner: IndexArray) -> list[tuple[float, float]]:
    """Return the closed intervals of the values in the index spans `outer` but not in `inner`, which they contain."""
    indices, counts = np.unique(np.concatenate([outer, inner]), return_counts=True)
    spans = indices[counts % 2 == 1].reshape(-1, 2)
    return [(float(sorted_values[start]), float(sorted_values[stop - 1])) for start, stop in spans]
