"""The results of the HPD scan."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import TYPE_CHECKING, overload

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from whywhere import formatting
from whywhere.display.base import Charted
from whywhere.display.html import render_fragment
from whywhere.errors import InputError
from whywhere.hpd.region import HpdRegion, Interval, mask_intervals, to_float_column

if TYPE_CHECKING:
    from matplotlib.axes import Axes

VERDICT_LABELS = {True: "confirmed", False: "consistent with chance"}
# The columns of `HpdScan.to_frame`, each of which is a public field of `Band`.
BAND_COLUMNS = (
    "feature",
    "outer_mass",
    "inner_mass",
    "intervals",
    "rows",
    "loss",
    "loss_elsewhere",
    "gain",
    "p_value",
    "confirmed",
)


@dataclass(frozen=True)
class Band:
    """The rows between the highest-density regions of two masses, whose removal lowers the mean loss of the rest.

    >>> band = ww.Study().hpd[0]
    >>> band.outer_mass > band.inner_mass
    True
    """

    feature: Hashable
    outer_mass: float
    inner_mass: float
    intervals: list[Interval]  # closed; each end is a value that occurs in the band
    rows: int
    loss: float  # the error rate, or the mean loss, in the band
    loss_elsewhere: float  # the same over all other rows
    gain: float  # the rise in accuracy; with `loss=`, the fall in mean loss as a fraction of the overall mean
    p_value: float  # Bonferroni-adjusted for every band tried
    confirmed: bool  # whether it is significant

    def mask(self, values: ArrayLike | pd.DataFrame) -> NDArray[np.bool_]:
        """Return the mask of the rows in the band, given the feature's column or a frame that has it."""
        if isinstance(values, pd.DataFrame):
            if self.feature not in values.columns:
                raise InputError(f"the table has no column named {self.feature!r}")
            values = values[self.feature]
        return mask_intervals(to_float_column(values), self.intervals)


@dataclass(frozen=True)
class PermutationSummary:
    """The numbers of bands and features that exceed `min_gain` when the losses are permuted across rows."""

    shuffles: int
    mean_bands: float
    mean_features: float
    share_with_any: float


@dataclass(frozen=True, eq=False)
class FeatureProfile:
    """The data of one feature's chart."""

    region: HpdRegion  # at the scan's last mass
    errors: NDArray[np.float64]  # the error count, or summed loss, in each bin of `region.edges`


@dataclass(frozen=True, eq=False)
class HpdScan(Charted, Sequence[Band]):
    """The bands whose gain exceeds `min_gain`, in ascending order of p-value.

    >>> scan = ww.Study().hpd
    >>> len(scan.features), len(scan.confirmed) <= len(scan)
    (8, True)
    """

    bands: tuple[Band, ...]
    tried: int  # bands with at least one row
    features: tuple[Hashable, ...]  # the columns scanned
    skipped: dict[Hashable, str]  # the others, with the reason
    chance: PermutationSummary
    rows: int
    mean_loss: float
    is_error_rate: bool  # False when the scan was given `loss=`
    min_gain: float
    alpha: float
    robust: bool  # False for the textbook density
    profiles: dict[Hashable, FeatureProfile] = field(repr=False)

    @overload
    def __getitem__(self, index: int) -> Band: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Band]: ...
    def __getitem__(self, index: int | slice) -> Band | Sequence[Band]:
        return self.bands[index]

    def __len__(self) -> int:
        return len(self.bands)

    @property
    def confirmed(self) -> tuple[Band, ...]:
        """The bands that are significant at `alpha`."""
        return tuple(band for band in self.bands if band.confirmed)

    @property
    def flagged_features(self) -> tuple[Hashable, ...]:
        """The features with any band, confirmed or not, most significant first."""
        return tuple(dict.fromkeys(band.feature for band in self.bands))

    @property
    def ranked_features(self) -> list[Hashable]:
        """All scanned features: the flagged ones first, then those with a density curve."""
        by_curve = sorted(self.features, key=lambda name: not len(self.profiles[name].region.grid))
        return list(dict.fromkeys([*self.flagged_features, *by_curve]))

    def to_frame(self) -> pd.DataFrame:
        """Return one row per band."""
        return pd.DataFrame(map(attrgetter(*BAND_COLUMNS), self.bands), columns=list(BAND_COLUMNS))

    def _repr_html_(self) -> str:
        format_loss = formatting.format_percent if self.is_error_rate else formatting.format_number

        def describe_feature(feature: Hashable) -> str:
            band = self._find_first_band(feature)
            if band is None:
                return "No band is flagged."
            return (
                f"{'Error rate' if self.is_error_rate else 'Average error'} {format_loss(band.loss)} "
                f"in the band marked black ({_format_intervals(band, 2)}), "
                f"{format_loss(band.loss_elsewhere)} elsewhere: {VERDICT_LABELS[band.confirmed]}."
            )

        table_rows = [
            (
                band.feature,
                _format_intervals(band, 3),
                VERDICT_LABELS[band.confirmed],
                f"{formatting.format_percent(band.outer_mass)} to {formatting.format_percent(band.inner_mass)}",
                formatting.format_number(band.rows),
                format_loss(band.loss),
                format_loss(band.loss_elsewhere),
                formatting.format_p_value(band.p_value),
            )
            for band in self.bands
        ]
        return render_fragment(
            "hpd/templates/scan.html",
            result=self,
            draw=self._draw,
            describe_feature=describe_feature,
            table_rows=table_rows,
        )

    def _find_first_band(self, feature: Hashable) -> Band | None:
        return next((band for band in self.bands if band.feature == feature), None)

    def _draw(self, ax: Axes, feature: Hashable = None) -> None:
        """Draw `feature` with its most significant band. The default is the first of `ranked_features`."""
        if not self.profiles:
            return
        feature = self.ranked_features[0] if feature is None else feature
        band = self._find_first_band(feature)
        self.profiles[feature].region._draw(
            ax,
            label=str(feature),
            bin_losses=self.profiles[feature].errors,
            is_error_count=self.is_error_rate,
            band_intervals=() if band is None else band.intervals,
        )


def _format_intervals(band: Band, max_items: int) -> str:
    return formatting.format_list((formatting.format_range(low, high) for low, high in band.intervals), max_items)
