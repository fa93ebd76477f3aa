import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.special import expit, logit

from whywhere.scoring.paired_test import Difference, PairedLossTest, is_ranking_worse
from whywhere.scoring.rows import Rows
from whywhere.scoring.tasks import Binary, Regression

BINARY = Binary("y", ("a", "b"))


def make_pair(task, outcomes, champion, challenger, **columns):
    rows = Rows(task, pd.DataFrame(index=range(len(outcomes))), outcomes, **columns)
    return rows.scored(champion), rows.scored(challenger)


def test_paired_loss_test_matches_scipy_paired_t_test():
    """The predictions are equally far apart in every row, so the variance floor is below the observed variance."""
    outcomes = np.random.default_rng(0).normal(size=60) * np.repeat([3, 1], [15, 45])
    pair = make_pair(Regression("y"), outcomes, np.zeros(60), np.ones(60))
    result = PairedLossTest(*pair).test(np.arange(15))
    expected = stats.ttest_rel((outcomes[:15] - 1) ** 2, outcomes[:15] ** 2)
    assert result.rows == 15
    assert result.champion == pytest.approx((outcomes[:15] ** 2).mean())
    assert result.p_value == pytest.approx(expected.pvalue)
    assert result.interval == pytest.approx(tuple(expected.confidence_interval()))


def test_paired_loss_test_matches_statsmodels_with_groups():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(10), 8)
    outcomes = rng.normal(size=10)[groups] + 0.1 * rng.normal(size=80)
    pair = make_pair(Regression("y"), outcomes, np.zeros(80), np.ones(80), groups=groups)
    model = sm.OLS(1 - 2 * outcomes, np.ones(80))
    expected = model.fit(cov_type="cluster", cov_kwds={"groups": groups}, use_t=True)
    assert PairedLossTest(*pair).test().p_value == pytest.approx(expected.pvalues[0])


def test_paired_loss_test_floors_variance_when_rare_outcome_is_absent():
    pair = make_pair(BINARY, np.zeros(30, dtype=int), np.full(30, 0.05), np.full(30, 0.01))
    error = np.sqrt((0.05 - 0.01) * (logit(0.05) - logit(0.01)) / 30)
    result = PairedLossTest(*pair).test()
    assert result.change == pytest.approx(np.log(0.95 / 0.99))
    assert result.p_value == pytest.approx(2 * stats.t.sf(-result.change / error, 29))


def test_paired_loss_test_of_decisions_uses_mcnemar_variance():
    challenger = np.repeat([0.1, 0.9], [12, 28])
    pair = make_pair(BINARY, np.ones(40, dtype=int), np.full(40, 0.9), challenger)
    result = PairedLossTest(*pair, decisions=True).test()
    assert (result.champion, result.challenger) == (0, 0.3)
    assert result.p_value == pytest.approx(2 * stats.t.sf(12 / np.sqrt(12), 39))


def test_paired_loss_test_of_identical_predictions_has_p_value_one():
    pair = make_pair(Regression("y"), np.arange(9.0), np.ones(9), np.ones(9))
    assert PairedLossTest(*pair).test().p_value == 1


@pytest.mark.parametrize(
    ("challenger", "p_value", "expected"), [(0.5, 0.05, "better"), (2, 0.05, "worse"), (2, 0.06, "level")]
)
def test_difference_verdict_follows_sign_and_significance(challenger, p_value, expected):
    assert Difference(10, 1, challenger, (0, 0), p_value).verdict(0.05) == expected


@pytest.mark.parametrize("task", [BINARY, Regression("y")], ids=["binary", "regression"])
def test_ranking_test_detects_noise_and_ignores_calibration(task):
    rng = np.random.default_rng(0)
    margins = 2 * rng.normal(size=1_000)
    scores = expit(margins)
    outcomes = (rng.random(1_000) < scores).astype(int)
    accurate, noisy = make_pair(task, outcomes, scores, expit(margins + 2 * rng.normal(size=1_000)))
    assert is_ranking_worse(accurate, noisy, 0.05)
    assert not is_ranking_worse(noisy, accurate, 0.05)
    assert not is_ranking_worse(accurate, accurate.scored(scores / 5), 0.05)
