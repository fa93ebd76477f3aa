import numpy as np
import pytest
from scipy.special import expit

import whywhere as ww
from tests.support.synthetic_portfolios import make_loan_portfolio


def test_review_matches_sorting_by_uncertainty():
    table = make_loan_portfolio(4_000).assign(probability=lambda rows: expit(2 * rows["x0"]))
    table["default"] = (np.random.default_rng(3).random(4_000) < table["probability"]) * 1
    review = ww.Study(table, "default", prediction="probability", held_out=True).review
    is_wrong = (table["probability"] >= 0.5) != table["default"]
    uncertain_index = (table["probability"] - 0.5).abs().nsmallest(400).index
    assert review.to_frame()["caught"][1] == pytest.approx(is_wrong[uncertain_index].sum() / is_wrong.sum(), abs=0.005)
    assert review.definition.features == ("x0",)
