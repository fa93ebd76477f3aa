import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from tests.support.monitored_tables import open_prediction_run
from tests.support.tables import make_normal_frame, sigmoid
from whywhere.monitoring.metrics import Segment, get_metric_format
from whywhere.monitoring.performance_estimation import ErrorTable, EstimatorBias, estimate_metrics
from whywhere.monitoring.row_sample import BottomKSample
from whywhere.scoring.rows import ScoredRows
from whywhere.scoring.tasks import Binary, Regression
from whywhere.search.rules import Range, Rule
from whywhere.stats.block_means import BlockMean

BINARY_TASK = Binary("y", ("0", "1"))


def test_estimate_metrics_match_expected_confusion_matrix():
    probabilities = np.random.default_rng(0).random(300)
    arrays = {"predictions": probabilities, "groups": np.arange(300)}
    means = estimate_metrics(BottomKSample(pd.DataFrame(index=range(300)), 300, arrays), BINARY_TASK)
    weights = np.concatenate([probabilities, 1 - probabilities])
    auc = roc_auc_score(np.repeat([1, 0], 300), np.tile(probabilities, 2), sample_weight=weights)
    assert means["ranking"].value == pytest.approx(1 - auc)
    assert means["error"].value == pytest.approx(np.minimum(probabilities, 1 - probabilities).mean())


@pytest.mark.parametrize(("alpha_factor", "is_worse"), [(1.01, True), (0.99, False)])
def test_estimate_interval_and_threshold_match_closed_form(alpha_factor, is_worse):
    bias = EstimatorBias(BlockMean(0.2, 4e-4, 400, 400, 400), BlockMean(0.15, 1e-4, 400, 400, 400))
    current = BlockMean(0.25, 2e-4, 100, 100, 100)
    p_value = stats.t.sf((0.3 - 0.2 * 1.1) / np.sqrt(2e-4 + 1e-4 + 6e-4 * (2 - 1)), 99)
    metric = get_metric_format("error", BINARY_TASK)
    estimate = bias.test_estimate(metric, current, 100, 2.0, tolerance=0.05, alpha=alpha_factor * p_value)
    assert estimate.current_value == pytest.approx(0.3)
    assert estimate.interval == pytest.approx(stats.norm.interval(0.95, 0.3, np.sqrt(6e-4 * (2 + 400 / 100))))
    assert estimate.is_worse == is_worse


def test_error_table_recovers_multiplicative_errors():
    features = make_normal_frame(20_000, 2)
    scores = features["x0"].to_numpy()
    errors = np.where(features["x1"] > 1, 4, 1) * np.where(scores > np.median(scores), 2, 1)
    segments = [Segment(Rule((Range("x1", low=1),)), "Slice 1")]
    table = ErrorTable.fit(ScoredRows(Regression("y"), features, scores + errors, scores), segments)
    assert table.predict(features, scores, segments) == pytest.approx(errors, rel=0.01)


def test_estimate_follows_shift_into_blind_spot_and_needs_overlap(tmp_path):
    def make_table(row_count, seed):
        table = make_normal_frame(row_count, 3, seed)
        predictions = sigmoid(2 * table["x0"])
        true_probabilities = np.where(table["x1"] > 1.3, 0.85, predictions)
        outcomes = np.random.default_rng([seed, 1]).random(row_count) < true_probabilities
        return table.assign(p=predictions, y=outcomes.astype(int))

    run = open_prediction_run(make_table(8_000, 0), tmp_path)
    new = make_table(30_000, 1).query("x1 > 1.3 or index % 8 == 0")
    estimates = run.check(new.drop(columns="y")).to_json()["expected"]["estimates"]
    true_values = {"accuracy": ((new["p"] >= 0.5) == new["y"]).mean(), "auc": roc_auc_score(new["y"], new["p"])}
    for key, true_value in true_values.items():
        low, high = estimates[key]["interval"]
        assert low < true_value < high < estimates[key]["then"] - 0.03
        assert estimates[key]["fell"]
    distant = run.check(new.drop(columns="y").assign(x0=new["x0"] + 4))
    assert "hardly overlap" in distant.expected.declined_reason
    assert not distant.expected.estimates


def test_estimate_is_declined_when_labels_contradict_it(tmp_path):
    def make_table(seed, feature_std, slope):
        table = make_normal_frame(8_000, 2, seed) * [feature_std, 1]
        outcomes = np.random.default_rng([seed, 1]).random(8_000) < sigmoid(slope * table["x0"])
        return table.assign(p=sigmoid(2 * table["x0"]), y=outcomes * 1.0)

    run = open_prediction_run(make_table(0, 1, 2), tmp_path)
    harder, equally_easy = (make_table(1, 0.5, slope) for slope in (2, 4))
    harder.loc[3_000:, "y"] = equally_easy.loc[3_000:, "y"] = np.nan
    assert run.check(harder).expected.is_worse
    assert run.check(equally_easy.drop(columns="y")).expected.is_worse
    assert "do better than was estimated" in run.check(equally_easy).expected.declined_reason
