"""Detection of unusable columns."""

import numpy as np
import pandas as pd
import pytest

from whywhere.data.screening import find_unusable_columns

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def make_unusable_columns(rng, rows):
    return {
        "Unnamed: 0": (np.arange(rows) % (rows // 2), "a row counter"),
        "n": (np.arange(rows) + 1.0, "a row counter"),
        "shuffled": (rng.permutation(rows), "a row counter"),
        "filtered": (np.sort(rng.choice(2 * rows, rows, replace=False)), "a row counter"),
        "CustomerID": (rng.integers(10**7, size=rows), "an identifier"),
        "card": (rng.integers(4 * 10**15, 5 * 10**15, rows), "an identifier"),
        "ref": (pd.Categorical([f"A-{index}" for index in range(rows)]), "an identifier"),
        "comment": ([f"the parcel was {index % (rows * 2 // 3)} hours late" for index in range(rows)], "free text"),
        "same": (["x"] * rows, "the same in every row"),
        "nothing": (np.full(rows, np.nan), "empty"),
    }


@pytest.mark.parametrize("rows", [60, 3000])
def test_find_unusable_columns_detects_each_reason_among_duplicates(rng, rows):
    columns = make_unusable_columns(rng, rows)
    frame = pd.DataFrame({name: values for name, (values, _) in columns.items()})
    expected = {name: reason for name, (_, reason) in columns.items()}
    assert find_unusable_columns(frame) == expected
    assert find_unusable_columns(pd.concat([frame, frame[: rows // 2]])) == expected
    assert set(expected) - set(find_unusable_columns(frame, keep=["ref"])) == {"ref"}


@pytest.mark.parametrize("rows", [12, 60, 1000, 20_000])
def test_find_unusable_columns_keeps_legitimate_features(rng, rows):
    days = pd.date_range("1970", periods=rows)
    frame = pd.DataFrame(
        {
            "weight": rng.lognormal(12, 0.6, rows).astype(int),
            "price": rng.integers(100_000, 900_000, rows),
            "reading": rng.normal(size=rows),
            "sorted": np.sort(rng.normal(size=rows)),
            "sorted_whole": np.sort(rng.integers(10**6, size=rows)),
            "year": 1950 + np.arange(rows) % 70,
            "day": days,
            "day_number": days.strftime("%Y%m%d").astype(int),
            "unix": 1_600_000_000 + np.arange(rows) * 3600,
            "town": pd.Categorical(rng.integers(rows // 2, size=rows).astype(str)),
            "store_id": rng.integers(4, size=rows),
            "paid": rng.integers(10**6, size=rows),
            "ticked": np.where(np.arange(rows) % 3, np.nan, 1),
            "answer": rng.choice(["I would rather not say", "Yes, on most days of the week"], rows),
        }
    )
    assert find_unusable_columns(frame) == {}
