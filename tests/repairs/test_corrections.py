import numpy as np
import pytest
import statsmodels.api as sm

from tests.support.biased_tables import make_sliced_features
from whywhere.repairs.corrections import CorrectionSpec, fit_corrections
from whywhere.scoring.rows import ScoredRows
from whywhere.scoring.tasks import Binary, Regression
from whywhere.search.rules import Range, Rule

BINARY_TASK = Binary("y", ("0", "1"))


ROW_COUNT = 3_000


@pytest.mark.parametrize("task", [BINARY_TASK, Regression("y"), Regression("y", measure="poisson", power=1)], ids=str)
def test_fit_corrections_matches_weighted_glm_with_offset(task):
    features, slice_mask, rng = make_sliced_features(2, ROW_COUNT)
    margin = features["x1"].to_numpy() / 2
    weights = rng.uniform(0.2, 3, ROW_COUNT)
    family = {"logit": sm.families.Binomial, "identity": sm.families.Gaussian, "log": sm.families.Poisson}[task.link]()
    mean = family.fitted(0.3 + 0.6 * margin + slice_mask)
    y = {"logit": lambda: rng.binomial(1, mean), "identity": lambda: rng.normal(mean), "log": lambda: rng.poisson(mean)}
    y = y[task.link]()
    specs = [
        CorrectionSpec(Rule(), has_slope=True, l2_regularization=0),
        CorrectionSpec(Rule((Range("x0", low=1),)), l2_regularization=0),
    ]
    recalibration, local = fit_corrections(specs, ScoredRows(task, features, y, family.fitted(margin), weights=weights))
    design = np.column_stack([np.ones(ROW_COUNT), margin, slice_mask])
    expected = sm.GLM(y, design, family, offset=margin, var_weights=weights).fit().params
    assert [recalibration.offset, recalibration.slope, local.offset] == pytest.approx(expected, abs=0.01)
