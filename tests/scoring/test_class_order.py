import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.special import expit

from whywhere.scoring.class_order import calibrate_raw_scores, find_separating_threshold, is_significantly_lower
from whywhere.scoring.rows import Rows
from whywhere.scoring.tasks import Binary, load_task


@pytest.mark.parametrize(("z_score", "expected"), [(2.99, False), (3.01, True), (-5, False)])
def test_is_significantly_lower_requires_three_standard_errors(z_score, expected):
    errors, noise = np.random.default_rng(0).normal(size=(2, 50))
    assert is_significantly_lower(errors, errors + noise - noise.mean() + z_score * stats.sem(noise)) == expected


@pytest.mark.parametrize("sign", [1, -1])
def test_calibrate_raw_scores_with_one_segment_matches_platt_scaling(sign):
    rng = np.random.default_rng(0)
    scores = rng.normal(600, 50, 120)
    outcomes = rng.binomial(1, expit(sign * (scores - 600) / 40))
    positive_count = outcomes.sum()
    targets = np.where(outcomes, (positive_count + 1) / (positive_count + 2), 1 / (120 - positive_count + 2))
    expected = sm.GLM(targets, sm.add_constant(scores), sm.families.Binomial()).fit().predict()
    rows, _ = calibrate_raw_scores(Rows(Binary("y", ("a", "b")), pd.DataFrame(index=range(120)), outcomes), scores)
    np.testing.assert_allclose(rows.predictions, expected, atol=1e-4)
    assert load_task(rows.task.to_json()) == rows.task


@pytest.mark.parametrize(("scores", "expected"), [([0.4, 0.7], 0.5), ([0.213, 0.231], 0.22), ([0.7, 0.4], None)])
def test_separating_threshold_has_fewest_digits(scores, expected):
    assert find_separating_threshold(np.array(scores), np.array([False, True])) == expected
