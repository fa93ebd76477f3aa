import numpy as np
import pytest

import whywhere as ww
from tests.support.tables import make_normal_frame


def test_ranges_cover_new_rows_inside_and_outside_noisy_slice():
    def make_table(rows, seed):
        frame = make_normal_frame(rows, 2, seed)
        noise = np.random.default_rng([seed, 1]).standard_t(5, rows) * np.where(frame["x1"] > 1, 4, 1)
        return frame.assign(y=3 * frame["x0"] + noise)

    study, new = ww.Study(make_table(6_000, 0), "y"), make_table(20_000, 1)
    low, high = study.ranges.predict(new, study.score(new))
    is_covered = new["y"].between(low, high).groupby(new["x1"] > 1).mean()
    assert is_covered.to_numpy() == pytest.approx([0.9, 0.9], abs=0.03)
    assert (high - low)[new["x1"] > 1.1].mean() > 2.5 * (high - low)[new["x1"] < 0.9].mean()
