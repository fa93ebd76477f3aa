"""Detection of text encodings."""

import pytest

from tests.support.table_files import join_cautions
from whywhere.errors import InputError, use_flag_names
from whywhere.io import decoding
from whywhere.io.files import read_table
from whywhere.read_options import ReadOptions

pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
def test_open_text_detects_encoding_after_first_block(read_content, monkeypatch, encoding):
    monkeypatch.setattr(decoding, "BLOCK_SIZE", 256)
    content = "city,n\n" + "Paris,1\n" * 300 + "Zürich,2\n"
    assert read_content(content.encode(encoding)).frame["city"].iloc[-1] == "Zürich"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
@pytest.mark.parametrize("word", ["£x", "°Cx", "ÄÖÜ"])
def test_open_text_accepts_text_of_symbols(read_content, encoding, word):
    assert read_content(("a,b\n" + f"{word},1\n" * 3).encode(encoding)).frame["a"].tolist() == [word] * 3


def test_open_text_ignores_charset_in_cell(save_csv):
    table = read_table(save_csv("city,type\n" + "Zürich,text/html; charset=windows-1252\nBern,text/css\n" * 5))
    assert table.frame["city"].iloc[0] == "Zürich"
    assert not table.cautions


@use_flag_names()
def test_legacy_encoding_is_reported_and_can_be_overridden(save_csv):
    path = save_csv("city,n\n" + "Москва,1\nТверь,2\nМосква,3\n", encoding="cp1251")
    assert "Ìîñêâà" in join_cautions(read_table(path))
    assert "--encoding" in join_cautions(read_table(path))
    assert not read_table(path, ignore=["city"]).cautions
    named = read_table(path, ReadOptions(encoding="windows-1251"))
    assert named.frame["city"].iloc[0] == "Москва"
    assert not named.cautions
    for later in (path, save_csv("city,n\nМосква,1\n", "new.csv")):
        assert read_table(later, like=named.schema).frame["city"].iloc[0] == "Москва"
    for invalid_encoding in ("utf-8", "klingon", "hex"):
        with pytest.raises(InputError, match="--encoding"):
            read_table(path, ReadOptions(encoding=invalid_encoding))
