"""The notes that precede a check's findings: which rows were used, and what could not be tested."""

from collections.abc import Iterator

from whywhere.formatting import format_count, shorten
from whywhere.monitoring.accumulation import NewRows
from whywhere.monitoring.degradation_results import DegradationResult
from whywhere.monitoring.metrics import OVERALL_SEGMENT, MetricKey, compute_means
from whywhere.monitoring.reference import Reference
from whywhere.monitoring.run_protocol import MonitoredRun
from whywhere.name_matching import find_names


def iter_notes(
    run: MonitoredRun, reference: Reference, new_rows: NewRows, measured: DegradationResult | None
) -> Iterator[str]:
    """Yield the notes on `new_rows`, then those on the limitations of `run`."""
    if new_rows.is_mostly_unlabelled:
        yield _describe_missing_labels(new_rows)
    if measured:
        yield _describe_overall_error(reference, new_rows)
    if len(new_rows.sample) < new_rows.row_count:
        yield f"AUC, estimates, periods and the searches use a random {len(new_rows.sample):,} of the rows."
    consequence_by_column = {
        reference.group_column: "so they are taken as unrelated",
        run.summary["settings"].get("weight"): "so they count equally",
        run.summary["settings"].get("exposure"): "so they count equally",
    }
    for name, consequence in consequence_by_column.items():
        if name and not find_names([name], new_rows.columns):
            yield f"These rows have no column {shorten(name)}, {consequence}."
    limitations = {
        "The report’s scores are not known to be test scores, so the whole table fails only if the model has lost "
        "most of its lead over guessing. If the model never saw those rows, run the report with --held-out.": (
            measured and not measured.is_paired and not run.summary["held_out"]
        ),
        "This run folder is from an earlier release. A new run would add the search for drift, a finer check of "
        "the feed, a test of new slices, and slices judged by their scores rather than their errors.": (
            not run._has_reference_file
        ),
        "The run kept no rows, so groups that moved cannot be named, and a new slice cannot fail the check.": (
            run._has_reference_file and not reference.sample
        ),
    }
    yield from (text for text, applies in limitations.items() if applies)


def _describe_overall_error(reference: Reference, new_rows: NewRows) -> str:
    key: MetricKey = OVERALL_SEGMENT.name, "error"
    text = f"On {format_count(new_rows.labelled_count, 'row')}"
    if not new_rows.is_mostly_unlabelled:
        text += _describe_exclusions(new_rows.excluded_count + new_rows.row_count - new_rows.labelled_count)
    if not (current := compute_means(new_rows.sums).get(key)):
        return f"{text} the model was measured."
    text += f" the {new_rows.task.loss_name} is {new_rows.task.show_loss(current.value)}"
    if champion := compute_means(new_rows.champion_sums).get(key):
        text += f"; for the run’s model it is {new_rows.task.show_loss(champion.value)}"
    elif key in reference.metrics:
        text += f"; in the report it was {new_rows.task.show_loss(reference.metrics[key].observed.value)}"
    return f"{text}."


def _describe_missing_labels(new_rows: NewRows) -> str:
    subject = {0: "None has", 1: "Only 1 has"}.get(new_rows.labelled_count, f"Only {new_rows.labelled_count:,} have")
    return (
        f"{format_count(new_rows.row_count, 'row')} were checked{_describe_exclusions(new_rows.excluded_count)}. "
        f"{subject} a value for {shorten(new_rows.task.target)}."
    )


def _describe_exclusions(row_count: int) -> str:
    return f" ({format_count(row_count, 'unusable row')} left out)" if row_count else ""
