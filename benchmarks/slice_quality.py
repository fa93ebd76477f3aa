"""Measure the searches' recovery of planted slices, their false positive rate, and their intervals' coverage."""

import argparse
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.peers import run_peer
from tests.support import planted
from whywhere.slices.blind_spots import find_blind_spots
from whywhere.slices.weak_slices import find_slices

Finder = Callable[[pd.DataFrame, np.ndarray], list[np.ndarray]]
Case = tuple[pd.DataFrame, np.ndarray, list[np.ndarray]]


def find_masks(features: pd.DataFrame, loss: np.ndarray, method: str) -> list[np.ndarray]:
    return [item.mask(features) for item in find_slices(features, loss, method=method)]


def compute_mean_recovery(finder: Finder, cases: Iterable[Case]) -> float:
    return float(
        np.mean(
            [planted.compute_recovery(finder(features, errors), true_masks) for features, errors, true_masks in cases]
        )
    )


def iter_suite_cases(seeds: Iterable[int]) -> Iterator[Case]:
    return (planted.make_planted_errors(*case) for case in planted.iter_suite(list(seeds)))


def iter_real_cases(features: pd.DataFrame, table_count: int) -> Iterator[Case]:
    return (
        (features, errors, [true_mask])
        for errors, true_mask in (planted.plant_errors(features, seed) for seed in range(table_count))
    )


def iter_real_tables(data_directory: Path) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield up to 50,000 rows of each delimited file that has at least 1,000."""
    for path in sorted(path for path in data_directory.iterdir() if {".csv", ".data"} & set(path.suffixes)):
        features = pd.read_csv(path, sep=None, engine="python", nrows=50_000, skipinitialspace=True)
        if len(features) >= 999:
            yield path.name, features


def print_finders(finders: dict[str, Finder], seed_count: int, null_table_count: int) -> None:
    print(f"| Finder | Recovery, suite | Recovery, {seed_count} fresh seeds | False alarms |\n|---|---|---|---|")
    for name, finder in finders.items():
        scores = [
            compute_mean_recovery(finder, iter_suite_cases(seed_range))
            for seed_range in (range(3), range(1000, 1000 + seed_count))
        ]
        if name == "erroranalysis":  # it takes neither dates nor real losses
            tables = [planted.make_planted_errors("none", 2_000, seed)[:2] for seed in range(min(null_table_count, 20))]
        else:
            tables = map(planted.make_noise, range(null_table_count))
        false_positives = [bool(finder(*table)) for table in tables]
        print(
            f"| {name} | {scores[0]:.3f} | {scores[1]:.3f} | {sum(false_positives)} of {len(false_positives)} |",
            flush=True,
        )


def print_real_tables(data_directory: Path, table_count: int) -> None:
    print("\n| Planted in | Rows | Recovery |\n|---|---|---|")
    for name, features in iter_real_tables(data_directory):
        score = compute_mean_recovery(partial(find_masks, method="scan"), iter_real_cases(features, table_count))
        print(f"| {name} | {len(features):,} | {score:.3f} |", flush=True)


def print_coverage(table_count: int) -> None:
    """Print interval coverage of the reported rows' true error rate, for effects from marginal to large."""
    print("\n| Rows | Error rate inside | Reported | Covered | Mean width | Bias of `observed` | Bias of `estimate` |")
    print("|---|---|---|---|---|---|---|")
    for row_count, rate in ((2_000, 0.3), (2_000, 0.37), (2_000, 0.5), (20_000, 0.19), (20_000, 0.5)):
        records = []
        reported_count = 0
        for seed in range(table_count):
            features, _, (box,) = planted.make_planted_errors(
                ("interval", "box", "corner", "levels")[seed % 4], row_count, seed
            )
            probabilities = np.where(box, rate, planted.BACKGROUND_ERROR_RATE)
            slices = find_slices(features, np.random.default_rng(seed).random(row_count) < probabilities)
            reported_count += bool(slices)
            for item in slices:
                true_rate, (low, high) = probabilities[item.mask(features)].mean(), item.interval
                records.append(
                    (low <= true_rate <= high, high - low, item.observed - true_rate, item.estimate - true_rate)
                )
        cells = " | ".join(f"{mean:.3f}" for mean in np.mean(records or [[np.nan] * 4], axis=0))
        print(f"| {row_count:,} | {rate:.0%} | in {reported_count} of {table_count} tables | {cells} |", flush=True)


