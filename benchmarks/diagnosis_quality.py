"""Measure how often a planted weak slice gets the expected diagnosis, and how often its remedy is effective."""

import argparse
from itertools import product

import numpy as np

from tests.support.diagnosis_scenarios import SCENARIOS, TableGenerator, run_scenario


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="number of tables for each scenario, task and mode")
    seeds = range(parser.parse_args().seeds)
    print("| Built to be | Tables | Slice found | Diagnosis right | Remedy tried | Helped |\n|---|---|---|---|---|---|")
    for name, scenario in SCENARIOS.items():
        generators = [TableGenerator(kind, seed) for kind, seed in product(scenario.task_kinds, seeds)]
        results = [run_scenario(scenario, generator, mode) for generator, mode in product(generators, scenario.modes)]
        cases = [case for case in results if case]
        accuracy = np.mean([case.diagnosis.cause == scenario.cause for case in cases])
        trials = [case.remedy.is_effective for case in cases if case.remedy and case.remedy.row_count]
        print(
            f"| {name} | {len(results)} | {len(cases)} | {accuracy:.0%} | {len(trials)} | {sum(trials)} |", flush=True
        )


if __name__ == "__main__":
    main()
