"""Which effects count as reasons, and what a saved explainer retains of the training rows."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import whywhere as ww


def serialize_explainer(study):
    return json.loads(json.dumps(study.explainer.to_json(study.dataset.roles.features)))


def test_drivers_exist_for_extreme_scores_but_not_for_negligible_effects():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(900, 5)), columns=[*"abcd", "slight"])

    def score(rows):
        return expit(rows[[*"abcd", "slight"]].to_numpy() @ [2, 2, 2, 2, 0.001])

    study = ww.Study(frame.assign(y=rng.random(900) < score(frame)), "y", model=score)
    drivers = study.explainer.drivers(pd.DataFrame([[2.0] * 5, [-2.0] * 5, [0, 0, 0, 0, 2.0]], columns=frame.columns))
    assert drivers.effects.iloc[:2].abs().max(axis=None) < drivers.smallest
    top = drivers.top(5)
    assert set(top.iloc[0].dropna()) == set(top.iloc[1].dropna()) == set("abcd")
    assert "slight" not in set(top.iloc[2])


@pytest.mark.parametrize("options", [{"together": {"both": ["x", "twin"]}}, {"rows": False}])
def test_background_of_narrow_table_contains_no_training_row(options):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=600)}).assign(twin=lambda rows: np.exp(rows.x))
    if "rows" in options:
        frame["other"] = rng.integers(0, 2, 600)
    background = serialize_explainer(ww.Study(frame.assign(y=frame.x + rng.normal(size=600)), "y", **options))["draws"][
        0
    ]
    assert list(background["values"]) == ["x", "twin"]
    assert len(background["shares"]) > 16
    assert not np.isclose(np.array(background["values"]["x"])[:, None], frame.x, rtol=1e-7, atol=0).any()


def test_background_without_rows_omits_rare_levels():
    rng = np.random.default_rng(0)
    towns = np.where(rng.random(600) < 0.8, rng.choice(["big", "small"], 600), [f"rare{n % 60}" for n in range(600)])
    frame = pd.DataFrame({"town": towns, "x": rng.normal(size=600)})
    frame["y"] = frame.x + (frame.town == "big") + rng.normal(size=600)

    def study(model, **options):
        return ww.Study(frame, "y", model=model, **options)

    def score(rows):
        return rows.x + (rows.town == "big")

    assert "rare" in str(serialize_explainer(study(score)))
    assert "rare" not in str(serialize_explainer(study(score, rows=False)))
    strict = make_pipeline(make_column_transformer((OneHotEncoder(), ["town"])), LinearRegression())
    assert study(strict.fit(frame[["town"]], frame.y), rows=False).drivers.importance["town"] > 0.2


def test_saved_explainer_omits_ids_that_model_reads():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"customer": [f"ZQ{n}" for n in rng.permutation(600)], "x": rng.normal(size=600)})
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["customer"]), remainder="passthrough")
    target = frame.x + rng.normal(size=600)
    study = ww.Study(frame.assign(y=target), "y", model=make_pipeline(encoder, LinearRegression()).fit(frame, target))
    assert "customer" in serialize_explainer(study)["neutral"]
    assert "ZQ" not in str(serialize_explainer(study))
    assert study.drivers.importance["customer"] > 0
