import numpy as np
import pytest
from sklearn import metrics

import whywhere as ww
from tests.support.monitored_tables import make_rare_events, open_prediction_run
from whywhere.monitoring.metrics import OVERALL_SEGMENT, compute_reference_metrics
from whywhere.scoring.rows import ScoredRows
from whywhere.scoring.tasks import Binary


def test_check_metrics_match_sklearn_with_run_weights(tmp_path):
    old, new = (make_rare_events(4_000, seed).assign(w=lambda frame: 1 + 3 * (frame["x2"] > 0)) for seed in (0, 1))
    run = open_prediction_run(old, tmp_path, weight="w", cost_ratio=9)
    values = run.check(new).to_frame().query("name == 'Overall'").set_index("measure")["now"]
    costs = np.where(new["y"], 9 * (new["p"] < 0.1), new["p"] >= 0.1)
    assert values["auc"] == pytest.approx(metrics.roc_auc_score(new["y"], new["p"], sample_weight=new["w"]))
    assert values["log_loss"] == pytest.approx(metrics.log_loss(new["y"], new["p"], sample_weight=new["w"]))
    assert values["cost_per_row"] == pytest.approx(np.average(costs, weights=new["w"]))
    with pytest.raises(ww.InputError, match="'w'"):
        run.check(new.drop(columns="w"))


def test_balanced_error_and_bias_match_definitions():
    table = make_rare_events(1_000, 0)
    outcomes, probabilities = table["y"].to_numpy(), table["p"].to_numpy()
    rows = ScoredRows(Binary("y", ("0", "1"), threshold=0.03), table, outcomes, probabilities)
    reference_metrics = compute_reference_metrics(rows, [OVERALL_SEGMENT], "all")
    balanced = reference_metrics["Overall", "balanced"].observed
    is_wrong = (probabilities >= 0.03) != outcomes
    variance = sum(is_wrong[outcomes == code].var() / (outcomes == code).sum() for code in (0, 1)) / 4
    assert balanced.value == pytest.approx(1 - metrics.balanced_accuracy_score(outcomes, probabilities >= 0.03))
    assert balanced.variance == pytest.approx(variance * 1_000 / 999)
    assert balanced.effective_row_count == outcomes.sum()
    bias = reference_metrics["Overall", "gap"]
    assert bias.observed.value == pytest.approx((outcomes - probabilities).mean())
    assert bias.tolerance_scale == pytest.approx(probabilities.mean())
