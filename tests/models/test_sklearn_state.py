"""What is read from fitted estimators. A failure here means that scikit-learn has moved a private attribute."""

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import FunctionTransformer

from tests.support.tables import make_normal_frame
from whywhere.models.sklearn_state import count_training_rows, get_branches, get_native_categories, get_training_moments

FRAME = make_normal_frame(70)


@pytest.mark.parametrize(
    "columns",
    [
        ["x2", "x0"],
        pd.Index(["x3"]),
        [3, -3],
        np.array([True, False, False, True]),
        slice(1, 3),
        slice("x1", "x2"),
        slice(None, "x1"),
        make_column_selector("x[13]"),
        [],
    ],
)
def test_get_branches_finds_the_columns_that_each_branch_receives(columns):
    indexes = pd.DataFrame([range(4)], columns=FRAME.columns)
    step = ColumnTransformer([("first", FunctionTransformer(), columns)], remainder="passthrough").fit(indexes)
    branches = get_branches(step)
    assert [index for _, inputs, _ in branches for index in inputs] == step.transform(indexes)[0].tolist()
    assert [len(inputs) for _, inputs, _ in branches] == [output_count for *_, output_count in branches]


@pytest.mark.parametrize("name", ["RandomForest", "GradientBoosting", "HistGradientBoosting", "Bagging"])
def test_count_training_rows_of_ensembles(name):
    model = getattr(ensemble, f"{name}Regressor")(**{"max_iter" if "Hist" in name else "n_estimators": 2})
    assert count_training_rows(model.fit(FRAME, FRAME["x0"])) == 70


def test_training_moments_of_neighbours():
    moments = get_training_moments(KNeighborsRegressor().fit(FRAME, FRAME["x0"]))
    assert moments[2] == pytest.approx((FRAME["x2"].mean(), FRAME["x2"].std(ddof=0)))


def test_get_native_categories_of_histogram_boosting():
    frame = FRAME.assign(x1=pd.Categorical(np.where(FRAME["x1"] > 0, "high", "low")))
    categories = get_native_categories(ensemble.HistGradientBoostingRegressor(max_iter=2).fit(frame, FRAME["x0"]))
    assert {index: list(levels) for index, levels in categories.items()} == {1: ["high", "low"]}
