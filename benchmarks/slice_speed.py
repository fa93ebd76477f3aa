"""Time `find_slices` from a DataFrame beside erroranalysis, and measure the memory it adds."""

import argparse
import timeit
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.peers import run_peer
from tests.support import planted
from whywhere.slices.weak_slices import find_slices


def make_table(row_count: int, feature_count: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Return a table with two planted slices, padded with noise columns to `feature_count`, and its errors."""
    features, errors, _ = planted.make_planted_errors("two", row_count, seed=0)
    noise_count = feature_count - features.shape[1]
    noise = planted.make_features(
        row_count, np.random.default_rng(1), numeric=noise_count - noise_count // 5, categorical=noise_count // 5
    )
    return features.join(noise.add_prefix("more_")), errors


def measure_peak_bytes(call: partial) -> int:
    """Measure the peak memory of `call`. Python, NumPy and numba all use the traced allocators."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", default=["10000x20", "100000x20", "1000000x20", "100000x200"])
    parser.add_argument("--repeats", type=int, default=3, help="the best of these counts, for both tools")
    parser.add_argument("--peer-python", help="an interpreter with erroranalysis; see peers.py")
    options = parser.parse_args()
    find_slices(*make_table(2_000, 20))  # load the compiled kernels
    print(
        "| Table | `find_slices` | erroranalysis | Speed-up | Table's size | Extra memory |\n|---|---|---|---|---|---|"
    )
    for shape in options.shapes:
        row_count, feature_count = map(int, shape.split("x"))
        features, errors = make_table(row_count, feature_count)
        call = partial(find_slices, features, errors)
        seconds = min(timeit.repeat(call, number=1, repeat=options.repeats))
        peer_cells = "not run | "
        if options.peer_python:
            peer_seconds = run_peer(options.peer_python, features, errors, options.repeats).seconds
            peer_cells = f"{peer_seconds * 1000:,.0f} ms | {peer_seconds / seconds:.1f}x"
        memory = f"{features.memory_usage(deep=True).sum() / 1e6:,.1f} MB | {measure_peak_bytes(call) / 1e6:,.1f} MB"
        print(f"| {row_count:,} x {feature_count} | {seconds * 1000:,.0f} ms | {peer_cells} | {memory} |", flush=True)


if __name__ == "__main__":
    main()
