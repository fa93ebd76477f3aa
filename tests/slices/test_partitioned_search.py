import pandas as pd
import pytest

from tests.support import planted
from whywhere.errors import InputError
from whywhere.slices.blind_spots import find_blind_spots
from whywhere.slices.weak_slices import find_slices

dd = pytest.importorskip("dask.dataframe")


distributed = pytest.importorskip("distributed")


def test_searches_match_between_dask_and_memory(tmp_path):
    features, outcome, predicted, _ = planted.make_blind_spot(40_000, seed=3)
    names = ["x4", "x5", "x6", "x8", "x9", "c1"]
    table = features[names].assign(outcome=outcome, predicted=predicted, wrong=outcome != (predicted > 0.5))
    for number, rows in enumerate((slice(9), slice(9, 9), slice(9, 25_000), slice(25_000, None))):
        table[rows].to_parquet(tmp_path / f"{number}.parquet")

    def run_searches(frame):
        false_negatives = find_slices(frame[names], frame["wrong"], among=frame["predicted"] < 0.5, max_slices=1)
        false_positives = find_slices(frame[names], frame["wrong"], among=frame["predicted"] >= 0.5, max_slices=1)
        blind_spots = find_blind_spots(frame[names], frame["outcome"], frame["predicted"], max_slices=1)
        weighted_blind_spots = find_blind_spots(
            frame[names], frame["outcome"], frame["predicted"], weights=frame["x5"], max_slices=1
        )
        weighted_slices = find_slices(frame[names], frame["wrong"], weights=frame["x5"], max_slices=1)
        assert blind_spots
        assert weighted_blind_spots
        assert false_negatives or false_positives
        slices = (*false_negatives, *false_positives, *blind_spots, *weighted_blind_spots, *weighted_slices)
        return pd.DataFrame([(item.rule, item.rows, item.estimate, item.p_value) for item in slices])

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster):
        pd.testing.assert_frame_equal(run_searches(dd.read_parquet(tmp_path)), run_searches(table))


def test_find_slices_rejects_mismatched_partitions():
    features, is_error, _ = planted.make_planted_errors("box", 100, seed=0)
    with pytest.raises(InputError, match="same Dask DataFrame"):
        find_slices(dd.from_pandas(features, npartitions=2), is_error)
