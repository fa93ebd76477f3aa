"""Parsing of delimited text."""

import pytest

from tests.support.table_files import CLEAN_CSV

pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")


@pytest.mark.parametrize(
    ("content", "first"),
    [
        ('a,b\n"x, ""y""\n\nz",1\nw,2\n', 'x, "y"\n\nz'),
        ('a,b\n"x \\"y\\", z",1\nw,2\n', 'x "y", z'),
        ('a\tb\n"x" y\t1\nw\t2\n', '"x" y'),
        ('a,b\n5" nail,1\nw,2\n', '5" nail'),
    ],
)
def test_read_table_parses_quoted_fields(read_content, content, first):
    assert read_content(content, text=["A"]).frame["a"].tolist() == [first, "w"]


def test_read_table_keeps_and_counts_short_lines(read_content):
    table = read_content(CLEAN_CSV + "031,Paris\n032,Paris,7,\n")
    assert table.frame.loc[31:, "income"].isna().tolist() == [True, False]
    assert any(note.startswith("1 line ended early") for note in table.notes)


def test_read_table_keeps_decimal_after_many_integers(read_content):
    assert read_content("x,y\n" + "1,2\n" * 30_000 + "1.6,2\n").frame["x"].iloc[-1] == 1.6
