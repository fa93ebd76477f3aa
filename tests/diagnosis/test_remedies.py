import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

import whywhere as ww
from tests.support.diagnosis_scenarios import compute_base_log_odds, find_planted_case, make_binary_table
from tests.support.tables import sigmoid
from whywhere.diagnosis.causes import DiagnosisInputs
from whywhere.diagnosis.remedies import RemedyEvaluator, compare_losses
from whywhere.diagnosis.results import describe_action
from whywhere.scoring.rows import ScoredRows
from whywhere.scoring.tasks import Regression


def test_remedy_is_evaluated_on_holdout_rows_only():
    """The bias exists only in the rows that the remedy is fitted on, so a holdout trial must find no gain."""
    frame = make_binary_table(6_000, 0, compute_base_log_odds)
    correct_study = ww.Study(frame, target="y", prediction=sigmoid(compute_base_log_odds(frame)))
    holdout_mask = RemedyEvaluator(
        list, None, DiagnosisInputs(correct_study.search_rows), correct_study.settings
    ).holdout_mask
    study = ww.Study(
        frame, target="y", prediction=sigmoid(compute_base_log_odds(frame) + 6 * ((frame["x0"] > 1) & ~holdout_mask))
    )
    case = find_planted_case(study, frame)
    assert case.remedy.row_count
    assert not case.remedy.is_effective
    assert case.remedy.gain < 0
    assert "did not clearly help" in study.slices._repr_html_()
    assert "before any score is changed" in describe_action(case)


@pytest.mark.parametrize(("t_statistic", "expected"), [(1.8, True), (1.5, False), (-1.8, False)])
def test_compare_losses_is_a_one_sided_paired_t_test(t_statistic, expected):
    noise = np.tile([-1.0, 1.0], 200)
    loss_before = np.full(400, 2.0)
    loss_after = loss_before + noise - t_statistic / np.sqrt(399)
    before = ScoredRows(Regression("y"), pd.DataFrame(), np.zeros(400), np.sqrt(loss_before))
    remedy = compare_losses("correction", before, before.scored(np.sqrt(loss_after)))
    assert (ttest_rel(loss_after, loss_before, alternative="less").pvalue < 0.05) == expected
    assert remedy.is_effective == expected
    assert remedy.gain == pytest.approx(1 - loss_after.mean() / 2)
