"""Size limits."""

import gzip
import zipfile

import openpyxl
import pytest

from tests.support.table_files import CLEAN_CSV
from whywhere.errors import InputError
from whywhere.io import limits
from whywhere.io.files import read_table

pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")


@pytest.mark.parametrize("limit", ["MAX_COLUMNS", "MAX_CELLS", "MAX_BYTES", "MAX_LINE_BYTES"])
def test_read_table_enforces_size_limit(read_content, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 3)
    with pytest.raises(InputError, match="past the limit of 3 "):
        read_content(CLEAN_CSV)


@pytest.mark.parametrize("header", ["a,b\n", "é,b\n"])
def test_read_table_rejects_gzip_bomb(read_content, monkeypatch, header):
    monkeypatch.setattr(limits, "MAX_UNCHECKED_BYTES", 1000)
    with pytest.raises(InputError, match="unpacks past"):
        read_content(gzip.compress((header + "1,2\n" * 1_000_000).encode()))


def test_read_table_rejects_workbook_bombs(tmp_path, monkeypatch):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active["ZZ100000"] = 1
    workbook.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="cells in a sheet"):
        read_table(tmp_path / "t.xlsx")
    with zipfile.ZipFile(tmp_path / "t.xlsx", "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", " " * 10_000_000)
    monkeypatch.setattr(limits, "MAX_UNCHECKED_BYTES", 1000)
    with pytest.raises(InputError, match="unpacks past"):
        read_table(tmp_path / "t.xlsx")
