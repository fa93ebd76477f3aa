"""A partitioned table, and the one way to apply a function to each partition: in threads, or on Dask."""

import operator
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import reduce
from itertools import batched, groupby, starmap
from typing import Any

REDUCTION_FAN_IN = 32
MAX_PENDING_TASKS_PER_THREAD = 2  # bounds the memory of the results that wait to be collected


def is_dask(value: object) -> bool:
    return hasattr(value, "__dask_graph__")


@dataclass(frozen=True)
class Partitions:
    """One item per partition. A `function` is called with a partition's item, then its item in each of `aligned`."""

    items: Iterable[Any]  # an iterator supports one pass, as over the chunks of a file
    pool: Executor | None = None  # shared, as a search makes too many short passes to start threads for each

    def map_lazily(self, function: Callable[..., Any], *aligned: Partitions) -> Partitions:
        """Return results that are computed on demand, and not stored."""
        return Partitions(starmap(function, self._zip_items(aligned)), self.pool)

    def gather(self, function: Callable[..., Any], *aligned: Partitions) -> list[Any]:
        """Return the results in this process."""
        return list((self.pool.map if self.pool else map)(lambda items: function(*items), self._zip_items(aligned)))

    def map(self, function: Callable[..., Any], *aligned: Partitions) -> Partitions:
        """Return results that are stored where their partitions are."""
        return Partitions(self.gather(function, *aligned), self.pool)

    def sum(self, function: Callable[..., Any], *aligned: Partitions) -> Any:
        """Return the sum of the results."""
        return _add_all(*self.gather(function, *aligned))

    def stream(self, function: Callable[[Any], Any]) -> Iterator[Any]:
        """Yield the results in order. One partition is processed while the next is read and the last is consumed."""
        with ThreadPoolExecutor(1) as default_pool:
            futures = ((self.pool or default_pool).submit(function, item) for item in self.items)
            yield from _iter_results(futures, prefetch_count=1)

    def _zip_items(self, aligned: Sequence[Partitions]) -> Iterator[tuple[Any, ...]]:
        return zip(self.items, *(partitions.items for partitions in aligned), strict=True)


class DaskPartitions(Partitions):
    """One delayed item per partition. Stored results keep their task graph, so Dask can recompute lost ones."""

    def map_lazily(self, function: Callable[..., Any], *aligned: Partitions) -> DaskPartitions:
        import dask

        shared = dask.delayed(_FunctionWrapper(function), traverse=False)  # one copy in the graph for all partitions
        call = dask.delayed(_FunctionWrapper.call)
        return DaskPartitions([call(shared, *items) for items in self._zip_items(aligned)])

    def gather(self, function: Callable[..., Any], *aligned: Partitions) -> list[Any]:
        import dask

        return list(dask.compute(*self.map_lazily(function, *aligned).items))

    def map(self, function: Callable[..., Any], *aligned: Partitions) -> DaskPartitions:
        import dask

        return DaskPartitions(dask.persist(*self.map_lazily(function, *aligned).items))

    def sum(self, function: Callable[..., Any], *aligned: Partitions) -> Any:
        import dask

        tasks = list(self.map_lazily(function, *aligned).items)
        while len(tasks) > 1:
            tasks = [dask.delayed(_add_all)(*batch) for batch in batched(tasks, REDUCTION_FAN_IN, strict=False)]
        return tasks[0].compute()

    def stream(self, function: Callable[[Any], Any]) -> Iterator[Any]:
        import dask
        from distributed import get_client

        client = get_client()
        call = dask.delayed(_FunctionWrapper.call)
        # A task, unlike scattered data, can be recomputed if the worker that held it is lost.
        shared = client.compute(dask.delayed(_add_all)(dask.delayed(_FunctionWrapper(function), traverse=False)))
        futures = (client.compute(call(shared, item)) for item in self.items)
        yield from _iter_results(futures, MAX_PENDING_TASKS_PER_THREAD * max(sum(client.nthreads().values()), 1))

    def map_and_join(self, function: Callable[..., Any], join: Callable[..., Any], groups: Sequence[int]) -> Partitions:
        """Apply `map`, and `join` the results of consecutive partitions that have the same number in `groups`."""
        import dask

        runs = groupby(zip(groups, self.map_lazily(function).items, strict=True), key=operator.itemgetter(0))
        return DaskPartitions(dask.persist(*(dask.delayed(join)(*(task for _, task in run)) for _, run in runs)))

    def to_collection(self, meta: Any, divisions: Any = None) -> Any:
        """Return the partitions as one Dask frame or series, with the columns and dtypes of `meta`."""
        import dask
        import dask.dataframe as dd

        with dask.config.set({"dataframe.convert-string": False}):  # an object column may hold other values than text
            return dd.from_delayed(list(self.items), meta=meta, divisions=divisions, verify_meta=False)


@dataclass(frozen=True)
class _FunctionWrapper:
    """Makes Dask treat a function as data, and not as a task."""

    function: Callable[..., Any]

    def call(self, *arguments: Any) -> Any:
        return self.function(*arguments)


def _add_all(*values: Any) -> Any:
    return reduce(operator.add, values)


def _iter_results(futures: Iterator[Any], prefetch_count: int) -> Iterator[Any]:
    """Yield the results of `futures` in order, drawing at most `prefetch_count` futures ahead."""
    pending: deque[Any] = deque()
    for future in futures:
        pending.append(future)
        if len(pending) > prefetch_count:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
