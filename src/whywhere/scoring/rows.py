"""Labelled rows as one table of parallel columns, with or without a model's predictions."""

from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from whywhere.scoring.tasks import Task
from whywhere.stats.arrays import Array
from whywhere.stats.sampling import sample_indices
from whywhere.stats.weights import fill_weights, normalize_weights

CLASS_AT_RISK = {"false-positives": 0, "false-negatives": 1}  # the class in whose rows each kind of error can occur


@dataclass(frozen=True, eq=False, repr=False)
class Rows:
    """Labelled rows. Every field except `task` has one entry a row, or is None.

    >>> training = ww.Study().training_rows
    >>> training.features.shape, training.target.name
    ((512, 8), 'outcome')
    """

    task: Task
    features: pd.DataFrame  # indexed by row number in the data set
    outcomes: Array  # class indices, or numbers
    _: KW_ONLY
    as_given: pd.DataFrame | None = None  # the model's input columns, if they differ from `features`
    ids: pd.Series | None = None  # each row's identifier in the report
    labels: pd.Index | None = None  # each row's index in the user's table
    weights: Array | None = None  # positive; multiplied by the exposure if there is one
    exposure: Array | None = None  # outcomes and predictions are rates per unit of it
    groups: Array | None = None  # rows with the same code are related or duplicates, and are never split apart
    tested: Array | None = None  # true for a test row, false for a training row

    def __len__(self) -> int:
        return len(self.outcomes)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self):,} rows, {self.features.shape[1]:,} features>"

    @property
    def inputs(self) -> pd.DataFrame:
        """The input columns, in the form that the model takes."""
        return self.features if self.as_given is None else self.as_given

    @property
    def target(self) -> pd.Series:
        """The outcomes as the table's labels or numbers, for fitting your own model."""
        return pd.Series(self.task.decode_outcomes(self.outcomes), self.features.index, name=self.task.target)

    @property
    def group_numbers(self) -> Array:
        """`groups`, or a distinct code for each row if that is None."""
        return np.arange(len(self)) if self.groups is None else self.groups

    @property
    def sample_weights(self) -> Array:
        """`weights`, or ones if the rows are unweighted."""
        return fill_weights(self.weights, len(self))

    @property
    def normalized_weights(self) -> Array:
        """`sample_weights`, scaled to a mean of one."""
        return normalize_weights(self.weights, len(self))

    def average(self, values: Array) -> float:
        """Return the weighted mean of `values`, which has one entry a row."""
        return float(np.average(values, weights=self.weights))

    def sample(self, max_rows: int, seed: int = 0) -> Self:
        """Return a random sample of at most `max_rows` rows, in their original order."""
        return self.take(sample_indices(len(self), max_rows, seed))

    def at_risk(self, errors: str) -> Any:
        """Return the mask of the rows in which the kind of error `errors` can occur; None for all rows."""
        return self.outcomes == CLASS_AT_RISK[errors] if errors in CLASS_AT_RISK else None

    def take(self, rows: Array) -> Self:
        """Select `rows`, given as a mask or as indices."""
        return replace(
            self, **{name: getattr(column, "iloc", column)[rows] for name, column in self._get_columns().items()}
        )

    def followed_by(self, other: Self) -> Self:
        """Return these rows concatenated with `other`."""
        return replace(
            self, **{name: _concatenate(column, getattr(other, name)) for name, column in self._get_columns().items()}
        )

    def bare(self) -> Self:
        """Drop `as_given`, `ids` and `labels`, so that selecting rows copies less."""
        return replace(self, as_given=None, ids=None, labels=None)

    def numbers_only(self) -> Self:
        """Drop the same fields as `bare`, and the feature columns."""
        return replace(self.bare(), features=self.features.iloc[:, :0])

    def scored(self, predictions: Array, task: Task | None = None) -> ScoredRows:
        """Return these rows with `predictions`, under `task` if it is given."""
        return ScoredRows(task or self.task, **self._get_columns() | {"predictions": predictions})

    def _get_columns(self) -> dict[str, Any]:
        return {field.name: value for field in fields(self)[1:] if (value := getattr(self, field.name)) is not None}


@dataclass(frozen=True, eq=False, repr=False)
class ScoredRows(Rows):
    """Labelled rows with a model's predictions: P(positive), one probability a class, or numbers.

    >>> list(ww.Study().test_rows.to_frame())
    ['actual', 'predicted', 'score', 'error']
    """

    predictions: Array

    @cached_property
    def loss(self) -> Array:
        """Each row's error: whether it is misclassified, or in regression the absolute error or pinball loss."""
        return self.task.compute_loss(self.outcomes, self.predictions)

    @property
    def proper_loss(self) -> Array:
        """Each row's log loss, squared error, deviance or pinball loss."""
        return self.task.proper_loss(self.outcomes, self.predictions)

    @property
    def mean_proper_loss(self) -> float:
        """The weighted mean of `proper_loss`."""
        return self.average(self.proper_loss)

    def metrics(self) -> dict[str, float]:
        """Compute the task's metrics on these rows, weighted by `weights`."""
        return self.task.compute_metrics(self.outcomes, self.predictions, self.weights)

    def score_and_truth(self, label: str | None = None) -> tuple[Array, Array]:
        """Return each row's score, and a perfect model's. In multiclass, for `label` or else the predicted class."""
        return self.task.select_scores_and_targets(self.outcomes, self.predictions, label)

    def residuals(self, label: str | None = None) -> Array:
        """Return each row's outcome minus its score, for `label` as in `score_and_truth`."""
        score, truth = self.score_and_truth(label)
        return truth - score

    def to_frame(self) -> pd.DataFrame:
        """Return each row's actual and predicted outcome, its score and its error."""
        return pd.DataFrame(
            {
                "actual": self.target,
                "predicted": self.task.decode_outcomes(self.task.decide(self.predictions)),
                "score": self.score_and_truth()[0],
                "error": self.loss,
            },
            index=self.features.index,
        )


def _concatenate(first: Any, second: Any) -> Any:
    if isinstance(first, pd.Index):
        return first.append(second)
    return np.concatenate([first, second]) if isinstance(first, np.ndarray) else pd.concat([first, second])


def encode_groups(groups: Any) -> Array:
    """Return a code from 0 for each of `groups`. Each missing value gets a code of its own."""
    codes = pd.factorize(pd.Series(groups))[0]
    return np.where(codes < 0, codes.max() + np.cumsum(codes < 0), codes)
