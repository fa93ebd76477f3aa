"""The GLM against which the drivers are checked, as a table of coefficients."""

from collections.abc import Iterable
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from whywhere.directions import notes
from whywhere.directions.design import INTERCEPT_NAME, Design, Response
from whywhere.directions.results import COEFFICIENT_COLUMNS, INTERCEPT_INDEX, NO_TERM_INDEX, Glm
from whywhere.errors import InputError, format_names
from whywhere.io.levels import UNSEEN_CODE
from whywhere.stats.arrays import FloatArray
from whywhere.stats.distributions import Z_95, compute_normal_p_value
from whywhere.warning_filters import suppress_data_warnings


def fit_glm(design: Design) -> Glm:
    with suppress_data_warnings:
        return read_glm(design, [design.family.fit(*table) for table in design.tables()])


def read_glm(design: Design, fits: Iterable[Any]) -> Glm:
    """Collect statsmodels results, one for each of `design.tables()`. A term that a fit lacks has no coefficient.

    >>> from statsmodels.api import GLM, families
    >>> study = ww.Study()
    >>> fits = [GLM(y, terms, families.Binomial()).fit() for y, terms, _ in study.design.tables()]
    >>> study.glm = ww.read_glm(study.design, fits)
    """
    fits = list(fits)
    if len(fits) != len(design.responses):
        raise InputError(f"fits must have one result for each of {len(design.responses)} tables, got {len(fits)}")
    pairs = list(zip(design.responses, fits, strict=True))
    with suppress_data_warnings:
        table = pd.concat([_build_coefficient_table(design, *pair) for pair in pairs], ignore_index=True)
        statistics = pd.DataFrame([_compute_fit_statistics(design, *pair) for pair in pairs])
    return Glm(
        task=design.rows.task,
        labels=tuple(response.label for response in design.responses),
        rows=len(design.rows),
        deviances=statistics,
        notes=_describe_fit(table, design),
        coefficients=table,
        terms=design.terms,
        outcome_scales={
            response.label: design.family.compute_outcome_scale(response.y) for response in design.responses
        },
        baseline=design.baseline,
    )


def _compute_fit_statistics(design: Design, response: Response, fit: Any) -> dict[str, float]:
    """Return the null deviance, residual deviance and AIC of `fit`, without its pseudo-observations."""
    y, weights = response.y, design.rows.normalized_weights
    distribution = design.family.distribution()
    deviance = distribution.deviance(y, np.asarray(fit.predict())[: len(y)], weights)
    return {
        "null": distribution.deviance(y, np.full(len(y), np.average(y, weights=weights)), weights),
        "residual": deviance,
        "aic": 2 * len(fit.params) - 2 * design.family.compute_log_likelihood(deviance, weights),
    }


def _build_coefficient_table(design: Design, response: Response, fit: Any) -> pd.DataFrame:
    """Return Wald statistics for the intercept, then at least one row for each feature, in the table's column order."""
    term_notes = design.notes.copy()
    term_notes[design.fitted_indices[response.diagnostics != ""]] = response.diagnostics[response.diagnostics != ""]
    univariate = _fit_univariate_coefficients(design, response.y)
    records: dict[str, list[tuple[Any, ...]]] = {feature: [] for feature in design.rows.features}
    for index, term in enumerate(design.terms):
        records[term.feature].append(
            (term.feature, term.level, term.reference, univariate[index], term_notes[index], index)
        )
    rows: list[tuple[Any, ...]] = [(INTERCEPT_NAME, None, None, np.nan, "", INTERCEPT_INDEX)]
    for feature, feature_rows in records.items():
        rows += feature_rows or [(feature, None, None, np.nan, notes.NO_VARIATION, NO_TERM_INDEX)]
    table = pd.DataFrame(rows, columns=["feature", "level", "reference", "alone", "note", "term"])
    names = table["term"].map(dict(enumerate(design.names, INTERCEPT_INDEX)))
    coefficients = fit.params.reindex(names).to_numpy()
    # The floor keeps the rounding errors of a perfect fit from being significant.
    errors = fit.bse.reindex(names).to_numpy().clip(min=1e-9 * response.y.std())
    return table.astype({"level": "str", "reference": "str"}).assign(
        coefficient=coefficients,
        std_error=errors,
        z=coefficients / errors,
        p_value=compute_normal_p_value(coefficients / errors),
        low=coefficients - Z_95 * errors,
        high=coefficients + Z_95 * errors,
        **{"class": response.label},
    )[[*COEFFICIENT_COLUMNS, "note", "term"]]


def _fit_univariate_coefficients(design: Design, y: FloatArray) -> FloatArray:
    """Return each term's coefficient in a regression on its own feature only; NaN if the feature is screened out."""
    coefficients = np.full(len(design.terms), np.nan)
    varying_indices = np.flatnonzero(design.notes != notes.NO_VARIATION)
    for _, group in groupby(varying_indices, key=lambda index: design.terms[index].feature):
        indices = list(group)
        if (design.notes[indices] != notes.OVER_TERM_LIMIT).any():
            coefficients[indices] = design.family.fit_univariate(
                design.matrix[:, indices], y, design.rows.normalized_weights
            )
    return coefficients


def _describe_fit(table: pd.DataFrame, design: Design) -> tuple[str, ...]:
    """Return the reader-facing notes on pooled, dropped and separating terms, and on sampling."""

    def find_features(*term_notes: str) -> list[str]:
        return list(table["feature"][table["note"].isin(term_notes)].unique())

    features_by_template = {
        "Rare levels are pooled into one term in {}.": [
            term.feature for term in design.terms if term.code == UNSEEN_CODE
        ],
        "Terms that other columns determine exactly were dropped from {}.": find_features(notes.DEPENDENT),
        "There were more terms than the fit has room for, so those least related to the outcome were left out of "
        "{}. That choice makes the remaining p-values too small.": find_features(notes.OVER_TERM_LIMIT),
        "Terms of {} separate the outcome, so they have no finite coefficient; a weak prior gives the ones "
        "shown. Read their signs, not their sizes.": find_features(notes.SEPARATES_ALONE, notes.SEPARATES_JOINTLY),
        "Too few rows above zero bear on terms of {}; a weak prior gives their coefficients.": find_features(
            notes.NO_EVENTS
        ),
    }
    unreported_count = len(design.rows.task.column_labels) - len(design.responses)
    conditions = {
        **{template.format(format_names(names)): bool(names) for template, names in features_by_template.items()},
        f"The regression was fitted on a random {len(design.rows):,} of the {design.training_row_count:,} "
        "training rows.": len(design.rows) < design.training_row_count,
        f"Coefficients are not shown for the {unreported_count:,} smallest classes; predictions cover "
        "all.": unreported_count > 0,
    }
    return tuple(sentence for sentence, applies in conditions.items() if applies)
