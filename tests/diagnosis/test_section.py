import numpy as np
import pytest

import whywhere as ww
from tests.support.tables import make_normal_frame, save_run, sigmoid


def test_findings_attribute_false_positives_to_miscalibration_and_report_flag_rates(tmp_path):
    frame = make_normal_frame(6_000)
    log_odds = frame["x1"] - 3.5
    frame["y"] = (np.random.default_rng(1).random(6_000) < sigmoid(log_odds)) * 1
    frame["p"] = sigmoid(log_odds + 3.2)
    study = ww.Study(frame, target="y", prediction="p", held_out=True)
    assert study.slices.cases[0].diagnosis.cause == "miscalibrated"
    assert "hard to predict" not in str(study.findings)
    assert study.repair.trial.flag_rates == pytest.approx([(frame["p"] > 0.5).mean(), 0], abs=0.02)
    assert "choose the threshold again" in study.findings.actions[0]
    with pytest.warns(UserWarning, match="changes many decisions"):
        ww.open_run(save_run(study, tmp_path)).explain(frame, repaired=True)
