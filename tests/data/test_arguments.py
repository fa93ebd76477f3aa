"""In-memory arguments of `Study`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, r2_score

import whywhere as ww
from tests.support.tables import make_customers, make_normal_frame

GRADES = np.array(["low", "mid", "high"])


def compute_metrics(*data, **options):
    return ww.Study(*data, **options).performance.metrics


def make_graded_table(rows=400, seed=0):
    table = make_normal_frame(rows, seed=seed)
    return table.assign(y=GRADES[np.digitize(table["x0"] + 0.3 * table["x1"], [-0.5, 0.5])])


def test_function_model_receives_original_column_names():
    table = make_normal_frame(300).set_axis(range(4), axis=1)
    table[4] = table[0].round()
    assert compute_metrics(table, 4, model=lambda rows: rows[0])["r2"] == pytest.approx(r2_score(table[4], table[0]))


def test_prediction_accepts_table_reordered_series_and_flags():
    table = make_graded_table()
    model = LogisticRegression().fit(table[["x0"]], table["y"])
    probabilities, accuracy = model.predict_proba(table[["x0"]]), model.score(table[["x0"]], table["y"])
    labelled_probabilities = pd.DataFrame(probabilities, columns=[f"{label}_prob" for label in model.classes_]).iloc[
        :, ::-1
    ]
    for prediction in (probabilities, labelled_probabilities, pd.Series(model.predict(table[["x0"]])).sort_values()):
        assert compute_metrics(table, "y", prediction=prediction)["accuracy"] == pytest.approx(accuracy)
    table = make_customers(300)
    for flags in (table["spend"] < 45, (table["spend"] < 45) * 1):
        actual = compute_metrics(table, "left", prediction=flags)
        assert actual["accuracy"] == pytest.approx(accuracy_score(table["left"] == "yes", flags))
        assert "auc" not in actual
