"""The default fit's test AUC beside that of a default XGBClassifier on the same split."""

import argparse
from pathlib import Path

import numpy as np
import xgboost
from sklearn.metrics import roc_auc_score

import whywhere as ww

TARGETS = {"adult.data": "column_15", "Telco-Customer-Churn.csv": "Churn", "german.csv": "column_21"}
SEEDS = (1234, 1, 2, 3, 4)


def compute_aucs(study: ww.Study) -> tuple[float, float]:
    """Return the test AUC of the default fit and of a default XGBClassifier."""
    baseline = xgboost.XGBClassifier(enable_categorical=True).fit(
        study.training_rows.features, study.training_rows.outcomes
    )
    test = study.test_rows
    return study.performance.metrics["auc"], roc_auc_score(test.outcomes, baseline.predict_proba(test.features)[:, 1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help=f"a directory that holds {', '.join(TARGETS)}")
    directory = parser.parse_args().data
    tables = {"Pima": (None, None)} | {
        name: (directory / name, target) for name, target in TARGETS.items() if directory
    }
    print(f"| Table | whywhere | `XGBClassifier()` | Worst difference in {len(SEEDS)} seeds |\n|---|---|---|---|")
    for name, (data, target) in tables.items():
        default_aucs, baseline_aucs = np.transpose([compute_aucs(ww.Study(data, target, seed=seed)) for seed in SEEDS])
        worst_difference = (default_aucs - baseline_aucs).min()
        print(f"| {name} | {default_aucs[0]:.3f} | {baseline_aucs[0]:.3f} | {worst_difference:+.3f} |", flush=True)


if __name__ == "__main__":
    main()
