"""The interface between the search and the null hypothesis that it tests."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from whywhere.search.bins import Chunk
from whywhere.search.count_kernels import RowIndices, ScoreArray
from whywhere.search.quantized_residuals import ResidualQuantizer
from whywhere.search.scan_kernels import ScanModel
from whywhere.search.selection_bias import MeanEstimate
from whywhere.stats.arrays import FloatArray


class SliceMeans(NamedTuple):
    observed: float  # the mean loss or outcome
    baseline: float  # the mean loss of the other rows, or the mean prediction
    expected: float  # the mean under the null hypothesis: `baseline`, after any recalibration
    weight: float  # the sum of the normalised weights


class NullHypothesis(ABC):
    """Scores rows for the scan, and tests a slice from its sufficient statistics, `sums`.

    `sums` add across chunks, and `sums[0]` holds row counts. An instance is sent to Dask workers, so it keeps no rows.
    """

    signs: tuple[int, ...] = (1,)  # the directions that are tested
    quantizer: ResidualQuantizer  # required unless `make_scan_model` is overridden

    @abstractmethod
    def compute_scores(self, chunk: Chunk) -> tuple[ScoreArray, ScoreArray]:
        """Return each row's integer score, and its integer weight of at least 1."""

    def make_scan_model(self, sign: int) -> ScanModel:
        """Return the model of summed scores in the direction `sign`. The search sets its row counts."""
        return self.quantizer.make_scan_model(sign)

    @abstractmethod
    def compute_sums(self, chunk: Chunk, rows: RowIndices) -> FloatArray:
        """Return the sufficient statistics of `rows`."""

    @abstractmethod
    def compute_log_p_value(self, sums: FloatArray, sign: int) -> float:
        """Return the logarithm of the one-sided p-value, or a bound on it, for a slice that was fixed in advance."""

    @abstractmethod
    def compute_means(self, sums: FloatArray) -> SliceMeans: ...

    @abstractmethod
    def estimate_mean(self, sums: FloatArray, threshold: float, parameter_count: int) -> MeanEstimate:
        """Return the slice's mean, corrected as `selection_bias` describes."""

    @abstractmethod
    def compute_detection_limit(self, row_count: float, log_alpha: float) -> float | None:
        """Return the effect at which a typical slice of `row_count` rows has log p-value `log_alpha`, if any."""


def bisect_minimum(predicate: Callable[[float], bool], low: float, high: float) -> float | None:
    """Return the least value from `low` to `high` at which the monotone `predicate` is true, or None."""
    if not predicate(high):
        return None
    for _ in range(16):
        middle = (low + high) / 2
        low, high = (low, middle) if predicate(middle) else (middle, high)
    return high
