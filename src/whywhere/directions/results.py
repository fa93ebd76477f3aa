"""The results of the direction check."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import pandas as pd

from whywhere.directions import charts, sentences
from whywhere.directions.baseline import GlmPredictor
from whywhere.directions.curve_selection import select_curves
from whywhere.directions.terms import Term
from whywhere.display.base import Charted, Displayed
from whywhere.display.html import render_fragment
from whywhere.scoring.tasks import Task
from whywhere.stats.arrays import FloatArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes

COEFFICIENT_COLUMNS = [
    *("feature", "level", "reference", "class"),
    *("coefficient", "std_error", "z", "p_value", "low", "high", "alone"),
]
# Values of the `term` column that are not an index into `Glm.terms`.
INTERCEPT_INDEX = -1
NO_TERM_INDEX = -2  # for a feature with no variation


@dataclass(frozen=True, eq=False)
class Glm(Displayed):
    """A fitted generalized linear model, as a coefficient table and fit statistics.

    >>> table = ww.Study().glm.to_frame().set_index("feature")
    >>> bool(table.loc["glucose", "low"] > 0)
    True
    """

    task: Task = field(repr=False)
    labels: tuple[str | None, ...]  # the classes with coefficients; (None,) unless there are more than two
    rows: int  # the number of training rows used
    deviances: pd.DataFrame = field(repr=False)  # `null`, `residual` and `aic`, with one row per label
    notes: tuple[str, ...]
    coefficients: pd.DataFrame = field(repr=False)  # `to_frame()`, plus each row's index in `terms`
    terms: tuple[Term, ...] = field(repr=False)
    outcome_scales: dict[str | None, float] = field(repr=False)  # by label, from `Family.compute_outcome_scale`
    baseline: GlmPredictor = field(repr=False)

    def predict(self, frame: pd.DataFrame) -> FloatArray:
        """Return the baseline's predictions for a typed frame: P(positive), each class's probability, or values."""
        return self.baseline.predict(frame)

    @property
    def null_deviance(self) -> float:
        """The null deviance. It is summed over `labels`, as are `deviance` and `aic`."""
        return float(self.deviances["null"].sum(skipna=False))

    @property
    def deviance(self) -> float:
        """The residual deviance."""
        return float(self.deviances["residual"].sum(skipna=False))

    @property
    def aic(self) -> float:
        """Akaike's information criterion; for counts and amounts, only up to a constant."""
        return float(self.deviances["aic"].sum(skipna=False))

    def to_frame(self) -> pd.DataFrame:
        """Return the coefficient table, intercept first. A number's coefficient is for one standard deviation."""
        return self.coefficients.drop(columns="term")

    def _repr_html_(self) -> str:
        return render_fragment("directions/templates/glm.html", result=self, format_term=sentences.format_term)


@dataclass(frozen=True, eq=False)
class Directions(Charted):
    """The signs of the GLM's coefficients, compared with the directions of the drivers.

    >>> ww.Study().directions.by_feature.set_index("feature").loc["glucose", "verdict"]
    'agrees'
    """

    glm: Glm
    has_effects: bool  # False when there was no model to compare with
    by_feature: pd.DataFrame = field(repr=False)  # each feature's decisive term, and its count of disagreeing terms
    table: pd.DataFrame = field(repr=False)
    # By (feature, label): `value` (a bin's mean) or `level`, then the mean `effect`, its `std_error`, and `rows`.
    curves: dict[tuple[str, Hashable], pd.DataFrame] = field(repr=False)
    date_features: frozenset[Hashable] = frozenset()  # the features whose curve values count days from 1970

    @property
    def task(self) -> Task:
        """The task, which defines the units of the effects."""
        return self.glm.task

    def to_frame(self) -> pd.DataFrame:
        """Return one row for each term and class."""
        return self.table.copy()

    def _draw(self, ax: Axes) -> None:
        charts.draw_coefficients(ax, sentences.rank_features(self.by_feature), self.task, self.has_effects)

    def _repr_html_(self) -> str:
        return render_fragment(
            "directions/templates/directions.html",
            result=self,
            ranked_features=sentences.rank_features(self.by_feature),
            curves=select_curves(self.by_feature, self.curves),
            score_name=self.task.get_score_name() if self.glm.labels == (None,) else "score",
            verdict_labels=sentences.VERDICT_LABELS,
            max_drawn_features=charts.MAX_DRAWN_FEATURES,
            max_drawn_levels=charts.MAX_DRAWN_LEVELS,
            format_term=sentences.format_term,
            describe_agreement=sentences.describe_agreement,
            describe_curve=sentences.describe_curve,
            draw_coefficients=self._draw,
            draw_level_effects=charts.draw_level_effects,
            draw_numeric_effects=charts.draw_numeric_effects,
        )
