"""The GLM's design: the row sample, the design matrix, and diagnostics of its terms."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from whywhere import formatting
from whywhere.directions import collinearity, notes
from whywhere.directions.baseline import GlmPredictor, fit_predictor, screen_terms
from whywhere.directions.families import NEGLIGIBLE_PENALTY, Family, get_family
from whywhere.directions.terms import Term, build_design_matrix, build_terms
from whywhere.errors import InputError
from whywhere.name_matching import make_names_unique
from whywhere.scoring.rows import Rows
from whywhere.stats.arrays import FloatArray, IndexArray
from whywhere.stats.sampling import shuffle_indices

MIN_TRAINING_ROWS = 6
MIN_EVENTS_PER_TERM = 10  # with fewer, the unpenalized fit predicts badly
MAX_REPORTED_CLASSES = 6
MIN_SAMPLE_ROWS = 2_000
MAX_SAMPLE_ROWS = 50_000
MAX_FIT_CELLS = 1_200_000  # rows x terms x fits
MIN_SAMPLE_ROWS_PER_CLASS = 20
MAX_VARIANCE_INFLATION = 10  # above this factor, a term is noted as nearly dependent

INTERCEPT_NAME = "(intercept)"


@dataclass(frozen=True, eq=False)
class Response:
    """One outcome that gets a table of coefficients: the target, or one class against the rest."""

    label: str | None
    y: FloatArray
    diagnostics: NDArray[np.str_]  # for each fitted term, from `Family.diagnose_terms`


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    """The training rows as a design matrix: standardized numbers, and a 0/1 indicator for each level.

    >>> y, terms, weights = next(iter(ww.Study().design.tables()))
    >>> terms.shape, terms.columns[0]
    ((512, 9), '(intercept)')
    """

    rows: Rows  # all training rows, or a sample of a large table
    training_row_count: int  # before sampling
    terms: tuple[Term, ...]
    matrix: FloatArray  # one column per term
    fitted_indices: IndexArray  # of the terms that are fitted
    notes: NDArray[np.object_]  # one per term
    responses: tuple[Response, ...]
    baseline: GlmPredictor

    @property
    def family(self) -> Family:
        """The GLM family for the task's link function."""
        return get_family(self.rows.task)

    @property
    def errors(self) -> dict[str, str]:
        """The arguments of statsmodels' `fit` that give valid standard errors for this family and these weights."""
        return self.family.get_covariance_arguments(self.rows.normalized_weights)

    @property
    def names(self) -> list[str]:
        """The name of the intercept, then of each term."""
        names = (term.feature if term.level is None else f"{term.feature} = {term.level}" for term in self.terms)
        return make_names_unique([INTERCEPT_NAME, *map(formatting.shorten, names)])

    def tables(self) -> Iterator[tuple[pd.Series, pd.DataFrame, FloatArray]]:
        """Yield the outcome, terms and weights of each fit, for statsmodels. Several classes are fitted one-vs-rest.

        A term that would have no finite coefficient or standard error gets one pseudo-observation, in which only that
        term is 1. For a class, this is the log-F(1, 1) prior.
        """
        names = np.array(self.names, dtype=object)[np.append(0, self.fitted_indices + 1)]
        observed_rows = np.column_stack([np.ones(len(self.matrix)), self.matrix[:, self.fitted_indices]])
        for response in self.responses:
            pseudo_rows = np.eye(len(names))[1:][response.diagnostics != ""]
            y = np.append(response.y, self.family.apply_inverse_link(np.zeros(len(pseudo_rows))))
            yield (
                pd.Series(y, name=response.label or self.rows.task.target),
                pd.DataFrame(np.vstack([observed_rows, pseudo_rows]), columns=names),
                np.append(self.rows.normalized_weights, np.ones(len(pseudo_rows))),
            )


