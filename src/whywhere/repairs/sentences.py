"""Plain-text descriptions of a correction and of a change in loss."""

import math

from whywhere import formatting
from whywhere.repairs.corrections import Correction
from whywhere.scoring.tasks import Task


def format_loss_fraction(fraction: float) -> str:
    """Format a relative change in loss, which can be negative, as a percentage with two significant digits."""
    return f"{formatting.format_number(100 * fraction, 2)}%"


def format_loss_pair(first: float, second: float) -> tuple[str, str]:
    """Format two losses with the fewest significant digits, from 3 to 6, that distinguish them."""
    pairs = [
        (formatting.format_number(first, digits), formatting.format_number(second, digits)) for digits in range(3, 7)
    ]
    return next((pair for pair in pairs if pair[0] != pair[1]), pairs[0])


def describe_correction(correction: Correction, task: Task) -> str:
    """Return the effect of `correction` on a prediction, as an instruction such as "Multiply the odds by 2"."""
    slope = 1 + float(f"{correction.slope:.2g}")  # rounded before adding 1, so that 1.004 is not shown as 1
    factor = formatting.format_number(math.exp(min(correction.offset, 700)))
    if task.link == "identity":
        addition = (
            f"{'add' if correction.offset > 0 else 'subtract'} {formatting.format_number(abs(correction.offset))}"
        )
        return (
            formatting.capitalize_first(addition)
            if slope == 1
            else f"Multiply the prediction by {slope:g}, then {addition}"
        )
    if len(task.column_labels) == 1:
        subject = "the odds" if task.link == "logit" else "the prediction"
        multiplication = f", then multiply by {factor}"
    else:
        subject = (
            "each class's chance"
            if correction.label is None
            else f"the chance of {formatting.shorten(correction.label)}"
        )
        multiplication = f", then multiply it by {factor}" if correction.offset else ""
    return (
        f"Multiply {subject} by {factor}" if slope == 1 else f"Raise {subject} to the power {slope:g}{multiplication}"
    )
