"""The conversion of margin deltas to effects."""

import numpy as np
import pytest
from scipy.special import expit, softmax

from whywhere.drivers.effects import Margins, compute_effects
from whywhere.scoring.links import Link


@pytest.mark.parametrize(
    ("link", "inverse"), [(Link.IDENTITY, np.asarray), (Link.LOGIT, expit), (Link.LOG, np.exp), (Link.LOG1P, np.expm1)]
)
def test_compute_effects_of_one_margin_is_the_difference_of_inverse_links(link, inverse):
    totals, deltas = np.array([[0.5, -2.0]]), np.array([[[0.3, -1.0], [0.0, 0.0]]])
    result = compute_effects(link, Margins(totals, deltas.copy()), None)
    np.testing.assert_allclose(result.predictions, inverse(totals[0]))
    np.testing.assert_allclose(result.effects, inverse(totals) - inverse(totals - deltas[0]))
    assert not result.effects[1].any()


@pytest.mark.parametrize("output", [None, 0, 2])
def test_compute_effects_of_softmax_explains_the_requested_or_top_class(output):
    rng = np.random.default_rng(0)
    totals, deltas = rng.normal(size=(3, 5)), rng.normal(size=(3, 2, 5))
    outputs = totals.argmax(axis=0) if output is None else np.full(5, output)
    differences = softmax(totals, axis=0)[:, None] - softmax(totals[:, None] - deltas, axis=0)
    result = compute_effects(Link.SOFTMAX, Margins(totals, deltas), output)
    np.testing.assert_array_equal(result.outputs, outputs)
    np.testing.assert_allclose(result.effects, differences[outputs, :, np.arange(5)].T)
