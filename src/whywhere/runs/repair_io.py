"""A run's repair: its saved files, and its columns in the output of `explain`."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from whywhere.formatting import format_column, round_significant
from whywhere.repairs.results import Repair
from whywhere.repairs.sql import quote_identifier
from whywhere.runs.run_directory import REPAIR_FILE, REPAIR_SQL_FILE, write_json
from whywhere.scoring.tasks import Task
from whywhere.stats.arrays import Array


def write_repair(repair: Repair, prediction_columns: tuple[str, ...], directory: Path) -> None:
    """Write repair.json and, if SQL can express the rules, repair.sql, which reads the run's `prediction_columns`."""
    write_json(directory / REPAIR_FILE, repair.to_json())
    task, labels = repair.task, repair.task.column_labels
    if not repair.rules or task.has_raw_scores:  # a query would read the raw score, but the rules need a probability
        return
    stem = "predicted rate" if task.exposure else "prediction"
    names = [stem if label is None else f"{stem} {label}" for label in labels]
    source = "scored"
    lines = []
    if len(prediction_columns) == len(labels) == 1 and not task.prediction_format:
        names = list(prediction_columns)
    elif len(prediction_columns) == 1 and task.exposure:  # the column holds totals
        total, exposure, rate = map(quote_identifier, (prediction_columns[0], task.exposure, stem))
        source = f"(SELECT *, {total} / {exposure} AS {rate} FROM scored)"
    else:
        lines.append("-- `scored` must hold the model's own predictions, under the names that are used here.")
    if repair.boosted:
        lines.append("-- These are the rules alone, without the repair's boosted stage.")
    if repair.interval[0] <= 0:
        lines.append("-- Rows that had no part in this repair did not confirm that it helps.")
    columns = [
        f"{repair.sql(names, label=label)} AS {quote_identifier('repaired' if label is None else f'repaired {label}')}"
        for label in labels
    ]
    lines += ["SELECT *,", ",\n".join(columns), f"FROM {source}\n"]
    (directory / REPAIR_SQL_FILE).write_text("\n".join(lines), encoding="utf-8")


def summarize_repair(repair: Repair) -> dict[str, Any]:
    """Return the `repair` entry of summary.json."""
    record = {key: value for key, value in repair.to_json().items() if key not in ("task", "column_types")}
    boosted = {"rounds": repair.boosted.round_count} if repair.boosted else None
    return record | {"boosted": boosted, "worth_having": repair.worth_having}


def insert_repaired_scores(table: pd.DataFrame, task: Task, original: Array, repaired: Array) -> pd.DataFrame:
    """Return `table` with the `repaired` predictions and classes, and with the `original` ones as `unrepaired`.

    The driver columns still describe the unrepaired model.
    """
    table = table.drop(columns="probability_of", errors="ignore")
    decisions = task.decide(repaired)
    is_multiclass = repaired.ndim == 2
    if is_multiclass:
        class_indices = task.classes.index(task.focus_class) if task.focus_class else decisions
        original, repaired = (scores[np.arange(len(table)), class_indices] for scores in (original, repaired))
    table["prediction"] = repaired
    if task.is_classification:
        table["class"] = task.focus_class if is_multiclass and task.focus_class else task.decode_outcomes(decisions)
    previous_index = list(table).index("class" if task.is_classification else "prediction")
    table.insert(previous_index + 1, "unrepaired", original, allow_duplicates=True)
    if task.is_classification:  # a repaired score is a probability, even if the model's is not
        table.insert(2, "probability_of", task.positive or table["class"])
    if "explanation" in table:
        name = format_column(table["class"], task.get_score_name) if is_multiclass else task.get_score_name()
        score = format_column(round_significant(table["prediction"], 5), task.show)
        repaired_explanation = "With the repair, the " + name + " is " + score + ". Without it: " + table["explanation"]
        table["explanation"] = table["explanation"].where(original == repaired, repaired_explanation)
    return table
