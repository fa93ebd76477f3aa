"""Reading of whole files and of chunks."""

import csv
import gzip
import io

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from tests.support.table_files import CLEAN_CSV, CSV_BODY, CSV_HEADER, make_sales
from whywhere.errors import InputError, use_flag_names
from whywhere.io.files import read_chunks, read_table

pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")

FORMAT_VARIANTS = {
    "bom": (CLEAN_CSV.encode("utf-8-sig"), {}),
    "utf-16": (CLEAN_CSV.encode("utf-16"), {}),
    "cp1252": (CLEAN_CSV.encode("cp1252"), {}),
    "gzip": (gzip.compress(CLEAN_CSV.encode()), {}),
    "mixed line ends": (CLEAN_CSV.replace("\n", "\r\n", 9).replace("5\n", "5\r"), {}),
    "decimal comma": (CLEAN_CSV.replace(",", ";").replace(".", ","), {}),
    "pipes": (CLEAN_CSV.replace(",", "|"), {}),
    "aligned": (CLEAN_CSV.replace(",", "   "), {}),
    "spaces": (CLEAN_CSV.replace(",", " , "), {}),
    "trailing commas": (CSV_HEADER + CSV_BODY.replace("\n", ",\n"), {}),
    "trailing comma in header": (CSV_HEADER.replace("\n", ",\n") + CSV_BODY, {}),
    "off the corner": (",,,,\n" + "".join("," + line for line in CLEAN_CSV.splitlines(True)), {}),
    "blank lines": (CLEAN_CSV.replace("\n", "\n\n"), {}),
    "empty rows": (CLEAN_CSV.replace("003", ",,,\n  \n003") + ",,,\n", {"empty lines": 3}),
    "title": ("Secret, and more\n\n" + CLEAN_CSV, {"lines above the header": 1}),
    "padded title": ("Secret,,,\nExported:,2024-01-01,,\n" + CLEAN_CSV, {"lines above the header": 2}),
    "groups": ("Who,Who,What,What\n" + CLEAN_CSV, {"lines above the header": 1}),
    "units": (CSV_HEADER + ",,EUR,count\n" + CSV_BODY, {"units or second header lines": 1}),
    "header again": (CLEAN_CSV.replace("011", CSV_HEADER + "011"), {"repeats of the header": 1}),
    "total": (CLEAN_CSV + "Total,,39470,87\n", {"totals": 1}),
    "subtotal": (CLEAN_CSV.replace("011", ",Subtotal,10390,27\n011"), {"totals": 1}),
    "total in any language": (CLEAN_CSV + "Yhteensä,,39470,87\n", {"totals": 1}),
    "footer": (CLEAN_CSV + "\n(30 rows affected)\n", {"lines of text": 1}),
    "padded footer": (CLEAN_CSV + "Source: Secret,,,\n", {"footer lines": 1}),
}


def make_random_table(rng):
    rows = int(rng.integers(25, 90))
    generators = [
        lambda: rng.integers(-5000, 10**6, rows),
        lambda: np.where(rng.random(rows) < 0.1, np.nan, np.round(rng.normal(0, 3000, rows), 2)),
        lambda: pd.Categorical(pd.array(rng.choice(["Genève", "a, b", 'say "hi"', "x;y", "NA"], rows), "str")),
        lambda: pd.Categorical(pd.array([f"{code:05d}" for code in rng.integers(0, 2000, rows)], "str")),
        lambda: np.datetime64("2020-01-01", "us") + rng.integers(0, 900, rows).astype("timedelta64[D]"),
    ]
    selection = [0, *rng.integers(0, len(generators), rng.integers(2, 7))]
    return pd.DataFrame({f"col {n}": generators[kind]() for n, kind in enumerate(selection)}, index=range(1, rows + 1))


def encode_in_random_format(frame, rng, *, header):
    separator = str(rng.choice([",", ";", "\t", "|"]))
    marks = str.maketrans(",.", ".,") if separator != "," and rng.random() < 0.5 else {}
    has_fractions = any(dtype.kind == "f" for dtype in frame.dtypes)
    grouping, absent = rng.choice(["", ","]) if has_fractions else "", rng.choice(["", "N/A", "?"])
    date_format = str(rng.choice(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d %b %Y", "%B %d, %Y", "%d.%m.%Y"]))

    def format_value(value):
        if isinstance(value, str | pd.Timestamp):
            return value if isinstance(value, str) else value.strftime(date_format)
        return absent if np.isnan(value) else format(value, grouping).translate(marks)

    lines = [[format_value(value) for value in row] for row in frame.itertuples(index=False)]
    lines.insert(rng.integers(len(lines)), [""] * frame.shape[1])
    title = [["Sales in 2024", *[""] * int(rng.choice([0, frame.shape[1] - 1]))]] * int(rng.integers(2))
    out = io.StringIO()
    writer = csv.writer(out, delimiter=separator, quoting=int(rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])))
    writer.writerows([*title, *[list(frame)] * header, *lines])
    return out.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))


def test_read_table_types_clean_csv(read_content, tmp_path):
    (tmp_path / "d1.csv").write_text("other,file\n1,2\n")  # the name would match this as a glob pattern
    table = read_content(CLEAN_CSV)
    assert table.frame.index.tolist() == list(range(1, 31))
    assert table.frame.loc[2].tolist() == ["002", "None", 1004.5, 2]
    assert table.schema.kinds == {"id": "categorical", "city": "categorical", "income": "numeric", "visits": "numeric"}
    assert table.left_out == {}
    table.frame.loc[1, "income"] = 0.0  # the frame is writable


