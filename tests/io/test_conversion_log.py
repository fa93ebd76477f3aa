"""Notes and cautions on conversions."""

import pandas as pd
import pytest

from tests.support.table_files import join_cautions, type_values
from whywhere.data.sources import load_table
from whywhere.settings import Settings

pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")


def test_describe_conversions_cautions_only_on_many_used_cells():
    numbers = [str(n) for n in range(100)]
    assert not type_values([*numbers, "refused", *["NA", ""] * 20]).cautions
    assert not type_values(numbers + ["refused"] * 9, ignore=["x"]).cautions
    for changed in (["refused"] * 9, ["none"] * 9, ["12%"] * 9, ["$5"] * 9, ["inf"] * 9):
        assert "'x' (9 cells)" in join_cautions(type_values(numbers + changed))
    assert "different currency" in join_cautions(type_values(["$5", "€5"] * 9))
    private = load_table(pd.DataFrame({"x": numbers + ["Ann Lee"] * 9}), Settings(rows=False))
    assert private.cautions
    assert "Ann" not in join_cautions(private)
