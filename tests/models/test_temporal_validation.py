"""The test of performance on the latest rows."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_ind

from tests.support.tables import make_rows
from whywhere.models.temporal_validation import _is_significantly_worse


def make_scored_rows(squared_errors):
    outcomes = 2.0 * (np.arange(len(squared_errors)) % 2)
    return make_rows(pd.DataFrame({"x": outcomes}), outcomes, "regression").scored(outcomes + np.sqrt(squared_errors))


@pytest.mark.parametrize(("z_score", "is_worse"), [(2.9, False), (3.1, True), (-3.1, False)])
def test_decline_requires_welch_statistic_of_three(z_score, is_worse):
    errors = np.linspace(0.35, 0.95, 40)
    shifted_errors = errors + z_score * 0.1 / ttest_ind(errors + 0.1, errors, equal_var=False).statistic
    assert _is_significantly_worse(make_scored_rows(shifted_errors), make_scored_rows(errors)) == is_worse


@pytest.mark.parametrize(
    ("loss", "increase", "is_worse"), [(0.5, 0.04, False), (0.5, 0.06, True), (0.01, 0.009, False), (0.01, 0.011, True)]
)
def test_decline_requires_tenth_of_skill_or_doubled_loss(loss, increase, is_worse):
    latest, reference = (make_scored_rows(np.full(40, value)) for value in (loss + increase, loss))
    assert _is_significantly_worse(latest, reference) == is_worse
