import numpy as np
import pytest
from sklearn import metrics

from whywhere.scoring.tasks import Binary, Multiclass, Regression
from whywhere.stats.means import compute_auc_by_row


@pytest.mark.parametrize("seed", range(3))
def test_compute_metrics_matches_sklearn_with_weights(seed):
    rng = np.random.default_rng(seed)
    scores, weights = rng.uniform(0.06, 0.94, 300).round(1), rng.lognormal(0, 2, 300)
    y, flagged = (rng.random(300) < scores) * 1, scores >= 0.3
    by_score = {"log_loss": metrics.log_loss, "auc": metrics.roc_auc_score}
    by_score["average_precision"] = metrics.average_precision_score
    by_flag = {"accuracy": metrics.accuracy_score, "balanced_accuracy": metrics.balanced_accuracy_score}
    by_flag |= {"precision": metrics.precision_score, "recall": metrics.recall_score}
    expected = {name: measure(y, scores, sample_weight=weights) for name, measure in by_score.items()}
    expected |= {name: measure(y, flagged, sample_weight=weights) for name, measure in by_flag.items()}
    _, false_positives, false_negatives, _ = metrics.confusion_matrix(
        y, flagged, sample_weight=weights, normalize="all"
    ).ravel()
    actual = Binary("y", ("a", "b"), threshold=0.3, cost_ratio=4).compute_metrics(y, scores, weights)
    assert actual == pytest.approx(expected | {"cost": false_positives + 4 * false_negatives})
    assert np.average(compute_auc_by_row(y == 1, scores, weights), weights=weights) == pytest.approx(expected["auc"])

    table, classes = rng.dirichlet(np.ones(3), 300), rng.integers(3, size=300)
    actual = Multiclass("y", tuple("abc")).compute_metrics(classes, table, weights)
    assert actual["auc"] == pytest.approx(
        metrics.roc_auc_score(classes, table, multi_class="ovr", sample_weight=weights)
    )
    assert actual["log_loss"] == pytest.approx(metrics.log_loss(classes, table, sample_weight=weights))

    for power, amounts in ((1, y * 3.0), (1.4, y * weights), (2, weights)):
        deviance = Regression("y", measure="tweedie", power=power).compute_metrics(amounts, scores, weights)["deviance"]
        assert deviance == pytest.approx(
            metrics.mean_tweedie_deviance(amounts, scores, sample_weight=weights, power=power)
        )
    pinball = Regression("y", measure="quantile", quantile=0.9).proper_loss(weights, scores)
    assert pinball.mean() == pytest.approx(metrics.mean_pinball_loss(weights, scores, alpha=0.9))


@pytest.mark.parametrize("seed", range(5))
def test_binary_metrics_match_sklearn_with_ties(seed):
    rng = np.random.default_rng(seed)
    scores = rng.uniform(0.06, 0.94, 300).round(1 + seed % 2)
    outcomes = (rng.random(300) < scores).astype(int)
    flagged = scores >= 0.3
    assert Binary("y", ("a", "b"), threshold=0.3).compute_metrics(outcomes, scores) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(outcomes, flagged),
            "balanced_accuracy": metrics.balanced_accuracy_score(outcomes, flagged),
            "log_loss": metrics.log_loss(outcomes, scores),
            "auc": metrics.roc_auc_score(outcomes, scores),
            "average_precision": metrics.average_precision_score(outcomes, scores),
            "precision": metrics.precision_score(outcomes, flagged),
            "recall": metrics.recall_score(outcomes, flagged),
        }
    )


def test_multiclass_and_regression_metrics_match_sklearn():
    rng = np.random.default_rng(0)
    table, outcomes = rng.dirichlet(np.ones(4), 200), rng.integers(4, size=200)
    actual = Multiclass("y", tuple("abcd")).compute_metrics(outcomes, table)
    assert actual["auc"] == pytest.approx(metrics.roc_auc_score(outcomes, table, multi_class="ovr"))
    assert actual["log_loss"] == pytest.approx(metrics.log_loss(outcomes, table))
    values = rng.normal(size=200)
    predictions = values + rng.normal(size=200)
    actual = Regression("y").compute_metrics(values, predictions)
    assert actual["r2"] == pytest.approx(metrics.r2_score(values, predictions))
    assert actual["mae"] == pytest.approx(metrics.mean_absolute_error(values, predictions))
