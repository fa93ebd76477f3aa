"""The last stage of a repair: a small XGBoost model, boosted from the rule-corrected margins."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd

from whywhere.jit import get_cpu_count
from whywhere.models.encoding import Encoding
from whywhere.scoring.rows import ScoredRows
from whywhere.scoring.tasks import Task
from whywhere.stats.arrays import Array
from whywhere.stats.sampling import sample_indices

XGBOOST_PARAMETERS = {
    "eta": 0.15,
    "max_depth": 5,
    "colsample_bynode": 0.3,
    "min_child_weight": 2,
    "lambda": 10,
    "max_bin": 128,
    "max_cat_to_onehot": 64,  # a split on one level fits less noise than one on the best set of levels
}
# Cross-validation tries these in order, and stops after two in a row without improvement.
CANDIDATE_ROUND_COUNTS = (4, 8, 14, 22, 34, 50, 75, 110, 160, 240)
MAX_TRAINING_ROW_COUNT = 50_000
MIN_PARALLEL_CELL_COUNT = 1e6  # matrix cells times outputs; a smaller fit uses one thread


@dataclass(frozen=True, eq=False)
class BoostedStage:
    """Trees that map the features and the model's margins to a shift of those margins."""

    trees: str  # XGBoost's JSON
    encoding: Encoding
    round_count: int

    @property
    def features(self) -> list[str]:
        return [column.name for column in self.encoding.columns]

    @cached_property
    def _booster(self) -> Any:
        import xgboost

        return xgboost.Booster(model_file=bytearray(self.trees, "utf-8"))

    def compute_margin_shifts(self, task: Task, features: pd.DataFrame, predictions: Array) -> Array:
        margins = task.to_margins(predictions)
        return _predict_shifts(self._booster, _build_matrix(self.encoding, features, margins), margins.shape)

    def to_json(self) -> dict[str, Any]:
        return {"rounds": self.round_count, "encoding": self.encoding.to_json(), "trees": self.trees}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        return cls(saved["trees"], Encoding.from_json(saved["encoding"]), saved["rounds"])


@dataclass(frozen=True)
class BoostingFold:
    """One cross-validation fold, with the rule-corrected margins of all rows."""

    holdout_mask: Array
    margins: Array


def concatenate_holdouts(rows: ScoredRows, folds: Sequence[BoostingFold]) -> tuple[ScoredRows, Array]:
    """Return the holdout rows of each of `folds` in turn, and their rule-corrected margins."""
    indices = np.concatenate([np.flatnonzero(fold.holdout_mask) for fold in folds])
    return rows.take(indices), np.concatenate([fold.margins[fold.holdout_mask] for fold in folds])


class StageTrainer:
    """Trains boosted stages on subsets of `rows`, which it encodes once."""

    def __init__(self, rows: ScoredRows, seed: int) -> None:
        self.rows = rows
        self.encoding = Encoding.fit(rows.features)
        self.matrix = _build_matrix(self.encoding, rows.features, rows.task.to_margins(rows.predictions))
        is_small = self.matrix.size * len(rows.task.column_labels) < MIN_PARALLEL_CELL_COUNT
        self.parameters: dict[str, Any] = (
            rows.task.get_xgboost_parameters()
            | XGBOOST_PARAMETERS
            | {"seed": seed, "nthread": 1 if is_small else get_cpu_count()}
        )

    def cross_validate(
        self, folds: Sequence[BoostingFold], round_counts: Sequence[int] = CANDIDATE_ROUND_COUNTS
    ) -> tuple[int, ScoredRows]:
        """Return the best of `round_counts`, and the holdout rows of `folds` with the predictions at that count.

        The count is 0 if no candidate lowers the loss, unless there is only one candidate.
        """
        rows, margins = concatenate_holdouts(self.rows, folds)
        boosters = [self._create_booster(np.flatnonzero(~fold.holdout_mask), fold.margins) for fold in folds]
        best_round_count = 0
        best_rows = rows.scored(rows.task.from_margins(margins))
        for start, stop in pairwise((0, *round_counts)):
            shifts = []
            for fold, (booster, data) in zip(folds, boosters, strict=True):
                for iteration in range(start, stop):
                    booster.update(data, iteration)
                matrix = self.matrix[fold.holdout_mask]
                shifts.append(_predict_shifts(booster, matrix, (len(matrix), margins.shape[1]), (start, stop)))
            margins = margins + np.concatenate(shifts)
            boosted_rows = rows.scored(rows.task.from_margins(margins))
            if len(round_counts) == 1 or boosted_rows.mean_proper_loss < best_rows.mean_proper_loss:
                best_round_count, best_rows = stop, boosted_rows
            elif best_round_count < start:
                break
        return best_round_count, best_rows

    def fit(self, margins: Array, round_count: int) -> BoostedStage:
        """Train for `round_count` rounds on all rows, starting from the rule-corrected `margins`."""
        booster, data = self._create_booster(np.arange(len(margins)), margins)
        for iteration in range(round_count):
            booster.update(data, iteration)
        return BoostedStage(booster.save_raw("json").decode(), self.encoding, round_count)

    def _create_booster(self, indices: Array, margins: Array) -> tuple[Any, Any]:
        """Return an untrained booster and its data: a sample of the rows at `indices`, based on their `margins`."""
        import xgboost

        indices = indices[sample_indices(len(indices), MAX_TRAINING_ROW_COUNT, self.parameters["seed"])]
        rows = self.rows.numbers_only().take(indices)
        is_identity = rows.task.link == "identity"  # fit the residuals, which float32 would lose beside large values
        data = xgboost.QuantileDMatrix(
            self.matrix[indices],
            rows.outcomes - margins[indices, 0] if is_identity else rows.outcomes,
            weight=None if rows.weights is None else rows.normalized_weights,
            base_margin=np.zeros((len(indices), 1)) if is_identity else margins[indices],
            feature_types=[*self.encoding.feature_types, *["q"] * margins.shape[1]],
            enable_categorical=True,
            max_bin=self.parameters["max_bin"],
            nthread=self.parameters["nthread"],
        )
        return xgboost.Booster(self.parameters, [data]), data


def _build_matrix(encoding: Encoding, features: pd.DataFrame, margins: Array) -> Array:
    return np.hstack([encoding.encode(features), margins.astype(np.float32)])


def _predict_shifts(booster: Any, matrix: Array, shape: tuple[int, ...], rounds: tuple[int, int] = (0, 0)) -> Array:
    """Return the sum of the trees in the range `rounds` (by default all), without any base score."""
    if not len(matrix):
        return np.zeros(shape)
    shifts = booster.inplace_predict(matrix, iteration_range=rounds, predict_type="margin", base_margin=np.zeros(shape))
    return shifts.reshape(shape).astype(np.float64)
