"""Inference of headers and column names."""

import pytest

from tests.support.table_files import CSV_BODY
from whywhere.errors import InputError

pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        (CSV_BODY, ["column_1", "column_2", "column_3", "column_4"], 30),
        ("red,big\nblue,small\nred,small\nblue,big\n", ["column_1", "column_2"], 4),
        ("colour,size\nblue,small\nred,small\nblue,big\n", ["colour", "size"], 3),
        ("country,2019,2020\nPeru,1.5,2\nChad,3.5,4\nFiji,5,6\n", ["country", "2019", "2020"], 3),
        ("Peru,2019,2020\nChad,2001,2005\nFiji,1999,2003\n", ["column_1", "column_2", "column_3"], 3),
        ("0,1,2\n.5,.25,7\n.1,.2,8\n", ["0", "1", "2"], 2),
        ("a,2024-01-31,2024-02-29\nx,1,2\ny,3,4\n", ["a", "2024-01-31", "2024-02-29"], 2),
        (",x,x,X\n0,1,2,3\n1,4,5,6\n", ["column_1", "x", "x_2", "X"], 2),
        ('"x","y"\n"1",5,6\n"2",7,8\n', ["column_1", "x", "y"], 2),
        ("id,Before,,After,\n,low,high,low,high\n1,2,3,4,5\n2,3,4,5,6\n", None, 2),
        ("id,x\nk1,refused\nk2,2\nk3,4\nk4,6\n", ["id", "x"], 4),
        ("grade,c,x\nAverage,,3\nGood,a,4\nBad,b,4\nAverage,a,2\n", ["grade", "c", "x"], 4),
        ("10,12,14,16,18\n.1,.2,.3,.4,.5\n", ["10", "12", "14", "16", "18"], 1),
        ("kind,x\nfirst,NA\nb,2\nc,3\n", ["kind", "x"], 3),
        ("?,?,a\n1,2,a\n3,4,b\n", ["column_1", "column_2", "column_3"], 3),
        ("loss,x\nTotal,1\nPartial,2\nPartial,5\nTotal,3\n", ["loss", "x"], 4),
    ],
)
def test_infer_layout_detects_header(read_content, content, names, rows):
    frame = read_content(content).frame
    assert list(frame) == (names or ["id", "Before low", "Before high", "After low", "After high"])
    assert len(frame) == rows


def test_infer_layout_obeys_header_row(read_content):
    assert list(read_content("junk,here\n\n7,3\n1,2\n3,4\n", header_row=3).frame) == ["7", "3"]
    assert read_content("a,b\nc,d\n", header_row=0).frame["column_1"].tolist() == ["a", "c"]


def test_infer_layout_names_headerless_columns_from_schema(read_content):
    like = read_content("a,1,u\nb,2,v\na,3,u\n").schema
    assert read_content("b,5,u\n", like=like).frame.loc[1].tolist() == ["b", 5, "u"]
    assert list(read_content("b,5\n", like=like).frame) == ["column_1", "column_2"]
    assert list(read_content("5,u\n", like=like).frame) == ["column_2", "column_3"]
    assert list(read_content("column_3,column_2\nu,5\n", like=like).frame) == ["column_3", "column_2"]
    numbers = read_content("1,5,3\n4,2,6\n").schema.select(["column_2", "column_3"], target="column_1")
    assert list(read_content("7,8\n", like=numbers).frame) == ["column_2", "column_3"]
    with pytest.raises(InputError, match="no header and 4 columns"):
        read_content("b,5,u,9\n", like=like)
