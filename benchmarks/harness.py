"""Synthetic tables and process timing, shared by the benchmarks of whole commands."""

import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
import psutil

from tests.support.planted import make_features

WHYWHERE = [sys.executable, "-m", "whywhere"]


@dataclass(frozen=True)
class ProcessCost:
    seconds: float
    gigabytes: float  # the peak of resident memory, summed over the process and its children

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.gigabytes:.2f} GB"


def make_labelled_table(rows: int, columns: int = 20, seed: int = 0, classes: int = 2) -> pd.DataFrame:
    """Return mixed features, a fifth of them text, and a target `y` that is pure noise in one segment."""
    rng = np.random.default_rng(seed)
    table = make_features(rows, rng, numeric=columns - columns // 5, categorical=columns // 5).round(4)
    x0, x2 = (table["x0"] - 50) / 10, table["x2"] / 4
    signal = 2 * x0 + x2 * np.sin(2 * x0) + (table["c1"] == "level2") + np.log(table["x1"]) - 3
    noisy_signal = signal.where((table["x4"] < 55) | (table["x6"] < 0), 0) + rng.logistic(size=rows)
    if classes == 2:
        return table.assign(y=(noisy_signal > 0).astype(int))
    return table.assign(y=pd.qcut(noisy_signal, classes, labels=[f"class{k}" for k in range(classes)]))


def measure_command(command: list[object], allowed: tuple[int, ...] = (0,)) -> ProcessCost:
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(
        [str(part) for part in command], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    while True:
        try:
            stderr = process.communicate(timeout=0.2)[1]
            break
        except subprocess.TimeoutExpired:
            with suppress(psutil.Error):
                peak = max(peak, sum(part.memory_info().rss for part in [process, *process.children(recursive=True)]))
    if process.returncode not in allowed:
        raise RuntimeError(stderr)
    return ProcessCost(time.perf_counter() - start, peak / 1e9)


def measure_fastest_run(command: list[object], repeats: int) -> ProcessCost:
    return min((measure_command(command) for _ in range(repeats)), key=lambda cost: cost.seconds)
