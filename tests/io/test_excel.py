"""Reading of workbooks."""

import datetime

import openpyxl
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from tests.support.table_files import MIXED_FRAME, join_cautions
from whywhere.errors import InputError
from whywhere.io.files import read_table
from whywhere.read_options import ReadOptions

pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")


def test_read_table_converts_workbook_durations_to_seconds(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [("took", "y"), *((datetime.timedelta(hours=9 * n, seconds=30), n) for n in range(5))]:
        workbook.active.append(row)
    workbook.save(tmp_path / "t.xlsx")
    table = read_table(tmp_path / "t.xlsx")
    assert table.frame["took"].tolist() == [32_400 * n + 30 for n in range(5)]
    assert "read as seconds in 'took'" in join_cautions(table)


def test_read_table_workbook_matches_csv(tmp_path, expected):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as workbook:
        pd.DataFrame({"a": ["Read me"], "b": [1]}).to_excel(workbook, sheet_name="Notes", index=False)
        MIXED_FRAME.to_excel(workbook, sheet_name="Data", index=False, startrow=3, startcol=2)
        workbook.sheets["Data"]["B2"] = "A title"
        workbook.sheets["Data"]["E7"] = "#DIV/0!"
    for options in (ReadOptions(), ReadOptions(sheet="data", header_row=4), ReadOptions(sheet="2")):
        assert_frame_equal(read_table(tmp_path / "t.xlsx", options).frame, expected.frame)
    assert list(read_table(tmp_path / "t.xlsx", ReadOptions(sheet=1)).frame) == ["a", "b"]
    with pytest.raises(InputError, match="did you mean 'Data'"):
        read_table(tmp_path / "t.xlsx", ReadOptions(sheet="Date"))
