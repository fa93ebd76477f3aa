"""Conversion of margin deltas to effects on the predictions."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from whywhere.scoring.links import Link, apply_negated_sigmoid_inplace, apply_softmax_inplace
from whywhere.stats.arrays import Array, FloatArray, IndexArray

TIE_TOLERANCE = 1e-6  # a random forest's class probabilities often tie except for rounding error


@dataclass(frozen=True, eq=False)
class Margins:
    """A model's margins, and by how much neutralising each driver lowers them."""

    totals: FloatArray  # (output_count, row_count)
    deltas: Array  # (output_count, driver_count, row_count)


@dataclass(frozen=True, eq=False)
class EffectArrays:
    """The arrays from which a `Drivers` is built."""

    effects: Array  # (driver_count, row_count)
    predictions: FloatArray
    outputs: IndexArray  # the index of the class that is explained in each row

    @classmethod
    def allocate(cls, driver_count: int, row_count: int, dtype: DTypeLike) -> Self:
        return cls(np.zeros((driver_count, row_count), dtype), np.empty(row_count), np.zeros(row_count, np.intp))

    def write_chunk(self, start: int, chunk: EffectArrays, drivers: IndexArray | slice = slice(None)) -> None:
        """Copy `chunk` to the rows from `start` on. `drivers` are the effects columns that `chunk` has."""
        rows = slice(start, start + len(chunk.predictions))
        self.effects[drivers, rows] = chunk.effects
        self.predictions[rows], self.outputs[rows] = chunk.predictions, chunk.outputs

    def write_predictions(self, start: int, scores: FloatArray) -> None:
        """Overwrite the predictions from row `start` on with the explained outputs of `scores` from `Model.predict`."""
        rows = slice(start, start + len(scores))
        self.predictions[rows] = scores.reshape(len(scores), -1)[np.arange(len(scores)), self.outputs[rows]]


def find_top_class(scores: Array) -> IndexArray:
    """Return each row's first class within TIE_TOLERANCE of its maximum. `scores` is (class_count, row_count)."""
    return (scores >= scores.max(axis=0) - TIE_TOLERANCE).argmax(axis=0)


def compute_effects(link: Link, margins: Margins, output: int | None) -> EffectArrays:
    """Apply the inverse `link` to `margins`, for class `output` or else for each row's top class.

    A delta of zero gives an effect of exactly zero. `margins.deltas` may be overwritten.
    """
    totals, deltas = margins.totals, margins.deltas
    with np.errstate(over="ignore"):
        if len(totals) == 1:
            return _compute_single_margin_effects(link, totals[0], deltas[0], output)
        scores = link.to_predictions(totals) if link is Link.SOFTMAX else totals
        outputs = find_top_class(scores) if output is None else np.full(totals.shape[1], output)
        if link is Link.SOFTMAX:
            original = totals.astype(deltas.dtype)[:, None]
            neutralised = apply_softmax_inplace(original - deltas)
            effects = _take_outputs(apply_softmax_inplace(original), outputs) - _take_outputs(neutralised, outputs)
        else:
            effects = _take_outputs(deltas, outputs)
        return EffectArrays(effects, _take_outputs(scores[:, None], outputs)[0], outputs)


def _compute_single_margin_effects(link: Link, totals: FloatArray, deltas: Array, output: int | None) -> EffectArrays:
    """Apply the inverse `link` to the margin of a regressor, or of the second of two classes."""
    predictions = link.to_predictions(totals)
    if link in (Link.LOG, Link.LOG1P):
        deltas = np.expm1(-deltas) * -np.exp(totals).astype(deltas.dtype)
    elif link is Link.LOGIT:
        negated = -totals.astype(deltas.dtype)
        deltas += negated
        np.subtract(apply_negated_sigmoid_inplace(negated), apply_negated_sigmoid_inplace(deltas), out=deltas)
    if output == 0:
        predictions, deltas = 1 - predictions, 0 - deltas  # unlike negation, the subtraction gives no negative zero
    return EffectArrays(deltas, predictions, np.full(len(totals), output or 0))


def _take_outputs(values: Array, outputs: IndexArray) -> Array:
    return np.take_along_axis(values, outputs[None, None], axis=0)[0]
