"""The first-screen sections and recommendations about a model's performance and its groups."""

from collections.abc import Iterator, Mapping, Sequence

from whywhere import formatting
from whywhere.display.section import Action, Bar, Section
from whywhere.scoring.group_metrics import MODEL_METRIC_KEYS, Groups, describe_differences
from whywhere.scoring.links import Link
from whywhere.scoring.measures import METRICS, format_metric_values
from whywhere.scoring.performance import Performance, describe_quality, describe_standing

PERFORMANCE_ANCHOR = "ww-performance"
GROUPS_ANCHOR = "ww-groups"
MIN_MEAN_COVERAGE = 0.2  # a mean exceeds about half of the outcomes; this close to none or all, it may be a quantile
MAX_CLOSE_ERROR_RATIO = 1.15  # the GLM's error over the model's, up to which the GLM is an alternative
MIN_FAR_ERROR_RATIO = 1.5  # the model's error over the GLM's, from which the GLM is "far better"


def build_performance_section(performance: Performance, *, has_warnings: bool) -> Section:
    """Answer how good the model is. `has_warnings` says whether a caution puts its metrics in doubt."""
    lead, detail = describe_standing(performance), describe_quality(performance)
    if performance.caveat:
        lead += " Caution: this is not a test score."
        detail = f"{performance.caveat} New rows may do worse. {detail}"
    key = performance.headline
    models = {"This model": performance.metrics, "GLM": performance.glm, "Naive guess": performance.naive}
    models = {name: metrics for name, metrics in models.items() if key in metrics}
    label, scale = performance.task.get_metric_label(key), 1.0
    if METRICS[key].is_loss:
        label += " (lower is better)"
        scale = max(metrics[key] for metrics in models.values()) or 1
    is_poor = not performance.skilful or performance.log_loss_against_naive == "worse"
    return Section(
        "How good is the model?",
        lead,
        detail,
        warning=is_poor or bool(performance.caveat) or has_warnings,
        measure=label,
        bars=tuple(
            Bar(name, text, models[name][key] / scale, is_highlighted=name == "This model")
            for name, text in zip(models, format_metric_values(key, list(models.values())), strict=True)
        ),
        evidence=PERFORMANCE_ANCHOR,
    )


def build_groups_section(groups: Groups, model_columns: Sequence[str], fault_by_column: Mapping[str, str]) -> Section:
    """Answer whether the model serves each group alike.

    `fault_by_column` names the first fault whose rule uses each column. Such a column counts as differing without a
    significant difference here, because the search may have had more rows, and tests each class.
    """
    columns = list(groups.table["column"].unique())
    significant = _list_differing_columns(groups)
    differing = [*significant, *(name for name in columns if name in fault_by_column and name not in significant)]
    lead = "No gap is beyond chance."
    if differing:
        lead = f"Its results differ by {formatting.format_list(map(formatting.shorten, differing), 3)}."
    details = [
        f"{fault_by_column[column]} depends on {formatting.shorten(column)}."
        if column in fault_by_column and column not in significant
        else describe_differences(groups, column)
        for column in (differing or columns)[:2]
    ]
    protected_inputs = [formatting.shorten(name) for name in groups.protected if name in model_columns]
    if protected_inputs:
        lead += f" The model reads the protected {formatting.format_list(protected_inputs, 3)}."
    return Section(
        "Does it serve each group alike?",
        lead,
        " ".join(details),
        warning=bool(protected_inputs),
        evidence=GROUPS_ANCHOR,
    )


def iter_performance_actions(performance: Performance) -> Iterator[Action]:
    """Yield recommendations for a model that may predict a quantile, has no skill, or was not held out."""
    task, coverage = performance.task, performance.coverage
    is_one_sided = not MIN_MEAN_COVERAGE < coverage < 1 - MIN_MEAN_COVERAGE
    if task.link is Link.IDENTITY and task.predicts_mean and is_one_sided and performance.against_glm == "worse":
        yield Action(
            f"Its predictions are at or above {formatting.format_percent(coverage)} of the outcomes. If it is meant to "
            "predict a quantile, and not the mean, say which with --quantile and run this again.",
            PERFORMANCE_ANCHOR,
        )
    elif not performance.skilful:
        error = min(_get_error(performance, metrics) for metrics in (performance.metrics, performance.naive))
        hint = "more rows or better features may help"
        if MIN_FAR_ERROR_RATIO * _get_error(performance, performance.glm) < error:
            hint = "the simple formula (the GLM) did far better"
        yield Action(f"Do not rely on this model until it clearly beats a naive guess; {hint}.", PERFORMANCE_ANCHOR)
    if performance.caveat:
        yield Action(
            "Judge the model on rows that it never saw. If these are such rows, say so with --held-out.",
            PERFORMANCE_ANCHOR,
        )


def iter_glm_actions(performance: Performance, *, fits_model: bool) -> Iterator[Action]:
    """Recommend the GLM if it is as good as the model. `fits_model` is false for a supplied model."""
    verdicts = (performance.against_glm, performance.log_loss_against_glm)
    # A supplied model may be a GLM itself, so a tie says nothing against it.
    is_matched = "better" not in verdicts and ("worse" in verdicts or fits_model)
    # A GLM whose error a few outliers inflate is not significantly worse, but should not be recommended.
    is_close = _get_error(performance, performance.glm) <= MAX_CLOSE_ERROR_RATIO * _get_error(
        performance, performance.metrics
    )
    if performance.skilful and is_matched and is_close and not performance.task.quantile:
        verdict = "it does better here" if "worse" in verdicts else "it is not clearly worse here"
        yield Action(
            f"Consider using the simple formula (the GLM) instead: {verdict}, and it is easier to explain.",
            PERFORMANCE_ANCHOR,
        )


def iter_group_actions(groups: Groups) -> Iterator[Action]:
    """Recommend a review if the model's results differ significantly by a protected column."""
    if columns := [formatting.shorten(name) for name in _list_differing_columns(groups) if name in groups.protected]:
        yield Action(
            f"Have the gaps by {formatting.format_list(columns, 3)} reviewed before the model decides anything about "
            "people. Other columns can stand in for a protected one.",
            GROUPS_ANCHOR,
        )


def _list_differing_columns(groups: Groups) -> list[str]:
    is_model_metric = groups.table["measure"].isin(MODEL_METRIC_KEYS)
    return list(groups.table.loc[groups.table["differs"] & is_model_metric, "column"].unique())


def _get_error(performance: Performance, metrics: Mapping[str, float]) -> float:
    """Return the headline metric in `metrics`, by default the model's, on a scale where lower is better."""
    value = metrics.get(performance.headline, performance.metrics[performance.headline])
    return value if METRICS[performance.headline].is_loss else 1 - value
