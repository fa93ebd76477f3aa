"""The scikit-learn adapter."""

import numpy as np
import pytest
from sklearn.ensemble import IsolationForest
from sklearn.svm import LinearSVC

import whywhere as ww
from tests.support.models import make_numeric_table, make_people
from whywhere.models.adapters.registry import as_model


def test_predict_without_probabilities_returns_margins_or_one_hot_rows():
    frame, y = make_numeric_table()
    fitted = LinearSVC().fit(frame, y.map({0: "stay", 1: "leave"}))
    np.testing.assert_allclose(as_model(fitted).predict(frame), fitted.decision_function(frame), atol=1e-12)
    fitted = LinearSVC().fit(frame, y + (frame.c > 1))
    model = as_model(fitted)
    assert (model.has_probabilities, model.classes) == (False, (0, 1, 2))
    np.testing.assert_array_equal(model.predict(frame)[:, 0], fitted.predict(frame) == 0)


@pytest.mark.filterwarnings("ignore")
def test_outlier_detector_effects_are_in_anomaly_score_units():
    frame = make_people()[0]
    forest = IsolationForest(n_estimators=10, random_state=0).fit(frame)
    drivers = ww.attribute(forest, frame.head(100), reference=frame, neutral="mean")
    neutral = forest.score_samples(frame.head(100).assign(age=frame.age.mean()))
    np.testing.assert_allclose(drivers.effects.age, neutral - forest.score_samples(frame.head(100)), atol=1e-9)


class SingleProbabilityClassifier:
    def __init__(self, classes):
        self.classes_ = classes

    def predict(self, frame):
        return np.full(len(frame), self.classes_[0])

    def predict_proba(self, frame):
        return np.full(len(frame), 0.25)


def test_predict_reads_single_probability_as_second_of_exactly_two_classes():
    frame = make_numeric_table()[0].head(1)
    np.testing.assert_array_equal(as_model(SingleProbabilityClassifier(["a", "b"])).predict(frame), [[0.75, 0.25]])
    with pytest.raises(ww.InputError, match="one probability a row"):
        as_model(SingleProbabilityClassifier(["a", "b", "c"])).predict(frame)
