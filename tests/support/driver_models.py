"""Synthetic tables and small models for the tests of drivers."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import xgboost as xgb
from sklearn import ensemble
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

from tests.support.optional_libraries import make_catboost

NUMERIC_COLUMNS, TEXT_COLUMNS = ["a", "b", "count"], ["few", "many"]
GENERAL_METHOD = "one prediction per neutral value"


def make_mixed_table(row_count=240):
    """Return NUMERIC_COLUMNS and TEXT_COLUMNS with some missing values, and a continuous signal."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(size=row_count), "few": rng.choice(list("wxyz"), row_count)})
    frame = frame.assign(b=rng.lognormal(size=row_count), count=rng.integers(0, 4, row_count))
    frame["many"] = [f"m{code}" for code in rng.integers(0, 40, row_count)]
    signal = frame.a * frame["count"] + np.log(frame.b) + 2 * (frame.few > "x") + rng.normal(size=row_count)
    return frame.mask(rng.random(frame.shape) < [0.1, 0.1, 0, 0, 0]), signal.to_numpy()


def make_tree_table(seed, *, row_count=600, has_categories=True, has_missing=True):
    """Return features and a continuous signal. Values are coarse, so that many equal XGBoost's thresholds."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"a": rng.normal(size=row_count).round(1), "b": rng.normal(size=row_count)})
    frame["count"] = rng.integers(-2, 4, row_count)
    frame["sparse"] = np.where(rng.random(row_count) < (0.6 if has_missing else 0), np.nan, rng.normal(size=row_count))
    frame["constant"] = 1.0
    signal = frame.a * frame["count"] + np.sin(3 * frame.b) + frame["sparse"].fillna(1.5)
    if has_categories:
        few_codes, many_codes = rng.integers(0, 5, row_count), rng.integers(0, 40, row_count)
        frame.insert(1, "few", pd.Categorical.from_codes(few_codes - 1, list("wxyz")))
        frame["many"] = pd.Categorical([f"m{code}" for code in many_codes])
        signal += 2 * (few_codes % 2) + many_codes % 3
    if has_missing:
        frame.loc[rng.random(row_count) < 0.15, "a"] = np.nan
    return frame, signal.to_numpy() + rng.normal(size=row_count) / 3


def make_target(signal, task):
    """Return `signal` for regression, or its quantile classes for "binary" and "multiclass"."""
    if task == "regression":
        return signal
    return np.digitize(signal, np.quantile(signal, [0.5] if task == "binary" else [0.3, 0.7]))


def make_tree_model(library, task, **options):
    """Return an unfitted ensemble. `library` is the prefix of its class name."""
    class_name = library + ("Regressor" if task == "regression" else "Classifier")
    if library == "XGB":
        return getattr(xgb, class_name)(n_estimators=8, enable_categorical=True, n_jobs=1, **options)
    if library == "LGBM":
        leaf_options = {"min_child_samples": 5, "min_data_per_group": 5, "cat_smooth": 1}
        return getattr(lgb, class_name)(n_estimators=8, verbose=-1, n_jobs=1, **leaf_options, **options)
    size_options = {"max_iter": 6} if library == "HistGradientBoosting" else {"n_estimators": 6}
    return getattr(ensemble, class_name)(random_state=0, **size_options, **options)


def make_preprocessor(*, sparse=False, encoder=None):
    """Return a transformer for the columns of `make_mixed_table`."""
    numeric_steps = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    encoder = encoder or OneHotEncoder(min_frequency=5, handle_unknown="infrequent_if_exist")
    text_steps = make_pipeline(SimpleImputer(strategy="constant"), encoder)
    return make_column_transformer(
        (text_steps, TEXT_COLUMNS), (numeric_steps, NUMERIC_COLUMNS), sparse_threshold=float(sparse)
    )


def make_shallow_trees(model_class=xgb.XGBClassifier):
    options = {"verbose": -1} if "LGBM" in model_class.__name__ else {}
    return model_class(n_estimators=8, max_depth=4, n_jobs=1, **options)


def make_shallow_catboost(**options):
    return make_catboost("Classifier", iterations=8, depth=4, **options)


# By name: a factory, the class count (0 for a regressor), the scale of the averaging, and the expected method
PIPELINE_CASES = {
    "logistic": (
        lambda: make_pipeline(make_preprocessor(sparse=True), LogisticRegression()),
        2,
        "log-odds",
        "closed form",
    ),
    "selected": (
        lambda: make_pipeline(make_preprocessor(), SelectKBest(k=9), LogisticRegression()),
        3,
        "log-odds",
        "closed form",
    ),
    "poisson": (lambda: make_pipeline(make_preprocessor(), PoissonRegressor(alpha=0.1)), 0, "log", "closed form"),
    "sparse xgboost": (
        lambda: make_pipeline(make_preprocessor(sparse=True), make_shallow_trees()),
        2,
        "log-odds",
        "tree kernel",
    ),
    "lightgbm": (
        lambda: make_pipeline(make_preprocessor(sparse=True), make_shallow_trees(lgb.LGBMClassifier)),
        3,
        "log-odds",
        "tree kernel",
    ),
    "forest": (
        lambda: make_pipeline(
            make_preprocessor(encoder=OrdinalEncoder()), make_shallow_trees(ensemble.RandomForestClassifier)
        ),
        2,
        "",
        "tree kernel",
    ),
    "catboost": (lambda: make_pipeline(make_preprocessor(), make_shallow_catboost()), 3, "log-odds", "tree kernel"),
    "mixed columns": (
        lambda: make_pipeline(make_preprocessor(), PCA(4), LogisticRegression()),
        2,
        "log-odds",
        GENERAL_METHOD,
    ),
    "neighbours": (
        lambda: make_pipeline(make_preprocessor(encoder=OrdinalEncoder()), KNeighborsClassifier()),
        2,
        "",
        GENERAL_METHOD,
    ),
    "log target": (
        lambda: TransformedTargetRegressor(
            make_pipeline(make_preprocessor(), make_shallow_trees(xgb.XGBRegressor)), func=np.log, inverse_func=np.exp
        ),
        0,
        "log",
        "tree kernel",
    ),
}
