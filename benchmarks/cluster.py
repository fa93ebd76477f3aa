"""The commands on a Parquet table larger than memory: two workers of 2 GB each, and again with one killed."""

import argparse
import json
import logging
import os
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import xgboost
from distributed import Client, LocalCluster
from scipy.special import expit

from benchmarks.harness import WHYWHERE, make_labelled_table
from whywhere.runs.run_directory import hash_file

ROWS_PER_FILE = 250_000


def write_inputs(directory: Path, rows: int) -> None:
    train = make_labelled_table(200_000, seed=10_000).select_dtypes("number")
    model = xgboost.XGBClassifier(max_depth=4).fit(train.drop(columns="y"), train["y"])
    model.save_model(directory / "model.ubj")
    (directory / "data").mkdir()
    for index in range(rows // ROWS_PER_FILE):
        table = make_labelled_table(ROWS_PER_FILE, seed=index)
        weight, champion_scores = (
            np.random.default_rng(index).lognormal(0, 0.5, ROWS_PER_FILE),
            expit((table["x0"] - 50) / 6),
        )
        table.assign(weight=weight, rival=champion_scores).to_parquet(
            directory / "data" / f"part.{index}.parquet", index=False
        )


def measure_cluster_command(
    client: Client, arguments: list[object], kill_after: float = float("inf")
) -> tuple[float, str]:
    """Return the elapsed seconds, and table cells with the peak memory of the largest worker and of the client."""
    command = [*WHYWHERE, *map(str, arguments), "--scheduler", client.scheduler.address]
    start, worker_peak, client_peak = time.perf_counter(), 0, 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            workers = [child for child in psutil.Process().children() if child.pid != process.pid]
            worker_peak = max(worker_peak, *(child.memory_info().rss for child in workers))
            client_peak = max(client_peak, process.memory_info().rss)
        if time.perf_counter() - start > kill_after:
            psutil.Process(next(iter(client.run(os.getpid).values()))).kill()
            kill_after = float("inf")
        time.sleep(0.2)
    if process.returncode:
        raise RuntimeError(f"exit status {process.returncode}: {' '.join(command)}")
    seconds = time.perf_counter() - start
    return seconds, f"{seconds:.0f} s | {worker_peak / 1e9:.2f} GB | {client_peak / 1e9:.2f} GB"


def read_results(run: Path) -> list[object]:
    summary = json.loads((run / "summary.json").read_bytes())
    return [summary["metrics"], summary["slices"], summary["blind_spots"], hash_file(run / "drivers.csv")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000_000)
    rows = parser.parse_args().rows
    cluster_options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.CRITICAL}
    with (
        tempfile.TemporaryDirectory() as directory_name,
        LocalCluster(n_workers=2, threads_per_worker=1, memory_limit="2GB", **cluster_options) as cluster,
        Client(cluster) as client,
    ):
        directory, data, run = Path(directory_name), Path(directory_name, "data"), Path(directory_name, "run")
        write_inputs(directory, rows)
        print(f"| {rows:,} rows x 20 | Time | Largest worker | The command's own process |\n|---|---|---|---|")
        report = ["report", data, "--target", "y", "--model", directory / "model.ubj", "--out", run]
        report += ["--weight", "weight", "--against", "rival"]
        seconds, cells = measure_cluster_command(client, report)
        print(f"| `report --model --weight --against` | {cells} |", flush=True)
        print(f"| `check`, with drift | {measure_cluster_command(client, ['check', run, data])[1]} |", flush=True)
        cells = measure_cluster_command(client, ["explain", run, data, "--out", directory / "out.csv"])[1]
        print(f"| `explain` | {cells} |", flush=True)
        expected_results = read_results(run)
        cells = measure_cluster_command(client, report, kill_after=0.4 * seconds)[1]
        verdict = "the same" if read_results(run) == expected_results else "DIFFERENT"
        print(f"| The same with a worker killed ({verdict} results) | {cells} |", flush=True)


if __name__ == "__main__":
    main()
