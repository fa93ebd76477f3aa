"""The run time of `find_drift` on two tables of 20 columns, beside that of alibi-detect."""

import argparse
import timeit
from functools import partial

import whywhere as ww
from benchmarks.drift_peers import run_peer
from benchmarks.drift_tables import make_drift


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[5_000, 100_000], help="in each table")
    parser.add_argument("--drift-python", help="an interpreter with alibi-detect; see drift_peers.py")
    arguments = parser.parse_args()
    print("| Rows a side | Change | whywhere | alibi-detect |\n|---|---|---|---|")
    for row_count in arguments.rows:
        for change, factor in (("none", 1.0), ("a group doubled", 2.0)):
            pair = make_drift(row_count, 1000, factor)[:2]
            seconds = min(timeit.repeat(partial(ww.find_drift, *pair), number=1, repeat=4))
            peer_time = ""
            if arguments.drift_python:
                results = run_peer(arguments.drift_python, "alibi", [pair] * 3)
                peer_time = f"{min(result['seconds'] for result in results):.2f} s"
            print(f"| {row_count:,} | {change} | {seconds:.2f} s | {peer_time} |", flush=True)


if __name__ == "__main__":
    main()
