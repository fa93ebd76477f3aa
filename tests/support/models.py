"""Small tables and unfitted estimators for tests of the model adapters and of the drivers."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import xgboost as xgb
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

import whywhere as ww

ROW_COUNT = 300
PEOPLE_ROW_COUNT = 800
LIGHTGBM_PARAMETERS = {"verbose": -1, "num_threads": 1, "num_leaves": 4}


def make_raw_table():
    """Return features and binary labels as pandas reads an untidy file: padded text, '?' as a level, integer codes."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "pay rate": rng.normal(size=ROW_COUNT),
            "job": pd.Categorical(rng.choice([" Clerk", " ?", " Smith", " Baker"], ROW_COUNT)),
            "zone": pd.Categorical(rng.choice([2, 10, 30], ROW_COUNT)),
        }
    )
    signal = frame["pay rate"] + 2 * (frame.job == " ?") - 2 * (frame.job == " Smith") + 2 * (frame.zone == 10)
    return frame, (signal + rng.normal(size=ROW_COUNT) > 0.5).astype(int)


def convert_to_typed_table(frame):
    """Return a raw table as whywhere's reader types it, with reordered columns, an extra column and upper-case text."""
    job = frame.job.astype(str).str.strip().str.upper().replace("?", np.nan).astype("category")
    zone = frame.zone.astype(str).astype("category")
    return pd.DataFrame({"zone": zone, "id": range(len(frame)), "job": job, "pay rate": frame["pay rate"]})


def make_numeric_table():
    """Return three standard normal features, a, b and c, and binary labels."""
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(ROW_COUNT, 3)), columns=list("abc"))
    return frame, (frame.a + frame.b * frame.c > 0).astype(int)


def make_xgboost(**options):
    return xgb.XGBClassifier(**{"n_estimators": 5, "n_jobs": 1, "enable_categorical": True, **options})


def make_lightgbm():
    return lgb.LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1, min_data_per_group=5)


def _make_encoding_pipeline(encoder):
    columns = make_column_transformer((encoder, ["job", "zone"]), (StandardScaler(), ["pay rate"]))
    return make_pipeline(columns, LogisticRegression())


def _make_one_hot_pipeline():
    return _make_encoding_pipeline(OneHotEncoder(handle_unknown="ignore"))


def _make_passthrough_pipeline(model):
    columns = make_column_transformer((StandardScaler(), ["pay rate"]), remainder="passthrough")
    return make_pipeline(columns.set_output(transform="pandas"), model)


# Factories of classifiers that accept the categorical columns of `make_raw_table`
CATEGORICAL_MODEL_FACTORIES = {
    "xgboost": make_xgboost,
    "lightgbm": make_lightgbm,
    "histogram": lambda: HistGradientBoostingClassifier(max_iter=5),
    "one-hot": _make_one_hot_pipeline,
    "imputed": lambda: _make_encoding_pipeline(
        make_pipeline(
            SimpleImputer(strategy="most_frequent"),
            OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
        )
    ),
    "search": lambda: GridSearchCV(_make_one_hot_pipeline(), {"logisticregression__tol": [0.1, 1e-4]}, cv=2),
    "calibrated": lambda: CalibratedClassifierCV(_make_one_hot_pipeline(), cv=2),
    "xgboost in a pipeline": lambda: _make_passthrough_pipeline(make_xgboost()),
    "lightgbm in a pipeline": lambda: _make_passthrough_pipeline(make_lightgbm()),
}


def train_booster(objective, data, rounds=15, **options):
    return xgb.train({"objective": objective, "nthread": 1, "max_depth": 3}, data, rounds, **options)


def make_people(seed=0):
    """Return the features age and pay, the true log-odds, and binary labels."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"age": rng.normal(50, 10, PEOPLE_ROW_COUNT), "pay": rng.lognormal(10, 0.5, PEOPLE_ROW_COUNT)})
    margin = (frame.age - 50) / 6 + 2 * (np.log(frame.pay) - 10)
    return frame, margin, (rng.random(PEOPLE_ROW_COUNT) < expit(margin)).astype(int)


def score_table(frame, y, **options):
    """Return the test rows of a study of `frame` with the target `y`."""
    return ww.Study(frame.assign(y=y), "y", **options).test_rows


def join_cautions(study):
    return " ".join(f"{caution.lead} {caution.detail}" for caution in study.dataset.cautions)
