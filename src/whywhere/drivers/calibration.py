"""Application of a `CalibratedClassifierCV` fold's calibrators to margins.

The input of a calibrator differs between scikit-learn releases, so the fold itself is called, with a stub estimator.
"""

from copy import copy
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if

from whywhere.drivers.final_estimator import drop_negative_class
from whywhere.scoring.links import Link
from whywhere.stats.arrays import FloatArray


class _MarginClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A stub with the prediction methods of `original`, whose input is its own margins."""

    def __init__(self, original: Any, link: Link) -> None:
        self.original, self.link, self.classes_ = original, link, original.classes_

    @available_if(lambda self: hasattr(self.original, "decision_function"))  # type: ignore[untyped-decorator]
    def decision_function(self, margins: FloatArray) -> FloatArray:
        return margins[:, 0] if margins.shape[1] == 1 else margins

    @available_if(lambda self: hasattr(self.original, "predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, margins: FloatArray) -> FloatArray:
        probabilities = self.link.to_predictions(margins.T).T
        return np.hstack([1 - probabilities, probabilities]) if probabilities.shape[1] == 1 else probabilities


def calibrate_margins(fold: Any, link: Link, margins: FloatArray) -> FloatArray:
    """Return the calibrated probabilities of `margins`. In both, the first axis is the output."""
    fold = copy(fold)
    fold.estimator = _MarginClassifier(fold.estimator, link)
    scores = fold.predict_proba(margins.reshape(len(margins), -1).T.astype(np.float64))
    return np.asarray(drop_negative_class(scores).T, np.float64).reshape(-1, *margins.shape[1:])
