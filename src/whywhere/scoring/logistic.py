"""scikit-learn's logistic regression, whose penalty parameter differs between the supported versions."""

import inspect
from typing import Any


def make_logistic_regression(l2_penalty: float, **options: Any) -> Any:
    """Return a LogisticRegression with `l2_penalty`. scikit-learn 1.10 deprecates `C` for its inverse, `alpha`."""
    from sklearn.linear_model import LogisticRegression

    has_alpha = "alpha" in inspect.signature(LogisticRegression).parameters
    return LogisticRegression(**{"alpha": l2_penalty} if has_alpha else {"C": 1 / l2_penalty}, **options)
