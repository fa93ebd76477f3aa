"""Bottom-k sampling: a bounded random sample of rows that does not depend on how the table is partitioned."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from whywhere.drift.histograms import Histogram
from whywhere.drift.search import DriftSample
from whywhere.scoring.rows import ScoredRows
from whywhere.scoring.tasks import Task
from whywhere.stats.arrays import Array
from whywhere.stats.sampling import sample_one_per_group


@dataclass(frozen=True, eq=False)
class BottomKSample:
    """Rows of which `truncate` and `+` keep the `max_rows` whose row numbers have the lowest hashes."""

    features: pd.DataFrame  # indexed by row number
    max_rows: int
    # One entry a row: "predictions", "groups" and, if present, "outcomes", "labelled", "weights", "champion", a time.
    # The keys that `from_rows` sets are column names in reference.parquet.
    arrays: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def from_rows(cls, rows: ScoredRows, max_rows: int) -> Self:
        arrays = {"outcomes": rows.outcomes, "predictions": rows.predictions, "groups": rows.group_numbers}
        return cls(rows.features, max_rows, arrays if rows.weights is None else arrays | {"weights": rows.weights})

    def __len__(self) -> int:
        return len(self.features)

    def __add__(self, other: Self) -> Self:
        if len(self) >= self.max_rows:
            other = other.take(other._hashes < self._hashes.max())
        if not (self and other):
            return self or other
        return replace(
            self,
            features=pd.concat([self.features, other.features]),
            arrays={name: np.concatenate([array, other.arrays[name]]) for name, array in self.arrays.items()},
        ).truncate()

    @property
    def weights(self) -> Array | None:
        return self.arrays.get("weights")

    def truncate(self) -> Self:
        if len(self) <= self.max_rows:
            return self
        return self.take(np.sort(np.argpartition(self._hashes, self.max_rows)[: self.max_rows]))

    def take(self, indices: Array) -> Self:
        return replace(
            self,
            features=self.features.iloc[indices],
            arrays={name: array[indices] for name, array in self.arrays.items()},
        )

    def select_labelled(self) -> Self:
        return self.take(self.arrays["labelled"]) if "labelled" in self.arrays else self

    def quantize(self, histograms: Iterable[Histogram]) -> Self:
        """Return the sample with only the columns of `histograms`, at the resolution of their bins."""
        columns = {histogram.name: histogram.quantize(self.features[histogram.name]) for histogram in histograms}
        return replace(self, features=pd.DataFrame(columns, index=self.features.index))

    def compute_scores(self, task: Task) -> Array:
        """Return one score for each row; in a multiclass task, that of the focus class or of the predicted class."""
        return task.select_scores_and_targets(np.zeros(len(self)), self.arrays["predictions"], task.focus_class)[0]

    def to_scored_rows(self, task: Task, prediction_key: str = "predictions") -> ScoredRows:
        """Return the labelled rows, with the predictions in `arrays[prediction_key]`."""
        sample = self.select_labelled()
        return ScoredRows(
            task,
            sample.features,
            sample.arrays["outcomes"],
            sample.arrays[prediction_key],
            weights=sample.weights,
            groups=sample.arrays["groups"],
        )

    def to_drift_sample(self, task: Task) -> DriftSample:
        """Return one random row of each group, so that the rows are independent."""
        sample = DriftSample(self.features, self.weights, self.compute_scores(task))
        return sample.take(sample_one_per_group(self.arrays["groups"]))

    @property
    def _hashes(self) -> Array:
        return pd.util.hash_array(self.features.index.to_numpy())
