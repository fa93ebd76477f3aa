"""Fixtures for the tests of the direction check."""

import numpy as np
import pytest


@pytest.fixture
def rng():
    return np.random.default_rng(0)
