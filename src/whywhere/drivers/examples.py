"""Example test rows with their drivers, for the report."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from whywhere import formatting
from whywhere.display import figures
from whywhere.display.base import Charted
from whywhere.display.html import render_fragment
from whywhere.drivers import charts
from whywhere.drivers.crosscheck import cross_check
from whywhere.drivers.results import DriverRanking, Drivers
from whywhere.drivers.tables import format_labels, format_sentences, list_ranks_by_effect
from whywhere.models.base import Model
from whywhere.scoring.rows import ScoredRows
from whywhere.scoring.tasks import Task
from whywhere.stats.arrays import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_ROW_COUNT = 3  # in each group of examples


@dataclass(frozen=True)
class ExampleRow:
    """One test row, formatted for display."""

    id: str
    score: float
    shown_score: str
    actual: str
    predicted: str
    loss: float
    bars: tuple[charts.EffectBar, ...]
    sentence: str
    other_top: str | None  # TreeSHAP's top driver, where it differs


@dataclass(frozen=True, eq=False)
class Examples(Charted):
    """The test rows with the highest scores, the lowest scores and the largest errors, with their drivers.

    >>> len(ww.Study().examples.to_frame())
    9
    """

    task: Task
    groups: dict[str, tuple[ExampleRow, ...]]

    def to_frame(self) -> pd.DataFrame:
        """Return one row per example."""
        return pd.DataFrame(
            {
                "group": name,
                "id": row.id,
                "score": row.score,
                "shown_score": row.shown_score,
                "actual": row.actual,
                "predicted": row.predicted,
                "loss": row.loss,
                "bars": row.bars,
                "sentence": row.sentence,
                "other_top": row.other_top,
            }
            for name, rows in self.groups.items()
            for row in rows
        )

    def _repr_html_(self) -> str:
        return render_fragment(
            "drivers/templates/examples.html", result=self, draw_group=self._draw, heading_height=charts.HEADING_HEIGHT
        )

    def _draw(self, ax: Axes, group: str | None = None) -> None:
        """Draw the rows of `group`, by default the first."""
        panels = [
            (_format_title(row), _format_subtitle(row, self.task), row.bars)
            for row in self.groups[group or next(iter(self.groups))]
        ]
        charts.draw_row_effects(ax, panels, self.task)


def _format_title(row: ExampleRow) -> str:
    footnote_mark = " *" if row.other_top else ""
    suffix = "" if row.bars else " (no driver)"
    return f"Row {figures.truncate_label(row.id, 32)}{footnote_mark}{suffix}"


def _format_subtitle(row: ExampleRow, task: Task) -> str:
    actual = formatting.shorten(row.actual, 16)
    if task.is_score_confidence:
        return f"{row.shown_score} for {formatting.shorten(row.predicted, 16)}; actual: {actual}"
    return f"{task.wording.score_verb} {row.shown_score}; actual: {actual}"


def build_examples(rows: ScoredRows, drivers: Drivers, model: Model, top: int) -> Examples:
    """Select the extreme `rows` by score and by error, and format each with its `top` drivers of each sign."""
    task, scores = get_explained_scores(rows, drivers)
    errors = pd.Series(rows.task.compute_squared_error(rows.outcomes, rows.predictions))[rows.loss > 0]
    selections = {
        "Most confident" if task.is_score_confidence else "Highest scores": pd.Series(scores).nlargest(MAX_ROW_COUNT),
        "Least confident" if task.is_score_confidence else "Lowest scores": pd.Series(scores).nsmallest(MAX_ROW_COUNT),
        rows.task.wording.worst_rows_title: errors.nlargest(MAX_ROW_COUNT),
    }
    indices_by_title = {title: values.index.to_numpy() for title, values in selections.items() if len(values)}
    return Examples(
        task,
        {
            title: tuple(_format_rows(rows.take(indices), drivers.take(indices), model, top))
            for title, indices in indices_by_title.items()
        },
    )


def _format_rows(rows: ScoredRows, drivers: Drivers, model: Model, top: int) -> Iterator[ExampleRow]:
    assert rows.ids is not None
    task, scores = get_explained_scores(rows, drivers)
    ranking = DriverRanking(drivers, top)
    labels = format_labels(ranking)
    sentences = format_sentences(drivers, labels).to_pylist()
    check = cross_check(model, drivers)
    shap_names = [None] * len(rows) if check is None else check.other.where(check.differs).tolist()
    for index, row in enumerate(rows.to_frame().itertuples()):
        effects = {rank: float(ranking.get_effects(rank)[index]) for rank in list_ranks_by_effect(top)}
        yield ExampleRow(
            id=formatting.shorten(rows.ids.iloc[index], 100),
            score=float(f"{scores[index]:.6g}"),
            shown_score=task.show(float(scores[index])),
            actual=task.format_outcome(row.actual),
            predicted=task.format_outcome(row.predicted),
            loss=float(f"{row.error:.4g}"),
            bars=tuple(
                (
                    labels[rank][index].as_py(),
                    float(f"{effect:.3g}"),
                    _format_signed_effect(drivers.task or task, effect),
                )
                for rank, effect in effects.items()
                if not np.isnan(effect)
            ),
            sentence=sentences[index],
            other_top=formatting.shorten(shap_names[index]) if isinstance(shap_names[index], str) else None,
        )


def _format_signed_effect(task: Task, effect: float) -> str:
    return ("−" if effect < 0 else "+") + task.format_effect(abs(effect))


def get_explained_scores(rows: ScoredRows, drivers: Drivers | None) -> tuple[Task, Array]:
    """Return the task that formats the scores that `drivers` explain, and those scores, which may be raw scores."""
    if drivers and drivers.task and drivers.task.has_raw_scores:
        return drivers.task, drivers.predictions.to_numpy()
    return rows.task, rows.score_and_truth(rows.task.focus_class)[0]
