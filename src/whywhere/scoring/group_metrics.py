"""A model's metrics in each group of a column, and tests of the differences between groups."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from whywhere import formatting
from whywhere.display.base import Charted
from whywhere.display.html import render_fragment
from whywhere.display.rule_text import describe_bins
from whywhere.io.column_types import get_column_kind, to_float_array, to_timestamp
from whywhere.scoring.charts import draw_group_intervals
from whywhere.scoring.labels import format_label
from whywhere.scoring.rows import ScoredRows
from whywhere.scoring.tasks import Task
from whywhere.stats.arrays import Array
from whywhere.stats.binning import assign_bins, compute_quantile_edges
from whywhere.stats.distributions import Z_95, compute_normal_p_value
from whywhere.stats.means import compute_auc_by_row, compute_effective_sample_size, estimate_mean
from whywhere.stats.multiplicity import adjust_holm

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_GROUP_COUNT = 12  # of one column; a numeric column with more distinct values is split at its quartiles
MIN_GROUP_ROW_COUNT = 10  # smaller groups are pooled, because their metrics are noisy and may describe one person
MIN_AUC_CLASS_ROW_COUNT = 5
OTHER_LABEL = "(other)"
MISSING_LABEL = "(missing)"


@dataclass(frozen=True)
class GroupMetric:
    """How one key of `Task.compute_group_values` is shown."""

    label: str
    phrase: str = ""  # a template for a group's value; empty if a difference says nothing about the model


GROUP_METRICS = {  # the most informative about the model, and not only about the groups, come first
    "bias": GroupMetric("Actual minus score", "outcomes minus scores average {value}{units}"),
    "coverage": GroupMetric("At or below the score", "{value} of outcomes are at or below the score"),
    "false_negative_rate": GroupMetric("Positives missed", "{value} of positives are missed"),
    "false_positive_rate": GroupMetric("Negatives flagged", "{value} of negatives are flagged"),
    "flagged": GroupMetric("Flagged", "{value} of rows are flagged"),
    "auc": GroupMetric("AUC", "the AUC is {value}"),
    "average_error": GroupMetric("Average error", "the average error is {value}"),
    "error_rate": GroupMetric("Error rate", "the error rate is {value}"),
    "outcome": GroupMetric("Actual"),
    "score": GroupMetric("Average score"),
    "cost": GroupMetric("Cost per row"),
}
MODEL_METRIC_KEYS = [key for key, metric in GROUP_METRICS.items() if metric.phrase]


@dataclass(frozen=True, eq=False)
class Groups(Charted):
    """Each metric in each group of the `by` and `protected` columns, on the test rows.

    >>> table = ww.Study(by="age").groups.to_frame()
    >>> int(table.query("measure == 'auc'")["rows"].sum())
    256
    """

    task: Task
    protected: tuple[str, ...]
    alpha: float
    table: pd.DataFrame

    def to_frame(self) -> pd.DataFrame:
        """Return one row a group and metric: its 95% interval, the other rows' value, and a Holm-adjusted p-value."""
        return self.table.copy()

    def _repr_html_(self) -> str:
        return render_fragment(
            "scoring/templates/groups.html",
            result=self,
            group_metrics=GROUP_METRICS,
            describe_differences=describe_differences,
            format_group_value=_format_group_value,
            select_charted_metrics=_select_charted_metrics,
            draw_metric=_draw_metric,
        )

    def _draw(self, ax: Axes) -> None:
        column = self.table["column"].iloc[0]
        _draw_metric(ax, self, column, _select_charted_metrics(self, column)[0])


