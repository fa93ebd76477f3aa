"""Sampling and term selection."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss

from tests.support.glm_data import compute_effects, draw_features, draw_labels, fit_glm_on_frame
from tests.support.tables import make_rows
from whywhere.directions.design import build_design
from whywhere.directions.sign_agreement import check_directions
from whywhere.errors import InputError

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_build_design_drops_collinear_terms_and_notes_inflated_ones(rng):
    frame = draw_features(rng, 1000, "xzn")
    codes = rng.integers(4, size=1000)
    frame = frame.assign(
        total=frame["x"] + frame["z"],
        twin=frame["n"] + rng.normal(size=1000) / 1000,
        years=codes * 2.0,
        degree=pd.Categorical(codes.astype(str)),
        huge=rng.normal(size=1000) * 1e18,
    )
    glm = fit_glm_on_frame(frame, draw_labels(rng, frame["x"] + frame["n"] + frame["huge"] / 1e18), kind="binary")
    table = check_directions(glm, frame, {None: compute_effects(lambda rows: expit(rows["n"]), frame)}).by_feature
    table = table.set_index("feature")
    assert list(table.index[table["note"] == "dependent on other columns"]) == ["total", "years"]
    assert list(table.loc["n", ["verdict", "note"]]) == ["inconclusive", "nearly dependent on other columns"]
    assert table.loc[["x", "huge"], "coefficient"].tolist() == pytest.approx([1, 1], abs=0.25)


def test_build_design_reports_largest_classes_and_predicts_all(rng):
    y = np.append(rng.integers(100, size=2500), np.repeat([3, 4, 5, 6, 7], 60))
    frame = draw_features(rng, len(y), "ab") / 3 + np.column_stack([np.cos(y), np.sin(y)]) * 3
    glm = fit_glm_on_frame(frame, y, kind="multiclass", classes=[f"c{code}" for code in range(100)], positive="c99")
    assert glm.labels == ("c3", "c4", "c5", "c6", "c7", "c99")
    probabilities = glm.predict(frame)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert log_loss(y, probabilities) < np.log(100) - 1
    with pytest.raises(InputError, match="c3"):
        check_directions(glm, frame, {None: frame})


def test_build_design_sample_keeps_rare_class(rng):
    frame = draw_features(rng, 200_000, "a")
    y = (np.arange(200_000) < 3).astype(int)
    glm = fit_glm_on_frame(frame, y, kind="binary")
    assert glm.rows < 60_000
    assert glm.baseline.cross_validated.outcomes.sum() == 3
    assert "200,000" in glm.notes[-1]


@pytest.mark.parametrize(("inflation", "expected"), [(9.5, ""), (10.5, "nearly dependent on other columns")])
def test_build_design_notes_variance_inflation_above_ten(rng, inflation, expected):
    first, second = np.tile([-1.0, 1.0], 50), np.repeat([-1.0, 1.0], 50)  # orthogonal
    frame = pd.DataFrame({"a": first, "b": first * np.sqrt(inflation - 1) + second})
    assert build_design(make_rows(frame, rng.normal(size=100), "regression")).notes.tolist() == [expected] * 2
