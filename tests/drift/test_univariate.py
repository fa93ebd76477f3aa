import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.support.tables import make_normal_frame
from whywhere.drift.histograms import Histogram
from whywhere.drift.univariate import find_shifted_columns


def find_shifts(old, new, alpha):
    return find_shifted_columns([Histogram.from_column(old[name]) for name in old], new, None, None, alpha)


def compute_asymptotic_ks_p_value(first, second):
    sample_size = len(first) * len(second) / (len(first) + len(second))
    return stats.kstwobign.sf(stats.ks_2samp(first, second).statistic * np.sqrt(sample_size))


def test_find_shifted_columns_controls_false_positive_rate_with_rare_levels():
    rng = np.random.default_rng(0)
    false_positive_count = 0
    for _ in range(150):
        old, new = (pd.DataFrame({"code": rng.zipf(1.3, row_count).astype(str)}) for row_count in (300, 1_500))
        false_positive_count += bool(find_shifts(old, new, 0.1))
    assert 3 <= false_positive_count <= 22


def test_continuous_shift_is_bounded_by_scipy_ks_test():
    old, new = make_normal_frame(3_000, seed=1), make_normal_frame(2_000, seed=2) + 0.15
    (shift,) = find_shifts(old[["x0"]], new, 0.5)
    expected = stats.ks_2samp(old["x0"], new["x0"])
    assert expected.statistic - 0.01 <= abs(shift.share - shift.before) <= expected.statistic
    assert shift.share == shift.mask(new).mean()
    assert shift.p_value >= expected.pvalue


@pytest.mark.parametrize(("missing_count", "test_count"), [(0, 1), (50, 2)])
def test_p_values_match_scipy_with_bonferroni(missing_count, test_count):
    """A numeric column with missing values gets a second test, of its missing rate."""
    level_counts = [[200, 200, 200], [150, 200, 250]]
    old, new = (pd.DataFrame({"number": np.repeat([1.0, 2.0, 3.0], counts)}) for counts in level_counts)
    ks_p_value = compute_asymptotic_ks_p_value(old["number"], new["number"])
    old, new = (
        frame.assign(level=frame["number"].map({1: "a", 2: "b", 3: "c"})).reindex(range(600 + missing_count))
        for frame in (old, new)
    )
    contingency_table = [[*counts, missing_count] if missing_count else counts for counts in level_counts]
    chi_squared_p_value = stats.chi2_contingency(contingency_table, lambda_="cressie-read").pvalue
    p_values = [shift.p_value for shift in find_shifts(old, new, 0.5)]
    assert p_values == pytest.approx([2 * test_count * ks_p_value, 2 * chi_squared_p_value])
