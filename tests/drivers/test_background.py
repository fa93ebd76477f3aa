"""Stratified background samples."""

import numpy as np
import pandas as pd
import pytest

import whywhere as ww
from tests.support.driver_models import make_mixed_table
from whywhere.drivers.background import (
    MAX_BACKGROUND_SIZE,
    MAX_NUMERIC_BACKGROUND_SIZE,
    BackgroundSample,
    sample_joint_background,
    sample_numeric_background,
)


@pytest.mark.parametrize("seed", range(8))
def test_numeric_background_preserves_mean_missing_fraction_and_frequent_values(seed):
    rng = np.random.default_rng(seed)
    numbers = np.where(rng.random(500) < seed / 9, 0, rng.lognormal(size=500).round(seed % 3))
    column, weights = pd.Series(numbers, name="x").mask(rng.random(500) < 0.1), rng.integers(1, 5, 500)
    background, repeated = sample_numeric_background(column, weights * 1.0, None), column.repeat(weights)
    values, sample_weights = np.array(background.values["x"]), np.array(background.weights)
    assert len(values) <= MAX_NUMERIC_BACKGROUND_SIZE
    assert sample_weights[np.isnan(values)] == pytest.approx([repeated.isna().mean()])
    assert np.average(values[:-1], weights=sample_weights[:-1]) == pytest.approx(repeated.mean())
    assert seed < 2 or sample_weights[values == 0] == pytest.approx([(repeated == 0).mean()])
    assert sample_numeric_background(repeated, None, None).weights == pytest.approx(background.weights)


def test_joint_background_has_real_rows_unless_columns_are_averaged():
    frame = make_mixed_table()[0][["b", "many", "count"]].assign(c=lambda rows: rows.b * np.linspace(1, 2, len(rows)))
    real_rows = set(frame.itertuples(index=False, name=None))
    medians, means = (sample_joint_background(frame, None, averaged_columns) for averaged_columns in ((), ("b", "c")))
    assert len(medians.weights) == MAX_BACKGROUND_SIZE
    assert set(zip(*medians.values.values(), strict=True)) <= real_rows
    assert not set(zip(*means.values.values(), strict=True)) & real_rows
    assert np.dot(means.values["b"], means.weights) == pytest.approx(frame.b.mean())


def test_background_of_few_values_gives_the_exact_weighted_average():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"n": rng.integers(0, 9, 60), "k": rng.choice(["p", "q", None], 60), "f": rng.random(60) < 0.3}
    )
    weights = rng.integers(0, 4, 60)

    def predict_score(rows):
        assert rows.index.is_unique
        return rows.n**2 * (1 + (rows.k == "p")) - 5 * rows.f * rows.k.isna()

    drivers = ww.attribute(predict_score, frame, reference=frame, weights=weights)
    for name, column in frame.items():
        predictions = [predict_score(frame.assign(**{name: value})) for value in column]
        np.testing.assert_allclose(
            drivers.effects[name], predict_score(frame) - np.average(predictions, 0, weights), atol=1e-9
        )
    pd.testing.assert_frame_equal(ww.attribute(predict_score, frame, neutral=drivers.neutral).effects, drivers.effects)
    for strategy in ("mean", "median"):
        weighted = ww.attribute(predict_score, frame, reference=frame, weights=weights, neutral=strategy).neutral
        repeated = ww.attribute(
            predict_score, frame, reference=frame.loc[frame.index.repeat(weights)], neutral=strategy
        ).neutral
        assert weighted == pytest.approx(repeated, nan_ok=True)


def test_drop_missing_renormalises_the_weights():
    sample = BackgroundSample({"x": [1.0, np.nan, 3.0], "k": ["a", "b", "c"]}, [0.1, 0.6, 0.3]).drop_missing()
    assert sample.values == {"x": [1.0, 3.0], "k": ["a", "c"]}
    assert sample.weights == pytest.approx([0.25, 0.75])


def test_numeric_background_of_distinct_values_is_the_means_of_equal_strata():
    values = np.random.default_rng(0).normal(size=10 * MAX_NUMERIC_BACKGROUND_SIZE)
    sample = sample_numeric_background(pd.Series(values, name="x"), None, None)
    assert sample.values["x"] == pytest.approx(np.sort(values).reshape(-1, 10).mean(axis=1))
    assert sample.weights == pytest.approx([1 / MAX_NUMERIC_BACKGROUND_SIZE] * MAX_NUMERIC_BACKGROUND_SIZE)
