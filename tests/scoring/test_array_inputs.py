import numpy as np
import pandas as pd
import pytest

from whywhere.errors import InputError
from whywhere.scoring.array_inputs import build_scored_rows

FEATURES = pd.DataFrame({"x": [1, 2, 3, 4]})


def build_rows(outcome=(0, 1, 0, 1), predicted=(0.1, 0.2, 0.3, 0.4), **options):
    defaults = dict.fromkeys(["weights", "groups", "task", "classes", "measure", "quantile"])
    return build_scored_rows(FEATURES, outcome, {"predicted": predicted}, **defaults | options)[0]


def test_build_scored_rows_drops_rows_of_zero_weight():
    rows = build_rows(weights=[2, 0, 1, 0], groups=list("abab"))
    assert rows.features["x"].tolist() == [1, 3]
    assert rows.predictions.tolist() == [0.1, 0.3]
    assert rows.weights.tolist() == [2, 1]


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        ({}, "binary"),
        ({"predicted": np.full((4, 2), 0.5)}, "binary"),
        ({"predicted": np.full((4, 3), 1 / 3)}, "multiclass"),
        ({"predicted": [0, 1, 2, 3]}, "regression"),
        ({"outcome": [0, 1, 2, 3]}, "regression"),
        ({"measure": "poisson"}, "regression"),
    ],
)
def test_build_scored_rows_infers_task(options, kind):
    assert build_rows(**options).task.kind == kind


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [1, 0, 0, 0]}, "above zero in at least two rows, got 1"),
        ({"weights": [1, 1, -1, 1]}, "negative"),
        ({"groups": [1, 2]}, "`groups` has shape"),
        ({"measure": "quantile"}, "no measure 'quantile'"),
        ({"quantile": 1}, "between 0 and 1"),
        ({"measure": "gamma"}, "does not allow"),
        ({"predicted": np.full((4, 2), 0.2)}, "add to 1"),
        ({"predicted": np.full((4, 2), 0.5), "measure": "squared"}, "pass one column"),
        ({"outcome": pd.Series([0, 1, 0, 1], index=[3, 2, 1, 0])}, "another order"),
    ],
)
def test_build_scored_rows_rejects_invalid_input(options, message):
    with pytest.raises(InputError, match=message):
        build_rows(**options)
