"""Time each stage in Python, the slices notebook and each command, on tables of many shapes."""

import argparse
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import numpy as np
import xgboost

import whywhere as ww
from benchmarks.harness import WHYWHERE, make_labelled_table, measure_command
from whywhere.report.notebooks import find_notebooks
from whywhere.settings import Settings

STAGE_NAMES = ("dataset", "fit", "drivers", "directions", "slices", "blind_spots", "hpd")


def iter_cases(directory: Path, data_directory: Path | None) -> Iterator[tuple[str, Settings]]:
    shops = [f"shop{number}" for number in np.random.default_rng(0).integers(5_000, size=100_000)]
    tables = {
        "small, 1,000 x 10": lambda: make_labelled_table(1_000, 10, seed=1),
        "tall, 100,000 x 20": lambda: make_labelled_table(100_000, seed=2),
        "tall, 1,000,000 x 20": lambda: make_labelled_table(1_000_000, seed=2),
        "wide, 5,000 x 100": lambda: make_labelled_table(5_000, 100, seed=3),
        "wide, 5,000 x 1,000": lambda: make_labelled_table(5_000, 1_000, seed=3),
        "5,000 levels, 100,000 x 21": lambda: make_labelled_table(100_000, seed=4).assign(shop=shops),
        "30 classes, 20,000 x 20": lambda: make_labelled_table(20_000, seed=5, classes=30),
    }
    data, model = directory / "table.csv", directory / "deep.ubj"
    for name, make_table in tables.items():
        make_table().to_csv(data, index=False)
        yield name, Settings(data=str(data), target="y")
    train = make_labelled_table(100_000, seed=6).select_dtypes("number")
    xgboost.XGBClassifier(max_depth=12).fit(train.drop(columns="y"), train["y"]).save_model(model)
    make_labelled_table(100_000, seed=7).to_csv(data, index=False)
    yield "own model of depth 12, 100,000 x 20", Settings(data=str(data), target="y", model=str(model))
    if data_directory and (flights := data_directory / "flights.csv.gz").exists():
        yield "flights, 336,776 x 18", Settings(data=str(flights), target="arr_delay")


def time_stages(settings: Settings) -> list[str]:
    study, times = ww.Study(**asdict(settings)), []
    for name in STAGE_NAMES:
        start = time.perf_counter()
        getattr(study, name)
        times.append(f"{time.perf_counter() - start:.2f}")
    return times


def measure_commands(settings: Settings, directory: Path) -> list[str]:
    run = directory / "run"
    parameters = [part for name, value in settings.changed().items() for part in ("-p", name, value)]
    (slices_notebook,) = (path for path in find_notebooks() if "slices" in path.name)
    commands = [
        [sys.executable, "-m", "papermill", slices_notebook, directory / "out.ipynb", *parameters],
        [*WHYWHERE, "report", "--out", run, *settings.arguments()],
        [*WHYWHERE, "explain", run, settings.data, "--out", directory / "explained.csv"],
        [*WHYWHERE, "check", run, settings.data],
    ]
    return [str(measure_command(command, allowed=(0, 1) if "check" in command else (0,))) for command in commands]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a directory that holds flights.csv.gz")
    parser.add_argument("--only", default="", help="run only the tables whose name holds this text")
    options = parser.parse_args()
    str(ww.Study().findings)  # so that the Python times exclude imports
    header = ["Table", *(f"`{name}`" for name in STAGE_NAMES), "Slices notebook", "`report`", "`explain`", "`check`"]
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    with tempfile.TemporaryDirectory() as directory:
        for name, settings in iter_cases(Path(directory), options.data):
            if options.only in name:
                cells = [name, *time_stages(settings), *measure_commands(settings, Path(directory))]
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
