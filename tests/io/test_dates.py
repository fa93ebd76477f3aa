"""Parsing of dates."""

import numpy as np
import pandas as pd
import pytest

from tests.support.table_files import join_cautions, to_list, type_values
from whywhere.io.column_types import to_float_array, to_timestamp
from whywhere.io.schema import Schema
from whywhere.io.table_typing import tidy_frame
from whywhere.runs.study import Study

pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")


@pytest.mark.parametrize(("first", "last"), [(1940, 1968), (1940, 1989), (1926, 2006), (1995, 2024), (2024, 2054)])
def test_infer_century_start_keeps_years_contiguous(first, last):
    years = list(range(first, last + 1))
    table = type_values([f"25/03/{year % 100:02d}" for year in years])
    assert table.frame["x"].dt.year.tolist() == years
    assert (f"{first} to {last}" in join_cautions(table)) == (first != 1995)
    like = Schema.from_json(table.schema.select(["x"]).to_json())
    for year in (first, last):
        assert type_values([f"25/03/{year % 100:02d}"], like=like).frame["x"].dt.year.tolist() == [year]


def test_to_timestamp_round_trips_extreme_dates():
    column = type_values(["2020-01-01", "9999-12-31", "0001-01-01"]).frame["x"]
    assert [to_timestamp(days) for days in to_float_array(column)] == column.tolist()
    assert to_timestamp(4e6).year == 9999


def test_directions_chart_accepts_year_9999():
    rng = np.random.default_rng(0)
    ends = [*pd.date_range("2020-01-01", periods=275).strftime("%Y-%m-%d"), *["9999-12-31"] * 25]
    table = pd.DataFrame({"end": ends, "x": rng.normal(size=300), "y": np.arange(300) / 60 + rng.normal(size=300)})
    assert "<svg" in Study(table, "y").directions._repr_html_()


@pytest.mark.parametrize(
    "value",
    [
        "2024-01-31T13:05:00Z",
        "2024-01-31 13:05:00.000+02:00",
        "2024/1/31 13:05",
        "31/01/2024 13:05",
        "1/31/24 1:05 PM",
        "31.01.2024 13:05",
        "31-Jan-24 13:05",
        "Wednesday, January 31st, 2024 1:05pm",
        pd.Timestamp("2024-01-31 13:05", tz="Asia/Tokyo"),
        pd.Period("2024-01-31 13:05", "min"),
    ],
)
def test_tidy_frame_parses_date_formats(value):
    column = type_values([value, None]).frame["x"]
    assert (to_list(column), column.dtype) == ([pd.Timestamp("2024-01-31 13:05"), None], "datetime64[us]")


def test_tidy_frame_counts_invalid_date_as_unparsed():
    table = type_values([*[f"2023-02-{day:02d}" for day in range(1, 30)]])
    assert to_list(table.frame["x"])[-2:] == [pd.Timestamp("2023-02-28"), None]
    assert any("Stray" in note and "(1 cell)" in note for note in table.notes)


def test_tidy_frame_puts_birth_dates_in_past():
    date_texts = [f"01-Mar-{year}" for year in range(40, 50)] + [f"01-Mar-{year}" for year in range(36, 40)] * 9
    years = tidy_frame(pd.DataFrame({"date_of_birth": date_texts})).frame["date_of_birth"].dt.year
    assert (years.min(), years.max()) == (1936, 1949)
