"""Link functions, which map predictions to margins: the scale on which a model's terms and corrections add."""

from enum import StrEnum

import numpy as np

from whywhere.stats.arrays import Array

MIN_PROBABILITY = 1e-6  # the distance from 0 and 1 to which a probability is clipped before it is corrected
MIN_RATE = 1e-12  # the same for a prediction with a log link
MAX_LOG_RATE = 100  # keeps the exponential of a corrected margin, and its powers, finite


class Link(StrEnum):
    """A link function. With `SOFTMAX` there is one margin a class; the others apply elementwise."""

    IDENTITY = "identity"
    LOGIT = "logit"
    SOFTMAX = "softmax"
    LOG = "log"
    LOG1P = "log1p"

    __repr__ = str.__repr__

    def to_margins(self, predictions: Array, floor: float = np.finfo(np.float64).tiny) -> Array:
        """Apply the link. A rate, a probability and its complement are first raised to at least `floor`."""
        if self is Link.IDENTITY:
            return predictions
        if self is Link.LOG1P:
            return np.log1p(predictions)
        if self is Link.LOGIT:
            probabilities = predictions.clip(floor, 1 - max(floor, 2.0**-53))
            return np.log(probabilities / (1 - probabilities))
        return np.log(np.maximum(predictions, floor))

    def to_predictions(self, margins: Array, class_axis: int = 0) -> Array:
        """Apply the inverse link. `margins` is left unchanged, and `IDENTITY` returns it without a copy."""
        if self is Link.IDENTITY:
            return margins
        with np.errstate(over="ignore"):
            if self is Link.LOGIT:
                return apply_negated_sigmoid_inplace(-margins)
            if self is Link.SOFTMAX:
                return apply_softmax_inplace(margins.copy(), class_axis)
            return np.exp(margins) if self is Link.LOG else np.expm1(margins)


def apply_negated_sigmoid_inplace(values: Array) -> Array:
    """Overwrite `values` with 1 / (1 + exp(values)). NumPy's vectorized exp is several times faster than `expit`."""
    np.exp(values, out=values)
    values += 1
    return np.divide(1, values, out=values)


def apply_softmax_inplace(values: Array, axis: int = 0) -> Array:
    """Overwrite `values` with their softmax along `axis`."""
    values -= values.max(axis=axis, keepdims=True)
    np.exp(values, out=values)
    values /= values.sum(axis=axis, keepdims=True)
    return values
