import json
from pathlib import Path

import numpy as np
import pytest
from pyarrow import parquet

import whywhere as ww
from tests.support.tables import make_normal_frame, save_run
from whywhere.monitoring.reference import Reference
from whywhere.runs.run_directory import REFERENCE_FILE


@pytest.mark.parametrize("format_version", [2, 3])
def test_reference_round_trip_keeps_released_format(format_version, tmp_path):
    path = Path(__file__).parents[1] / "fixtures" / f"format-{format_version}" / REFERENCE_FILE
    Reference.from_bytes(path.read_bytes()).write(tmp_path / REFERENCE_FILE)
    expected, actual = parquet.read_table(path), parquet.read_table(tmp_path / REFERENCE_FILE)
    assert json.loads(actual.schema.metadata[b"whywhere"]) == json.loads(expected.schema.metadata[b"whywhere"])
    assert actual.equals(expected)


def test_reference_omits_ids_dropped_columns_and_exact_values(noise_run):
    table = parquet.read_table(noise_run.folder / REFERENCE_FILE)
    schema_text = str(table.schema.metadata) + str(table.schema.names)
    for private_text in ("email", "secret", "0000001"):
        assert private_text not in schema_text
    if noise_run.summary["settings"]["rows"]:
        assert len(table) == 3_600
        assert table["bin of spend"].to_pandas().nunique() <= 101
    else:
        assert len(table) == 0


def test_redacted_levels_are_not_reported_as_new(tmp_path):
    def make_table(seed):
        rng = np.random.default_rng([seed, 2])
        table = make_normal_frame(1_000, 1, seed)
        codes = np.where(rng.random(1_000) < 0.3, rng.integers(3, 80, 1_000), rng.integers(3, size=1_000))
        return table.assign(town=[f"town {code}" for code in codes], y=(codes == 1) + table["x0"] / 10)

    run = ww.open_run(save_run(ww.Study(make_table(0), "y", rows=False), tmp_path))
    assert "town 50" not in str(parquet.read_schema(tmp_path / REFERENCE_FILE).metadata)
    result = run.check(make_table(1).drop(columns="y"), alpha=0.01)
    assert result.passed
    assert not result.feed.faults
    assert not result.drift
