"""Drivers of Dask frames."""

from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import whywhere as ww
from tests.support.driver_models import PIPELINE_CASES, make_mixed_table
from tests.support.models import make_raw_table, make_xgboost
from whywhere.drivers.attribution import attribute

attribute_to_mean = partial(attribute, neutral="mean")


@pytest.mark.parametrize("method", ["general", "kernel"])
def test_lazy_drivers_match_in_memory_drivers(method):
    frame, y = make_raw_table()
    model = make_xgboost().fit(frame, y + (frame["pay rate"] > 1))
    frame = frame.astype({"job": str})
    lazy_frame = dd.from_pandas(frame, npartitions=4)
    filtered_frame = lazy_frame[lazy_frame.index.to_series() >= 80]  # leaves the first partition empty
    lazy = attribute_to_mean(model, filtered_frame, reference=lazy_frame, method=method)
    eager = attribute_to_mean(model, frame[80:], reference=frame, method=method)
    assert isinstance(lazy.effects, dd.DataFrame)
    assert isinstance(lazy.top(), dd.DataFrame)
    assert (lazy.method, lazy.neutral) == (eager.method, eager.neutral)
    pd.testing.assert_frame_equal(lazy.effects.compute(), eager.effects)
    pd.testing.assert_frame_equal(lazy.to_frame(1).compute(), eager.to_frame(1))
    pd.testing.assert_series_equal(lazy.explained.compute(), eager.explained)
    pd.testing.assert_series_equal(lazy.importance, eager.importance)


@pytest.mark.parametrize("name", ["logistic", "sparse xgboost", "neighbours"])
def test_lazy_drivers_match_in_memory_drivers_for_weighted_pipelines(name):
    frame, signal = make_mixed_table()
    model, lazy_frame = PIPELINE_CASES[name][0]().fit(frame, signal > 1), dd.from_pandas(frame, npartitions=2)
    options = {"groups": {"pair": ["a", "few"]}, "weights": np.arange(len(frame)), "method": "kernel"}
    lazy, eager = (ww.attribute(model, table, reference=table, **options) for table in (lazy_frame, frame))
    assert lazy.method == eager.method
    pd.testing.assert_frame_equal(lazy.effects.compute(), eager.effects, check_column_type=False)
