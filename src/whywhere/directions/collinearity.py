"""Detection of linear dependence among the columns of a design matrix."""

import numpy as np

from whywhere.stats.arrays import BoolArray, FloatArray

MIN_RESIDUAL_VARIANCE = 1e-8  # the fraction of an independent column's variance that the others leave unexplained


def compute_correlations(matrix: FloatArray) -> FloatArray:
    """Return the Pearson correlation matrix of the columns, with zeros for a constant column."""
    centred = matrix - matrix[:1]  # this first step makes a constant column exactly zero
    centred -= centred.mean(axis=0)
    gram = centred.T @ centred
    norms = np.sqrt(gram.diagonal()).clip(min=1e-150)
    return gram / np.outer(norms, norms)


def find_independent_columns(correlations: FloatArray) -> BoolArray:
    """Return a mask of the columns that are independent of earlier ones, by a Cholesky that skips zero pivots."""
    factor = np.zeros_like(correlations)
    for index in range(len(correlations)):
        residual = correlations[index:, index] - factor[index:] @ factor[index]
        if residual[0] > MIN_RESIDUAL_VARIANCE:
            factor[index:, index] = residual / np.sqrt(residual[0])
    return factor.diagonal() > 0


def find_collinear_columns(correlations: FloatArray) -> BoolArray:
    """Return a mask of the columns that load on the null space of `correlations`."""
    eigenvalues, eigenvectors = np.linalg.eigh(correlations)
    return (eigenvectors[:, eigenvalues < MIN_RESIDUAL_VARIANCE] ** 2).sum(axis=1) > 1e-6


def find_unidentified_columns(matrix: FloatArray, is_informative: BoolArray) -> BoolArray:
    """Return a mask of the columns whose coefficients the rows in `is_informative` do not identify."""
    if is_informative.all() or not is_informative.any():
        return np.full(matrix.shape[1], not is_informative.any())
    return find_collinear_columns(compute_correlations(matrix[is_informative]))
