import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.support.monitored_tables import open_prediction_run
from tests.support.tables import make_normal_frame
from whywhere.monitoring.periods import PeriodMetrics, tabulate_periods
from whywhere.monitoring.row_sample import BottomKSample
from whywhere.scoring.tasks import Regression


def make_table(row_count, seed):
    """Return a regression whose noise is four times as large where x1 > 1."""
    table = make_normal_frame(row_count, 2, seed)
    noise = np.random.default_rng([seed, 1]).normal(size=row_count) * np.where(table["x1"] > 1, 4, 1)
    return table.assign(p=table["x0"], y=table["x0"] + noise)


def test_periods_estimate_regression_error_without_labels(tmp_path):
    run = open_prediction_run(make_table(4_000, 0), tmp_path)
    table = make_table(9_000, 1)
    new = pd.concat([table[:1_500].assign(week=1), table[1_500:].query("x1 > 1 or index % 5 == 0").assign(week=2)])
    periods = run.check(new.drop(columns="y"), time="week").periods.to_frame()
    true_errors = (new["y"] - new["p"]).abs().groupby(new["week"].to_numpy()).mean()
    assert periods["estimated"].all()
    assert periods["value"].to_numpy() == pytest.approx(true_errors.to_numpy(), rel=0.1)


def test_tabulate_periods_matches_groupby():
    table = make_table(600, 0).assign(week=np.arange(600) % 3)
    columns = {"predictions": table["p"], "outcomes": table["y"], "groups": table.index, "numeric": table["week"]}
    sample = BottomKSample(table, 600, {name: column.to_numpy() for name, column in columns.items()})
    periods = tabulate_periods(sample, 6_000, Regression("y"), lambda _: {})
    errors = (table["y"] - table["p"]).abs().groupby(table["week"])
    assert list(periods["rows"]) == [2_000] * 3
    assert list(periods["value"]) == pytest.approx(list(errors.mean()))
    assert list(periods["margin"]) == pytest.approx(list(stats.norm.ppf(0.975) * errors.sem()))
    points = PeriodMetrics(Regression("y"), "week", periods, {}).plot().lines[0]
    assert list(points.get_ydata()) == pytest.approx(list(errors.mean()))
