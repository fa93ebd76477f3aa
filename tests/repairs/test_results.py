import duckdb
import numpy as np
import pytest
from scipy.special import expit

import whywhere as ww
from tests.support.biased_tables import make_sliced_features

ROW_COUNT = 3_000


def test_run_directory_contains_repair_and_comparison(tmp_path):
    features, slice_mask, rng = make_sliced_features(8, ROW_COUNT)
    true_probabilities = expit(features["x1"] + 2.5 * slice_mask)
    table = features.assign(
        y=(rng.random(ROW_COUNT) < true_probabilities) * 1, score=expit(features["x1"]), old=true_probabilities
    )
    study = ww.Study(table, "y", prediction="score", against="old", held_out=True)
    page = study.render(tmp_path).read_text(encoding="utf-8")
    run = ww.open_run(tmp_path)
    assert "Apply the repair" in page
    assert "Keep old" in page
    assert 'id="ww-worse-1"' in page
    assert run.summary["comparison"]["verdict"] == "worse"
    assert run.summary["repair"]["gain"] > 0
    expected = study.repair.predict(features, table["score"])
    explained = run.explain(table, repaired=True)
    assert explained["prediction"].to_numpy() == pytest.approx(expected)
    assert explained["unrepaired"].to_numpy() == pytest.approx(table["score"])
    assert list(explained["class"]) == list(np.where(expected >= run.task.threshold, "1", "0"))
    query = duckdb.connect().register("scored", table).sql((tmp_path / "repair.sql").read_text(encoding="utf-8"))
    assert query.df()["repaired"].to_numpy() == pytest.approx(
        run.repair.predict(features, table["score"], rules_only=True)
    )
