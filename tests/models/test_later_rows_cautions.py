"""The caution about a lower score on the latest rows."""

import numpy as np
import pandas as pd
import pytest

import whywhere as ww
from tests.support.grouped_tables import join_cautions
from tests.support.tables import make_normal_frame
from whywhere.models.temporal_validation import check_latest_rows

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def make_time_series(rng, drift_scale):
    hours = np.arange(1_500)
    level = np.interp(hours, hours[::50], rng.normal(size=30))
    table = make_normal_frame(len(hours), 2).assign(at=pd.Timestamp("2024") + pd.to_timedelta(hours, "h"))
    return table.assign(y=table["x0"] + drift_scale * level + rng.normal(0, 0.3, len(hours)))


def describe_temporal_cautions(study):
    return join_cautions(check_latest_rows(study.test_rows, study.training_rows, study.fit, study.dataset.roles))


def test_temporal_caution_reports_significantly_lower_score(rng):
    study = ww.Study(make_time_series(rng, drift_scale=1), "y", xgboost={"rounds": 60})
    assert f"against {study.performance.metrics['r2']:.2f}" in describe_temporal_cautions(study)
    assert not describe_temporal_cautions(ww.Study(make_time_series(rng, drift_scale=0), "y"))


def test_temporal_caution_scores_latest_saved_predictions(rng):
    table = make_time_series(rng, drift_scale=0).assign(p=lambda rows: rows["x0"])
    assert not describe_temporal_cautions(ww.Study(table, "y", prediction="p"))
    table["y"] = table["y"].where(table.index < 1_000, table["x1"])
    late = table[1_000:]
    r2 = 1 - ((late["y"] - late["p"]) ** 2).mean() / late["y"].var(ddof=0)
    assert f"R² {r2:.2f}" in describe_temporal_cautions(ww.Study(table, "y", prediction="p"))
