import pytest
from scipy.special import expit

import whywhere as ww
from tests.support.biased_tables import make_sliced_features
from whywhere.runs.batch_comparison import compare_runs, write_scores
from whywhere.runs.run_directory import hash_file, write_json

ROW_COUNT = 2_000


@pytest.fixture(scope="module")
def table():
    features, slice_mask, rng = make_sliced_features(2, ROW_COUNT)
    return features.assign(
        risky=slice_mask * 1.0, y=(rng.random(ROW_COUNT) < expit(features["x1"] + 3 * slice_mask - 1)) * 1
    ).drop(columns="x0")


def test_compare_runs_pairs_runs_with_same_test_rows(table, tmp_path):
    scores = {"first": expit(table["x1"] - 1), "second": expit(table["x1"] + 3 * table["risky"] - 1)}
    tables = {name: table.assign(p=values) for name, values in scores.items()} | {
        "part": table.assign(p=0.3 + table["risky"] / 2)[:500]
    }
    for name, values in tables.items():
        study = ww.Study(values, "y", prediction="p")
        run_directory = tmp_path / name
        run_directory.mkdir()
        write_scores(study.test_rows, run_directory)
        write_json(run_directory / "scoring.json", {"task": study.task.to_json()})
        write_json(
            run_directory / "summary.json",
            {"format_version": 1, "files": {path.name: hash_file(path) for path in run_directory.iterdir()}},
        )
    comparisons = compare_runs({name: tmp_path / name for name in tables})
    expected = ww.compare(table[["x2"]], table["y"], *scores.values()).overall
    assert list(comparisons) == ["second"]
    assert comparisons["second"].difference.interval == pytest.approx(expected.interval)
    assert str(comparisons["second"]).startswith("Better than first.")
