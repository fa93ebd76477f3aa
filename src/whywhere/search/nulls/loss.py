"""The null hypotheses of weak slices: the loss does not depend on the features."""

import math
from functools import partial

import numpy as np

from whywhere.search import selection_bias
from whywhere.search.bins import BinnedTable, Chunk, get_weights
from whywhere.search.count_kernels import RowIndices, ScoreArray
from whywhere.search.nulls.base import NullHypothesis, SliceMeans, bisect_minimum
from whywhere.search.quantized_residuals import ResidualQuantizer
from whywhere.search.scan_kernels import ScanModel
from whywhere.stats.arrays import FloatArray
from whywhere.stats.empirical_likelihood import WeightedMeanTest, compute_loss_sums, compute_weight_cap
from whywhere.stats.tail_bounds import compute_chernoff_log_tail, compute_cumulants, compute_hypergeometric_log_tail

MAX_QUANTIZED_LOSS = 511  # an unweighted loss is tested in integer steps, from its minimum to its cap
CAPPED_FRACTION = 0.02  # of the losses above the minimum, so that a few outliers do not dominate the variance
MAX_COST_VALUES = 10  # a loss with at most this many values above its minimum is a misclassification cost: not capped
# In `sums`, after the row count: `compute_loss_sums` of the loss above its minimum, and then the test's statistics.
LOSS_SUMS, TEST_SUMS = slice(1, 6), slice(6, None)


class LossNull(NullHypothesis):
    """Compares a slice's mean loss with that of the other rows."""

    overall_sums: FloatArray  # the table's total weight, and its total weighted loss above `min_loss`

    def __init__(self, table: BinnedTable) -> None:
        ranges = np.array(table.chunks.gather(_compute_loss_range))
        self.min_loss, self.max_loss = float(ranges[:, 0].min()), float(ranges[:, 1].max())
        self.is_binary = bool(ranges[:, 2].all())

    @property
    def mean_loss(self) -> float:
        return self.min_loss + float(self.overall_sums[1] / self.overall_sums[0])

    def compute_means(self, sums: FloatArray) -> SliceMeans:
        slice_sums = sums[LOSS_SUMS][:2]
        observed, baseline = (
            self.min_loss + max(float(total / weight), 0.0)
            for weight, total in (slice_sums, self.overall_sums - slice_sums)
        )
        return SliceMeans(observed, baseline, baseline, float(slice_sums[0]))

    def estimate_mean(self, sums: FloatArray, threshold: float, parameter_count: int) -> selection_bias.MeanEstimate:
        observed, baseline, *_ = self.compute_means(sums)
        if self.is_binary:
            sample_size = selection_bias.compute_binomial_sample_size(sums[LOSS_SUMS], observed)
            return selection_bias.estimate_selected_rate(observed, baseline, sample_size, threshold, parameter_count)
        error = selection_bias.compute_weighted_standard_error(sums[LOSS_SUMS], sums[0])
        if self.min_loss < 0 or baseline <= 0:
            return selection_bias.estimate_selected_mean(observed, baseline, error, threshold, parameter_count)
        return selection_bias.estimate_selected_positive_mean(observed, baseline, error, threshold, parameter_count)