@dataclass(frozen=True)
class _GroupEstimate:
    value: float
    standard_error: float
    trial_count: float | None = None  # of a proportion: the number of independent trials that would be as informative

    def compute_interval(self) -> tuple[float, float]:
        """Return the 95% interval: Wilson's for a proportion, and otherwise the normal one."""
        if self.trial_count is None:
            return self.value - Z_95 * self.standard_error, self.value + Z_95 * self.standard_error
        from statsmodels.stats.proportion import proportion_confint

        return proportion_confint(self.value * self.trial_count, self.trial_count, method="wilson")

    def compute_p_value(self, other: _GroupEstimate) -> float:
        """Return the two-sided p-value of a z-test against `other`, which is independent."""
        difference = abs(self.value - other.value)
        variance = self.standard_error**2 + other.standard_error**2
        if self.trial_count and other.trial_count:  # pooled, with Yates' correction, because events can be few
            pooled = np.average([self.value, other.value], weights=[self.trial_count, other.trial_count])
            scale = 1 / self.trial_count + 1 / other.trial_count
            difference = max(difference - scale / 2, 0)
            variance = max(pooled * (1 - pooled) * scale, variance)
        if variance > 0:
            return float(compute_normal_p_value(difference / np.sqrt(variance)))
        return float(difference < 1e-12)


def compare_groups(rows: ScoredRows, columns: pd.DataFrame, protected: tuple[str, ...], alpha: float) -> Groups:
    """Test each metric of each group against the other rows. `columns` holds the grouping columns of `rows`."""
    rows = rows.numbers_only()
    records = []
    for name, column in columns.items():
        groups = _assign_groups(column)
        for code, group in enumerate(groups.categories):
            mask = groups.codes == code
            other_estimates = _estimate_metrics(rows.take(~mask))
            for key, estimate in _estimate_metrics(rows.take(mask)).items():
                other = other_estimates.get(key)
                comparison = (other.value, estimate.compute_p_value(other)) if other else (np.nan, 1.0)
                test_id = (name, key, code if len(groups.categories) > 2 else 0)  # two groups share one test
                records.append(
                    (
                        name,
                        group,
                        int(mask.sum()),
                        key,
                        estimate.value,
                        *estimate.compute_interval(),
                        *comparison,
                        test_id,
                    )
                )
    table = pd.DataFrame(
        records, columns=["column", "group", "rows", "measure", "value", "low", "high", "others", "p_value", "test_id"]
    )
    tests = table.groupby("test_id", sort=False)["p_value"]
    table["p_value"] = adjust_holm(tests.first())[tests.ngroup()]
    return Groups(rows.task, protected, alpha, table.drop(columns="test_id").assign(differs=table["p_value"] <= alpha))


def _assign_groups(column: pd.Series) -> pd.Categorical:
    """Return each row's level, most frequent first, or its quartile if `column` has many numbers or dates."""
    kind = get_column_kind(column)
    if kind != "categorical" and column.nunique() > MAX_GROUP_COUNT:
        values = to_float_array(column)
        edges = compute_quantile_edges(values[~np.isnan(values)], 4, method="lower")
        names = describe_bins(
            [formatting.format_value(to_timestamp(edge) if kind == "date" else edge) for edge in edges]
        )
        labels = pd.Series(np.array([MISSING_LABEL, *names])[assign_bins(values, edges)])
        sizes = labels.value_counts().reindex([*dict.fromkeys(names), MISSING_LABEL], fill_value=0)
    else:
        labels = formatting.format_column(
            column, lambda value: MISSING_LABEL if pd.isna(value) else format_label(value)
        )
        sizes = labels.value_counts()
    named = list(sizes.index[sizes >= MIN_GROUP_ROW_COUNT][:MAX_GROUP_COUNT])
    pooled = labels.where(labels.isin(named), OTHER_LABEL)
    return pd.Categorical(pooled, [*dict.fromkeys([*named, OTHER_LABEL])]).remove_unused_categories()


