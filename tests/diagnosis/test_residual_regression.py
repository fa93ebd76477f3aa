import numpy as np
import pytest
import statsmodels.api as sm

from tests.support.biased_tables import make_sliced_features
from whywhere.diagnosis.residual_regression import compute_learnable_fraction, has_concept_shift
from whywhere.scoring.rows import ScoredRows
from whywhere.scoring.tasks import Regression


def make_linear_rows(seed, coefficient):
    features, _, rng = make_sliced_features(seed, 1_500)
    outcomes = coefficient * features["x1"].to_numpy() + rng.normal(size=1_500)
    return ScoredRows(Regression("y"), features, outcomes, np.zeros(1_500))


@pytest.mark.parametrize("coefficient", [0, 1, 2])
def test_learnable_fraction_matches_ols_r_squared(coefficient):
    rows = make_linear_rows(0, coefficient)
    expected = sm.OLS(rows.outcomes, rows.features).fit().rsquared
    assert compute_learnable_fraction(rows) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(("test_coefficient", "expected"), [(2, False), (1.5, False), (1, True)])
def test_has_concept_shift_requires_half_as_much_error_again(test_coefficient, expected):
    """The ratio of the mean squared errors is 1 + (2 - `test_coefficient`) ** 2."""
    assert has_concept_shift(make_linear_rows(0, 2), make_linear_rows(1, test_coefficient)) == expected
