"""Inference of whether supplied predictions are rates per unit of exposure, or totals for each row."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from whywhere import formatting
from whywhere.cautions import Caution
from whywhere.scoring.rows import Rows, ScoredRows
from whywhere.stats.arrays import Array

MAX_TOTAL_ERROR = 0.05  # of a matching predicted total, as a fraction of the actual one, besides two standard errors
MAX_TOTAL_RATIO = 1.5  # of a plausible predicted total to the actual one, or the reverse
MAX_ELASTICITY = 0.25  # of the rates with respect to the exposure; under the wrong format it is 1 or -1
LEAD_BY_FORMAT = {
    "": "The predictions were taken as rates for one unit of {exposure}.",
    "offset": "The model was scored with the logarithm of {exposure} as its offset.",
    "count": "The predictions were taken as totals for each row, and divided by {exposure}.",
}


def select_rates(rows: Rows, rates: Mapping[str, Array]) -> tuple[ScoredRows, list[Caution]]:
    """Score `rows` with the one of `rates`, keyed by prediction format, that does not vary with the exposure.

    That criterion uses no outcomes, so it cannot hide a bias. Ties go to the rates whose total matches the actual
    one, and then to the least Poisson deviance. A notice explains the choice unless all `rates` are equal.
    """
    assert rows.exposure is not None
    weights, outcomes = rows.sample_weights, rows.outcomes
    min_rate = 1e-3 * rows.average(np.abs(outcomes)) or 1e-12

    def compute_loss(name: str) -> float:
        if outcomes.min() < 0:
            return float(weights @ (rates[name] - outcomes) ** 2)
        clipped = rates[name].clip(min_rate)
        return float(weights @ (clipped - outcomes * np.log(clipped)))

    actual = float(weights @ outcomes) or 1.0
    tolerance = MAX_TOTAL_ERROR * abs(actual) + 2 * np.linalg.norm(weights * (outcomes - actual / weights.sum()))
    totals = {name: float(weights @ values) for name, values in rates.items()}
    # Predictions that ignore the exposure may also be totals, from a model that was fitted without it.
    inelastic_formats = [
        name
        for name in rates
        if (name.startswith("count") or 1 / MAX_TOTAL_RATIO < totals[name] / actual < MAX_TOTAL_RATIO)
        and _is_inelastic(rates[name], rows.exposure)
    ]
    best, *others = sorted(
        rates,
        key=lambda name: (name not in inelastic_formats, abs(totals[name] - actual) > tolerance, compute_loss(name)),
    )
    scored = rows.scored(rates[best], replace(rows.task, prediction_format=best))
    if all(np.allclose(rates[best], rates[name]) for name in others):
        return scored, []
    ratios = [formatting.format_percent(totals[name] / actual) for name in (best, *others)]
    reason = (
        "Read so, they do not vary with it, and give"
        if best in inelastic_formats
        else "That fits the outcomes best, and gives"
    )
    lead = LEAD_BY_FORMAT[best.partition(" ")[0]].format(exposure=formatting.shorten(rows.task.exposure))
    detail = f"{reason} {ratios[0]} of the actual total; otherwise it would be {' or '.join(ratios[1:])}."
    return scored, [Caution("notice", lead, detail)]


def _is_inelastic(rates: Array, exposure: Array) -> bool:
    """Return whether the log-log slope of `rates` on `exposure` is two standard errors within `MAX_ELASTICITY`."""
    from scipy.stats import linregress

    mask = rates > 0
    if mask.sum() < 3 or not np.ptp(exposure[mask]):
        return False
    fit = linregress(np.log(exposure[mask]), np.log(rates[mask]))
    return bool(abs(fit.slope) + 2 * fit.stderr < MAX_ELASTICITY)
