"""Detection of total rows."""

import numpy as np
import pandas as pd
import pytest

from tests.support.table_files import join_cautions, make_sales
from whywhere.io.files import read_chunks, read_table

pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")


@pytest.mark.parametrize("seed", range(12))
def test_subtotal_finder_keeps_level_named_like_total(save_csv, seed):
    table, rng = make_sales(seed), np.random.default_rng(seed)
    word = ["Average", "average", "Total", "Subtotal", "mean", "Sum"][seed % 6]
    selection = np.append(rng.random(len(table) - 1) < 0.3, True)
    table["shop"] = np.where(selection, word, table["shop"] if seed % 2 else rng.integers(1, 5, len(table)))
    table["kind"] = table["kind"].mask(selection)
    assert len(read_table(save_csv(table)).frame) == len(table)


def test_subtotal_finder_drops_last_row_only_if_sums_match(save_csv):
    table = make_sales(0).drop(columns="kind")
    for label, values, rows in [
        ("Total", [50.5, 1], 121),
        ("Total", table[["amount", "y"]].sum(), 120),
        ("Average", table[["amount", "y"]].mean().round(2), 120),
    ]:
        text = table.to_csv(index=False) + ",".join(map(str, [label, *values]))
        assert len(read_table(save_csv(text)).frame) == rows


@pytest.mark.parametrize("seed", range(6))
def test_subtotal_finder_drops_group_totals_whole_and_chunked(save_csv, seed):
    table, lines = make_sales(seed), []
    if seed % 2:
        table.loc[::3, "kind"] = "Average"
    for shop, block in table.groupby("shop"):
        lines += [
            block,
            pd.DataFrame([[shop, "Subtotal", block["amount"].sum(), block["y"].sum()]], columns=table.columns),
        ]
    lines.append(pd.DataFrame([["Razem", "razem", table["amount"].sum(), table["y"].sum()]], columns=table.columns))
    path = save_csv(pd.concat(lines).round(2).to_csv(index=False, sep=";", decimal=",."[seed < 3]))
    full_table = read_table(path)
    streamed = pd.concat(chunk.frame["amount"] for chunk in read_chunks(path, like=full_table.schema, rows=25))
    assert full_table.frame["amount"].tolist() == streamed.tolist() == table["amount"].tolist()
    assert "totals (6)" in join_cautions(full_table)
