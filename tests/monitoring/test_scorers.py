import numpy as np
import pytest

import whywhere as ww
from tests.support.tables import make_customers


def test_challenger_is_paired_with_saved_model(customer_run):
    table = make_customers(4_000, seed=5)
    scorer = customer_run.scorer(ww.Settings())

    def predict(frame):
        return scorer.predict(scorer.select_inputs(frame))

    def predict_with_regression(frame):
        return np.where((frame["plan"] == "plus") & (frame["region"] == "east"), 0.4, predict(frame))

    result = customer_run.check(table, model=predict)
    assert result.passed
    assert result.measured.is_paired
    assert {test.status for test in result.revisited} == {"same"}
    regression = customer_run.check(table, model=predict_with_regression).measured.worse[-1]
    assert regression.place.definition.features == ("plan", "region")
    assert regression.current_value > regression.reference_value


def test_champion_is_not_reloaded(customer_run):
    scorer = customer_run.scorer(ww.Settings())
    check = ww.Check(customer_run, make_customers(100), model=lambda frame: np.full(len(frame), 0.3))
    assert check._scorers.champion is scorer


def test_check_names_missing_values_that_model_rejects(pipeline_run):
    run, new = pipeline_run
    with pytest.raises(ww.InputError, match="values are missing in 'x1'"):
        run.check(new.assign(x1=new["x1"].where(new.index > 5)))


def test_explain_warns_of_protected_reason(pipeline_run):
    run, new = pipeline_run
    with pytest.warns(UserWarning, match="protected 'grade'"):
        run.explain(new, reasons={"x0": "Size"})
