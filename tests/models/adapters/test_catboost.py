"""The CatBoost adapter."""

import pytest
from scipy.special import expit

from tests.support.models import make_people
from tests.support.optional_libraries import make_catboost, requires_catboost
from whywhere.models.adapters.registry import as_model
from whywhere.scoring.measures import Objective


@pytest.mark.filterwarnings("ignore")
@requires_catboost
def test_objective_includes_tweedie_power():
    frame, margin, _ = make_people()
    model = make_catboost("Regressor", loss_function="Tweedie:variance_power=1.3").fit(frame, expit(margin))
    assert as_model(model).objective == Objective("tweedie", None, 1.3)
