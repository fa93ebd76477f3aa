"""The penalized solver for additive corrections to a model's margins."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from whywhere.scoring.rows import ScoredRows
from whywhere.stats.arrays import Array


@dataclass(frozen=True, eq=False)
class MarginBlock:
    """The cells of the margins that one correction changes, by `offset + slope * margin`."""

    cells: tuple[Array, slice]  # row indices and class columns
    has_slope: bool
    l2_regularization: float  # alone, the correction is 1 / (1 + l2_regularization) of its unpenalized size


@dataclass(frozen=True, eq=False)
class _MarginTerm:
    """One coefficient, which adds itself times `values` to the cells of one block."""

    block_index: int
    cells: tuple[Array, slice]
    values: Array | float
    center: float | None = None  # for a slope, the margin that it leaves unchanged


def fit_margin_corrections(rows: ScoredRows, blocks: Sequence[MarginBlock]) -> tuple[Array, Array, Array]:
    """Minimize the L2-penalized proper loss of `rows` over the corrections of all `blocks` jointly, by L-BFGS-B.

    Return each block's offset, each block's slope, and the negative gradient at the corrected predictions.
    """
    from scipy.optimize import minimize

    task, outcomes, weights = rows.task, rows.outcomes, rows.normalized_weights
    margins = task.to_margins(rows.predictions)
    loss_scale = float(weights @ rows.proper_loss) / len(rows) or 1.0
    hessian = task.compute_hessian(outcomes, rows.predictions) * weights[:, None] / loss_scale
    terms = []
    for index, block in enumerate(blocks):
        block_margins = margins[block.cells]
        if block_margins.shape[1] == 1:  # softmax is invariant to an offset that all classes share
            terms.append(_MarginTerm(index, block.cells, 1.0))
        if block.has_slope and np.ptp(block_margins) > 1e-9 * np.abs(block_margins).max():
            center = float(np.average(block_margins, weights=hessian[block.cells]))
            terms.append(_MarginTerm(index, block.cells, block_margins - center, center))
    # Diagonal preconditioning: every coefficient has a curvature of about 1, whatever the scale of the target.
    scales = np.array([(hessian[term.cells] * term.values**2).sum() ** -0.5 for term in terms])
    penalties = np.array([blocks[term.block_index].l2_regularization for term in terms])

    def predict(coefficients: Array) -> Array:
        shifted = margins.copy()
        for term, coefficient in zip(terms, coefficients * scales, strict=True):
            shifted[term.cells] += coefficient * term.values
        return task.from_margins(shifted)

    def compute_objective(coefficients: Array) -> tuple[float, Array]:
        predictions = predict(coefficients)
        loss = weights @ task.proper_loss(outcomes, predictions) / loss_scale + penalties @ coefficients**2 / 2
        descent = task.compute_negative_gradient(outcomes, predictions) * weights[:, None] / loss_scale
        return loss, penalties * coefficients - scales * [(descent[term.cells] * term.values).sum() for term in terms]

    solution = np.zeros(len(terms))
    if terms:
        solution = minimize(
            compute_objective, solution, jac=True, method="L-BFGS-B", options={"gtol": 0.02, "maxfun": 80}
        ).x
    offsets, slopes = np.zeros((2, len(blocks)))
    for term, coefficient in zip(terms, solution * scales, strict=True):
        if term.center is None:
            offsets[term.block_index] += coefficient
        else:
            slopes[term.block_index] = coefficient
            if np.shape(term.values)[1] == 1:
                offsets[term.block_index] -= coefficient * term.center
    return offsets, slopes, task.compute_negative_gradient(outcomes, predict(solution))
