import numpy as np
import pytest

from whywhere.errors import InputError
from whywhere.stats.weights import fill_weights, normalize_weights, validate_weights


@pytest.mark.parametrize("convert", [fill_weights, normalize_weights])
def test_absent_weights_become_ones(convert):
    assert convert(None, 2).tolist() == [1, 1]


def test_normalize_weights_gives_mean_one():
    assert normalize_weights(np.array([2.0, 6.0]), 2).tolist() == [0.5, 1.5]


@pytest.mark.parametrize("weight", [-1, np.nan, np.inf])
def test_validate_weights_rejects_invalid_weight(weight):
    validate_weights(np.array([0.0, 1.0]))
    with pytest.raises(InputError, match="`weights`"):
        validate_weights(np.array([1.0, weight]))
