"""Two-sample tests of single columns, which detect the broad, slight shifts that no one group shows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from whywhere.drift.histograms import MAX_LEVEL_COUNT, Histogram
from whywhere.drift.results import Moved
from whywhere.jit import map_in_threads
from whywhere.search.rules import Rule
from whywhere.stats.arrays import Array
from whywhere.stats.multiplicity import adjust_bonferroni
from whywhere.stats.two_sample import compute_chi_squared_p_value, compute_ks_p_value
from whywhere.stats.weights import fill_weights


def find_shifted_columns(
    histograms: Sequence[Histogram], features: pd.DataFrame, weights: Array | None, scores: Array | None, alpha: float
) -> list[Moved]:
    """Test each column of `features` against its reference histogram, at the family-wise level `alpha` (Bonferroni)."""
    columns = {histogram.name: features[histogram.name] for histogram in histograms}
    current_histograms = map_in_threads(
        lambda reference: reference.recount(columns[reference.name], weights), histograms
    )
    shifts = []
    for reference, current, column in zip(histograms, current_histograms, columns.values(), strict=True):
        if (p_value := adjust_bonferroni(_compute_p_value(reference, current), len(histograms))) <= alpha:
            condition, bin_mask = reference.find_largest_shift(current)
            unweighted = current if weights is None else reference.recount(column)
            shifts.append(
                Moved(
                    Rule((condition,)),
                    rows=int(unweighted.counts @ bin_mask),
                    share=float(current.fractions[bin_mask].sum()),
                    before=float(reference.fractions[bin_mask].sum()),
                    p_value=p_value,
                    effect=None if scores is None else _compute_score_effect(reference, column, scores, weights),
                )
            )
    return shifts


def _compute_score_effect(reference: Histogram, column: pd.Series, scores: Array, weights: Array | None) -> float:
    """Return the mean of `scores` minus their mean after reweighting the bins of `column` to those of `reference`."""
    codes = reference.encode(column)
    weights = fill_weights(weights, len(codes))
    bin_weights = np.bincount(codes, weights, reference.bin_count)
    centred_sums = np.bincount(codes, weights * (scores - np.average(scores, weights=weights)), reference.bin_count)
    is_occupied = bin_weights > 0
    return float(-(reference.fractions[is_occupied] @ (centred_sums[is_occupied] / bin_weights[is_occupied])))


def _compute_p_value(reference: Histogram, current: Histogram) -> float:
    """Test levels by chi-squared; test numbers by Kolmogorov-Smirnov, and their missing rate by chi-squared."""
    counts = np.array([reference.counts, current.counts])
    if reference.kind == "categorical":
        return compute_chi_squared_p_value(counts) if len(reference.levels) < MAX_LEVEL_COUNT else 1.0
    p_values = [compute_ks_p_value(counts[:, 1:])]
    if counts[:, 0].any():
        p_values.append(compute_chi_squared_p_value(np.column_stack([counts[:, 0], counts[:, 1:].sum(axis=1)])))
    return adjust_bonferroni(min(p_values), len(p_values))
