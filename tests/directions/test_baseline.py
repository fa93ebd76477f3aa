"""The GLM as a predictor."""

import numpy as np
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from tests.support.glm_data import draw_features, draw_labels, fit_glm_on_frame

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_predictor_generalizes_with_more_columns_than_rows(rng):
    frame = draw_features(rng, 1080, [f"x{index}" for index in range(300)])
    y = draw_labels(rng, 4 * frame["x7"])
    glm = fit_glm_on_frame(frame[:80], y[:80], kind="binary")
    assert roc_auc_score(y[80:], glm.predict(frame[80:])) > 0.7
    assert log_loss(y[80:], glm.predict(frame[80:])) < np.log(2)
    noise = fit_glm_on_frame(frame[:80], rng.integers(2, size=80), kind="binary")
    assert (
        roc_auc_score(noise.baseline.cross_validated.outcomes, noise.baseline.cross_validated.predictions) < 0.7
    )  # choosing terms outside the folds gives 0.9
