"""Measure the recovery of worse slices by `compare`, its false alarm rate, and its time on a million rows."""

import argparse
import time
from pathlib import Path

import numpy as np
from xgboost import XGBClassifier

import whywhere as ww
from tests.support.biased_tables import make_model_pair
from tests.support.planted import compute_recovery

CHALLENGER_OPTIONS = {"Off by 2 in a box": {}, "Only noisier in a box": {"slice_bias": 0, "slice_noise": 2.5}}
DROPPED_FEATURES = {
    "adult.data": ("column_15", ["column_11", "column_12"]),
    "Telco-Customer-Churn.csv": ("Churn", ["Contract"]),
}


def print_recovery(seeds: range) -> None:
    print("| Challenger, 5,000 rows | Tables | Found | Recovery |\n|---|---|---|---|")
    for name, options in CHALLENGER_OPTIONS.items():
        scores = []
        for seed in seeds:
            *arguments, slice_mask = make_model_pair(5_000, seed, **options)
            scores.append(
                compute_recovery([item.mask(arguments[0]) for item in ww.compare(*arguments).worse], [slice_mask])
            )
        print(f"| {name} | {len(scores)} | {np.sum(np.array(scores) > 0.5)} | {np.mean(scores):.3f} |", flush=True)


def print_false_alarms(seeds: range) -> None:
    """Print false alarm counts. In the last case the models differ in a slice, but have equal expected loss there."""

    def compare_tied_models(seed: int) -> ww.Comparison:
        features, _, champion_scores, _, slice_mask = make_model_pair(2_000, seed, slice_bias=0)
        challenger_scores = np.where(slice_mask, 1 / (1 + (1 / champion_scores - 1) * np.exp(1.5)), champion_scores)
        with np.errstate(invalid="ignore"):
            tie_probability = np.where(
                slice_mask, np.log((1 - challenger_scores) / (1 - champion_scores)) / 1.5, champion_scores
            )  # the probability at which their losses tie
        return ww.compare(
            features,
            np.random.default_rng(seed).random(len(features)) < tie_probability,
            champion_scores,
            challenger_scores,
        )

    equal_results = [ww.compare(*make_model_pair(5_000, seed, slice_bias=0, noise=0.8)[:4]) for seed in seeds]
    better_results = [ww.compare(*make_model_pair(5_000, seed, slice_bias=0)[:4]) for seed in seeds]
    counts = {
        "Equally good: any slice": [bool(result.worse or result.better) for result in equal_results],
        "Equally good: a verdict other than level": [result.verdict != "level" for result in equal_results],
        "Better everywhere: a worse slice": [bool(result.worse) for result in better_results],
        "Different in a box, but tied: any slice": [
            bool(result.worse or result.better) for result in map(compare_tied_models, seeds)
        ],
    }
    print("\n| Challenger | False alarms |\n|---|---|")
    for name, alarms in counts.items():
        print(f"| {name} | {sum(alarms)} of {len(alarms)} |", flush=True)


def print_dropped_features(data_directory: Path) -> None:
    print("\n| Retrained on | Without | Verdict | First slice where it is worse |\n|---|---|---|---|")
    for name, (target, features) in DROPPED_FEATURES.items():
        study = ww.Study(data_directory / name, target)
        training = study.training_rows
        test = study.dataset.rows.take(study.split.test)

        def fit_predict(dropped_features: list[str], training: ww.Rows = training, test: ww.Rows = test) -> np.ndarray:
            model = XGBClassifier(n_estimators=60, max_depth=3, enable_categorical=True)
            model.fit(training.features.drop(columns=dropped_features), training.outcomes)
            return model.predict_proba(test.features.drop(columns=dropped_features))[:, 1]

        champion = fit_predict([])
        for dropped_feature in features:
            result = ww.compare(test.features, test.outcomes, champion, fit_predict([dropped_feature]))
            rule = result.worse[0].rule if result.worse else "none"
            print(f"| {name} | {dropped_feature} | {result.verdict} | {rule} |")


def print_speed(row_count: int) -> None:
    *arguments, slice_mask = make_model_pair(row_count, 0)
    wall_seconds = time.perf_counter()
    cpu_seconds = time.process_time()
    result = ww.compare(*arguments)
    wall_seconds = time.perf_counter() - wall_seconds
    cpu_seconds = time.process_time() - cpu_seconds
    score = compute_recovery([item.mask(arguments[0]) for item in result.worse], [slice_mask])
    print(f"\n{row_count:,} x 20: {wall_seconds:.2f} s ({cpu_seconds:.2f} s of CPU), with a recovery of {score:.3f}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help=f"a directory that contains {', '.join(DROPPED_FEATURES)}")
    parser.add_argument("--first-seed", type=int, default=1_000)
    parser.add_argument("--planted", type=int, default=30, help="tables of each kind with a worse slice")
    parser.add_argument("--alarms", type=int, default=100, help="tables of each kind without one")
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the table that is timed")
    options = parser.parse_args()
    ww.compare(*make_model_pair(2_000, 0)[:4])  # warm-up, which excludes imports from the timing
    if options.planted:
        print_recovery(range(options.first_seed, options.first_seed + options.planted))
    if options.alarms:
        print_false_alarms(range(options.first_seed, options.first_seed + options.alarms))
    if options.data:
        print_dropped_features(options.data)
    if options.rows:
        print_speed(options.rows)


if __name__ == "__main__":
    main()
