"""The format of a supplied model's inputs."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import whywhere as ww
from tests.support.tables import make_customers


def test_boolean_column_in_file_reaches_model_as_boolean(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.choice(list("xyz"), 400), "k": rng.choice([10, 20, 30], 400)}, dtype="category")
    table = table.assign(flag=rng.random(400) < 0.5, noise=rng.normal(size=400))
    y = (table["k"] == 20) | table["flag"] & (table["a"] == "x")
    table.assign(y=y).to_csv(tmp_path / "a.csv", index=False)
    columns = make_column_transformer((OneHotEncoder(), ["a", "k"]), remainder=StandardScaler())
    for model in (lightgbm.LGBMClassifier(n_estimators=3, verbose=-1), make_pipeline(columns, LogisticRegression())):
        expected = model.fit(table, y).predict_proba(table)[:, 1]
        assert ww.Study(tmp_path / "a.csv", "y", model=model).test_rows.predictions == pytest.approx(expected)


def test_missing_option_applies_to_in_memory_model():
    table = make_customers(300)[["age", "spend"]]
    study = ww.Study(table.fillna(-999), "spend", model=lambda rows: rows["age"].isna() * 1.0, missing=-999)
    assert study.test_rows.predictions.sum() == table["age"].isna().sum() > 0
