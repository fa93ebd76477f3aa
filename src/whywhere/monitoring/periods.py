"""The metrics of each period, which show when a change began."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from whywhere.display.base import Charted
from whywhere.display.html import render_fragment
from whywhere.formatting import capitalize_first, format_number, format_value
from whywhere.io.column_types import get_column_kind, to_float_array
from whywhere.io.writers import to_json_records
from whywhere.monitoring.charts import draw_metric_by_period, draw_score_by_period, label_periods
from whywhere.monitoring.metrics import (
    OVERALL_SEGMENT,
    MetricKey,
    MetricKind,
    ReferenceMetric,
    compute_means,
    compute_metric_sums,
    get_metric_format,
)
from whywhere.monitoring.row_sample import BottomKSample
from whywhere.scoring.tasks import Task
from whywhere.stats.arrays import Array
from whywhere.stats.block_means import BlockMean
from whywhere.stats.distributions import Z_95

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_PERIOD_COUNT = 24
MIN_PERIOD_ROW_COUNT = 30  # for a metric; periods are widened until the average one has three times as many


@dataclass(frozen=True, eq=False)
class PeriodMetrics(Charted):
    """The metrics by period of `column`. `table` has one row for each period and metric."""

    task: Task
    column: str
    table: pd.DataFrame  # "estimated" marks the values that were computed without labels
    reference_metrics: Mapping[MetricKey, ReferenceMetric]

    def to_frame(self) -> pd.DataFrame:
        return self.table

    def to_json(self) -> list[dict[str, Any]]:
        """Return the records for check.json, on the reported scales."""
        metrics = [get_metric_format(kind, self.task) for kind in self.table["measure"]]
        return to_json_records(
            self.table.assign(
                measure=[metric.key for metric in metrics],
                value=[metric.convert(value) for metric, value in zip(metrics, self.table["value"], strict=True)],
            )
        )

    def _repr_html_(self) -> str:
        kinds = self.table.dropna(subset="value")["measure"].unique()
        titles = {kind: capitalize_first(get_metric_format(kind, self.task).name) for kind in kinds}
        cells = {
            (row.period, row.measure): get_metric_format(row.measure, self.task).format(row.value)
            + (" (estimated)" if row.estimated else "")
            for row in self.table[self.table["value"] >= 0].itertuples()
        }
        return render_fragment(
            "monitoring/templates/periods.html",
            titles=titles,
            header=[self.column, "Rows", "Average score", *titles.values()],
            rows=[
                [row.period, format_number(row.rows), self.task.show(row.score)]
                + [cells.get((row.period, kind), "") for kind in kinds]
                for row in self.table.drop_duplicates("period").itertuples()
            ],
            draw_metric=self._draw,
            draw_scores=self._draw_scores,
        )

    def _draw(self, ax: Axes, kind: MetricKind = "error") -> None:
        positions, names = pd.factorize(self.table["period"])
        points = self.table.assign(position=positions)[self.table["measure"] == kind]
        draw_metric_by_period(
            ax, points, get_metric_format(kind, self.task), self.reference_metrics.get((OVERALL_SEGMENT.name, kind))
        )
        label_periods(ax, list(names), self.column)

    def _draw_scores(self, ax: Axes) -> None:
        periods = self.table.drop_duplicates("period")
        draw_score_by_period(ax, periods["score"], is_percent=self.task.is_classification)
        label_periods(ax, list(periods["period"]), self.column)


def encode_time_column(column: pd.Series) -> dict[str, Array]:
    """Return `column` as an entry of `BottomKSample.arrays`, whose key is the column's kind."""
    kind = get_column_kind(column)
    return {kind: column.astype(object).to_numpy() if kind == "categorical" else to_float_array(column)}


def tabulate_periods(
    sample: BottomKSample,
    row_count: int,
    task: Task,
    estimate: Callable[[BottomKSample], Mapping[MetricKind, BlockMean]],
) -> pd.DataFrame:
    """Return `PeriodMetrics.table` for a `sample` of `row_count` rows. `estimate` serves periods with few labels."""
    codes, names = _assign_periods(sample)
    records = []
    for code, name in enumerate(names):
        period = sample.take(codes == code)
        is_estimated = len(period.select_labelled()) < MIN_PERIOD_ROW_COUNT
        if is_estimated:
            means = estimate(period) if len(period) >= MIN_PERIOD_ROW_COUNT else {}
        else:
            sums = compute_metric_sums(period.to_scored_rows(task), [OVERALL_SEGMENT], "all", ("ranking", "error"))
            means = {kind: mean for (_, kind), mean in compute_means(sums).items()}
        score = float(np.average(period.compute_scores(task), weights=period.weights))
        metrics = [(kind, mean.value, Z_95 * mean.variance**0.5) for kind, mean in means.items()]
        records += [
            (name, round(len(period) * row_count / len(sample)), score, *metric, is_estimated)
            for metric in metrics or [("error", np.nan, np.nan)]
        ]
    return pd.DataFrame(records, columns=["period", "rows", "score", "measure", "value", "margin", "estimated"])


def _assign_periods(sample: BottomKSample) -> tuple[Array, list[str]]:
    """Return each row's period index, or -1 if it has no time, and the names of the non-empty periods in order."""
    max_periods = int(np.clip(len(sample) // (3 * MIN_PERIOD_ROW_COUNT), 4, MAX_PERIOD_COUNT))
    if "date" in sample.arrays:
        dates = pd.Series(pd.to_datetime(sample.arrays["date"], unit="D")).dt.round("s")
        for frequency in ("h", "D", "W", "M", "Q", "Y"):
            codes, periods = pd.factorize(dates.dt.to_period(frequency), sort=True)
            if len(periods) <= max_periods:
                break
        return codes, [str(period).split("/")[0] for period in periods]  # a week is named by its first day
    codes, values = pd.factorize(sample.arrays["numeric" if "numeric" in sample.arrays else "categorical"], sort=True)
    step = 1 if len(values) <= MAX_PERIOD_COUNT else math.ceil(len(values) / max_periods)
    return codes // step, [format_value(value) for value in values[::step]]