class ExchangeableLossNull(LossNull):
    """The losses are exchangeable: Fisher's exact test if they have two values, and otherwise a Chernoff bound."""

    def __init__(self, table: BinnedTable) -> None:
        super().__init__(table)
        sample = table.sample_values["loss"][table.sample_values["loss"] > self.min_loss]
        is_capped = not self.is_binary and len(np.unique(sample)) > MAX_COST_VALUES
        cap = float(np.quantile(sample, 1 - CAPPED_FRACTION)) if is_capped else self.max_loss
        self._step = (cap - self.min_loss) / MAX_QUANTIZED_LOSS or 1.0
        totals = table.chunks.sum(self._count_scores)
        self.overall_sums = np.array([table.row_count, totals[-1]])
        self._histogram = totals[:-1].astype(np.int64)
        scores = np.flatnonzero(self._histogram)
        self.mean_score = float(np.average(scores, weights=totals[scores]))
        self._deviation = math.sqrt(np.average((scores - self.mean_score) ** 2, weights=totals[scores])) or 1.0
        self._cumulants = compute_cumulants((scores - self.mean_score) / self._deviation, totals[scores])
        self.is_exact = bool(len(scores) == 2 and self._histogram[-1])

    def compute_scores(self, chunk: Chunk) -> tuple[ScoreArray, ScoreArray]:
        return self._quantize_loss(chunk.values["loss"]), np.ones(len(chunk.rows), dtype=np.int32)

    def make_scan_model(self, sign: int) -> ScanModel:
        z_scores = (np.arange(MAX_QUANTIZED_LOSS + 1) - self.mean_score) / self._deviation
        skew = float(z_scores**3 @ self._histogram / self.overall_sums[0])
        if np.count_nonzero(self._histogram) == 2:  # the binomial variance function
            return ScanModel(self.mean_score, 1 / self._deviation, 1.0, skew, curvature=-1.0)
        return ScanModel(self.mean_score, 1 / self._deviation, 1.0, max(skew, 0.0), curvature=0.0)

    def compute_sums(self, chunk: Chunk, rows: RowIndices) -> FloatArray:
        loss = chunk.values["loss"][rows]
        shifted_loss = loss - self.min_loss
        total = shifted_loss.sum()
        loss_sums = (len(rows), total, len(rows), total, np.square(shifted_loss).sum())  # faster than unit weights
        return np.array([len(rows), *loss_sums, self._quantize_loss(loss).sum()])

    def compute_log_p_value(self, sums: FloatArray, sign: int) -> float:
        row_count = int(sums[0])
        if self.is_exact:
            error_count = int(sums[-1] // MAX_QUANTIZED_LOSS)
            return compute_hypergeometric_log_tail(
                error_count, row_count, int(self._histogram[-1]), int(self.overall_sums[0])
            )
        excess = (float(sums[-1]) - row_count * self.mean_score) / self._deviation
        return compute_chernoff_log_tail(excess, row_count * self._cumulants)

    def compute_detection_limit(self, row_count: float, log_alpha: float) -> float | None:
        top_counts = np.diff(np.minimum(np.cumsum(self._histogram[::-1]), row_count), prepend=0)
        score = bisect_minimum(
            lambda score: self.compute_log_p_value(np.array([row_count, score]), 1) <= log_alpha,
            low=row_count * self.mean_score,
            high=float(top_counts @ np.arange(MAX_QUANTIZED_LOSS, -1, -1)),  # that of the rows with the highest losses
        )
        if score is None:
            return None
        if self.is_binary:
            return float(score // MAX_QUANTIZED_LOSS / row_count)
        # Assume that every loss above the minimum grows by the same factor.
        return self.min_loss + score / row_count / self.mean_score * float(self.overall_sums[1] / self.overall_sums[0])

    def _quantize_loss(self, loss: FloatArray) -> ScoreArray:
        return np.minimum((loss - self.min_loss) / self._step + 0.5, MAX_QUANTIZED_LOSS).astype(np.int32)

    def _count_scores(self, chunk: Chunk) -> FloatArray:
        """Return the number of rows at each score, followed by the total loss above `min_loss`."""
        counts = np.bincount(self._quantize_loss(chunk.values["loss"]), minlength=MAX_QUANTIZED_LOSS + 1)
        return np.append(counts, (chunk.values["loss"] - self.min_loss).sum())


class WeightedLossNull(LossNull):
    """The weighted mean loss is the same in every slice. The test caps the weights; the reported means do not."""

    def __init__(self, table: BinnedTable) -> None:
        super().__init__(table)
        self._max_weight = compute_weight_cap(get_weights(table.sample_values), table.row_count)
        uncapped_sums, capped_sums = table.chunks.sum(partial(_sum_chunk_losses, self.min_loss, self._max_weight))
        self.overall_sums = uncapped_sums[:2]
        loss = table.sample_values["loss"] - self.min_loss
        weights = np.minimum(get_weights(table.sample_values), self._max_weight)
        self._test = WeightedMeanTest.from_sample(capped_sums, loss, weights)
        self.quantizer = ResidualQuantizer.from_sample(self._test.compute_residuals(loss, weights), weights)

    def compute_scores(self, chunk: Chunk) -> tuple[ScoreArray, ScoreArray]:
        weights = np.minimum(get_weights(chunk.values), self._max_weight)
        return self.quantizer.quantize(
            self._test.compute_residuals(chunk.values["loss"] - self.min_loss, weights), weights
        )

    def compute_sums(self, chunk: Chunk, rows: RowIndices) -> FloatArray:
        loss = chunk.values["loss"][rows] - self.min_loss
        weights = get_weights(chunk.values)[rows]
        test_sums = self._test.compute_sums(loss, np.minimum(weights, self._max_weight))
        return np.r_[len(rows), compute_loss_sums(loss, weights), test_sums]

    def compute_log_p_value(self, sums: FloatArray, sign: int) -> float:
        return self._test.compute_log_p_value(sums[TEST_SUMS])

    def compute_detection_limit(self, row_count: float, log_alpha: float) -> float | None:
        limit = self.mean_loss + self.quantizer.invert_bernstein_bound(row_count, log_alpha)
        return None if self.is_binary and limit > 1 else limit


def fit_loss_null(table: BinnedTable) -> LossNull:
    """Return the null hypothesis for the value named "loss" of `table`."""
    return WeightedLossNull(table) if table.is_weighted else ExchangeableLossNull(table)


def _compute_loss_range(chunk: Chunk) -> tuple[float, float, bool]:
    """Return the minimum and maximum loss, and whether every loss is 0 or 1."""
    loss = chunk.values["loss"]
    return loss.min(initial=np.inf), loss.max(initial=-np.inf), bool(((loss == 0) | (loss == 1)).all())


def _sum_chunk_losses(min_loss: float, max_weight: float, chunk: Chunk) -> FloatArray:
    """Stack `compute_loss_sums` with the weights as given, and with the weights capped at `max_weight`."""
    loss = chunk.values["loss"] - min_loss
    return np.array(
        [compute_loss_sums(loss, np.minimum(get_weights(chunk.values), cap)) for cap in (math.inf, max_weight)]
    )
