"""`as_model` reproduces each library's predictions, from the user's frames and from typed tables."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import xgboost as xgb
from scipy.special import expit
from sklearn.ensemble import (
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LinearRegression, LogisticRegression, TweedieRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.support.models import (
    CATEGORICAL_MODEL_FACTORIES,
    LIGHTGBM_PARAMETERS,
    ROW_COUNT,
    convert_to_typed_table,
    make_lightgbm,
    make_numeric_table,
    make_people,
    make_raw_table,
    make_xgboost,
)
from whywhere.errors import InputError
from whywhere.models.adapters.registry import as_model
from whywhere.scoring.measures import Objective


@pytest.mark.parametrize("kind", CATEGORICAL_MODEL_FACTORIES)
def test_as_model_matches_levels_in_any_spelling(kind):
    frame, y = make_raw_table()
    fitted = CATEGORICAL_MODEL_FACTORIES[kind]().fit(frame, y)
    model, expected = as_model(fitted), fitted.predict_proba(frame)
    assert as_model(model) is model
    assert (model.task_kind, model.classes) == ("binary", (0, 1))
    for variant in (frame, convert_to_typed_table(frame), convert_to_typed_table(frame).astype({"zone": float})):
        np.testing.assert_allclose(model.predict(variant), expected, atol=1e-6)
        assert model.count_unseen_levels(variant) == {}

    unseen_rows = convert_to_typed_table(frame).head(4).assign(job=["Astronaut", "Astronaut", "None", None])
    assert model.count_unseen_levels(unseen_rows) == {"job": 2}
    assert np.isfinite(model.predict(unseen_rows)).all()


def test_as_model_without_feature_names_takes_columns_by_position():
    frame, y = make_numeric_table()
    for fitted in (LogisticRegression(), make_xgboost(), make_lightgbm(), RandomForestClassifier(3)):
        model = as_model(fitted.fit(frame.to_numpy(), y))
        assert model.features is None
        assert (model.predict(frame).argmax(axis=1) == y).mean() > 0.7
        with pytest.raises(InputError, match="takes 3 columns in order"):
            model.predict(frame.assign(id=1))


def test_training_row_count_is_read_from_each_library():
    frame, y = make_numeric_table()
    scaled = make_pipeline(StandardScaler(), LogisticRegression())
    forests = (RandomForestRegressor(3), HistGradientBoostingClassifier(max_iter=2))
    for fitted in (make_xgboost(), xgb.XGBRegressor(n_estimators=2), make_lightgbm(), scaled, *forests):
        assert as_model(fitted.fit(frame, y)).training_row_count == ROW_COUNT
    assert as_model(LinearRegression().fit(frame, y)).training_row_count is None


def raise_two_line_error(frame):
    raise RuntimeError("first line\nsecond line")


@pytest.mark.parametrize(
    ("build", "transform", "message"),
    [
        (lambda x, y: LinearRegression().fit(x, y), lambda x: x.rename(columns={"b": "bee"}), "lacks: 'b'.*'bee'"),
        (lambda x, y: LinearRegression().fit(x, y), lambda x: x.assign(a=np.nan), "could not score.*NaN"),
        (lambda x, y: LinearRegression().fit(x, y), lambda x: pd.concat([x, x.a], axis=1), "more than one column"),
        (lambda x, y: LinearRegression().fit(x, np.c_[y, y]), None, "several targets"),
        (lambda x, y: RandomForestClassifier(2).fit(x, np.c_[y, y]), None, "several targets"),
        (lambda x, y: make_xgboost().fit(x, y), lambda x: x.assign(c="text"), "takes numbers in column 'c'"),
        (lambda x, y: make_xgboost(), None, "not been fitted"),
        (lambda x, y: make_lightgbm(), None, "not been fitted"),
        (lambda x, y: LinearRegression, None, "a class, not a model"),
        (lambda x, y: "model.json", None, "load_model"),
        (lambda x, y: 3, None, "cannot predict"),
        (lambda x, y: raise_two_line_error, None, r"RuntimeError: first line\)"),
        (lambda x, y: lambda rows: [1.0], None, "one score a row"),
        (lambda x, y: lambda rows: ["yes"] * len(rows), None, "must return numbers"),
    ],
)
def test_as_model_errors_are_one_line(build, transform, message):
    frame, y = make_numeric_table()
    with pytest.raises(InputError, match=message) as caught:
        as_model(build(frame, y)).predict(transform(frame) if transform else frame)
    assert "\n" not in str(caught.value)


@pytest.mark.filterwarnings("ignore")
def test_objective_is_read_from_each_library():
    frame, margin, _ = make_people()
    expected = [
        (xgb.XGBRegressor(n_estimators=1, objective="reg:quantileerror", quantile_alpha=0.9), ("quantile", 0.9)),
        (
            make_pipeline(StandardScaler(), lgb.LGBMRegressor(objective="tweedie", **LIGHTGBM_PARAMETERS)),
            ("tweedie", None, 1.5),
        ),
        (GradientBoostingRegressor(n_estimators=1, loss="absolute_error"), ("absolute",)),
        (TweedieRegressor(power=2), ("gamma",)),
    ]
    for model, fields in expected:
        assert as_model(model.fit(frame, expit(margin))).objective == Objective(*fields)
    assert as_model(sm.QuantReg(margin, frame).fit(q=0.2)).objective == Objective("quantile", 0.2)


@pytest.mark.parametrize(
    ("options", "is_supported"),
    [
        ({"objective": "poisson"}, True),
        ({"objective": "cross_entropy"}, True),
        ({"objective": "cross_entropy_lambda"}, False),
        ({"objective": "regression", "reg_sqrt": True}, False),
        ({"objective": "multiclassova", "num_class": 3}, False),
        ({"objective": "regression", "linear_tree": True}, False),
    ],
    ids=str,
)
def test_supports_tree_kernel_requires_readable_trees_and_standard_link(options, is_supported):
    frame, y = make_numeric_table()
    booster = lgb.train(LIGHTGBM_PARAMETERS | options, lgb.Dataset(frame, y), 2)
    assert as_model(booster).supports_tree_kernel == is_supported
