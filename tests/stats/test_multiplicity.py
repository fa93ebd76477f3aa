import numpy as np
from statsmodels.stats.multitest import multipletests

from whywhere.stats.multiplicity import adjust_bonferroni, adjust_holm

P_VALUES = [0.04, 0.001, 0.7, 0.011, 0.01, 0.01, 0.6]


def test_adjust_holm_matches_statsmodels():
    np.testing.assert_allclose(adjust_holm(P_VALUES), multipletests(P_VALUES, method="holm")[1])


def test_adjust_holm_accepts_no_tests():
    assert adjust_holm([]).tolist() == []


def test_adjust_bonferroni_matches_statsmodels():
    adjusted = [adjust_bonferroni(p_value, len(P_VALUES)) for p_value in P_VALUES]
    np.testing.assert_allclose(adjusted, multipletests(P_VALUES, method="bonferroni")[1])
