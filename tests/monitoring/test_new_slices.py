import numpy as np
import pytest

from tests.support.tables import make_customers
from whywhere.monitoring.degradation_tests import DegradationTester


@pytest.fixture
def degraded_table():
    """Customers whose labels are inverted in one group, and the mask of that group."""
    table = make_customers(8_000, seed=4)
    is_inverted = (table["region"] == "north") & (table["age"] > 72)
    table.loc[is_inverted, "left"] = np.where(table["left"] == "yes", "no", "yes")[is_inverted]
    return table, is_inverted


def test_find_new_slices_recovers_degraded_group(customer_run, degraded_table):
    table, is_inverted = degraded_table
    worse_tests = customer_run.check(table).measured.worse
    mask = next(test for test in worse_tests if test.place.name == "New slice 1").place.mask(table)
    assert is_inverted[mask].mean() > 0.9
    assert mask[is_inverted].mean() > 0.5


def test_find_new_slices_corrects_one_tailed_tests_for_all_candidates(customer_run, degraded_table, monkeypatch):
    calls = []
    test_metric = DegradationTester.test_metric

    def record_call(tester, segment, kind, test_count, alpha):
        if segment.name.startswith("New"):
            calls.append((test_count, alpha))
        return test_metric(tester, segment, kind, test_count, alpha)

    monkeypatch.setattr(DegradationTester, "test_metric", record_call)
    customer_run.check(degraded_table[0], alpha=0.05)
    assert calls
    assert calls == [pytest.approx((len(calls) / 2, 0.01))] * len(calls)
