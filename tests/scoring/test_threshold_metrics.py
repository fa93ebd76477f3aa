import pytest
from sklearn import metrics

import whywhere as ww
from tests.support.synthetic_portfolios import make_loan_portfolio


def test_decisions_with_cost_ratio_match_sklearn():
    table = make_loan_portfolio(8_000)
    study = ww.Study(table, "default", prediction="probability", cost_ratio=5, held_out=True)
    assert study.task.threshold == pytest.approx(1 / 6)
    assert "16.7%" in study.findings.answers[0].detail
    for record in study.decisions.to_frame().itertuples():
        flagged = table["probability"] >= record.threshold
        precision, recall, *_ = metrics.precision_recall_fscore_support(table["default"], flagged, average="binary")
        cost = (flagged * (1 - table["default"]) + 5 * ~flagged * table["default"]).mean()
        assert (record.precision, record.recall, record.cost) == pytest.approx((precision, recall, cost))
        assert record.lift == pytest.approx(precision / table["default"].mean())
    assert study.slices.overall == pytest.approx(study.performance.metrics["cost"])
