"""Holdout trials of the remedy for a diagnosis.

For a correction, the repair's rules are searched and fitted without the holdout rows, and evaluated on the holdout rows
in the slice. For a reweighted refit, the slice search is repeated without them, and the slice that it finds with the
largest overlap is upweighted.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from whywhere.diagnosis.causes import Diagnosis, DiagnosisInputs
from whywhere.repairs.corrections import Correction, apply_corrections
from whywhere.repairs.results import MIN_RELATIVE_GAIN
from whywhere.repairs.row_selection import list_adjustable_features
from whywhere.repairs.rule_search import find_corrections
from whywhere.scoring.paired_test import PairedLossTest
from whywhere.scoring.rows import Rows, ScoredRows
from whywhere.search.results import Slice, compute_jaccard_index
from whywhere.settings import Settings
from whywhere.slices.holdout import select_holdout_mask
from whywhere.stats.arrays import Array
from whywhere.stats.sampling import sample_indices

RemedyKind = Literal["correction", "weight"]
Refit = Callable[[Rows, Array | None], Callable[[pd.DataFrame], Array]]  # (rows, extra weights) -> predict function

REFIT_SLICE_WEIGHT = 5
MAX_REFIT_COUNT = 3  # for each search
MIN_MATCH_JACCARD_INDEX = 0.5
MIN_TRIAL_ROW_COUNT = 10
MAX_FIT_ROW_COUNT = 50_000
TRIAL_ALPHA = 0.05  # one-sided
HOLDOUT_FRACTION = 1 / 3  # if all searched rows are test rows


@dataclass(frozen=True)
class Remedy:
    """The result of one remedy's holdout trial."""

    kind: RemedyKind
    row_count: int = 0  # holdout rows in the slice; 0 if no trial was possible
    is_effective: bool = False  # the gain is significant at `TRIAL_ALPHA`, and at least `MIN_RELATIVE_GAIN`
    loss_before: float | None = None  # the error rate, cost or mean absolute error
    loss_after: float | None = None
    gain: float | None = None  # the relative decrease in log loss, squared error, deviance or pinball loss

    def to_json(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "rows": self.row_count,
            "helped": self.is_effective,
            "loss_before": self.loss_before,
            "loss_after": self.loss_after,
            "gain": self.gain,
        }


@dataclass
class RemedyEvaluator:
    """Runs the trials for the slices of one search, which share one holdout set and its fits."""

    search: Callable[[ScoredRows], Sequence[Slice]]
    refit: Refit | None  # None unless whywhere fitted the model
    inputs: DiagnosisInputs
    settings: Settings
    refit_count: int = 0

    @cached_property
    def holdout_mask(self) -> Array:
        """The searched rows on which remedies are evaluated."""
        return select_holdout_mask(self.inputs.search_rows, HOLDOUT_FRACTION, self.settings.seed)

    @cached_property
    def _fit_rows(self) -> ScoredRows:
        indices = np.flatnonzero(~self.holdout_mask)
        return self.inputs.search_rows.take(
            indices[sample_indices(len(indices), MAX_FIT_ROW_COUNT, self.settings.seed)]
        )

    @cached_property
    def _corrections(self) -> tuple[Correction, ...]:
        rows = self._fit_rows
        if self.inputs.roles:
            rows = replace(rows, features=rows.features[list_adjustable_features(self.inputs.roles)])
        return find_corrections(rows, self.settings.alpha)[0] if rows.features.size else ()

    @cached_property
    def _fit_slices(self) -> Sequence[Slice]:
        return self.search(self._fit_rows)

    def evaluate_remedy(self, item: Slice, diagnosis: Diagnosis) -> Remedy | None:
        """Run the trial of the remedy for `diagnosis` on the slice `item`, or return None if no remedy applies."""
        if not self.inputs.search_rows.task.has_scores:
            return None
        if self.refit and diagnosis.cause == "thin" and diagnosis.training_rows and self.refit_count < MAX_REFIT_COUNT:
            return self._evaluate_refit(item)
        return self._evaluate_corrections(item) if diagnosis.has_systematic_error else None

    def _evaluate_corrections(self, item: Slice) -> Remedy:
        rows = self._select_holdout_rows(item)
        corrected_rows = apply_corrections(self._corrections, rows) if len(rows) >= MIN_TRIAL_ROW_COUNT else rows
        if np.array_equal(rows.predictions, corrected_rows.predictions):
            return Remedy("correction")
        return compare_losses("correction", rows, corrected_rows)

    def _evaluate_refit(self, item: Slice) -> Remedy:
        mask = item.mask(self._fit_rows.features)
        overlaps = [compute_jaccard_index(mask, other.mask(self._fit_rows.features)) for other in self._fit_slices]
        if max(overlaps, default=0) < MIN_MATCH_JACCARD_INDEX:
            return Remedy("weight")
        match = self._fit_slices[int(np.argmax(overlaps))]
        rows = self._select_holdout_rows(match)
        if len(rows) < MIN_TRIAL_ROW_COUNT:
            return Remedy("weight")
        assert self.refit and self.inputs.training_rows
        self.refit_count += 1
        slice_weights = np.where(match.mask(self.inputs.training_rows.features), REFIT_SLICE_WEIGHT, 1.0)
        before, after = (
            rows.scored(self.refit(self.inputs.training_rows, weights)(rows.features))
            for weights in (None, slice_weights)
        )
        return compare_losses("weight", before, after)

    def _select_holdout_rows(self, item: Slice) -> ScoredRows:
        return self.inputs.search_rows.take(self.holdout_mask & item.mask(self.inputs.search_rows.features))


def compare_losses(kind: RemedyKind, before: ScoredRows, after: ScoredRows) -> Remedy:
    """Return the result of a one-sided paired test of the proper loss of the same rows `before` and `after`."""
    difference = PairedLossTest(before, after).test()
    gain = -difference.change / (difference.champion or 1)
    return Remedy(
        kind,
        row_count=len(before),
        is_effective=difference.verdict(2 * TRIAL_ALPHA) == "better" and gain >= MIN_RELATIVE_GAIN,
        loss_before=before.average(before.loss),
        loss_after=after.average(after.loss),
        gain=gain,
    )
