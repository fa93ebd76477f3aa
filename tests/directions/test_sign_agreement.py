"""Verdicts of the direction check."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import r2_score

from tests.support.glm_data import draw_features, draw_labels, fit_glm_on_frame, get_verdicts
from whywhere.directions.sign_agreement import check_directions

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_check_directions_assigns_each_verdict(rng):
    frame = draw_features(rng, 3000, ["up", "down", "flipped", "u", "unused", "tiny", "wiggle"])
    frame["level"] = pd.Categorical(rng.choice(["a", "b"], 3000, p=[0.3, 0.7]))

    def compute_log_odds(rows):
        return rows["up"] - rows["down"] + rows["u"] ** 2 / 2 + (rows["level"] == "a") + rows["flipped"] / 2

    def predict(rows):
        return expit(compute_log_odds(rows) - rows["flipped"] + rows["tiny"] / 500 + np.sin(4 * rows["wiggle"]) / 8)

    glm = fit_glm_on_frame(
        frame, draw_labels(rng, compute_log_odds(frame) + frame["unused"] + frame["tiny"]), kind="binary"
    )
    assert get_verdicts(glm, frame, predict) == {
        **dict.fromkeys(["up", "down", "level"], "agrees"),
        **dict.fromkeys(["unused", "tiny", "wiggle"], "inconclusive"),
        "flipped": "disagrees",
        "u": "non-monotonic",
    }


def test_check_directions_treats_saturation_as_monotonic(rng):
    frame = draw_features(rng, 4000, "ab")
    frame["b"] = frame["a"] + frame["b"] / 3

    def predict(rows):
        return expit(3 * rows["a"] + 3 * rows["b"])

    glm = fit_glm_on_frame(frame, draw_labels(rng, 3 * frame["a"] + 3 * frame["b"]), kind="binary")
    assert get_verdicts(glm, frame, predict) == {"a": "agrees", "b": "agrees"}


def test_check_directions_finds_direction_of_sparse_column(rng):
    frame = pd.DataFrame({"gain": rng.exponential(size=3000) * (rng.random(3000) < 0.04)})
    glm = fit_glm_on_frame(frame, frame["gain"].to_numpy() + rng.normal(size=3000), kind="regression")
    directions = check_directions(glm, frame, {None: frame - frame.mean()})
    curve = directions.curves["gain", None]
    assert list(directions.by_feature["verdict"]) == ["agrees"]
    assert (curve["rows"][0], curve["rows"].sum()) == ((frame["gain"] == 0).sum(), 3000)
    np.testing.assert_allclose(curve["effect"], curve["value"] - frame["gain"].mean())


@pytest.mark.parametrize("rows", [12, 60, 2000])
@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression"])
def test_check_directions_has_row_for_every_degenerate_column(rng, kind, rows):
    frame = draw_features(rng, rows, "x").assign(
        sparse=np.where(rng.random(rows) < 0.6, np.nan, rng.normal(size=rows)),
        many=pd.Categorical(rng.zipf(1.2, rows).astype(str)),
        blanks=pd.Categorical(rng.choice(["a", "b", None], rows)),
        flag=rng.random(rows) < 0.5,
        day=pd.Timestamp("2020") + pd.to_timedelta(rng.choice([*range(50), np.nan], rows), "D"),
        constant=1,
        empty=np.nan,
        blank=pd.Categorical([None] * rows, categories=["a"]),
    )
    ranks = (frame["x"] + rng.normal(size=rows) / 2).rank().to_numpy() - 1
    y = {"binary": (ranks >= rows / 2) * 1, "multiclass": np.digitize(ranks, [3, rows / 2]), "regression": ranks}[kind]
    glm = fit_glm_on_frame(frame, y, kind=kind, classes=["rare", "low", "high"])
    effects = pd.DataFrame(rng.normal(size=frame.shape), columns=frame.columns).drop(columns="flag")
    for selection in (slice(None), slice(1)):
        directions = check_directions(glm, frame[selection], dict.fromkeys(glm.labels, effects[selection]))
        assert list(directions.by_feature["feature"]) == list(frame)
    assert set(check_directions(glm, frame, None).to_frame()["verdict"]) == {"inconclusive"}
    assert np.isfinite([glm.predict(frame), glm.baseline.cross_validated.predictions]).all()
    if rows == 2000 and kind == "regression":
        assert r2_score(y, glm.baseline.cross_validated.predictions) > 0.7


def test_check_directions_ignores_bin_of_one_row(rng):
    frame = draw_features(rng, 3_000, "ab").assign(late=[2.0, *[1.0] * 40, *[0.0] * 2_959])
    frame.loc[0, "a"], frame.loc[1:40, "a"] = -2.0, 2.0

    def compute_log_odds(rows):
        return rows["a"] - 4 * rows["late"]

    glm = fit_glm_on_frame(frame, draw_labels(rng, compute_log_odds(frame)), kind="binary")
    assert get_verdicts(glm, frame, lambda rows: expit(compute_log_odds(rows)))["late"] == "agrees"
