import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import whywhere as ww
from tests.support.sql import evaluate_sql
from whywhere.repairs.sql import infer_sql_type
from whywhere.scoring.tasks import Binary
from whywhere.search.rules import InLevels, Missing, Outside, Range, Rule

BINARY_TASK = Binary("y", ("0", "1"))


def test_sql_matches_predict_for_each_condition_type():
    hostile_name = 'a"b; --'
    level = "it's\\ \0 '); DROP"
    frame = pd.DataFrame(
        {
            hostile_name: [level, "x", None, "y"],
            "single": np.float32([0.1, 0.2, np.nan, -np.inf]),
            "double": [0.3, 0.1 + 0.2, np.nan, 1e-30],
            "flag": [True, False, True, False],
            "code": pd.Categorical([1.0, 2.5, np.nan, 3.0]),
            "day": pd.to_datetime(["2024-01-01", "2024-03-01", None, "2025-01-01"]),
            "p": [0.0, 0.3, 1.0, 0.9],
        }
    )
    conditions = [
        InLevels(hostile_name, (level,)),
        InLevels(hostile_name, ("x",), negated=True),
        InLevels(hostile_name, ("y",), or_missing=True),
        Range("single", high=0.1),
        Range("double", low=0.3, or_missing=True),
        Outside("double", 1e-30, 0.3),
        InLevels("flag", ("True",)),
        InLevels("code", ("1", "2.5")),
        Range("day", pd.Timestamp("2024-01-01"), pd.Timestamp("2024-03-01")),
        Missing("single"),
        Missing(hostile_name, negated=True),
    ]
    types = {name: infer_sql_type(column) for name, column in frame.items()}
    for condition in conditions:
        rules = (ww.Correction(Rule((condition,)), offset=1.0, slope=-0.5),)
        repair = ww.Repair(BINARY_TASK, 4, lambda: None, rules, column_types=types)
        mask = condition.evaluate(frame[condition.feature])
        expected = np.where(mask, expit(1 + logit(frame["p"].clip(1e-6, 1 - 1e-6)) / 2), frame["p"])
        assert 0 < mask.sum() < 4
        assert repair.predict(frame, frame["p"]) == pytest.approx(expected)
        assert evaluate_sql(repair.sql("p"), frame) == pytest.approx(expected), condition
    assert np.isnan(evaluate_sql(repair.sql("p"), frame.assign(p=np.nan))).all()
