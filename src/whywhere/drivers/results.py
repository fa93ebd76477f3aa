"""The `Drivers` result, and the ranking of each row's top drivers."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from whywhere.display.base import Charted
from whywhere.display.html import render_fragment
from whywhere.drivers import charts
from whywhere.drivers.neutral import NeutralValues
from whywhere.drivers.one_hot import ColumnGroups, decode_one_hot
from whywhere.drivers.top_values import ColumnFormatter, TopValues
from whywhere.errors import InputError
from whywhere.formatting import format_exact_values, format_number
from whywhere.scoring.tasks import Task
from whywhere.stats.arrays import Array, FloatArray, IndexArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes

AttributionMethod = Literal[
    "tree kernel", "closed form", "one prediction per neutral value", "one prediction per feature"
]

FLOAT32_RESOLUTION, FLOAT64_RESOLUTION = 2.0**-22, 1e-12  # rounding error, as a fraction of the prediction
MAX_FLOOR_FRACTION = 0.25  # of a probability's distance from 0 or 1; a larger effect matters however small it is
MAX_CHUNK_CELLS = 1 << 17  # rows are ranked in chunks that stay in cache


@dataclass(frozen=True, eq=False)
class Drivers(Charted):
    """The decrease in each row's prediction when one feature is neutralised. Effects are not additive.

    >>> list(ww.Study().drivers.top(1))
    ['pos_1', 'neg_1']
    """

    effects: pd.DataFrame  # float64; float32 from the tree kernel, or for very many probabilities in closed form
    predictions: pd.Series
    values: pd.DataFrame  # the explained rows
    neutral: NeutralValues
    one_hot: ColumnGroups
    neutral_score: float  # of the row in which every feature has its neutral or typical value
    explained: pd.Series | None  # with three or more classes, the class whose probability is explained in each row
    method: AttributionMethod
    groups: ColumnGroups = field(default_factory=dict)
    for_class: Any = None  # the class that is explained in every row, if there is one
    resolution: float = FLOAT64_RESOLUTION  # an effect below this fraction of the prediction is rounding error
    task: Task | None = None  # in a study: defines and formats the scores
    smallest: float = 0.0  # in a study: the minimum effect that is reported as a driver; see `floors`
    unnamed: tuple[Hashable, ...] = ()  # in a study with rows=False: the columns whose values are redacted

    @property
    def averaged(self) -> bool:
        """Whether features were averaged over the reference's values, rather than set to one value."""
        return bool(self.neutral.backgrounds)

    @property
    def driver_of(self) -> dict[Hashable, Hashable]:
        """For each column in a group or a merged one-hot block, the name under which it is ranked."""
        groups = {**(self.one_hot if self.averaged else {}), **self.groups}
        return {column: name for name, columns in groups.items() for column in columns}

    @cached_property
    def merged(self) -> "Drivers":
        """The drivers with each one-hot block as one column: the sum of its effects, and the level as its value."""
        if not self.one_hot:
            return self
        names = self.effects.columns.map(self._get_block_name).unique()
        effects = {name: self.effects[list(self.one_hot.get(name, [name]))].sum(axis=1).array for name in names}
        values = self.values.copy(deep=False)
        for name, block in self.one_hot.items():
            values[name] = decode_one_hot(values[list(block)]).array
        return replace(self, effects=pd.DataFrame(effects, self.effects.index), values=values, one_hot={})

    @property
    def ranked(self) -> "Drivers":
        """The drivers as they are ranked: `merged` if `averaged`, and otherwise with each dummy by itself."""
        return self.merged if self.averaged else self

    def _get_block_name(self, column: Hashable) -> Hashable:
        return next((name for name, block in self.one_hot.items() if column in block), column)

    @property
    def floors(self) -> FloatArray:
        """For each row, the absolute effect that a driver must exceed to be reported."""
        scores = self.predictions.to_numpy()
        if self.task and self.task.is_classification and self.task.wording.is_percent:
            return np.fmin(self.smallest, MAX_FLOOR_FRACTION * np.minimum(scores, 1 - scores))
        return np.full(len(scores), self.smallest)

    @property
    def average_score(self) -> float:
        """The mean prediction."""
        return float(self.predictions.mean())

    @property
    def importance(self) -> pd.Series:
        """Each driver's mean absolute effect, largest first."""
        means = self._compute_mean_absolute_effects()
        if self.averaged and self.one_hot:  # only one of a block's columns has an effect in any row
            means = means.groupby(self._get_block_name, sort=False).sum()
        return means.rename("importance").sort_values(ascending=False, kind="stable")

    def _compute_mean_absolute_effects(self) -> pd.Series:
        sums = [np.abs(column.to_numpy()).sum(dtype=np.float64) for _, column in self.effects.items()]
        return pd.Series(sums, index=self.effects.columns) / max(len(self.effects), 1)

    def top(self, k: int = 2) -> pd.DataFrame:
        """Return the `k` features that raise (pos_1, ...) and lower (neg_1, ...) each prediction most, or missing."""
        names = {rank: self.ranked.names_at(indices) for rank, indices in self.ranked.places(k).items()}
        return pd.DataFrame(names, copy=False).set_axis(self.effects.index)

    def to_frame(self, k: int = 2, *, write: Callable[[pd.Series], pd.Series] | None = None) -> pd.DataFrame:
        """Return the prediction, and each top driver's name, value and effect. `write` formats a feature's values."""
        formatter = None if write is None else lambda values: format_exact_values(write(values).astype("str"))
        columns = DriverRanking(self, k).get_columns(formatter, is_elementwise=False)
        return pd.DataFrame({"prediction": self.predictions.to_numpy()} | columns, copy=False).set_axis(
            self.effects.index
        )

    def take(self, positions: Sequence[int] | NDArray[np.integer[Any]]) -> "Drivers":
        """Return the drivers of the rows at `positions`."""
        return replace(
            self,
            effects=self.effects.take(positions),
            predictions=self.predictions.take(positions),
            values=self.values.take(positions),
            explained=None if self.explained is None else self.explained.take(positions),
        )

    def names_at(self, positions: IndexArray) -> pd.Series:
        """Return the names of the effects columns at `positions`; -1 gives a missing value."""
        return pd.Series(_preserve_object_dtype(_get_name_array(self.effects).take(positions, allow_fill=True)))

    def places(self, k: int) -> dict[str, IndexArray]:
        """Return, for each column of `top(k)`, every row's index among the effects columns, or -1."""
        if not isinstance(k, int | np.integer) or k < 1:
            raise InputError(f"the number of top drivers must be an integer of at least 1, got {k!r}")
        effects, predictions, floors = self.effects.to_numpy(), self.predictions.to_numpy(), self.floors
        indices = np.empty((2 * k, len(effects)), dtype=np.intp)
        chunk_size = max(MAX_CHUNK_CELLS // effects.shape[1], 1)
        for start in range(0, len(effects), chunk_size):
            rows = slice(start, start + chunk_size)
            magnitudes = np.fmax(np.abs(predictions[rows]), np.fmax.reduce(np.abs(effects[rows]), axis=1))
            thresholds = np.fmax(self.resolution * magnitudes, floors[rows])
            _fill_largest(indices[:k, rows], effects[rows], thresholds)
            _fill_largest(indices[k:, rows], -effects[rows], thresholds)
        return dict(
            zip([f"{sign}_{rank}" for sign in ("pos", "neg") for rank in range(1, k + 1)], indices, strict=True)
        )

    def _repr_html_(self) -> str:
        return render_fragment(
            "drivers/templates/drivers.html",
            result=self,
            averaged_columns=self.neutral.background_by_column,
            format_score=self.task.show if self.task else format_number,
            draw_importance=charts.draw_importance,
            max_bars=charts.MAX_IMPORTANCE_BARS,
        )

    def _draw(self, ax: Axes) -> None:
        charts.draw_importance(ax, self.importance, self.task)


class DriverRanking:
    """Each row's top `k` positive and negative drivers. A rank is a name such as "pos_1"."""

    def __init__(self, drivers: Drivers, k: int) -> None:
        self._drivers = drivers.ranked
        self._effects = self._drivers.effects.to_numpy()
        self.names = self._drivers.effects.columns.tolist()
        self.indices = self._drivers.places(k)
        self.values = TopValues(
            self._drivers.values, self.names, self._drivers.groups, np.array(list(self.indices.values()))
        )

    def get_effects(self, rank: str) -> FloatArray:
        """Return each row's effect at `rank`, or NaN if it has no such driver."""
        indices = self.indices[rank]
        return np.where(indices < 0, np.nan, self._effects[np.arange(len(indices)), indices].astype(np.float64))

    def get_columns(self, formatter: ColumnFormatter | None, *, is_elementwise: bool = True) -> dict[str, Any]:
        """Return each rank's name, value and effect. Unformatted values are floats if every feature is numeric."""
        if formatter:
            texts = self.values.format_values(formatter, is_elementwise=is_elementwise)
            values = [pd.array(array, dtype="str") for array in texts]
        else:
            is_numeric = not self._drivers.groups and all(dtype.kind in "iuf" for dtype in self._drivers.values.dtypes)
            values = list(map(_preserve_object_dtype, self.values.get_values(np.float64 if is_numeric else object)))
        names = _get_name_array(self._drivers.effects)
        columns: dict[str, Any] = {}
        for (rank, indices), rank_values in zip(self.indices.items(), values, strict=True):
            columns |= {
                rank: _preserve_object_dtype(names.take(indices, allow_fill=True)),
                f"{rank}_value": rank_values,
                f"{rank}_effect": self.get_effects(rank),
            }
        return columns


def _get_name_array(effects: pd.DataFrame) -> Any:
    names = effects.columns.to_flat_index()
    return pd.array(names, dtype="str" if names.inferred_type == "string" else object)


def _preserve_object_dtype(array: Any) -> Any:
    """Wrap an array of objects in a Series, since pandas would otherwise infer another dtype."""
    return pd.Series(array, dtype=object, copy=False) if pd.api.types.is_object_dtype(array.dtype) else array


def _fill_largest(indices: IndexArray, effects: Array, thresholds: FloatArray) -> None:
    """Fill `indices`, by rank and row, with the columns of the largest `effects` above `thresholds`, or with -1."""
    remaining = np.fmax(effects, 0, order="C")
    rows = np.arange(len(remaining))
    for rank_indices in indices:
        largest = remaining.argmax(axis=1)
        rank_indices[:] = np.where(remaining[rows, largest] > thresholds, largest, -1)
        remaining[rows, largest] = 0
