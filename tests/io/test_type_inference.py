"""Parsing of one column's values."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

from tests.support.table_files import join_cautions, to_list, type_values
from whywhere.io.table_typing import tidy_frame

pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")


@pytest.mark.parametrize(("text", "value"), [("<0.8", 0.8), ("90+", 90), ("≥ 1,000", 1000), ("90 or older", 90)])
def test_tidy_frame_parses_bound_with_warning(text, value):
    table = type_values([text] * 50 + [f"{n}.5" for n in range(1, 60)])
    assert table.frame["x"].tolist()[:51] == [value] * 50 + [1.5]
    assert repr(text) in join_cautions(table)
    assert "50 cells" in join_cautions(table)
    assert table.cautions[0].level == "warning"
    assert type_values([text], like=table.schema).frame["x"].tolist() == [value]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["1", " ", "?", "N/A", "na", "-", "#DIV/0!", "None"], [1, *[None] * 7]),
        (["$1,234.50", "-$3", "($2.25)", "€ 7", "8 USD"], [1234.5, -3, -2.25, 7, 8]),
        (["1.234,5", "1\u00a0234", "2.000", "−0,5", "3-"], [1234.5, 1234, 2000, -0.5, -3]),
        (["12%", "7.5 %"], [0.12, 0.075]),
        (["1'234.5", "12,34,567", "１２", "1e3", "+4"], [1234.5, 1234567, 12, 1000, 4]),
        (["1.5", "inf", "-Infinity"], [1.5, None, None]),
        (["00501", "10001"], ["00501", "10001"]),
        (["1234567890123457", None], ["1234567890123457", None]),
        (["0x1F", "0x20"], ["0x1F", "0x20"]),
        (["1", "2", "3", "4+"], ["1", "2", "3", "4+"]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
        (["None", "NA", "EU", "", "?"], ["None", "NA", "EU", None, None]),
        (["YES", "Yes", "yes ", " Yes", "no"], ["Yes", "Yes", "Yes", "Yes", "no"]),
        (["Zürich", "Zu\u0308rich", "a  b", "a\u00a0b"], ["Zürich", "Zürich", "a b", "a b"]),
        (["TRUE", "false"], ["True", "False"]),
        ([True, False, None], ["True", "False", None]),
        ([1.234, "2,5", 3], [1.234, 2.5, 3]),
        ([Decimal("1.250"), None], [1.25, None]),
        ([[1], {"a": 2}], ["[1]", "{'a': 2}"]),
        (pd.array([1, None], dtype="Int8"), [1, None]),
        (pd.array([True, None], dtype="boolean"), ["True", None]),
        (pd.array([Decimal("1.250"), None], dtype=pd.ArrowDtype(pa.decimal128(6, 3))), [1.25, None]),
        (pd.array([None, None], dtype=pd.ArrowDtype(pa.null())), [None, None]),
        (pd.array([[1], None], dtype=pd.ArrowDtype(pa.list_(pa.int8()))), ["[1]", None]),
        (pd.arrays.ArrowExtensionArray(pa.array(["a", None], pa.string_view())), ["a", None]),
        (pd.arrays.SparseArray([0.0, 2.5]), [0, 2.5]),
        (pd.to_timedelta(["1min", None]), [60, None]),
        (pd.Categorical([3, 1, None]), ["3", "1", None]),
        (np.array([1, np.inf], np.float16), [1, None]),
    ],
)
def test_tidy_frame_parses_values(texts, expected):
    column = type_values(texts).frame["x"]
    assert to_list(column) == expected
    is_text = any(isinstance(value, str) for value in expected)
    if is_text:
        assert column.dtype == "category"
    else:
        assert isinstance(column.dtype, np.dtype)
        assert column.dtype.kind in "if"


def test_tidy_frame_keeps_numeric_kind_despite_few_words():
    frame = pd.DataFrame({"x": [str(n / 4) for n in range(1000)] + ["refused", "about 3", "refused"]})
    table = tidy_frame(frame)
    assert table.frame["x"].isna().sum() == 3
    assert "Stray text among numbers or dates was read as missing in 'x' (3 cells)." in table.notes
    assert_frame_equal(tidy_frame(frame, like=table.schema).frame, table.frame)


def test_tidy_frame_keeps_mixed_codes_as_levels_with_note():
    table = type_values([str(n) for n in range(100, 400)] + [f"V{n}" for n in range(20)])
    assert table.frame["x"].nunique() == 320
    assert any("320 different values" in note for note in table.notes)


@pytest.mark.parametrize("upper_bound_text", ["85 plus", "85 and above", "at least 85"])
def test_tidy_frame_parses_open_upper_bound(upper_bound_text):
    assert (
        tidy_frame(pd.DataFrame({"age": [*map(str, range(20, 85)), *[upper_bound_text] * 9]})).frame["age"].iloc[-1]
        == 85
    )


def test_tidy_frame_keeps_alphanumeric_codes():
    assert (
        tidy_frame(pd.DataFrame({"station": [*map(str, range(100, 200)), "c168", "c203", "c204"]}))
        .frame["station"]
        .notna()
        .all()
    )
