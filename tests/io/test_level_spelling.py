"""Merging of level spellings."""

import numpy as np
import pandas as pd
import pytest

from tests.support.table_files import join_cautions, type_values
from whywhere.data.row_selection import select_labelled_rows
from whywhere.io.levels import UNSEEN_CODE, Levels
from whywhere.scoring.labels import find_label, list_distinct_labels
from whywhere.settings import Settings

pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")


@pytest.mark.parametrize(
    ("rows", "expected_row_count"),
    [
        ({"EU": 40, "AS": 30, "NA": 30}, 100),
        ({"EMEA": 60, "APAC": 35, "NA": 5}, 100),
        ({"Europe": 40, "Asia": 30, "NA": 30}, 100),
        ({"EU": 50, "NA": 50}, 100),
        ({"wild": 50, "null": 50}, 100),
        ({"yes": 40, "no": 30, "NA": 30}, 70),
        ({"male": 48, "female": 48, "NA": 4}, 96),
        ({"a": 30, "b": 30, "c": 30, "N/A": 10}, 90),
    ],
)
def test_na_label_is_kept_unless_clearly_missing(rows, expected_row_count):
    frame = type_values(np.repeat(list(rows), list(rows.values()))).frame
    labelled = select_labelled_rows(frame, Settings(), "x")
    assert len(labelled.frame) == expected_row_count
    assert join_cautions(labelled).startswith(f"{100 - expected_row_count} rows without") == (expected_row_count < 100)


@pytest.mark.parametrize("dtype", [object, "category"])
@pytest.mark.parametrize(
    ("rows", "levels"),
    [
        ({"AA": 30, "Aa": 40, "aa": 30}, 3),
        ({"AA": 97, "Aa": 3}, 2),
        ({"AaBb": 20, "AABB": 20, "aabb": 20, "Aabb": 20, "other": 20}, 5),
        ({"a": 25, "A": 25, "b": 25, "B": 25}, 4),
        ({"mW": 40, "MW": 40, "kW": 20}, 3),
        ({"Yes": 20, "yes ": 20, "YES": 20, "No": 20, "no": 20}, 2),
        ({"Y": 25, "y": 25, "N": 25, "n": 25}, 2),
        ({"NY": 60, "ny": 2, "CA": 38}, 2),
        ({"New York": 40, "new york": 30, "NEW YORK": 30}, 1),
        ({">50K": 30, ">50K.": 30, "<=50K": 40}, 2),
    ],
)
def test_merge_spellings_ignores_case_of_words_only(rows, levels, dtype):
    column = type_values(pd.Series(np.repeat(list(rows), list(rows.values())), dtype=dtype)).frame["x"]
    assert column.nunique() == len(list_distinct_labels(column)) == levels
    assert len(set(Levels(list_distinct_labels(column)).encode(column, are_distinct=True))) == levels


def test_case_sensitive_levels_stay_distinct_in_later_files_and_options():
    table = type_values(["AA", "Aa", "aa"] * 10)
    assert type_values(["aa"] * 30 + ["AA", "aA"], like=table.schema).frame["x"].tolist()[-3:] == ["aa", "AA", "aA"]
    assert len(select_labelled_rows(table.frame, Settings(where={"x": "Aa"}), "x").frame) == 10
    assert find_label("aa", ["AA", "Aa", "aa"], "x") == "aa"
    assert Levels(["No", "Yes", "AA", "aa"]).encode(pd.Series(["YES", "no", "aA"])).tolist() == [1, 0, UNSEEN_CODE]
