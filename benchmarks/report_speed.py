"""Time `whywhere report` against a lower bound: floor.py, plus the read and the fit. Each run is a new process."""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import xgboost

from benchmarks.harness import WHYWHERE, ProcessCost, make_labelled_table, measure_command, measure_fastest_run
from whywhere.models.training import DEFAULT_PARAMETERS, EARLY_STOPPING_ROUNDS

FLOOR_COMMAND = [sys.executable, "-m", "benchmarks.floor"]


def time_read_and_fit(path: Path, rounds: int) -> tuple[float, float]:
    """Return the seconds of a plain read, and of plain XGBoost for `rounds` rounds with 10% for validation."""
    start = time.perf_counter()
    table = pd.read_csv(path)
    read_end = time.perf_counter()
    train = table.iloc[: len(table) * 2 // 3].astype(dict.fromkeys(table.select_dtypes("str"), "category"))
    training_matrix, validation_matrix = (
        xgboost.DMatrix(part.drop(columns="y"), part["y"], enable_categorical=True)
        for part in (train.iloc[len(train) // 10 :], train.iloc[: len(train) // 10])
    )
    xgboost.train(
        DEFAULT_PARAMETERS | {"objective": "binary:logistic"},
        training_matrix,
        rounds,
        evals=[(validation_matrix, "check")],
        verbose_eval=False,
    )
    return read_end - start, time.perf_counter() - read_end


def measure_first_run(command: list[object]) -> ProcessCost:
    """Measure `command` with empty numba and font caches."""
    with tempfile.TemporaryDirectory() as empty_directory:
        return measure_command(
            ["env", f"NUMBA_CACHE_DIR={empty_directory}", f"MPLCONFIGDIR={empty_directory}", *command]
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the large table")
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as directory:
        small_path, large_path, run_directory = (Path(directory, name) for name in ("small.csv", "large.csv", "run"))
        make_labelled_table(5_000, 15).to_csv(small_path, index=False)
        make_labelled_table(rows).to_csv(large_path, index=False)
        report = [*WHYWHERE, "report", "--target", "y", "--out", run_directory]
        floor_seconds, report_cost = (
            measure_fastest_run(FLOOR_COMMAND, 5).seconds,
            measure_fastest_run([*report, small_path], 5),
        )
        print("| Table | `whywhere report` | Unavoidable | Ratio |\n|---|---|---|---|")
        print(
            f"| 5,000 x 15 | {report_cost} | floor {floor_seconds:.1f} s | {report_cost.seconds / floor_seconds:.2f} |",
            flush=True,
        )
        cold_cost = min((measure_first_run([*report, small_path]) for _ in range(3)), key=lambda cost: cost.seconds)
        ratio = cold_cost.seconds / report_cost.seconds
        print(f"| The same, first after an install | {cold_cost} | the line above | {ratio:.2f} |", flush=True)
        report_cost = measure_fastest_run([*report, large_path], 2)
        rounds = json.loads((run_directory / "summary.json").read_bytes())["rounds"] + EARLY_STOPPING_ROUNDS
        read_seconds, fit_seconds = min((time_read_and_fit(large_path, rounds) for _ in range(2)), key=sum)
        parts = f"read {read_seconds:.1f} s + fit {fit_seconds:.1f} s + floor {floor_seconds:.1f} s"
        print(
            f"| {rows:,} x 20 | {report_cost} | {parts} | "
            f"{report_cost.seconds / (read_seconds + fit_seconds + floor_seconds):.2f} |"
        )


if __name__ == "__main__":
    main()
