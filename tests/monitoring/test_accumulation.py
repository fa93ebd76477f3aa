import whywhere as ww
from tests.support.tables import make_customers
from whywhere.monitoring import accumulation


def test_check_is_invariant_to_partitioning(customer_run, monkeypatch, tmp_path):
    monkeypatch.setattr(accumulation, "MAX_SAMPLE_ROW_COUNT", 1_000)
    table = make_customers(3_000, seed=7)
    table.loc[:1_200, "left"] = None
    for start in range(0, 3_000, 700):
        table[start : start + 700].to_parquet(tmp_path / f"{start:04}.parquet")
    monkeypatch.setitem(ww.read_chunks.__kwdefaults__, "rows", 700)
    in_memory, partitioned = customer_run.check(table), customer_run.check(tmp_path)
    assert str(partitioned) == str(in_memory)
    assert "a random 1,000" in str(in_memory)
    assert in_memory.labelled == 1_799


def test_new_rows_add_partitions_without_usable_rows(customer_run):
    new_rows = ww.Check(customer_run, make_customers(100)).new_rows
    excluded = accumulation.NewRows(new_rows.task, (), excluded_count=7)
    for total in (excluded + new_rows + excluded, excluded + excluded + new_rows):
        assert (total.row_count, total.excluded_count, len(total.sample)) == (100, 14, 100)
        assert total.columns == new_rows.columns
