"""Rule-based corrections to a model's margins: their application and their joint fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from whywhere.scoring.recalibration import MarginBlock, fit_margin_corrections
from whywhere.scoring.rows import ScoredRows
from whywhere.scoring.tasks import Task
from whywhere.search.results import RuleResult
from whywhere.search.rules import Rule
from whywhere.stats.arrays import Array
from whywhere.stats.means import compute_z_score

MIN_SLOPE_Z_SCORE = 3.0


@dataclass(frozen=True)
class Correction(RuleResult):
    """In the rows of a rule, add `offset + slope * m` to the margin `m`: the model's log-odds, logarithm or value.

    For a multiclass task, `m` is the log-probability of `label`, or of every class if `label` is None.

    >>> table = ww.pima()
    >>> first = ww.repair(table[["glucose"]], table["outcome"], [0.35] * 768).rules[0]
    >>> first.definition.features, first.slope
    (('glucose',), 0.0)
    """

    label: str | None = None
    offset: float = 0.0
    slope: float = 0.0
    rows: int = 0  # the number of rows that it was fitted on

    def to_json(self) -> dict[str, Any]:
        """Return the correction in the format of repair.json."""
        return super().to_json() | {"label": self.label, "offset": self.offset, "slope": self.slope, "rows": self.rows}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        """Load the output of `to_json`."""
        return cls(Rule.from_json(saved["definition"]), saved["label"], saved["offset"], saved["slope"], saved["rows"])


@dataclass(frozen=True)
class CorrectionSpec(RuleResult):
    """The rows, class and parameterisation of a correction that is yet to be fitted."""

    label: str | None = None
    has_slope: bool = False
    l2_regularization: float = 1e-3  # shrinks a single correction by the factor 1 / (1 + l2_regularization)


def compute_margin_shifts(
    corrections: Sequence[Correction], task: Task, features: pd.DataFrame, predictions: Array
) -> Array:
    """Return the sum of `corrections` for each row's margins, which does not depend on their order."""
    margins = task.to_margins(predictions)
    shifts = np.zeros(margins.shape)
    for correction in corrections:
        cells = correction.mask(features), _select_class_columns(task, correction.label)
        shifts[cells] += correction.offset + correction.slope * margins[cells]
    return shifts


def apply_corrections(corrections: Sequence[Correction], rows: ScoredRows) -> ScoredRows:
    shifts = compute_margin_shifts(corrections, rows.task, rows.features, rows.predictions)
    return rows.scored(rows.task.shift_margins(rows.predictions, shifts))


def build_recalibration_specs(task: Task) -> list[CorrectionSpec]:
    """Return a global recalibration: Platt scaling, or for multiclass a temperature and an offset for each class."""
    class_offsets = [CorrectionSpec(Rule(), label) for label in task.column_labels if label is not None]
    return [CorrectionSpec(Rule(), has_slope=True), *class_offsets]


def fit_corrections(specs: Sequence[CorrectionSpec], rows: ScoredRows) -> tuple[Correction, ...]:
    """Fit `specs` to `rows` jointly, then refit with a slope for each local rule whose score test is significant."""
    blocks = [
        MarginBlock(
            (np.flatnonzero(spec.mask(rows.features)), _select_class_columns(rows.task, spec.label)),
            spec.has_slope,
            spec.l2_regularization,
        )
        for spec in specs
    ]
    offsets, slopes, negative_gradient = fit_margin_corrections(rows, blocks)
    margins = rows.task.to_margins(rows.predictions)

    def is_slope_significant(block: MarginBlock) -> bool:
        weights, groups = (None if values is None else values[block.cells[0]] for values in (rows.weights, rows.groups))
        centered_margins = margins[block.cells] - np.average(margins[block.cells], axis=0, weights=weights)
        slope_gradient = (negative_gradient[block.cells] * centered_margins.round(9)).sum(axis=1)
        return abs(compute_z_score(slope_gradient, weights, groups)) > MIN_SLOPE_Z_SCORE

    final_blocks = [
        replace(block, has_slope=True)
        if spec.definition.conditions and not spec.has_slope and is_slope_significant(block)
        else block
        for spec, block in zip(specs, blocks, strict=True)
    ]
    if final_blocks != blocks:
        offsets, slopes, _ = fit_margin_corrections(rows, final_blocks)
    return tuple(
        Correction(spec.definition, spec.label, float(offset), float(slope), len(block.cells[0]))
        for spec, block, offset, slope in zip(specs, blocks, offsets, slopes, strict=True)
    )


def _select_class_columns(task: Task, label: str | None) -> slice:
    """Return the margin column of the class `label`, or all columns if it is None."""
    return slice(None) if label is None else slice(task.classes.index(label), task.classes.index(label) + 1)
