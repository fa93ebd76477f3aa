"""Prediction intervals by split conformal prediction within each weak slice (Vovk's Mondrian method)."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from whywhere import formatting
from whywhere.display.base import Displayed
from whywhere.display.html import render_fragment
from whywhere.scoring.rows import ScoredRows
from whywhere.search.rules import Rule
from whywhere.slices.holdout import select_holdout_mask
from whywhere.stats.arrays import Array
from whywhere.stats.means import compute_effective_sample_size, compute_quantile
from whywhere.stats.weights import fill_weights

NOMINAL_COVERAGE = 0.9
MIN_CALIBRATION_ROW_COUNT = 40  # for one pair of offsets; also the minimum for measuring coverage
UNBOUNDED_OFFSET = -1e30  # stands for minus infinity, which JSON cannot represent


@dataclass(frozen=True, eq=False)
class Ranges(Displayed):
    """Prediction intervals with a nominal coverage of 90%, and their measured coverage on holdout rows.

    >>> coverage = ww.Study(ww.pima(), "bmi").ranges.to_frame().set_index("where")["coverage"]
    >>> bool(0.8 < coverage["All rows"] < 1)
    True
    """

    level: float
    rules: tuple[Rule, ...]  # a row uses the first rule that selects it; the last has no conditions
    offsets: tuple[tuple[float, float], ...]  # (low, high) for each rule, in units of the row's residual scale
    power: float  # the variance grows as this power of the prediction
    floor: float | None  # lower limit of every interval
    table: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)

    @property
    def from_floor(self) -> bool:
        """Whether so many outcomes are zero that every interval starts at zero."""
        return self.offsets[0][0] == UNBOUNDED_OFFSET

    def predict(self, features: pd.DataFrame, predictions: Array, exposure: Array | None = None) -> tuple[Array, Array]:
        """Return the lower and upper bound for each row. With `exposure` they are rates, like `predictions`."""
        rule_indices = np.argmax([rule.mask(features) for rule in self.rules], axis=0)
        scales = _compute_residual_scales(predictions, exposure, self.power)
        bounds = predictions[:, None] + np.array(self.offsets)[rule_indices] * scales[:, None]
        low, high = (bounds if self.floor is None else bounds.clip(self.floor)).T
        return low, high

    def to_frame(self) -> pd.DataFrame:
        """Return the holdout row count, mean width and coverage for all rows, each slice and the other rows."""
        return self.table.copy()

    def to_json(self) -> dict[str, Any]:
        """Return the intervals in the format of a run directory."""
        return {
            "level": self.level,
            "offsets": self.offsets,
            "power": self.power,
            "floor": self.floor,
            "rules": [rule.to_json() for rule in self.rules],
            "table": self.table.to_dict("records"),
        }

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        """Load the output of `to_json`."""
        return cls(
            level=saved["level"],
            rules=tuple(map(Rule.from_json, saved["rules"])),
            offsets=tuple(map(tuple, saved["offsets"])),
            power=saved["power"],
            floor=saved["floor"],
            table=pd.DataFrame(saved["table"]),
        )

    def _repr_html_(self) -> str:
        return render_fragment("slices/templates/ranges.html", result=self, describe_ranges=describe_ranges)


def describe_ranges(ranges: Ranges) -> str:
    """Return the nominal and measured coverage of `ranges`, and their mean widths, as one or two sentences."""
    widths = ranges.table["width"]  # of all rows, each slice, and the other rows
    text = (
        f"Each prediction comes with a range{' from zero,' if ranges.from_floor else ''} meant to hold "
        f"{ranges.level:.0%} of outcomes; in a check on other rows it held "
        f"{formatting.format_percent(ranges.table['coverage'].iloc[0])}"
    )
    if len(ranges.rules) == 1 or len(widths) < 3:
        return f"{text}, and was {formatting.format_number(widths.iloc[0])} wide on average."
    return (
        f"{text}. It is up to {formatting.format_number(widths.iloc[1:-1].max())} wide in the slices, "
        f"and {formatting.format_number(widths.iloc[-1])} outside them."
    )


def fit_conformal_ranges(rows: ScoredRows, slices: Mapping[str, Rule], seed: int) -> Ranges | None:
    """Calibrate intervals on the training rows among `rows`, or on a random half, and measure them on the others.

    `rows` must have out-of-sample predictions. Each of `slices` with enough rows gets its own offsets.
    """
    holdout_mask = select_holdout_mask(rows, 0.5, seed)
    calibration_rows, holdout_rows = rows.take(~holdout_mask), rows.take(holdout_mask)
    if min(len(calibration_rows), len(holdout_rows)) < MIN_CALIBRATION_ROW_COUNT:
        return None
    masks = {}
    unassigned_mask = np.ones(len(calibration_rows), dtype=bool)
    for rule in slices.values():
        mask = unassigned_mask & rule.mask(calibration_rows.features)
        if min(mask.sum(), (unassigned_mask & ~mask).sum()) >= MIN_CALIBRATION_ROW_COUNT:
            masks[rule] = mask
            unassigned_mask &= ~mask
    masks[Rule()] = unassigned_mask
    power = rows.task.power or float(rows.exposure is not None)
    floor = 0.0 if rows.outcomes.min() >= 0 else None
    # An outcome at the floor cannot fall below its interval. If these fill the lower tail, intervals are one-sided.
    is_one_sided = bool((calibration_rows.outcomes == floor).mean() > (1 - NOMINAL_COVERAGE) / 2)
    ranges = Ranges(
        level=NOMINAL_COVERAGE,
        rules=tuple(masks),
        offsets=tuple(
            _fit_offsets(calibration_rows.numbers_only().take(mask), power, is_one_sided) for mask in masks.values()
        ),
        power=power,
        floor=floor,
    )
    return replace(ranges, table=_tabulate_coverage(ranges, holdout_rows, slices))


def _fit_offsets(rows: ScoredRows, power: float, is_one_sided: bool) -> tuple[float, float]:
    """Return the lower and upper conformal quantiles of the scaled residuals of `rows`.

    A row with an expected total near zero is almost always covered by a one-sided interval, and would hide the
    undercoverage of other rows. The upper quantile is therefore the largest over the terciles of the expected total.
    """
    residuals = rows.residuals() / _compute_residual_scales(rows.predictions, rows.exposure, power)
    weights = _compute_row_weights(rows)
    if not is_one_sided:
        low, high = (
            compute_conformal_quantile(sign * residuals, weights, (1 + NOMINAL_COVERAGE) / 2) for sign in (-1, 1)
        )
        return -low, high
    expected_totals = rows.predictions * fill_weights(rows.exposure, len(rows))
    terciles = np.array_split(
        np.argsort(expected_totals, kind="stable"), min(3, len(rows) // MIN_CALIBRATION_ROW_COUNT)
    )
    return UNBOUNDED_OFFSET, max(
        compute_conformal_quantile(residuals[indices], weights[indices], NOMINAL_COVERAGE) for indices in terciles
    )


def compute_conformal_quantile(values: Array, weights: Array, coverage: float) -> float:
    """Return the weighted quantile of `values` at `coverage` * (1 + 1 / n), where n is the effective sample size."""
    return float(compute_quantile(values, min(coverage * (1 + 1 / compute_effective_sample_size(weights)), 1), weights))


def _tabulate_coverage(ranges: Ranges, rows: ScoredRows, slices: Mapping[str, Rule]) -> pd.DataFrame:
    """Return the row count, mean width and coverage of `ranges` in all `rows`, each of `slices`, and the rest."""
    low, high = ranges.predict(rows.features, rows.predictions, rows.exposure)
    tolerance = 1e-9 * np.abs(rows.outcomes)
    is_covered = (low - tolerance <= rows.outcomes) & (rows.outcomes <= high + tolerance)
    weights = _compute_row_weights(rows)
    masks = {name: rule.mask(rows.features) for name, rule in slices.items()}
    if masks:
        masks["Other rows"] = ~np.any(list(masks.values()), axis=0)
    return pd.DataFrame(
        {
            "where": name,
            "rows": int(mask.sum()),
            "width": np.average((high - low)[mask], weights=weights[mask]),
            "coverage": np.average(is_covered[mask], weights=weights[mask]),
        }
        for name, mask in ({"All rows": np.ones(len(rows), dtype=bool)} | masks).items()
        if mask.any()
    )


def _compute_residual_scales(predictions: Array, exposure: Array | None, power: float) -> Array:
    """Return sqrt(|prediction| ** `power` / `exposure`), which is proportional to each row's standard deviation."""
    return np.sqrt(np.abs(predictions).clip(1e-12) ** power / fill_weights(exposure, len(predictions)))


def _compute_row_weights(rows: ScoredRows) -> Array:
    """Return the sample weights without the exposure, because coverage counts rows whatever their exposure."""
    return rows.sample_weights / fill_weights(rows.exposure, len(rows))
