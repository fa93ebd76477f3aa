"""Write small models, and a run of a scikit-learn model, with the libraries of the current interpreter.

`python tools/write_model_fixtures.py DIRECTORY` made tests/fixtures/older-libraries. Its versions.json lists the
libraries, and scores.csv holds each model's own scores for rows.csv.
"""

import json
import sys
from importlib.metadata import version
from pathlib import Path

import catboost
import joblib
import lightgbm
import numpy as np
import pandas as pd
import skops.io
import xgboost
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import whywhere as ww

NUMERIC_COLUMNS = ["a", "b"]
LIBRARIES = ("xgboost", "lightgbm", "catboost", "scikit-learn", "skops", "joblib")


def make_table(row_count, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(row_count, 2)).round(2), columns=NUMERIC_COLUMNS)
    table["city"] = pd.Categorical(rng.choice(["Genève", "Paris", "Zürich"], row_count))
    table["prefecture"] = pd.Categorical(rng.choice(["京都", "大阪", "東京"], row_count))
    margin = (
        table["a"] * table["b"] + table["a"] + 2 * (table["city"] == "Zürich") - 2 * (table["prefecture"] == "東京")
    )
    return table.assign(y=(margin + rng.normal(size=row_count) > 0).astype(int))


def write_fixtures(directory):
    train, rows, scores = make_table(600, seed=0), make_table(120, seed=1), {}

    def fit_model(file_name, model, columns):
        scores[file_name] = model.fit(train[columns], train["y"]).predict_proba(rows[columns])[:, 1]
        return model, str(directory / file_name)

    for file_name, column in (("xgboost-latin.json", "city"), ("xgboost-cjk.ubj", "prefecture")):
        model = xgboost.XGBClassifier(n_estimators=5, max_depth=3, enable_categorical=True)
        model, path = fit_model(file_name, model, [*NUMERIC_COLUMNS, column])
        model.save_model(path)
    columns = [*NUMERIC_COLUMNS, "city"]
    model, path = fit_model("lightgbm.txt", lightgbm.LGBMClassifier(n_estimators=5, num_leaves=6, verbose=-1), columns)
    model.booster_.save_model(path)
    model = catboost.CatBoostClassifier(5, depth=3, cat_features=["city"], verbose=0, allow_writing_files=False)
    model, path = fit_model("catboost.cbm", model, columns)
    model.save_model(path)

    estimators = {
        "calibrated": CalibratedClassifierCV(xgboost.XGBClassifier(n_estimators=3, max_depth=2), cv=2),
        "forest": RandomForestClassifier(2, max_depth=2, random_state=0),
        "imputer": make_pipeline(SimpleImputer(), LogisticRegression()),
        "logistic": LogisticRegression(),
    }
    for name, estimator in estimators.items():
        skops.io.dump(*fit_model(f"{name}.skops", estimator, NUMERIC_COLUMNS), compression=8)
    joblib.dump(*fit_model("forest.joblib", estimators["forest"], NUMERIC_COLUMNS), compress=3)
    joblib.dump(*fit_model("logistic.joblib", estimators["logistic"], NUMERIC_COLUMNS))

    for name in ("calibrated", "logistic"):
        study = ww.Study(rows[[*NUMERIC_COLUMNS, "y"]], "y", model=estimators[name], held_out=True)
        report = study.render(directory / f"run-{name}")
        for unused in ("report.html", "report.ipynb", "drivers.csv", "scores.npz", ".whywhere.lock"):
            report.with_name(unused).unlink(missing_ok=True)
    rows.to_csv(directory / "rows.csv", index=False)
    pd.DataFrame(scores).to_csv(directory / "scores.csv", index=False, float_format="%.8f")
    (directory / "versions.json").write_text(json.dumps({name: version(name) for name in LIBRARIES}, indent=1) + "\n")


if __name__ == "__main__":
    write_fixtures(Path(sys.argv[1]))
