"""Fixtures for the tests of the reader."""

import pytest

from tests.support.table_files import MIXED_FRAME
from whywhere.io.files import read_table
from whywhere.read_options import ReadOptions


@pytest.fixture
def read_content(tmp_path):
    def read(content, name="d[1].csv", *, text=(), ignore=(), like=None, **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, ReadOptions(**options), text=text, ignore=ignore, like=like)

    return read


@pytest.fixture
def save_csv(tmp_path):
    def save(table, name="t.csv", encoding="utf-8"):
        text = table if isinstance(table, str) else table.to_csv(index=False)
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


@pytest.fixture
def expected(tmp_path):
    """The CSV export of MIXED_FRAME, as it is read."""
    MIXED_FRAME.to_csv(tmp_path / "t.csv", index=False)
    return read_table(tmp_path / "t.csv")
