"""The caution about a near-perfect score."""

import pandas as pd
import pytest

import whywhere as ww
from tests.support.grouped_tables import join_cautions
from whywhere.data.quality_cautions import check_near_perfect_score

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_near_perfect_score_warning_names_top_drivers(rng):
    table = pd.DataFrame({name: rng.choice(list("ab"), 600) for name in ("paid", "closed", "plan")})
    for noise, expects_warning in ((0, True), (0.1, False)):
        study = ww.Study(table.assign(y=(table["paid"] == table["closed"]) ^ (rng.random(600) < noise)), "y")
        text = join_cautions(
            check_near_perfect_score(study.performance, study.drivers.importance, study.overview.leaks)
        )
        assert ("paid" in text and "closed" in text and "plan" not in text) if expects_warning else not text
