"""The files of a run directory."""

import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import whywhere as ww
from tests.support.tables import (
    make_customers,
    read_files,
    save_run,
    write_csv,
)

FORMAT_3_RUN = Path(__file__).parents[1] / "fixtures" / "format-3"


@pytest.mark.parametrize("options", [{"id": "row"}, {"drop": "row"}])
def test_write_results_without_rows_saves_no_id_or_dropped_value(options, tmp_path):
    study = ww.Study(make_customers(200).rename(columns={"email": "row"}), "left", rows=False, **options)
    assert not any(b"secret" in data for data in read_files(save_run(study, tmp_path / "run")).values())


def list_key_paths(value, prefix=""):
    """Return the path of every key in a JSON value. The items of a list share one path."""
    if isinstance(value, list):
        return {path for item in value for path in list_key_paths(item, f"{prefix}[]")}
    if not isinstance(value, dict):
        return set()
    return {
        path for key, item in value.items() for path in (f"{prefix}/{key}", *list_key_paths(item, f"{prefix}/{key}"))
    }


@pytest.fixture(scope="module")
def new_run(tmp_path_factory):
    """A run with the table and the options of the format-3 fixture, without its report."""
    directory = tmp_path_factory.mktemp("format")
    data_path = write_csv(directory / "customers.csv", make_customers(1_500))
    return save_run(ww.Study(data_path, "left", id="customer", drop="email"), directory / "run")


@pytest.mark.parametrize("name", ["summary.json", "scoring.json", "repair.json"])
def test_saved_json_keys_equal_format_3(name, new_run):
    expected, actual = (
        list_key_paths(json.loads((directory / name).read_bytes())) for directory in (FORMAT_3_RUN, new_run)
    )
    rendering_keys = {"/edited_notebooks", "/files/report.html", "/files/report.ipynb"}
    assert actual == expected - rendering_keys


def test_reference_metadata_keys_equal_format_3(new_run):
    expected, actual = (
        list_key_paths(json.loads(pq.read_schema(directory / "reference.parquet").metadata[b"whywhere"]))
        for directory in (FORMAT_3_RUN, new_run)
    )
    assert actual == expected
