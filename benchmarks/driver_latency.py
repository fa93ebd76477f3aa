"""Drivers of small and large batches, beside XGBoost's TreeSHAP. Run as `python -m benchmarks.driver_latency`.

The methods are interleaved, so that a change in the machine's speed affects all alike. Each time is a median.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost as xgb

import whywhere as ww
from benchmarks.driver_speed import make_table, predict_contributions
from tests.support.tables import save_run
from whywhere.models.adapters.xgboost import import_ubjson

ROW_COUNTS = (1, 100, 1_000, 10_000, 100_000)


def measure_milliseconds(methods: dict[str, Callable[[pd.DataFrame], object]], rows: pd.DataFrame) -> dict[str, float]:
    durations = {name: [] for name in methods}
    for _ in range(15 if len(rows) <= 1_000 else 3):
        for name, method in methods.items():
            start = time.perf_counter()
            method(rows)
            durations[name].append(time.perf_counter() - start)
    return {name: 1_000 * float(np.median(seconds)) for name, seconds in durations.items()}


def print_latencies(depth: int, feature_count: int, directory: Path) -> None:
    train, y = make_table(20_000, feature_count, 0)
    rows, outcomes = make_table(max(ROW_COUNTS), feature_count, 1)
    model = xgb.XGBClassifier(n_estimators=200, max_depth=depth, learning_rate=0.1).fit(train, y)
    study = ww.Study(rows.assign(y=outcomes.astype(int)).tail(5_000), "y", model=model, held_out=True)

    def attribute_new_model(batch: pd.DataFrame) -> ww.Drivers:
        import_ubjson.cache_clear()
        return ww.attribute(model, batch, reference=train)

    methods = {
        "`predict_proba`": model.predict_proba,
        "TreeSHAP": lambda batch: predict_contributions(model, batch, approximate=False),
        "`study.explainer.drivers`": study.explainer.drivers,
        "`attribute`, first call on a model": attribute_new_model,
        "`attribute`, later calls": lambda batch: ww.attribute(model, batch, reference=train),
        "`run.explain`": ww.open_run(save_run(study, directory)).explain,
    }
    columns = [measure_milliseconds(methods, rows.head(row_count)) for row_count in ROW_COUNTS]
    print(f"\nDepth {depth}, {feature_count} features, in milliseconds\n")
    print(f"| Rows | {' | '.join(f'{row_count:,}' for row_count in ROW_COUNTS)} |\n|---|{'--:|' * len(ROW_COUNTS)}")
    for name in methods:
        print(f"| {name} | {' | '.join(f'{column[name]:,.1f}' for column in columns)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--depths", type=int, nargs="+", default=[4, 6])
    parser.add_argument("--features", type=int, default=20)
    options = parser.parse_args()
    for depth in options.depths:
        with tempfile.TemporaryDirectory() as directory:
            print_latencies(depth, options.features, Path(directory))


if __name__ == "__main__":
    main()