def build_design(training: Rows, seed: int = 0) -> Design:
    """Sample `training`, select and diagnose the terms, and fit the baseline predictor."""
    if len(training) < MIN_TRAINING_ROWS or training.outcomes.min() == training.outcomes.max():
        raise InputError(
            f"the GLM needs at least {MIN_TRAINING_ROWS} training rows and 2 distinct outcomes, got "
            f"{len(training)} and {len(np.unique(training.outcomes))}"
        )
    terms = tuple(build_terms(training.features))
    reported_columns = _select_reported_columns(training)
    fit_count = len(reported_columns) + len(training.task.column_labels) // 4
    max_rows = int(np.clip(MAX_FIT_CELLS / (len(terms) + 1) / fit_count, MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS))
    rows = training.bare().take(_sample_all_classes(training, max_rows, seed))
    matrix = build_design_matrix(rows.features, terms)
    targets = training.task.to_target_columns(rows.outcomes).astype(np.float64)
    fitted_indices, term_notes = _select_terms(matrix, targets)
    fitted_matrix = matrix[:, fitted_indices]
    family = get_family(training.task)
    responses = []
    stable_coefficients = {}
    for column in reported_columns:
        y = targets[:, column]
        coefficients = family.fit_ridge(fitted_matrix, y, rows.normalized_weights, NEGLIGIBLE_PENALTY)
        diagnostics = family.diagnose_terms(fitted_matrix, y, rows.normalized_weights, coefficients)
        responses.append(Response(training.task.column_labels[column], y, diagnostics))
        has_enough_events = family.count_events(y) >= MIN_EVENTS_PER_TERM * len(fitted_indices)
        if has_enough_events and not any(diagnostics) and notes.OVER_TERM_LIMIT not in term_notes:
            stable_coefficients[column] = np.zeros(len(terms) + 1)
            stable_coefficients[column][np.append(0, fitted_indices + 1)] = coefficients
    baseline = fit_predictor(rows, terms, matrix, targets, stable_coefficients, seed)
    return Design(rows, len(training), terms, matrix, fitted_indices, term_notes, tuple(responses), baseline)


def _select_reported_columns(rows: Rows) -> list[int]:
    """Return the target columns that get a coefficient table: of several classes, the focus class and the largest."""
    if len(rows.task.column_labels) == 1:
        return [0]
    counts = np.bincount(rows.outcomes)
    ranking = sorted(
        np.flatnonzero(counts).tolist(),
        key=lambda code: (rows.task.column_labels[code] != rows.task.focus_class, -counts[code]),
    )
    return sorted(ranking[:MAX_REPORTED_CLASSES])


def _sample_all_classes(rows: Rows, max_rows: int, seed: int) -> IndexArray:
    """Return the sorted indices of `max_rows` random rows, plus enough for MIN_SAMPLE_ROWS_PER_CLASS of each class."""
    order = shuffle_indices(len(rows), seed)
    outcomes = rows.outcomes[order]
    is_selected = np.arange(len(rows)) < max_rows
    for code in range(len(rows.task.classes)):
        if np.count_nonzero(outcomes[:max_rows] == code) < MIN_SAMPLE_ROWS_PER_CLASS:
            is_selected[np.flatnonzero(outcomes == code)[:MIN_SAMPLE_ROWS_PER_CLASS]] = True
    return np.sort(order[is_selected])


def _select_terms(matrix: FloatArray, targets: FloatArray) -> tuple[IndexArray, NDArray[np.object_]]:
    """Return the indices of the screened terms that are linearly independent, and a note for every term."""
    term_notes = np.full(matrix.shape[1], notes.OVER_TERM_LIMIT, dtype=object)
    indices = screen_terms(matrix, targets)
    correlations = collinearity.compute_correlations(matrix[:, indices])
    is_independent = collinearity.find_independent_columns(correlations)
    inflation = np.linalg.inv(correlations[np.ix_(is_independent, is_independent)]).diagonal()
    term_notes[indices[is_independent]] = np.where(inflation > MAX_VARIANCE_INFLATION, notes.NEARLY_DEPENDENT, "")
    term_notes[indices[collinearity.find_collinear_columns(correlations)]] = notes.ABSORBS_DEPENDENT
    term_notes[indices[~is_independent]] = notes.DEPENDENT
    term_notes[indices[correlations.diagonal() == 0]] = notes.NO_VARIATION
    return indices[is_independent], term_notes
