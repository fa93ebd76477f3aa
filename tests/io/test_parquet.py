"""Reading of Parquet."""

import datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal

from tests.support.table_files import MIXED_FRAME, make_sales, to_list
from whywhere.errors import InputError
from whywhere.io import parquet
from whywhere.io.files import find_parquet_files, read_chunks, read_table

pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")


def test_read_table_keeps_int96_dates_periods_and_range_index(tmp_path, monkeypatch):
    path, far = tmp_path / "t.parquet", datetime.datetime(9999, 12, 31)
    pq.write_table(pa.table({"end": [far]}), path, use_deprecated_int96_timestamps=True, store_schema=False)
    assert read_table(path).frame["end"].tolist() == [far]
    months = pd.period_range("2024-01", periods=6, freq="M")
    pd.DataFrame({"month": months}, index=pd.RangeIndex(10, 22, 2, name="id")).to_parquet(path, row_group_size=2)
    frame = read_table(path).frame
    assert frame.to_dict("list") == {"month": list(months.to_timestamp()), "id": [10, 12, 14, 16, 18, 20]}
    monkeypatch.setattr(parquet, "TARGET_RANGE_CELLS", 2)
    assert [row_range.read()["id"].tolist() for row_range in parquet.split_row_groups(path, [path])][1:] == [
        [14, 16],
        [18, 20],
    ]


@pytest.mark.parametrize("log", ["_delta_log/0.json", ".hoodie/0.commit", "metadata/v1.metadata.json"])
def test_find_parquet_files_rejects_versioned_table(tmp_path, log):
    (tmp_path / "year=1").mkdir()
    make_sales(0).to_parquet(tmp_path / "year=1" / "part.parquet")
    (tmp_path / log).parent.mkdir()
    (tmp_path / log).touch()
    for directory in (tmp_path, tmp_path / "year=1"):
        with pytest.raises(InputError, match="old and deleted rows"):
            read_table(directory)


def test_read_table_parquet_matches_csv(tmp_path, expected):
    MIXED_FRAME.set_axis([9, 3, 5, 7]).to_parquet(tmp_path / "t.bin")
    assert find_parquet_files(tmp_path / "t.bin")
    assert not find_parquet_files(tmp_path / "t.csv")
    assert_frame_equal(read_table(tmp_path / "t.bin").frame, expected.frame)


def test_read_table_reads_parquet_directory(tmp_path, expected):
    directory = tmp_path / "parts"
    (directory / "year=2024").mkdir(parents=True)
    (directory / "_SUCCESS").touch()
    MIXED_FRAME[:3].to_parquet(directory / "year=2024" / "part.2.parquet")
    MIXED_FRAME[3:].to_parquet(directory / "year=2024" / "part.10.parquet")
    assert_frame_equal(read_table(directory).frame, expected.frame.assign(year=2024))
    chunks = [chunk.frame["id"] for chunk in read_chunks(directory, like=expected.schema, rows=2)]
    assert [chunk.to_dict() for chunk in chunks] == [{1: "00501", 2: "00502"}, {3: "10001"}, {4: "10002"}]
    MIXED_FRAME[["n"]].to_parquet(directory / "other.parquet")
    with pytest.raises(InputError, match="different columns"):
        read_table(directory)


def test_read_table_keeps_long_nullable_integers_exact(tmp_path):
    pd.DataFrame({"id": pd.array([2**60 + 1, None])}).to_parquet(tmp_path / "t.parquet")
    assert to_list(read_table(tmp_path / "t.parquet", text=["id"]).frame["id"]) == [str(2**60 + 1), None]
