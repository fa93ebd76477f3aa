import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from whywhere.scoring.recalibration import MarginBlock, fit_margin_corrections
from whywhere.scoring.rows import ScoredRows
from whywhere.scoring.tasks import Binary, Regression

ROW_COUNT = 2_000
FEATURES = pd.DataFrame(index=range(ROW_COUNT))


@pytest.mark.parametrize(
    ("task", "family"),
    [
        (Binary("y", ("a", "b")), sm.families.Binomial()),
        (Regression("y", measure="poisson", power=1), sm.families.Poisson()),
        (Regression("y"), sm.families.Gaussian()),
    ],
    ids=["binary", "poisson", "squared"],
)
def test_unpenalized_corrections_match_statsmodels_glm(task, family):
    rng = np.random.default_rng(0)
    margins, weights = rng.normal(size=ROW_COUNT), rng.lognormal(0, 0.5, ROW_COUNT)
    mask = np.arange(ROW_COUNT) < 500
    means = task.from_margins((0.6 * margins + 0.2 + 0.8 * mask)[:, None])
    outcomes = rng.binomial(1, means) if task.classes else rng.poisson(np.abs(means)).astype(float)
    rows = ScoredRows(task, FEATURES, outcomes, task.from_margins(margins[:, None]), weights=weights)
    blocks = [
        MarginBlock((np.arange(ROW_COUNT), slice(None)), has_slope=True, l2_regularization=0),
        MarginBlock((np.flatnonzero(mask), slice(None)), has_slope=False, l2_regularization=0),
    ]
    offsets, slopes, negative_gradient = fit_margin_corrections(rows, blocks)
    design = np.column_stack([np.ones(ROW_COUNT), mask, margins])
    expected = sm.GLM(outcomes, design, family, offset=margins, var_weights=weights).fit().params
    np.testing.assert_allclose([*offsets, *slopes], [*expected, 0], atol=0.005)
    assert np.average(negative_gradient[:, 0], weights=weights) == pytest.approx(0, abs=0.005)


def test_l2_regularization_shrinks_correction():
    rows = ScoredRows(Regression("y"), FEATURES, np.full(ROW_COUNT, 8.0), np.zeros(ROW_COUNT))
    block = MarginBlock((np.arange(ROW_COUNT), slice(None)), has_slope=False, l2_regularization=3)
    assert fit_margin_corrections(rows, [block])[0] == pytest.approx([2], abs=0.01)
