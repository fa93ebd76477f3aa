"""Libraries that cannot be installed on every supported Python."""

import sys

import pytest

HAS_CATBOOST = sys.version_info < (3, 15)  # the marker in pyproject.toml; on 3.14 a missing CatBoost is a failure
requires_catboost = pytest.mark.skipif(not HAS_CATBOOST, reason="CatBoost has no build for Python 3.15")


def make_catboost(estimator_type, **options):
    """Return a small, silent CatBoost "Classifier" or "Regressor"."""
    import catboost

    defaults = {"iterations": 10, "depth": 3, "verbose": 0, "allow_writing_files": False, "thread_count": 1}
    return getattr(catboost, f"CatBoost{estimator_type}")(**defaults | options)


def mark_catboost(names):
    """Return test parameters, of which "catboost" is skipped where that library is unavailable."""
    return [pytest.param(name, marks=[requires_catboost] if name == "catboost" else []) for name in names]
