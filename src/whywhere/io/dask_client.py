"""Connection to a Dask cluster, and distribution of a Parquet table's row groups to its workers."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from whywhere.errors import InputError
from whywhere.io.files import find_parquet_files
from whywhere.io.partitions import DaskPartitions
from whywhere.jit import get_cpu_count

if TYPE_CHECKING:
    from whywhere.io.parquet import RowGroupRange


@contextmanager
def connect_to_cluster(address: str | None) -> Iterator[None]:
    """Run Dask on the scheduler at `address`, or on a new loopback cluster for "local". None changes nothing."""
    if address is None:
        yield
        return
    try:
        from distributed import Client, KilledWorker, LocalCluster
    except ModuleNotFoundError:
        raise InputError("--scheduler needs Dask; install whywhere with its [dask] extra") from None
    with ExitStack() as stack:
        scheduler: Any = address
        if address == "local":
            scheduler = stack.enter_context(
                LocalCluster(
                    n_workers=max(get_cpu_count(), 2),
                    threads_per_worker=1,
                    host="127.0.0.1",
                    dashboard_address=None,
                    silence_logs=logging.CRITICAL,
                    scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                )
            )
        try:
            stack.enter_context(Client(scheduler, timeout=10))
        except (OSError, ValueError) as error:
            raise InputError(f"no Dask scheduler answers at {address!r}") from error
        try:
            yield
        except KilledWorker:
            raise InputError(
                "Dask workers kept dying on one partition; give them more memory, or write smaller row groups"
            ) from None


def list_row_group_ranges(path: Path) -> list["RowGroupRange"]:
    """Split the Parquet file or directory at `path` into ranges that a worker can read by their absolute path."""
    from whywhere.io.parquet import split_row_groups

    if not (files := find_parquet_files(path.resolve())):
        raise InputError(f"--scheduler reads Parquet, and there is none at {str(path)!r}")
    if not (ranges := split_row_groups(path.resolve(), files)):
        raise InputError(f"{path}: the files have no rows of data")
    return ranges


def distribute_ranges(ranges: list["RowGroupRange"]) -> DaskPartitions:
    """Return one Dask partition for each of `ranges`."""
    import dask

    return DaskPartitions([dask.delayed(row_range, traverse=False) for row_range in ranges])
