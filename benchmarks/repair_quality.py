"""Measure a repair's gain on test rows and its CPU time, against MCGrad. Gains are in log loss, times 1,000."""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

import whywhere as ww
from benchmarks.mcgrad_peer import McgradProcess
from tests.support.planted import make_blind_spot

TARGETS = {
    "adult.data": "column_15",
    "Telco-Customer-Churn.csv": "Churn",
    "california-housing.csv": "median_house_value",  # above its median
}


def compute_log_loss(outcome: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    predicted = np.clip(predicted, 1e-7, 1 - 1e-7)
    return -1000 * (outcome * np.log(predicted) + (1 - outcome) * np.log(1 - predicted))


def run_repair(train: pd.DataFrame, test: pd.DataFrame) -> tuple[ww.Repair, np.ndarray, float]:
    start_time = time.process_time()
    repair = ww.repair(train.drop(columns=["_y", "_p"]), train["_y"], train["_p"])
    seconds = time.process_time() - start_time
    return repair, repair.predict(test, test["_p"]), seconds


def make_planted_tables(rows: int, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a training table, and a test table whose `_y` is the true probability, so that gains have no noise."""
    features, outcome, predicted, slice_mask = make_blind_spot(rows, seed)
    sign = np.sign((outcome - predicted)[slice_mask].sum())
    test, _, scores, _ = make_blind_spot(20_000, seed + 10**6, shift=0)
    bounds = {
        name: (features[name][slice_mask].min(), features[name][slice_mask].max())
        for name in features.select_dtypes("number")
    }
    narrowest = sorted(bounds, key=lambda name: features[name].between(*bounds[name]).mean())[:2]
    interval_feature, tail_feature = sorted(
        narrowest, key=lambda name: (features[name] < bounds[name][0]).mean()
    )  # `tail_feature` has only a lower bound
    test_mask = test[interval_feature].between(*bounds[interval_feature]) & (
        test[tail_feature] >= bounds[tail_feature][0]
    )
    true_probabilities = expit(logit(scores) + 1.5 * sign * test_mask)
    return features.assign(_y=outcome.astype(int), _p=predicted), test.assign(_y=true_probabilities, _p=scores)


def print_planted_gains(seeds: range, peer: McgradProcess | None, peer_seed_count: int) -> None:
    records = []
    peer_records = []
    for seed in seeds:
        train, test = make_planted_tables(5_000, seed)
        repair, repaired, seconds = run_repair(train, test)
        original_loss = compute_log_loss(test["_y"], test["_p"]).mean()
        gain, max_gain = (
            original_loss - compute_log_loss(test["_y"], predictions).mean() for predictions in (repaired, test["_y"])
        )
        records.append(
            (gain, max_gain, seconds, 1000 * repair.gain, repair.interval[0] <= gain / 1000 <= repair.interval[1])
        )
        if peer and len(peer_records) < peer_seed_count:
            repaired, seconds = peer.fit_predict(train, test)
            peer_records.append((original_loss - compute_log_loss(test["_y"], repaired).mean(), max_gain, seconds))
    print("| One blind spot in 5,000 rows | Tables | Share of the possible gain | CPU seconds |\n|---|---|---|---|")
    records_by_method = {"whywhere": records, "MCGrad": peer_records} if peer_records else {"whywhere": records}
    for name, method_records in records_by_method.items():
        gain, max_gain, seconds = np.mean(method_records, axis=0)[:3]
        print(f"| {name} | {len(method_records)} | {gain / max_gain:.1%} | {seconds:.2f} |")
    gain, _, _, estimated_gain, covered = np.mean(records, axis=0)
    print(
        f"\nThe gain was {gain:.1f}, and `gain` said {estimated_gain:.1f}; its interval held it in {covered:.0%}.",
        flush=True,
    )


def print_false_alarms(seeds: range) -> None:
    repairs = [ww.repair(*make_blind_spot((1_000, 5_000)[seed % 2], seed, shift=0)[:3]) for seed in seeds]
    boosted_count = sum(bool(repair.boosted) for repair in repairs)
    print(
        f"\nModels that were right: {sum(map(bool, repairs))} of {len(repairs)} changed, {boosted_count} by boosting.",
        flush=True,
    )


def iter_real_tables(data_directory: Path, seeds: range) -> Iterator[tuple[str, str, pd.DataFrame, pd.DataFrame]]:
    """Yield (table name, base model name, training rows, test rows). Another third of the rows fits the base model."""
    for name, target in TARGETS.items():
        rows = ww.Study(data_directory / name, target).dataset.rows
        features = rows.features
        y = rows.outcomes if rows.task.classes else (rows.outcomes > np.median(rows.outcomes)).astype(int)
        numeric = list(features.select_dtypes("number"))
        encoder = make_column_transformer(
            (make_pipeline(SimpleImputer(), StandardScaler()), numeric),
            remainder=OneHotEncoder(handle_unknown="ignore"),
        )
        base_models = {
            "logistic": make_pipeline(encoder, LogisticRegression(max_iter=500)),
            "XGBoost": XGBClassifier(enable_categorical=True, n_jobs=1),
        }
        for base, model in base_models.items():
            for seed in seeds:
                base_indices, *repair_indices = np.array_split(
                    np.random.default_rng(seed).permutation(len(features)), 3
                )
                table = features.assign(
                    _y=y,
                    _p=model.fit(features.iloc[base_indices], y[base_indices])
                    .predict_proba(features)[:, 1]
                    .astype(float),
                )
                yield name, base, *(table.iloc[indices].reset_index(drop=True) for indices in repair_indices)


def print_real_table_gains(data_directory: Path, seeds: range, peer: McgradProcess | None) -> None:
    records = []
    for name, base, train, test in iter_real_tables(data_directory, seeds):
        repair, repaired, seconds = run_repair(train, test)
        peer_predictions, peer_seconds = peer.fit_predict(train, test) if peer else (test["_p"], np.nan)
        rule_predictions = repair.predict(test, test["_p"], rules_only=True)
        original_loss, *repaired_losses = (
            compute_log_loss(test["_y"], predictions)
            for predictions in (test["_p"], rule_predictions, repaired, peer_predictions)
        )
        improvement = repaired_losses[2] - repaired_losses[1]
        gains = [(original_loss - losses).mean() for losses in repaired_losses]
        records.append(
            (
                name,
                base,
                *gains,
                1000 * repair.gain,
                seconds,
                peer_seconds,
                improvement.mean() / (improvement.sem() or 1),
            )
        )
    names = ["Table", "Base", "Rules", "Repair", "MCGrad", "`gain`", "CPU s", "MCGrad's CPU s", "Least lead, in errors"]
    table = pd.DataFrame(records, columns=names).groupby(names[:2], sort=False)
    table = table.agg(dict.fromkeys(names[2:], "mean") | {names[-1]: "min"}).reset_index()
    print(f"\n| {' | '.join(names)} |\n|{'---|' * len(names)}")
    for record in table.to_numpy():
        print(f"| {record[0]} | {record[1]} | {' | '.join(f'{number:.1f}' for number in record[2:])} |")
    if peer:
        total = table["Repair"].sum() / table["MCGrad"].sum()
        ratios = table["Repair"] / table["MCGrad"]
        speedup = table["MCGrad's CPU s"].sum() / table["CPU s"].sum()
        print(f"\n{total:.2f} times MCGrad's total gain (mean ratio {ratios.mean():.2f}), {speedup:.1f} times as fast.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help=f"a directory that contains {', '.join(TARGETS)}")
    parser.add_argument("--mcgrad-python", help="an interpreter with MCGrad; see mcgrad_peer.py")
    parser.add_argument("--first-seed", type=int, default=1_000)
    parser.add_argument("--planted", type=int, default=40, help="tables with a blind spot")
    parser.add_argument("--right", type=int, default=200, help="tables whose model is right")
    parser.add_argument("--splits", type=int, default=3, help="of each real table; MCGrad gets as many planted ones")
    options = parser.parse_args()
    peer = McgradProcess(options.mcgrad_python) if options.mcgrad_python else None
    first_seed = options.first_seed
    ww.repair(*make_blind_spot(2_000, 0, shift=3)[:3])  # warm-up, which excludes imports from the timings
    if options.planted:
        print_planted_gains(range(first_seed, first_seed + options.planted), peer, options.splits)
    if options.right:
        print_false_alarms(range(first_seed, first_seed + options.right))
    if options.data:
        print_real_table_gains(options.data, range(first_seed, first_seed + options.splits), peer)


if __name__ == "__main__":
    main()
