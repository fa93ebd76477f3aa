"""Sample data and helpers for the tests of the reader."""

import datetime

import numpy as np
import pandas as pd

from whywhere.io.table_typing import tidy_frame

CSV_HEADER = "id,city,income,visits\n"


CSV_BODY = "".join(f"{i:03d},{['Zürich', 'Paris', 'None'][i % 3]},{1000 + i * i}.5,{i % 7}\n" for i in range(1, 31))


CLEAN_CSV = CSV_HEADER + CSV_BODY


def type_values(values, **arguments):
    """Type `values` as the column "x"."""
    return tidy_frame(pd.DataFrame({"x": values}), **arguments)


def join_cautions(table):
    return " ".join(f"{caution.lead} {caution.detail}" for caution in table.cautions)


def make_sales(seed, rows=120):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "shop": np.sort(rng.choice(list("ABCDE"), rows)),
            "kind": rng.choice(["food", "toys"], rows),
            "amount": rng.uniform(1, 99, rows).round(2),
            "y": rng.integers(0, 2, rows),
        }
    )


def to_list(column):
    return [None if pd.isna(value) else value for value in column]


MIXED_FRAME = pd.DataFrame(
    {
        "id": ["00501", "00502", "10001", "10002"],
        "day": [datetime.date(2024, 1, day) for day in (1, 2, 3, 4)],
        "x": [1.234, 2.345, np.nan, 4.567],
        "n": [1, 2, 3, 4],
        "garage": ["None", "NA", "Attached", "None"],
        "flag": [True, False, True, True],
    }
)
