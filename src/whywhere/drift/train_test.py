"""Detection of covariate shift between the training table and a separate test table."""

from collections.abc import Collection

from whywhere.cautions import Caution
from whywhere.drift.histograms import Histogram
from whywhere.drift.univariate import find_shifted_columns
from whywhere.formatting import format_count, format_percent
from whywhere.scoring.rows import Rows

MIN_FRACTION_CHANGE = 0.1  # in the fraction of rows that meet one condition; smaller shifts are not reported


def check_train_test_shift(
    training: Rows, test: Rows, nonstationary_columns: Collection[str], alpha: float
) -> list[Caution]:
    """Return a notice about the largest significant column shift, if any, ignoring `nonstationary_columns`."""
    histograms = [
        Histogram.from_column(column, training.weights)
        for name, column in training.features.items()
        if name not in nonstationary_columns
    ]
    large_shifts = [
        shift
        for shift in find_shifted_columns(histograms, test.features, test.weights, None, alpha)
        if abs(shift.share - shift.before) >= MIN_FRACTION_CHANGE
    ]
    if not large_shifts:
        return []
    largest = max(large_shifts, key=lambda shift: abs(shift.share - shift.before))
    detail = (
        f"{largest.definition.abbreviate()} in {format_percent(largest.before)} of the training rows, "
        f"and {format_percent(largest.share)} of the test rows."
    )
    if len(large_shifts) > 1:
        detail += f" {format_count(len(large_shifts) - 1, 'other column')} shifted too."
    return [Caution("notice", "The test rows differ in kind.", detail)]
