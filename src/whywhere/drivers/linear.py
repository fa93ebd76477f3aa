"""The margins of a linear model, and each driver's margin delta, in closed form."""

from typing import Any

import numpy as np

from whywhere.drivers.effects import Margins
from whywhere.drivers.final_estimator import LinearEstimator
from whywhere.stats.arrays import FloatArray, IndexArray

MAX_CHUNK_CELLS = 1 << 17  # so that a chunk's results stay in cache
MIN_CHUNK_ROW_COUNT = 256


class LinearKernel:
    """A driver's delta is the sum of its terms in the row, minus the weighted mean of that sum in the background.

    column_drivers: the effects column of each matrix column.
    weights: by effects column and row of the `background` matrix.
    """

    def __init__(
        self, estimator: LinearEstimator, column_drivers: IndexArray, background: Any, weights: FloatArray
    ) -> None:
        from scipy.sparse import csr_array

        self.drivers, driver_indices = np.unique(column_drivers, return_inverse=True)
        self._intercepts = estimator.intercepts
        outputs, columns = np.indices(estimator.coefficients.shape).reshape(2, -1)
        self._coefficients = csr_array(  # one row for each output and driver
            (estimator.coefficients.ravel(), (outputs * len(self.drivers) + driver_indices[columns], columns)),
            shape=(len(estimator.coefficients) * len(self.drivers), len(column_drivers)),
        )
        sums = self._sum_terms(background)
        offsets = sums[:, :, :1]  # subtracted before averaging, so that the mean of a constant column is exact
        self._background_means = offsets + ((sums - offsets) * weights[self.drivers]).sum(axis=2, keepdims=True)
        self.chunk_row_count = max(MAX_CHUNK_CELLS // offsets.size, MIN_CHUNK_ROW_COUNT)

    def compute_margins(self, matrix: Any) -> Margins:
        sums = self._sum_terms(matrix)
        totals = sums.sum(axis=1) + self._intercepts[:, None]
        sums -= self._background_means
        return Margins(totals, sums)

    def _sum_terms(self, matrix: Any) -> FloatArray:
        """Return the sum of each driver's terms, with shape (output_count, driver_count, row_count)."""
        sums = self._coefficients @ matrix.T
        return (sums if isinstance(sums, np.ndarray) else sums.toarray()).reshape(
            -1, len(self.drivers), matrix.shape[0]
        )
