import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.inter_rater import cohens_kappa

import whywhere as ww
from tests.support.tables import make_normal_frame, sigmoid
from whywhere.scoring.rows import ScoredRows
from whywhere.scoring.tasks import Binary
from whywhere.slices.skill_filter import has_skill

parametrize_seeds = pytest.mark.parametrize("seed", [0, 1, 2])


@parametrize_seeds
def test_study_drops_slices_of_classifier_without_skill(seed):
    frame = make_normal_frame(2_000, seed=seed).assign(y=np.random.default_rng([seed, 1]).random(2_000) < 0.04)
    study = ww.Study(frame, target="y", prediction=sigmoid(3 * frame["x0"] - 3))
    assert ww.find_slices(study.search_rows.features, study.search_rows.loss)
    assert not study.slices


@pytest.mark.parametrize("agreement_count", [200, 250, 272, 276, 300])
def test_has_skill_matches_z_score_of_cohens_kappa(agreement_count):
    counts = np.array([agreement_count, 500 - agreement_count, 500 - agreement_count, agreement_count])
    outcomes = np.repeat([0, 0, 1, 1], counts)
    rows = ScoredRows(Binary("y", ("0", "1")), pd.DataFrame(), outcomes, np.repeat([0.1, 0.9, 0.1, 0.9], counts))
    assert has_skill(rows) == (cohens_kappa(counts.reshape(2, 2)).z_value > 3)
