import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import whywhere as ww
from tests.support.biased_tables import make_model_pair, make_sliced_features
from whywhere.comparison.section import build_comparison_section, recommend_replacement

ROW_COUNT = 2_000


@pytest.fixture(scope="module")
def table():
    features, slice_mask, rng = make_sliced_features(2, ROW_COUNT)
    return features.assign(
        risky=slice_mask * 1.0, y=(rng.random(ROW_COUNT) < expit(features["x1"] + 3 * slice_mask - 1)) * 1
    ).drop(columns="x0")


@pytest.mark.parametrize("classes", [True, False])
def test_recommend_replacement_keeps_champion_that_ranks_better(classes):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=3_000), "z": rng.normal(size=3_000)})
    value = table["x"] + rng.logistic(size=3_000)
    inverse_link = expit if classes else np.asarray
    table = table.assign(y=(value > 0) * 1 if classes else value, old=inverse_link(table["x"] + 3))
    for new, advice in ((table["z"] / 100, "Keep old, and recalibrate it"), (table["x"], "Replace old")):
        study = ww.Study(table.assign(new=inverse_link(new)), "y", prediction="new", against="old", held_out=True)
        assert study.comparison.verdict == "better"
        assert advice in " ".join(study.findings.actions)


@pytest.mark.parametrize(
    ("slice_bias", "noise", "answer", "action"),
    [
        (0, 0.4, "Yes: it is better overall", "Replace the champion"),
        (2, 0.0, "Only with care: it is better overall, but worse in 1 group", "Before it replaces the champion"),
        (0, 1.5, "No: it is worse overall.", "Keep the champion: this model is worse"),
    ],
)
def test_comparison_section_and_action_follow_verdict(slice_bias, noise, answer, action):
    comparison = ww.compare(*make_model_pair(5_000, 1, slice_bias, noise)[:4])
    assert build_comparison_section(comparison).lead.startswith(answer)
    assert recommend_replacement(comparison)[0].text.startswith(action)
