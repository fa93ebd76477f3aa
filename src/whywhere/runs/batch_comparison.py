"""The paired test of losses between the runs of a batch that were evaluated on the same rows."""

import io
import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from whywhere.comparison.results import describe_difference
from whywhere.runs.run_directory import SCORES_FILE, SCORING_FILE, read_summary, read_verified_file
from whywhere.scoring.paired_test import Difference, PairedLossTest
from whywhere.scoring.rows import ScoredRows
from whywhere.scoring.tasks import load_task
from whywhere.stats.sampling import sample_indices

MAX_SAVED_PREDICTION_COUNT = 1_000_000  # rows times classes, counting at least 5 classes


def write_scores(rows: ScoredRows, directory: Path) -> None:
    """Write scores.npz, from a sample of `rows` that is the same for every run on these rows."""
    indices = sample_indices(len(rows), MAX_SAVED_PREDICTION_COUNT // max(len(rows.task.classes), 5))
    arrays = {
        "outcomes": rows.outcomes,
        "predictions": rows.predictions,
        "weights": rows.weights,
        "groups": rows.groups,
    }
    np.savez(
        directory / SCORES_FILE,
        allow_pickle=False,
        **{key: array[indices] for key, array in arrays.items() if array is not None},
    )


@dataclass(frozen=True)
class RunComparison:
    """The difference in loss between a run and the earlier run `champion_name`."""

    champion_name: str
    loss_name: str
    difference: Difference

    def __str__(self) -> str:
        verdicts = {"better": "Better than", "worse": "Worse than", "level": "Not clearly different from"}
        return (
            f"{verdicts[self.difference.verdict()]} {self.champion_name}. "
            f"{describe_difference(self.difference, self.loss_name, self.champion_name)}"
        )


def compare_runs(directories: dict[str, Path]) -> dict[str, RunComparison]:
    """Compare each run with the first that has the same test rows and target. Both mappings are by run name."""
    champions: dict[str, ScoredRows] = {}
    comparisons = {}
    for name, directory in directories.items():
        if (rows := _read_scores(directory)) is None:
            continue
        for champion_name, champion in champions.items():
            if _are_comparable(champion, rows):
                task = replace(rows.task, has_scores=rows.task.has_scores and champion.task.has_scores)
                test = PairedLossTest(rows.scored(champion.predictions, task), rows.scored(rows.predictions, task))
                comparisons[name] = RunComparison(champion_name, task.proper_loss_name, test.test())
                break
        else:
            champions[name] = rows
    return comparisons


def _read_scores(directory: Path) -> ScoredRows | None:
    summary = read_summary(directory)
    if SCORES_FILE not in summary["files"]:
        return None
    with np.load(io.BytesIO(read_verified_file(directory, SCORES_FILE, summary))) as arrays:
        return ScoredRows(
            load_task(json.loads(read_verified_file(directory, SCORING_FILE, summary))["task"]),
            pd.DataFrame(),
            arrays["outcomes"],
            arrays["predictions"],
            weights=arrays.get("weights"),
            groups=arrays.get("groups"),
        )


def _are_comparable(first: ScoredRows, second: ScoredRows) -> bool:
    """Return whether the tasks agree and the rows are the same, as shown by equal outcomes and weights in order."""
    first_task, second_task = ((task.target, task.classes, task.aim, task.power) for task in (first.task, second.task))
    return (
        first_task == second_task
        and np.array_equal(first.outcomes, second.outcomes)
        and np.array_equal(first.sample_weights, second.sample_weights)
    )
