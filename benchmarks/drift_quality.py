"""The power of `find_drift` for a group that doubled, the accuracy of its rule, and its false positive rate."""

import argparse
from pathlib import Path

import numpy as np

import whywhere as ww
from benchmarks.drift_peers import run_peer
from benchmarks.drift_tables import iter_real_tables, make_drift
from tests.support import planted


def describe_peer_detections(interpreter: str | None, pairs: list) -> str:
    if not interpreter:
        return ""
    return f"{sum(result['is_drift'] for result in run_peer(interpreter, 'alibi', pairs))} of {len(pairs)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=60)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--data", type=Path, help="a directory of real tables, for false positives on random halves")
    parser.add_argument("--drift-python", help="an interpreter with alibi-detect; see drift_peers.py")
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    print("| Rows a side | Recovery | Noticed | Noticed by alibi-detect |\n|---|---|---|---|")
    for row_count in (2_000, 5_000):
        cases = [make_drift(row_count, seed) for seed in seeds]
        drifts = [ww.find_drift(reference, new) for reference, new, _ in cases]
        recovery = np.mean(
            [
                planted.compute_recovery([group.mask(new) for group in drift], [box_mask])
                for drift, (_, new, box_mask) in zip(drifts, cases, strict=True)
            ]
        )
        detections = f"{sum(map(bool, drifts))} of {len(drifts)}"
        peer_detections = describe_peer_detections(arguments.drift_python, [case[:2] for case in cases])
        print(f"| {row_count:,} | {recovery:.3f} | {detections} | {peer_detections} |", flush=True)
    if arguments.data:
        print("\n| Random halves of | Rows | False alarms |\n|---|---|---|")
        for name, table, _ in iter_real_tables(arguments.data):
            for row_count in sorted({min(len(table), 1_000), len(table)}):
                samples = (table.sample(row_count, random_state=seed) for seed in seeds)
                middle = row_count // 2
                false_positive_count = sum(bool(ww.find_drift(sample[:middle], sample[middle:])) for sample in samples)
                print(f"| {name} | {row_count:,} | {false_positive_count} of {len(seeds)} |", flush=True)


if __name__ == "__main__":
    main()