def _estimate_metrics(rows: ScoredRows) -> dict[str, _GroupEstimate]:
    """Return, by key, each metric that at least two of `rows` count towards."""
    weights = rows.sample_weights
    estimates = {}
    for key, (values, mask) in rows.task.compute_group_values(rows.outcomes, rows.predictions).items():
        mask = np.broadcast_to(mask, len(rows))
        if mask.sum() > 1:
            estimates[key] = _estimate_metric(values[mask], weights[mask], rows.group_numbers[mask])
    if rows.task.has_threshold and np.bincount(rows.outcomes, minlength=2).min() >= MIN_AUC_CLASS_ROW_COUNT:
        row_aucs = compute_auc_by_row(rows.outcomes == 1, rows.predictions, weights)
        auc, error = estimate_mean(row_aucs, weights, rows.groups)
        # As a proportion, so that a perfect ranking of a few rows does not get an interval of zero width.
        minority_count = min(compute_effective_sample_size(weights[rows.outcomes == code]) for code in (0, 1))
        estimates["auc"] = _GroupEstimate(auc, error, auc * (1 - auc) / error**2 if error > 1e-9 else minority_count)
    return estimates


def _estimate_metric(values: Array, weights: Array, groups: Array) -> _GroupEstimate:
    """Estimate the mean of `values`. Booleans give a proportion, whose trial count allows for related rows."""
    mean, error = estimate_mean(values, weights, groups)
    if values.dtype != np.bool_:
        return _GroupEstimate(mean, error)
    trial_count = compute_effective_sample_size(weights)
    if len(np.unique(groups)) < len(groups) and 0 < error < np.inf:
        trial_count = min(trial_count, mean * (1 - mean) / error**2)
    return _GroupEstimate(mean, error, trial_count)


def describe_differences(groups: Groups, column: str) -> str:
    """Describe the group of `column` that differs most from the other rows, by up to three significant metrics."""
    name = formatting.shorten(column, 30)
    significant = groups.table[(groups.table["column"] == column) & groups.table["differs"]]
    keys = [key for key in MODEL_METRIC_KEYS if key in set(significant["measure"])][:3]
    if not keys:
        text = f"No gap in the model's errors between the groups of {name} is beyond chance."
        return f"{text} The outcomes or scores themselves do differ." if len(significant) else text
    candidates = significant[significant["measure"] == keys[0]]
    # Two groups differ from each other equally; the larger absolute value breaks that tie.
    sizes = (candidates["value"] - candidates["others"]).abs().round(9) + 1e-12 * candidates["value"].abs()
    group = candidates.loc[sizes.idxmax(), "group"]
    texts = {
        record["measure"]: [
            _format_group_value(groups.task, record["measure"], record[side]) for side in ("value", "others")
        ]
        for _, record in significant[significant["group"] == group].iterrows()
    }
    units = " points" if groups.task.wording.is_percent else ""
    clauses = [
        f"{GROUP_METRICS[key].phrase.format(value=texts[key][0], units=units)}, against {texts[key][1]}"
        for key in keys
        if key in texts
    ]
    clauses[0] += " for other rows"
    text = f"Where {name} is “{formatting.shorten(group, 30)}”, {'; '.join(clauses)}."
    if "outcome" in texts:
        text += f" The actual outcomes differ too: {' against '.join(texts['outcome'])}."
    return text


def _format_group_value(task: Task, key: str, value: float) -> str:
    if key == "bias":
        return ("−" if value < 0 else "+") + task.format_effect_number(abs(value))
    if key == "coverage":
        return formatting.format_percent(value)
    return task.show_loss(value) if key == "cost" else task.show(value)


def _select_charted_metrics(groups: Groups, column: str) -> list[str]:
    """Return the two most informative metrics of `column`, with the significant ones first."""
    differs = groups.table[groups.table["column"] == column].groupby("measure")["differs"].any()
    keys = [key for key in MODEL_METRIC_KEYS if key in differs]
    return sorted(keys, key=lambda key: not differs[key])[:2] or list(differs.index)


def _draw_metric(ax: Axes, groups: Groups, column: str, key: str) -> None:
    table = groups.table[(groups.table["column"] == column) & (groups.table["measure"] == key)]
    texts = [_format_group_value(groups.task, key, value) for value in table["value"]]
    is_percent = key == "coverage" or (groups.task.wording.is_percent and key != "cost")
    draw_group_intervals(ax, table, texts, GROUP_METRICS[key].label.lower(), is_percent)
