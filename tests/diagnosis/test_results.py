import numpy as np

import whywhere as ww
from tests.support.diagnosis_scenarios import (
    compute_base_log_odds,
    make_binary_table,
)
from tests.support.tables import make_normal_frame, sigmoid


def test_diagnose_slices_reports_global_miscalibration_once():
    frame = make_binary_table(6_000, 0, compute_base_log_odds)
    (case,) = ww.Study(frame, target="y", prediction=sigmoid(compute_base_log_odds(frame) + 2)).blind_spots.cases
    assert (case.diagnosis.cause, case.remedy.is_effective, case.slight) == ("miscalibrated", True, False)


def test_case_is_slight_when_bias_is_small_relative_to_outcomes():
    frame = make_normal_frame(2_000)
    frame["y"] = 100 * frame["x1"] + np.random.default_rng(1).normal(size=2_000)
    (case,) = ww.Study(frame, "y", prediction=100 * frame["x1"] + 0.5).blind_spots.cases
    assert case.slight
    assert not case.is_fault
