"""Probe rows: synthetic inputs, saved with their scores, which verify that a stored model still scores as it did.

Each column is an independent permutation of the drivers' background values, so no probe row is copied from the data.
There are MAX_BACKGROUND_SIZE rows, so that every value occurs.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from whywhere.drivers.attribution import drop_refused_missing_values, has_float32_precision
from whywhere.drivers.background import MAX_BACKGROUND_SIZE
from whywhere.drivers.explainer import Explainer, decode_value, encode_value
from whywhere.errors import InputError, ModelVersionError
from whywhere.models.base import Model
from whywhere.models.redaction import make_redactor, make_restorer
from whywhere.progress import LOGGER
from whywhere.runs.versions import MODEL_LIBRARIES, get_version
from whywhere.scoring.rows import Rows
from whywhere.settings import Settings

# The tolerances allow for a different order of summation.
RANGE_TOLERANCE = 1e-5  # relative to the range of the scores
FLOAT32_TOLERANCE = 1e-6  # relative to the largest score
FLOAT64_TOLERANCE = 1e-12


def create_probe(
    explainer: Explainer, training_rows: Rows, all_rows: Rows, settings: Settings, kinds: Mapping[str, str]
) -> dict[str, Any] | None:
    """Return the record for scoring.json, or None if the model gives the synthetic rows no repeatable scores."""
    model = explainer.scorer.model
    inputs = model.select_columns(training_rows.inputs)
    if not explainer.neutral.backgrounds:  # one neutral value per column would give a single row
        average_settings = replace(settings, neutral="average", neutral_value={}, together={"none": ()})
        explainer = Explainer.fit(explainer.scorer, training_rows.inputs, average_settings, training_rows.weights)
    neutral, _ = drop_refused_missing_values(model, explainer.neutral, inputs)
    columns = {name: [neutral[name]] * MAX_BACKGROUND_SIZE for name in inputs}
    rng = np.random.default_rng(0)
    for background in neutral.backgrounds:
        order = rng.permutation(MAX_BACKGROUND_SIZE) % len(background.weights)
        columns |= {name: [values[index] for index in order] for name, values in background.values.items()}
    redact = make_redactor(model, all_rows)
    probe = {
        "rows": {name: [redact(str(name), encode_value(value)) for value in columns[name]] for name in inputs},
        "category_columns": list(inputs.select_dtypes("category")),
    }
    try:
        scores = _score_probe(probe, model, kinds)
        if not _are_scores_close(_score_probe(probe, model, kinds), scores):
            raise InputError("its scores are random or not finite")
    except InputError as error:
        LOGGER.warning(f"The run has no probe rows, so its model is checked by scikit-learn's version alone: {error}.")
        return None
    return probe | {"scores": scores.tolist()}


def verify_probe(
    probe: Mapping[str, Any], model: Model, kinds: Mapping[str, str], saved_versions: Mapping[str, str | None]
) -> None:
    """Raise unless `model` gives the probe rows their recorded scores."""
    expected = np.array(probe["scores"])
    try:
        actual = _score_probe(probe, model, kinds)
    except InputError as error:
        raise _make_version_error(f"can no longer score its probe rows: {error}", saved_versions) from error
    if not _are_scores_close(actual, expected):
        difference = np.abs(actual - expected).max() if actual.shape == expected.shape else np.inf
        raise _make_version_error(
            f"no longer gives its earlier scores: those of its probe rows differ by up to {difference:.2g}",
            saved_versions,
        )


def _are_scores_close(actual: np.ndarray, expected: np.ndarray) -> bool:
    if actual.shape != expected.shape or not np.isfinite(expected).all():
        return False
    relative_tolerance = FLOAT32_TOLERANCE if has_float32_precision(expected) else FLOAT64_TOLERANCE
    tolerance = relative_tolerance * np.abs(expected).max() + RANGE_TOLERANCE * np.ptp(expected)
    return bool((np.abs(actual - expected) <= tolerance).all())


def _score_probe(probe: Mapping[str, Any], model: Model, kinds: Mapping[str, str]) -> np.ndarray:
    restore = make_restorer(model, list(probe["rows"]))
    columns = {
        name: [decode_value(restore(name, value), kinds.get(name)) for value in values]
        for name, values in probe["rows"].items()
    }
    return model.predict(pd.DataFrame(columns).astype(dict.fromkeys(probe["category_columns"], "category")))


def _make_version_error(problem: str, saved_versions: Mapping[str, str | None]) -> ModelVersionError:
    versions = [(library, saved_versions.get(library), get_version(library)) for library in MODEL_LIBRARIES]
    changed = [
        f"{name} {saved} (now {installed})"
        for name, saved, installed in versions
        if saved and installed and saved != installed
    ]
    remedy = f"install what it was saved with, {', '.join(changed)}, or " if changed else ""
    return ModelVersionError(f"the run's model {problem}; {remedy}refit the model and run the report again")
