"""Typing of whole tables."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from tests.support.table_files import to_list
from whywhere.data.sources import load_table, load_table_partitions
from whywhere.errors import InputError
from whywhere.io.table_typing import tidy_frame
from whywhere.read_options import ReadOptions
from whywhere.settings import Settings

pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")

RAW_FRAME = pd.DataFrame(
    {
        "month": ["2024-01", "2024-02", None, "2024-03"],
        "share": ["10%", "12.5%", "<1", "?"],
        "grade": ["a", "A", "yes ", "NA"],
        "day": ["01/02/2024", "03/04/2024", "05/06/2024", "07/08/2024"],  # ambiguous: an error, unless requested raw
        "size": [1, 2, 3, 4],
        "y": [0, 1, 0, 1],
    }
)


RAW_COLUMNS = ["month", "share", "grade", "day", "size"]


@pytest.mark.parametrize("file_format", ["frame", "csv", "parquet", "xlsx"])
def test_raw_columns_are_unconverted_whole_and_in_partitions(file_format, tmp_path):
    source = RAW_FRAME if file_format == "frame" else tmp_path / f"table.{file_format}"
    if file_format != "frame":
        getattr(RAW_FRAME, "to_excel" if file_format == "xlsx" else f"to_{file_format}")(source, index=False)
    table = load_table(source, Settings(), raw_columns=RAW_COLUMNS)
    (part,) = load_table_partitions(source, Settings(), table.schema, RAW_COLUMNS).items
    expected = RAW_FRAME[RAW_COLUMNS].astype("str") if file_format == "csv" else RAW_FRAME[RAW_COLUMNS]
    for read in (table, part):
        pd.testing.assert_frame_equal(read.written, expected.set_axis(read.frame.index))


def test_type_table_keeps_named_empty_columns(read_content):
    table = read_content("a,b,,c\n1,,,x\n2,NA,,y\n")
    assert list(table.frame) == ["a", "b", "c"]
    assert table.frame["b"].isna().all()


def test_type_table_resolves_ambiguity_by_options_or_other_columns(read_content):
    content = "a;b\n1.234;01/02/2024\n"
    assert read_content(content, decimal=",", date_order="dmy").frame.loc[1].tolist() == [
        1234,
        pd.Timestamp("2024-02-01"),
    ]
    assert read_content(content, decimal=".", date_order="mdy").frame.loc[1].tolist() == [
        1.234,
        pd.Timestamp("2024-01-02"),
    ]
    assert len(read_content(content, ignore=["A", "b"]).frame) == 1
    frame = read_content("a;b;c;d\n1.234;01/02/2024;0,5;1/31/2024\n").frame
    assert frame.loc[1, ["a", "b"]].tolist() == [1234, pd.Timestamp("2024-01-02")]


def test_tidy_frame_applies_declared_missing_values():
    frame = pd.DataFrame({"BMI": ["0.0", "-999", "2.5"], "n": [0, -999, 1], "s": ["NA", "-999", "a"]})
    frame["d"] = pd.to_datetime(["1900-01-01", "2020-01-01", None])
    typed = tidy_frame(frame, ReadOptions(missing=("-999", "bmi=0", "s=na", "d=1900-01-01"))).frame
    assert typed.isna().sum().tolist() == [2, 1, 2, 2]
    with pytest.raises(InputError, match="did you mean 'BMI'"):
        tidy_frame(frame, ReadOptions(missing=("bmj=0",)))


def test_tidy_frame_keeps_index_and_shares_clean_columns():
    frame = pd.DataFrame(np.array([[1.5, 2.0, np.inf], [3.5, 4.0, 1.0]]), index=["r", "r"], columns=[0, "a", "a"])
    before = frame.copy()
    typed = tidy_frame(frame).frame
    assert (list(typed), list(typed.index)) == (["0", "a", "a_2"], ["r", "r"])
    assert np.shares_memory(typed["0"].to_numpy(), frame[0].to_numpy())
    typed.iloc[0, 0] = 9.0
    assert_frame_equal(frame, before)


def test_tidy_frame_gives_partitions_kinds_of_schema():
    frame = pd.DataFrame({"code": ["01", "2"], "n": ["1.5", None], "d": ["2024-01-01", None], "id": [7.0, np.nan]})
    like = tidy_frame(frame, text=["ID"]).schema
    for part in (frame[1:], frame[:0], frame[1:].assign(code=2.0, n=None, d=np.nan)):
        assert [str(t)[:3] for t in tidy_frame(part, like=like).frame.dtypes.drop("n")] == ["cat", "dat", "str"]
        assert tidy_frame(part, like=like).frame["n"].dtype.kind in "if"
    assert to_list(tidy_frame(frame, like=like).frame["id"]) == ["7", None]
