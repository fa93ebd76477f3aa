"""Detection of rows that are unlike a model's training data."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

import whywhere as ww
from tests.support.models import LIGHTGBM_PARAMETERS, PEOPLE_ROW_COUNT, make_people
from tests.support.optional_libraries import make_catboost, mark_catboost
from tests.support.tables import make_normal_frame
from whywhere.models.input_mismatch import detect_input_mismatch


def describe_mismatch(frame, y, **options):
    study = ww.Study(frame.assign(y=y), "y", **options)
    cautions = detect_input_mismatch(study.scorer, study.test_rows)
    assert all(caution.level == "blocking" for caution in cautions)
    return " ".join(caution.detail for caution in cautions)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", mark_catboost(["logistic", "svc", "catboost"]))
def test_input_mismatch_detects_scaler_outside_classifier(name):
    frame, _, y = make_people()
    scaled = (frame - frame.mean()) / frame.std()
    if name == "catboost":
        model = make_catboost("Classifier", iterations=15, depth=2)
    else:
        model = LogisticRegression() if name == "logistic" else SVC()
    assert "scaler" in describe_mismatch(frame, y, model=model.fit(scaled, y))
    assert describe_mismatch(scaled, y, model=model) == ""


@pytest.mark.filterwarnings("ignore")
def test_input_mismatch_names_the_cause():
    frame, margin, y = make_people()
    scaled, trees = (frame - frame.mean()) / frame.std(), {"n_estimators": 10, "n_jobs": 1, "enable_categorical": True}
    assert "scaler" in describe_mismatch(frame, y, model=xgb.XGBClassifier(**trees).fit(scaled, y))
    assert "scaler" in describe_mismatch(
        scaled, y, model=lgb.LGBMClassifier(n_estimators=5, **LIGHTGBM_PARAMETERS).fit(frame, y)
    )
    pipeline = make_pipeline(StandardScaler(), LogisticRegression()).fit(frame, y)
    assert "pay is typically" in describe_mismatch(frame.assign(pay=100 * frame.pay), y, model=pipeline)
    assert "age is typically" in describe_mismatch(scaled, y, model=pipeline)

    sexes = frame.assign(sex=pd.Categorical(np.where(y, "female", "male")))
    model = xgb.XGBClassifier(**trees).fit(sexes, y)
    assert "sex has a level that the model never met" in describe_mismatch(
        sexes.assign(sex=np.where(y, "F", "M")), y, model=model
    )

    price = np.exp(10 + margin / 4)
    assert "its logarithm" in describe_mismatch(frame, price, model=LinearRegression().fit(frame, np.log(price)))
    assert "scaled" in describe_mismatch(frame, price, prediction=price / 1_000)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(3))
def test_input_mismatch_has_no_false_positive(seed):
    """Later days, a rare tail, many zeros, names that never repeat, and models that are merely poor."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "day": np.arange(PEOPLE_ROW_COUNT) + rng.random(PEOPLE_ROW_COUNT),
            "gain": (rng.random(PEOPLE_ROW_COUNT) < 0.1) * rng.lognormal(8, 1, PEOPLE_ROW_COUNT),
            "size": rng.lognormal(0, 2, PEOPLE_ROW_COUNT),
            "name": pd.Categorical(rng.integers(0, 2_000, PEOPLE_ROW_COUNT).astype(str)),
        }
    )
    signal = frame.day / 300 + 3 * (frame.gain > 2_000) + 3 * (frame["size"] > 20)
    early, design = frame.day < 700, frame.drop(columns="name")
    for y in (
        signal + rng.normal(size=PEOPLE_ROW_COUNT),
        rng.poisson(signal / 10) * rng.lognormal(5, 2, PEOPLE_ROW_COUNT),
    ):
        trees = xgb.XGBRegressor(n_estimators=10, max_depth=seed + 1, n_jobs=1, enable_categorical=True)
        scaled = make_pipeline(StandardScaler(), LinearRegression())
        for model, rows in ((trees, frame), (scaled, design)):
            assert describe_mismatch(rows[~early], y[~early], model=model.fit(rows[early], y[early])) == ""


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_input_mismatch_detects_missing_scaler():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"size": rng.uniform(-4, 7, 200)})
    table["y"] = 20 + table["size"] + rng.normal(size=200)
    for scale, is_consistent in ((1, True), (10, False)):
        study = ww.Study(table, "y", model=Ridge().fit(table[["size"]] / scale, table["y"]))
        assert ("scaler" in str(detect_input_mismatch(study.scorer, study.test_rows))) != is_consistent


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_input_mismatch_hides_levels_without_rows():
    rng = np.random.default_rng(0)
    table = make_normal_frame(200, 1).assign(doctor=rng.choice([f"Dr Secret{letter}" for letter in "abcdefgh"], 200))
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["doctor"]))
    model = make_pipeline(encoder, Ridge()).fit(table[["doctor"]], table["x0"])
    for rows in (True, False):
        study = ww.Study(table.assign(doctor=table["doctor"] + "x"), "x0", model=model, rows=rows)
        assert ("Secret" in detect_input_mismatch(study.scorer, study.test_rows)[0].detail) == rows
