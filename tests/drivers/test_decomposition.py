"""Pipelines and meta-estimators, against brute force."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import whywhere as ww
from tests.support.brute_force import compute_brute_force_effects
from tests.support.driver_models import (
    GENERAL_METHOD,
    PIPELINE_CASES,
    make_mixed_table,
    make_preprocessor,
    make_shallow_trees,
)
from tests.support.optional_libraries import mark_catboost


@pytest.mark.parametrize("name", mark_catboost(PIPELINE_CASES))
def test_pipeline_effects_match_brute_force_on_both_paths(name):
    make_model, class_count, scale, method = PIPELINE_CASES[name]
    frame, signal = make_mixed_table()
    model = make_model().fit(frame, pd.qcut(signal, class_count, labels=False) if class_count else np.exp(signal / 4))
    rows, options = frame.head(40), {"reference": frame, "groups": {"pair": ["count", "few"]}}
    fast, general = (ww.attribute(model, rows, method=path, **options) for path in ("kernel", "general"))
    scores, effects = compute_brute_force_effects(
        model.predict_proba if class_count else model.predict, rows, fast, scale
    )
    assert (fast.method, general.method) == (method, GENERAL_METHOD)
    assert effects.abs().max(axis=None) > 0.01
    for drivers in (fast, general):
        np.testing.assert_allclose(drivers.predictions, scores, atol=1e-5)
        np.testing.assert_allclose(drivers.effects, effects, atol=1e-5)


@pytest.mark.parametrize(
    ("calibration", "estimator"), [("sigmoid", make_shallow_trees), ("isotonic", LogisticRegression)]
)
def test_calibrated_model_averages_each_fold_before_calibration(calibration, estimator):
    frame, signal = make_mixed_table()
    model = CalibratedClassifierCV(make_pipeline(make_preprocessor(), estimator()), method=calibration, cv=2).fit(
        frame, signal > 1
    )
    rows, expected = frame.head(40), []
    drivers = ww.attribute(model, rows, reference=frame, method="kernel")
    for fold in model.calibrated_classifiers_:
        inner, calibrate = fold.estimator.predict_proba, fold.calibrators[0].predict
        scores, effects = compute_brute_force_effects(inner, rows, drivers, "log-odds")
        fold_scores = fold.predict_proba(rows)[
            :, 1
        ]  # its calibrator takes probabilities or log-odds, by scikit-learn's release
        transform = min(
            (logit, np.asarray), key=lambda candidate: np.abs(calibrate(candidate(scores)) - fold_scores).max()
        )
        expected.append(
            [calibrate(transform(scores)) - calibrate(transform(scores - effects[name])) for name in effects]
        )
    assert drivers.method != GENERAL_METHOD
    np.testing.assert_allclose(drivers.predictions, model.predict_proba(rows)[:, 1], atol=1e-5)
    np.testing.assert_allclose(drivers.effects.T, np.mean(expected, axis=0), atol=1e-5)
    frozen = CalibratedClassifierCV(FrozenEstimator(fold.estimator)).fit(frame, signal > 1)
    assert ww.attribute(frozen, rows, reference=frame, method="kernel").method == drivers.method
