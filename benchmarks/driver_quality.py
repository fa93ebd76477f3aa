"""The faithfulness of the top drivers on real tables. Run as `python -m benchmarks.driver_quality --data DIR`.

For the highest-scoring tenth of the test rows, the top positive drivers are resampled from a training row, and the mean
decrease in score is divided by that for TreeSHAP's top features. Where correlated columns form one driver, the SHAP
values are summed over the same groups. A study also omits effects below its minimum.

On a small table the ratio varies by about 0.015 between splits and their models, so several are averaged, and
the standard error is given. Without `--data`, only Pima is used.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import whywhere as ww
from whywhere.drivers.crosscheck import compute_tree_shap

ADULT_COLUMNS = (
    "age workclass fnlwgt education education_num marital_status occupation relationship race sex capital_gain "
    "capital_loss hours_per_week native_country income"
)
TABLE_FILES = {  # the file, its target, and the column names if it has none
    "Adult": ("adult.data", "income", ADULT_COLUMNS.split()),
    "Telco": ("Telco-Customer-Churn.csv", "Churn", None),
    "California": ("california-housing.csv", "median_house_value", None),
    "German credit": ("german.csv", "risk", [*(f"a{number}" for number in range(1, 21)), "risk"]),
    "Titanic": ("titanic-train.csv", "Survived", None),
    "Red wine": ("winequality-red.csv", "alcohol", None),
}
METHOD_LABELS = ("One neutral value", "Averaged", "A study's default")
MIN_ROW_COUNT, MAX_ROW_COUNT, RESAMPLE_COUNT = 50, 400, 20_000  # explained rows, and resampled rows in total


def compute_score_decrease(study: ww.Study, drivers: ww.Drivers, top: int) -> float:
    """Return the mean decrease in score when the `top` positive drivers are resampled, with a fixed seed."""
    training, rows = study.training_rows.inputs, drivers.values
    repeat_count = RESAMPLE_COUNT // len(rows)
    perturbed = rows.take(np.tile(np.arange(len(rows)), repeat_count)).reset_index(drop=True)
    donors = training.take(np.random.default_rng(0).integers(len(training), size=len(perturbed))).reset_index(drop=True)
    top_names = drivers.top(top).filter(like="pos_")
    for column in rows.columns:
        is_top_driver = top_names.isin([drivers.driver_of.get(column, column)]).any(axis=1)
        perturbed[column] = perturbed[column].mask(np.tile(is_top_driver, repeat_count), donors[column])
    return float(study.score(rows).mean() - study.score(perturbed).mean())


def iter_decrease_ratios(study: ww.Study) -> Iterator[list[float]]:
    """Yield, for each method, the ratio to TreeSHAP for the top driver and for the top three."""
    test, training = study.test_rows.inputs, study.training_rows.inputs
    rows = test.take(np.argsort(-study.score(test))[: max(len(test) // 10, MIN_ROW_COUNT)])
    rows = rows.sample(min(len(rows), MAX_ROW_COUNT), random_state=0)
    ungrouped = [
        ww.attribute(study.model, rows, reference=training, neutral=strategy) for strategy in ("mean", "average")
    ]
    for drivers in (*ungrouped, study.explainer.drivers(rows)):
        shap = compute_tree_shap(study.model, drivers)
        yield [compute_score_decrease(study, drivers, top) / compute_score_decrease(study, shap, top) for top in (1, 3)]


def measure_table(name: str, split_count: int, *table: object) -> str:
    ratios = np.array([list(iter_decrease_ratios(ww.Study(*table, seed=seed))) for seed in range(split_count)])
    means, standard_errors = ratios.mean(axis=0), ratios.std(axis=0, ddof=1) / np.sqrt(split_count)
    cells = [
        ", ".join(map("{:.3f} ± {:.3f}".format, *method, strict=True))
        for method in zip(means, standard_errors, strict=True)
    ]
    return f"| {name} | {' | '.join(cells)} | {ratios[:, -1, 1].min():.3f} to {ratios[:, -1, 1].max():.3f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, help=f"a directory with {', '.join(file for file, *_ in TABLE_FILES.values())}"
    )
    parser.add_argument("--splits", type=int, default=10)
    options = parser.parse_args()
    print(f"Each cell is for the top reason, then the top three: the mean of {options.splits} splits, and its error.\n")
    print(
        f"| Table | {' | '.join(METHOD_LABELS)} | Its top three, by split |\n|---|{'--:|' * (len(METHOD_LABELS) + 1)}"
    )
    print(measure_table("Pima", options.splits), flush=True)
    for name, (file, target, names) in TABLE_FILES.items() if options.data else ():
        path = options.data / file
        data = pd.read_csv(path, names=names, skipinitialspace=True) if names else path
        print(measure_table(name, options.splits, data, target), flush=True)


if __name__ == "__main__":
    main()
