"""The false positive rate of `check` for an unchanged model, and the accuracy of its estimates without labels."""

import argparse
import math
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

import whywhere as ww
from benchmarks.drift_peers import run_peer
from benchmarks.drift_tables import iter_real_tables, sample_by_rejection
from tests.support import planted
from tests.support.monitored_tables import open_prediction_run
from tests.support.tables import save_run

type Shift = tuple[pd.DataFrame, list[pd.DataFrame]]  # a reference table and new tables, with the columns p and y


def make_population(row_count: int, rng: np.random.Generator, kind: str) -> pd.DataFrame:
    """Return rows whose outcome is predictable except in one slice. "grouped" has ten rows for each biased customer."""
    group_size = 10 if kind == "grouped" else 1
    customers = planted.make_features(row_count // group_size, rng, numeric=6, categorical=0)
    table = customers.loc[np.arange(row_count) // group_size]
    table = table.assign(x5=rng.normal(size=row_count), plan=rng.choice(["basic", "plus", "trial"], row_count))
    signal = (0.3 * (table["x0"] - 50)).where((table["x4"] < 55) | (table["x2"] < 0), 0)
    noise = rng.logistic(size=row_count)
    customer_effects = rng.normal(0, 2, len(customers))
    if kind == "numbers":
        return table.assign(y=signal + noise * np.where(table["x4"] > 60, 4, 1))
    if kind == "grouped":
        outcomes = signal + (noise + customer_effects[table.index]) > 0
        return table.assign(y=outcomes.astype(int), customer=table.index + rng.integers(10**9))
    return table.assign(y=(signal + noise > (6.5 if kind == "rare" else 0)).astype(int))


def print_false_positives(run_count: int, check_count: int, run_directory: Path) -> None:
    print("| Unchanged model | Checks | Failed | Called better | Either |\n|---|---|---|---|---|")
    for kind_index, kind in enumerate(("plain", "grouped", "rare", "numbers")):
        counts = Counter()
        for seed in range(1000, 1000 + run_count):
            rng = np.random.default_rng([seed, kind_index])
            table = make_population(3_000, rng, kind).reset_index(drop=True)
            study = ww.Study(table, "y", group="customer" if kind == "grouped" else None)
            run = ww.open_run(save_run(study, run_directory))
            for row_count in np.resize([500, 3_000, 10_000], check_count):
                check = ww.Check(run, make_population(row_count, rng, kind))
                has_failed = check.feed.is_broken or bool(check.measured.worse)
                is_better = any(test.status in ("better", "fixed") for test in check.measured.tests)
                counts.update(failed=int(has_failed), better=int(is_better), either=int(has_failed or is_better))
        cells = f"{counts['failed']} | {counts['better']} | {counts['either']}"
        print(f"| {kind} | {run_count * check_count} | {cells} |", flush=True)


def iter_covariate_shifts(data_directory: Path, seed_count: int) -> Iterator[Shift]:
    """Score real tables with a boosted model, and oversample one end of a column, or some of its levels."""
    for _, table, outcomes in iter_real_tables(data_directory):
        if len(table) <= 5_000:
            continue
        for seed in range(1000, 1000 + seed_count):
            rng = np.random.default_rng(seed)
            training, reference, candidates = np.split(rng.permutation(len(table)), [len(table) // 4, len(table) // 2])
            model = HistGradientBoostingClassifier(max_iter=60).fit(table.iloc[training], outcomes[training])
            scored = table.assign(p=model.predict_proba(table)[:, 1], y=outcomes)
            new_tables = []
            for name in rng.choice(table.columns, 4, replace=False):
                column = table[name].iloc[candidates]
                codes = column if pd.api.types.is_numeric_dtype(column) else column.cat.codes
                ranks = codes.rank(pct=True, ascending=bool(rng.integers(2))).fillna(0.5).to_numpy()
                new_tables.append(scored.iloc[candidates[sample_by_rejection(np.exp(2 * ranks), rng)]])
            yield scored.iloc[reference], new_tables


def iter_blind_spot_shifts(seed_count: int) -> Iterator[Shift]:
    """Oversample a planted blind spot, from 6% of the rows to about 40%."""
    for seed in range(1000, 1000 + seed_count):
        table, outcomes, predictions, box_mask = planted.make_blind_spot(60_000, seed)
        scored = table.assign(p=predictions, y=outcomes.astype(int))
        indices = sample_by_rejection(np.where(box_mask[10_000:], 10.0, 1.0), np.random.default_rng(seed))
        yield scored[:10_000], [scored[10_000:].iloc[indices]]


def print_estimate_errors(name: str, shifts: Iterator[Shift], interpreter: str | None, run_directory: Path) -> None:
    true_values = []
    estimated_values = []
    peer_inputs = []
    counts = Counter()
    for reference, new_tables in shifts:
        run = open_prediction_run(reference, run_directory, threshold=0.5)
        for new in new_tables:
            estimates = run.check(new.drop(columns="y")).to_json()["expected"]["estimates"]
            if not estimates:
                counts["declined"] += 1
                continue
            accuracy = ((new["p"] >= 0.5) == new["y"]).mean()
            true_values.append([accuracy, roc_auc_score(new["y"], new["p"])])
            estimated_values.append([estimates[key]["now"] for key in ("accuracy", "auc")])
            low, high = estimates["accuracy"]["interval"]
            counts["covered"] += int(low <= accuracy <= high)
            peer_inputs.append((reference[["p", "y"]], new[["p"]]))

    def format_errors(values: list) -> str:
        return "{:.2f}, {:.2f}".format(*100 * np.abs(np.subtract(values, true_values)).mean(axis=0))

    peer_errors = ""
    if interpreter:
        results = run_peer(interpreter, "cbpe", peer_inputs)
        peer_errors = format_errors([[result["accuracy"], result["auc"]] for result in results])
    cells = [
        name,
        len(true_values),
        counts["declined"],
        format_errors(estimated_values),
        peer_errors,
        counts["covered"],
    ]
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10, help="of each kind of table, with an unchanged model")
    parser.add_argument("--checks", type=int, default=6, help="of each run")
    parser.add_argument("--seeds", type=int, default=10, help="for the estimates; a third as many for a real table")
    parser.add_argument("--data", type=Path, help="a directory of real tables, for covariate shifts")
    parser.add_argument("--drift-python", help="an interpreter with NannyML; see drift_peers.py")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory_name:
        run_directory = Path(directory_name)
        if arguments.runs:
            print_false_positives(arguments.runs, arguments.checks, run_directory)
        if arguments.seeds:
            print("\nMean errors are in points, of accuracy and of AUC.\n")
            print("| Shift | Estimates | Declined | Mean errors | CBPE's | Accuracy in its interval |")
            print("|---|---|---|---|---|---|")
            if arguments.data:
                shifts = iter_covariate_shifts(arguments.data, math.ceil(arguments.seeds / 3))
                print_estimate_errors("ordinary", shifts, arguments.drift_python, run_directory)
            shifts = iter_blind_spot_shifts(arguments.seeds)
            print_estimate_errors("into a blind spot", shifts, arguments.drift_python, run_directory)


if __name__ == "__main__":
    main()
