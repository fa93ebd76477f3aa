"""Selection of the measure: the user's choice, else the model's objective, else the one that suits the target."""

from dataclasses import replace

import numpy as np

from whywhere.errors import InputError, format_names
from whywhere.scoring.links import Link
from whywhere.scoring.measures import MEASURE_BY_XGBOOST_OBJECTIVE, REGRESSION_MEASURES, Objective
from whywhere.scoring.rows import Rows
from whywhere.scoring.tasks import Task
from whywhere.settings import Settings
from whywhere.stats.arrays import Array

MIN_ZERO_FRACTION = 0.1  # of the outcomes, from which a deviance is the default
MAX_MEDIAN_COUNT = 30  # of the positive outcomes; integers with a higher median are amounts, and not counts
REASON_BY_MEASURE = {
    "poisson": "It is a count with many zeros, so it is judged by Poisson deviance; --measure overrides that.",
    "tweedie": "It is an amount with many zeros, so it is judged by Tweedie deviance; --measure overrides that.",
}


def select_measure(rows: Rows, settings: Settings, objective: Objective | None, exposure: str | None) -> Task:
    """Return the task of `rows` with its measure. `objective` is that of a supplied model, if there is one."""
    task = rows.task
    requested = settings.measure or ("quantile" if settings.quantile else None)
    if settings.cost_ratio and not task.positive:
        raise InputError("--cost-ratio needs a target with two classes")
    if requested and requested not in task.measure_names:
        raise InputError(
            f"--measure must be one of {format_names(task.measure_names)} for this target, not {requested!r}"
        )
    if task.is_classification:
        return replace(task, measure=requested or "", cost_ratio=settings.cost_ratio)
    measure = requested or MEASURE_BY_XGBOOST_OBJECTIVE.get(settings.xgboost.get("objective", ""))
    quantile: float | str | None = settings.quantile or settings.xgboost.get("quantile_alpha")
    power: float | str | None = settings.xgboost.get("tweedie_variance_power")
    if objective and objective.measure and measure in (None, objective.measure):
        measure = objective.measure
        quantile, power = quantile or objective.quantile, objective.power
    if measure is None:
        measure = _infer_measure(rows)
        task = replace(task, reason=f"{task.reason} {REASON_BY_MEASURE.get(measure, '')}".strip())
    if (measure == "quantile") != bool(quantile):
        raise InputError(
            "a quantile is judged by --measure quantile, and --quantile says which; give both or only that"
        )
    try:
        task = replace(
            task,
            measure=measure,
            quantile=float(quantile) if quantile else None,
            power=float(power) if power and measure == "tweedie" else REGRESSION_MEASURES[measure].power,
            exposure=exposure,
        )
    except ValueError:
        raise InputError("--xgboost quantile_alpha and tweedie_variance_power each take one number") from None
    if task.loss_function.is_defined_for(rows.outcomes):
        return task
    if requested or not objective:
        raise InputError(f"{task.target!r} has values too low for {measure} deviance; choose another --measure")
    return replace(task, measure="squared", power=0.0)


def _infer_measure(rows: Rows) -> str:
    """Return a deviance for a nonnegative target with an exposure or many zeros, and squared error otherwise."""
    totals = rows.outcomes if rows.exposure is None else rows.outcomes * rows.exposure
    is_integer = bool(np.abs(totals - totals.round()).max() < 1e-6)
    is_fraction = not is_integer and totals.max() <= 1
    has_few_zeros = rows.exposure is None and (totals == 0).mean() < MIN_ZERO_FRACTION
    if totals.min() < 0 or is_fraction or not totals.any() or has_few_zeros:
        return "squared"
    return "poisson" if is_integer and np.median(totals[totals > 0]) <= MAX_MEDIAN_COUNT else "tweedie"


def adapt_measure_to_predictions(task: Task, predictions: Array, settings: Settings) -> Task:
    """Replace an inferred deviance by squared error unless all `predictions` are positive."""
    if task.link is not Link.LOG or predictions.min() > 0:
        return task
    if settings.measure:
        raise InputError(f"--measure {settings.measure} needs predictions above zero, got {predictions.min():g}")
    return replace(task, measure="squared", power=0.0)