@pytest.mark.parametrize("variant", FORMAT_VARIANTS)
def test_read_table_is_invariant_to_file_format(read_content, variant):
    content, left_out = FORMAT_VARIANTS[variant]
    table = read_content(content)
    assert_frame_equal(table.frame.reset_index(drop=True), read_content(CLEAN_CSV).frame.reset_index(drop=True))
    assert table.left_out == left_out
    assert not any(word in " ".join(table.notes) for word in ("Secret", "Paris", "d[1]"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (" \n\n", "is empty"),
        (CSV_HEADER, "no rows"),
        ("price\n1\n2\n", "one column.*--sep"),
        ('{"a": 1, "b": 2}\n{"a": 3, "b": 4}\n', "not a table"),
        (np.random.default_rng(0).bytes(4000), "not text"),
        (bytes(4000), "not text|not a table"),
        (gzip.compress(CLEAN_CSV.encode())[:-30], "cut short"),
        (b"PAR1\x15 and no more", "Parquet data is damaged"),
        (b"PK\x03\x04 and no more", "workbook is damaged"),
        (CLEAN_CSV.replace("011,", "\n011,x,"), "line 13 has 5 fields"),
        (CLEAN_CSV + "031,Paris,1,2,,,3\n", "line 32 has 7 fields"),
        (CLEAN_CSV.replace("011,", '011,"'), "line 12 has a quotation mark"),
        (CSV_HEADER + CSV_BODY * 9 + '1,"Paris,2,3\n' + CSV_BODY, "line 272 has a quotation mark"),
        ("a;b\nx;12\n\ny;1.234\n", "line 4: '1.234' in column 'b'.*--decimal"),
        ("a,b\nx,01/02/2024\n", "line 2: '01/02/2024' in column 'b'.*--date-order"),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) else "bytes",
)
@use_flag_names()
def test_read_table_rejects_malformed_file_in_one_line(read_content, content, message):
    with pytest.raises(InputError, match=message) as caught:
        read_content(content)
    assert "\n" not in str(caught.value)


def test_read_table_rejects_absent_path_and_empty_directory(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="directory of Parquet"):
        read_table(tmp_path)


@pytest.mark.parametrize("rows", [7, 30, 1000])
def test_read_chunks_yields_every_row_in_order(read_content, tmp_path, rows):
    full_table = read_content(
        "Title\n" + CSV_HEADER + CSV_BODY + CSV_HEADER + CSV_BODY + ",,,\n" + CSV_BODY + "Total,,1,2\nSource: us,,,\n",
        "big.csv",
    )
    chunks = list(read_chunks(tmp_path / "big.csv", like=full_table.schema, rows=rows))
    assert max(len(chunk.frame) for chunk in chunks) == min(rows, 90)
    assert_frame_equal(pd.concat(chunk.frame.astype(object) for chunk in chunks), full_table.frame.astype(object))
    assert sum(sum(chunk.left_out.values()) for chunk in chunks) == sum(full_table.left_out.values()) == 5


@use_flag_names()
def test_read_chunks_rejects_conflicting_date_orders(read_content, tmp_path):
    like = read_content("day,x\n31/01/2024,1\n").schema
    (tmp_path / "new.csv").write_text("day,x\n01/02/2024,1\n01/31/2024,2\n")
    with pytest.raises(InputError, match=r"line 3 on.*--date-order"):
        list(read_chunks(tmp_path / "new.csv", like=like, rows=1))


@pytest.mark.parametrize("seed", range(60))
def test_read_table_round_trips_random_formats(read_content, seed):
    rng = np.random.default_rng(seed)
    frame, header = make_random_table(rng), seed % 3 > 0
    names = list(frame) if header else [f"column_{n + 1}" for n in range(frame.shape[1])]
    actual = read_content(encode_in_random_format(frame, rng, header=header)).frame
    assert_frame_equal(actual.set_axis(frame.index), frame.set_axis(names, axis="columns"))


@pytest.mark.parametrize("seed", range(40))
def test_read_table_reads_or_rejects_corrupted_file(read_content, seed):
    rng = np.random.default_rng(seed)
    characters = list(CLEAN_CSV[: rng.integers(1, 300)])
    for index in rng.integers(0, len(characters), rng.integers(1, 40)):
        characters[index] = str(rng.choice([*'",;\t\n\r -.#(%e', "", "\n\n", "Total", "1/2/03"]))
    try:
        frame = read_content("".join(characters)).frame
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert frame.columns.is_unique
        assert frame.index.is_unique
        assert frame.index.is_monotonic_increasing
        assert frame.index[0] >= 1


@pytest.mark.parametrize("file_format", ["csv", "xlsx"])
def test_read_table_row_numbers_match_pandas(tmp_path, file_format):
    table, path = make_sales(0, 40), tmp_path / f"t.{file_format}"
    table = table.reindex(table.index.drop([0, 7, 8])).reindex(table.index)
    (table.to_csv if file_format == "csv" else table.to_excel)(path, index=False)
    expected = (pd.read_csv(path) if file_format == "csv" else pd.read_excel(path, engine="openpyxl"))[
        "amount"
    ].dropna()
    full_table = read_table(path)
    streamed = pd.concat(chunk.frame["amount"] for chunk in read_chunks(path, like=full_table.schema, rows=5))
    assert full_table.frame["amount"].to_dict() == streamed.to_dict() == expected.set_axis(expected.index + 1).to_dict()
