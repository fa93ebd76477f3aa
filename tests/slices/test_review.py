import numpy as np
import pandas as pd
import pytest

from whywhere.scoring.rows import ScoredRows
from whywhere.scoring.tasks import Binary
from whywhere.slices.review import evaluate_review


def test_evaluate_review_matches_sorting_by_uncertainty():
    rng = np.random.default_rng(0)
    probabilities = rng.random(1_000)
    outcomes = (rng.random(1_000) < probabilities).astype(int)
    rows = ScoredRows(Binary("y", ("0", "1")), pd.DataFrame({"x": probabilities}), outcomes, probabilities)
    is_error = ((probabilities >= 0.5) != outcomes)[np.argsort(np.abs(probabilities - 0.5))]
    table = evaluate_review(rows, seed=0).to_frame()
    assert table["rows"].tolist() == [50, 100, 200]
    assert table["caught"].tolist() == pytest.approx(
        [is_error[:count].sum() / is_error.sum() for count in table["rows"]]
    )
    assert table["loss_elsewhere"].tolist() == pytest.approx([is_error[count:].mean() for count in table["rows"]])
