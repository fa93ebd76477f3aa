"""Saving a schema and applying it to a later file."""

import pandas as pd
import pytest

from whywhere.errors import InputError
from whywhere.io.schema import Schema

pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")


def test_read_table_applies_earlier_schema(read_content):
    like = read_content("zip,age,plan,day,y\n00501,30,Gold,31/01/2024,1\n10001,41,basic,02/02/2024,0\n").schema
    like = like.from_json(like.to_json())
    table = read_content("DAY;Plan ;AGE;Zip;extra\n03/04/2024;GOLD;;501;1.234\n", like=like)
    assert table.frame.loc[1, ["zip", "plan", "day"]].tolist() == ["00501", "Gold", pd.Timestamp("2024-04-03")]
    assert table.frame["age"].dtype == float
    assert read_content("zip\n10001\n", like=like).frame["zip"].tolist() == ["10001"]
    assert read_content("day,age\n45292,1\n", like=like).frame.loc[1, "day"] == pd.Timestamp("2024-01-01")
    with pytest.raises(InputError, match="line 3: 'old' in column 'age' is not a number"):
        read_content("age,zip\n1,1\nold,2\n", like=like)
    assert len(read_content("age,zip\n1,1\nold,2\n", like=like.select(["zip"])).frame) == 2
    assert "Gold" not in str(like.select(["zip"]).to_json())


def test_schema_json_has_stable_keys():
    record = {
        "kinds": {"day": "date", "plan": "categorical"},
        "names": ["day", "plan", "id"],
        "header": False,
        "separator": ";",
        "decimal": ",",
        "date_order": "dmy",
        "levels": {"plan": ["basic", "gold"]},
        "text": ["id"],
        "untidy": ["day"],
        "target": "plan",
        "first_years": {"day": 1950},
        "encoding": "cp1251",
        "bounds_missing": True,
    }
    assert Schema.from_json(record).to_json() == record
    assert Schema.from_json({"kinds": {}, "levels": {}}) == Schema()
    with pytest.raises(InputError, match="damaged"):
        Schema.from_json({"kinds": {}})
