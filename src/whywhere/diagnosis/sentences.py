"""Plain-text descriptions of a diagnosis and of a remedy's trial."""

from whywhere import formatting
from whywhere.diagnosis.causes import Diagnosis
from whywhere.diagnosis.remedies import Remedy
from whywhere.scoring.tasks import Task


def describe_diagnosis(diagnosis: Diagnosis, task: Task) -> str:
    """Return the statistics that support `diagnosis.cause`, as one or two sentences."""
    in_training = ""
    if diagnosis.training_loss is not None:
        in_training = (
            f" On its own training rows, the {task.loss_name} here is {task.show_loss(diagnosis.training_loss)}."
        )
    implied = f"{'a' if task.cost_ratio else 'an'} {task.loss_name} of {task.show_loss(diagnosis.expected_loss or 0)}"
    score, outcome = task.show(diagnosis.mean_score), task.show(diagnosis.mean_outcome)
    match diagnosis.cause:
        case "hard" if diagnosis.is_globally_miscalibrated:
            return (
                "The scores are off here only as they are everywhere. "
                f"Recalibrated, they imply {implied} for the same decisions."
            )
        case "miscalibrated" if diagnosis.recalibrated_loss is not None:
            return (
                "Most of these errors arise because the scores are off everywhere. "
                f"After a recalibration, the {task.loss_name} here is {task.show_loss(diagnosis.recalibrated_loss)}."
            )
        case "hard" if diagnosis.expected_loss is not None:
            uncertainty = "expects costly mistakes here" if task.cost_ratio else "is unsure here"
            return f"The model {uncertainty}, and says so: its own scores imply {implied}."
        case "hard" | "biased" if task.aim:
            coverage = (
                f"Here {formatting.format_percent(diagnosis.mean_outcome)} of the outcomes are below their prediction, "
                f"where {formatting.format_percent(diagnosis.mean_score)} should be."
            )
            return f"{coverage} They simply vary more than elsewhere." if diagnosis.cause == "hard" else coverage
        case "hard" if task.link == "log":
            return (
                f"The model predicts {score} on average, and the real figure is {outcome}. "
                "Outcomes scatter more here, with no strong pattern found."
            )
        case "hard":
            return f"The errors scatter both ways, with no strong pattern found.{in_training}"
        case "missed":
            return (
                "The model misses a pattern here: a simple formula removes "
                f"{formatting.format_percent(diagnosis.learnable_fraction or 0)} of its squared error."
            )
        case "biased" if diagnosis.lean in ("high", "low"):
            return (
                f"The {task.get_score_name(diagnosis.label)} averages {score} here, while the real figure is {outcome}."
            )
        case "biased" if diagnosis.expected_loss is not None:
            return f"The model's scores imply {implied} here, but it is {task.show_loss(diagnosis.loss)}.{in_training}"
        case "biased":
            comparative = "less" if diagnosis.lean == "extreme" else "more"
            return f"Outcomes here rise with the scores {comparative} steeply than they should.{in_training}"
        case "thin":
            return (
                f"The model had {formatting.format_count(diagnosis.training_rows or 0, 'such row')} to learn from: "
                f"{formatting.format_percent(diagnosis.training_share or 0)} of the training rows, "
                f"against {formatting.format_percent(diagnosis.share)} of those searched."
            )
        case "shifted":
            return (
                "What holds in the training rows of this kind does not hold in the test rows. The outcome averaged "
                f"{task.show(diagnosis.training_outcome or 0)} in the former, and {outcome} in the latter."
            )
    return "The scores are off as a whole, not in one corner. Any other blind spot comes on top of this."


def describe_remedy(remedy: Remedy, task: Task) -> str:
    """Return the result of the holdout trial of `remedy` as a sentence."""
    name = "the repair's rules" if remedy.kind == "correction" else "refitting with more weight on these rows"
    if remedy.gain is None:
        return f"The rows do not allow a fair trial of {name}."
    opening = f"On {remedy.row_count:,} rows kept aside for a trial, {name}"
    if remedy.is_effective:
        return f"{opening} helped: the {task.proper_loss_name} fell by {formatting.format_percent(remedy.gain)}."
    return f"{opening} did not clearly help."
