import numpy as np
import pytest

import whywhere as ww
from tests.support.tables import make_normal_frame


def test_fit_is_invariant_to_large_target_offset():
    table = make_normal_frame(600)
    y = table["x0"] + 0.3 * np.random.default_rng(1).normal(size=600)
    small, large = (ww.Study(table.assign(y=y + offset), "y") for offset in (0, 1.7e9))
    assert large.performance.metrics["r2"] == pytest.approx(small.performance.metrics["r2"], abs=0.02)
    assert large.drivers.importance["x0"] == pytest.approx(small.drivers.importance["x0"], rel=0.05)


def test_xgboost_options_are_applied_or_rejected():
    assert ww.Study(xgboost={"eval_metric": "map"}).performance.metrics["auc"] > 0.78
    with pytest.raises(ww.InputError, match="logitraw"):
        ww.Study(xgboost={"objective": "binary:logitraw"}).validate()
