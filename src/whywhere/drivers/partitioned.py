"""Lazy drivers of a Dask frame, computed in memory for each partition."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from operator import attrgetter, methodcaller
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from whywhere.drivers.results import Drivers
from whywhere.errors import InputError
from whywhere.io.partitions import DaskPartitions, is_dask

MAX_HEAD_ROW_COUNT = 100_000  # rows of a Dask frame that are loaded to prepare and verify a kernel


@dataclass(frozen=True, eq=False)
class LazyDrivers(Drivers):
    """`effects`, `predictions`, `explained`, `top()` and `to_frame()` are Dask collections."""

    map_partitions: Callable[[Callable[[Drivers], Any]], Any] = field(kw_only=True, repr=False)

    def _compute_mean_absolute_effects(self) -> pd.Series:
        return self.effects.abs().astype(np.float64).mean().compute()

    @property
    def average_score(self) -> float:
        return float(self.predictions.mean().compute())

    def top(self, k: int = 2) -> Any:
        return self.map_partitions(methodcaller("top", k))

    def to_frame(self, k: int = 2, *, write: Callable[[pd.Series], pd.Series] | None = None) -> Any:
        return self.map_partitions(methodcaller("to_frame", k, write=write))

    def take(self, positions: Sequence[int] | NDArray[np.integer[Any]]) -> Drivers:
        raise InputError("rows of a Dask frame have no positions; compute the required rows, and attribute those")


def load_first_rows(frame: Any) -> pd.DataFrame:
    """Return all of a pandas `frame`, or the head of a Dask frame's first non-empty partition."""
    if not is_dask(frame):
        return frame
    for partition in frame.partitions:
        if len(head := partition.map_partitions(pd.DataFrame.head, MAX_HEAD_ROW_COUNT, meta=frame).compute()):
            break
    return head


def explain_partitions(explain: Callable[[pd.DataFrame], Drivers], frame: Any, sample: pd.DataFrame) -> LazyDrivers:
    """Apply `explain` lazily to each partition of `frame`. An empty slice of `sample` provides Dask's metadata."""
    partitions = DaskPartitions(frame.to_delayed()).map_lazily(explain)
    empty = explain(sample.iloc[:0])

    def map_partitions(function: Callable[[Drivers], Any]) -> Any:
        return partitions.map_lazily(function).to_collection(function(empty), frame.divisions)

    members = {member.name: getattr(empty, member.name) for member in fields(empty)} | {"values": frame}
    lazy_names = [name for name in ("effects", "predictions", "explained") if members[name] is not None]
    return LazyDrivers(
        **members | {name: map_partitions(attrgetter(name)) for name in lazy_names}, map_partitions=map_partitions
    )
