import numpy as np
import pytest
from scipy.special import expit, softmax

from whywhere.scoring.links import Link

INVERSES = {
    Link.IDENTITY: np.copy,
    Link.LOGIT: expit,
    Link.SOFTMAX: lambda margins: softmax(margins, axis=0),
    Link.LOG: np.exp,
    Link.LOG1P: np.expm1,
}


@pytest.mark.parametrize("link", Link)
def test_link_matches_scipy_and_inverts(link):
    margins = np.random.default_rng(0).normal(0, 3, (3, 20))
    original = margins.copy()
    predictions = link.to_predictions(margins)
    np.testing.assert_array_equal(margins, original)
    np.testing.assert_allclose(predictions, INVERSES[link](margins))
    np.testing.assert_allclose(link.to_predictions(link.to_margins(predictions)), predictions)
    assert link.to_predictions(margins.astype(np.float32)).dtype == np.float32


def test_logit_is_finite_at_zero_and_one():
    assert np.isfinite(Link.LOGIT.to_margins(np.array([0.0, 1.0]))).all()
    np.testing.assert_allclose(expit(Link.LOGIT.to_margins(np.array([0.0, 1.0]), floor=0.01)), [0.01, 0.99])