def print_blind_spots(table_count: int, null_table_count: int) -> None:
    print("\n| Blind spots | Recovery | False alarms |\n|---|---|---|")
    for name, make_table, shift in (
        ("probabilities", planted.make_blind_spot, 1.5),
        ("values", planted.make_residuals, 1.5),
    ):
        scores = []
        for seed in range(table_count):
            features, outcome, predicted, box = make_table(20_000, seed, shift)
            scores.append(
                planted.compute_recovery(
                    [item.mask(features) for item in find_blind_spots(features, outcome, predicted)], [box]
                )
            )
        sizes = (300, 2_000, 20_000)
        false_positives = sum(
            bool(find_blind_spots(*make_table(sizes[seed % 3], seed, 0)[:3])) for seed in range(null_table_count)
        )
        print(f"| {name} | {np.mean(scores):.3f} | {false_positives} of {null_table_count} |", flush=True)


def print_weighted_searches(table_count: int, null_table_count: int) -> None:
    """Print the recovery of a box in 20,000 rows, with 4.5 times the odds of an event or twice the claim rate."""
    print("\n| Weights | Search | Recovery | False alarms |\n|---|---|---|---|")

    def print_row(
        name: str, make_table: Callable[..., planted.WeightedTable], effect: float, *, use_predictions: bool
    ) -> None:
        def search_table(table: planted.WeightedTable) -> list[np.ndarray]:
            search, inputs = (find_blind_spots, table[:3]) if use_predictions else (find_slices, table[:2])
            return [item.mask(table.features) for item in search(*inputs, weights=table.weights)]

        tables = (make_table(20_000, seed, effect) for seed in range(table_count))
        score = np.mean([planted.compute_recovery(search_table(table), [table.box]) for table in tables])
        false_positives = sum(
            bool(search_table(make_table((500, 2_000, 8_000)[seed % 3], seed))) for seed in range(null_table_count)
        )
        print(
            f"| {name} | {'blind spots' if use_predictions else 'slices'} | {score:.3f} | "
            f"{false_positives} of {null_table_count} |",
            flush=True,
        )

    for scheme, use_predictions in product(planted.WEIGHT_SCHEMES, (False, True)):
        print_row(
            scheme,
            partial(planted.make_weighted_events, scheme, flat=not use_predictions),
            1.5,
            use_predictions=use_predictions,
        )
    for name, amounts in (("exposure, counts", False), ("exposure, amounts", True)):
        print_row(name, partial(planted.make_claims, amounts=amounts), np.log(2), use_predictions=True)


def print_wide_tables(seed_count: int) -> None:
    """Print the recovery of the suite's slices in 2,000 rows, as noise columns are added."""
    print("\n| Columns | Recovery |\n|---|---|")
    for width in (20, 100, 400):
        noise = planted.make_features(2_000, np.random.default_rng(1), (width - 20) * 4 // 5, (width - 20) // 5)
        cases = (planted.make_planted_errors(*case) for case in planted.iter_suite(range(seed_count), [2_000]))
        wide_cases = (
            (features.join(noise.add_prefix("more_")), errors, true_masks) for features, errors, true_masks in cases
        )
        print(f"| {width} | {compute_mean_recovery(partial(find_masks, method='scan'), wide_cases):.3f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10, help="fresh seeds of the suite")
    parser.add_argument("--noise", type=int, default=400, help="tables with nothing to find")
    parser.add_argument("--repeats", type=int, default=100, help="tables behind each other figure")
    parser.add_argument("--data", type=Path, help="a directory of real tables to plant slices in")
    parser.add_argument("--peer-python", help="an interpreter with erroranalysis; see peers.py")
    options = parser.parse_args()
    finders: dict[str, Finder] = {method: partial(find_masks, method=method) for method in ("scan", "freaai")}
    if options.peer_python:
        finders["erroranalysis"] = lambda features, errors: run_peer(options.peer_python, features, errors).masks
    print_finders(finders, options.seeds, options.noise)
    if options.data:
        print_real_tables(options.data, options.repeats)
    print_coverage(options.repeats)
    print_blind_spots(options.repeats, options.noise)
    print_weighted_searches(options.seeds, options.noise)
    print_wide_tables(options.seeds)


if __name__ == "__main__":
    main()
