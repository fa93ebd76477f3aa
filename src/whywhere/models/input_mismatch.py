"""Detection of rows that are unlike a model's training data, such as unscaled values, with the likely cause."""

from collections.abc import Callable, Collection, Hashable, Iterator

import numpy as np
import pandas as pd

from whywhere.cautions import Caution
from whywhere.data.privacy import list_redacted_inputs
from whywhere.errors import format_names
from whywhere.formatting import format_count, format_number, format_percent, shorten
from whywhere.io.column_types import get_column_kind, to_float_array
from whywhere.io.levels import UNSEEN_CODE
from whywhere.models.adapters.sklearn import SklearnModel
from whywhere.models.base import Model
from whywhere.models.exposure import ExposureRateModel
from whywhere.models.scorer import Scorer
from whywhere.models.sklearn_state import get_training_moments
from whywhere.scoring.class_order import is_significantly_lower
from whywhere.scoring.rows import ScoredRows
from whywhere.stats.arrays import Array
from whywhere.stats.sampling import sample_indices

MISMATCH_HEADLINE = "These rows do not look like the model's."
PIPELINE_RECOMMENDATION = "Supply the whole pipeline, or give the columns in the units that the model was fitted on."
MIN_MISMATCH_ROW_COUNT = 20  # fewer rows may be unusual in any way
MAX_MISMATCH_ROW_COUNT = 20_000
MIN_SCALE_RATIO = 10  # between magnitudes, or between a deviation and the standard deviation
INVERSE_TRANSFORMS: list[tuple[str, Callable[[Array], Array]]] = [  # each with the name of the forward transform
    ("its logarithm", np.exp),
    ("its logarithm", np.expm1),
    ("its logarithm to base 10", lambda predictions: 10**predictions),
    ("its square root", np.square),
]


def detect_input_mismatch(scorer: Scorer | None, rows: ScoredRows | pd.DataFrame) -> tuple[Caution, ...]:
    """Return cautions for scored `rows` or a frame of model inputs. Without `scorer`, test only the predictions."""
    if len(rows) < MIN_MISMATCH_ROW_COUNT:
        return ()
    if len(rows) > MAX_MISMATCH_ROW_COUNT:
        rows = rows.take(sample_indices(len(rows), MAX_MISMATCH_ROW_COUNT))
    cautions = []
    if scorer:
        inputs, redacted = (rows.inputs, list_redacted_inputs(rows)) if isinstance(rows, ScoredRows) else (rows, ())
        cautions = [
            *_check_untested_hypotheses(scorer.model, inputs),
            *_check_unseen_levels(scorer.model, inputs, redacted),
            *_check_input_scales(scorer.model, inputs),
        ]
    if isinstance(rows, ScoredRows) and all(caution.level != "blocking" for caution in cautions):
        cautions += _check_saturation(rows) if rows.task.is_classification else _check_target_scale(rows)
    return tuple(cautions)


def _make_blocking_caution(detail: str, recommendation: str = PIPELINE_RECOMMENDATION) -> Caution:
    return Caution("blocking", MISMATCH_HEADLINE, detail, recommendation)


def _describe_other_columns(count: int) -> str:
    return f" So it is in {format_count(count, 'other column')}." if count else ""


def _check_untested_hypotheses(model: Model, inputs: pd.DataFrame) -> Iterator[Caution]:
    """Yield a caution for each probable input hypothesis that has not been tested on labelled rows."""
    for hypothesis in () if model.has_inferred_options else model.generate_hypotheses(inputs):
        if hypothesis.options != model.options and hypothesis.prior != "unlikely":
            yield _make_blocking_caution(
                hypothesis.headline, "Run a report with this model first, and use the model that the run keeps."
            )


def _check_unseen_levels(model: Model, inputs: pd.DataFrame, redacted: Collection[Hashable]) -> Iterator[Caution]:
    """Find the column with the most rows in frequent unseen levels. Rare ones, such as new names, are expected."""
    findings = []
    for name, levels in model.get_levels(inputs).items():
        counts = inputs[name][levels.encode(inputs[name]) == UNSEEN_CODE].value_counts()
        fraction = counts[counts >= max(5, len(inputs) / 100)].sum() / len(inputs)
        if fraction >= 0.1:
            examples = (
                "" if model.uses_typed_table or name in redacted else f"; it knows {format_names(levels.values, 3)}"
            )
            findings.append((fraction, f"{shorten(name)} has a level that the model never met{examples}."))
    if findings:
        fraction, detail = max(findings)
        yield Caution(
            "blocking" if fraction >= 0.5 else "warning",
            MISMATCH_HEADLINE if fraction >= 0.5 else "Many rows have levels that the model never met.",
            f"In {format_percent(fraction)} of them, {detail}{_describe_other_columns(len(findings) - 1)} "
            "They may be spelled or coded in another way.",
            "Spell or code the levels as they were in training, or refit the model with the new ones.",
        )


def _check_input_scales(model: Model, inputs: pd.DataFrame) -> Iterator[Caution]:
    """Find the first numeric column whose scale differs from that in training."""
    if isinstance(model, ExposureRateModel):
        inputs, model = model.select_count_inputs(inputs), model.count_model
    if findings := [*_compare_with_thresholds(model, inputs), *_compare_with_moments(model, inputs)]:
        name, values, training_scale = findings[0]
        yield _make_blocking_caution(
            f"Here {shorten(name)} is typically {format_number(np.median(values))}, but {training_scale}."
            f"{_describe_other_columns(len(findings) - 1)} "
            "A scaler may have been left outside the model, or the units may differ."
        )


def _compare_with_thresholds(model: Model, inputs: pd.DataFrame) -> Iterator[tuple[Hashable, Array, str]]:
    """Yield the columns that lie outside the range of the trees' thresholds, and also differ from them in magnitude.

    The first condition alone would also hold for a column that grows with time.
    """
    for name, *arrays in model.iterate_numeric_splits(inputs):
        values, thresholds = (np.unique(array[np.isfinite(array)]) for array in arrays)
        if len(thresholds) < 5 or len(values) < 10 or get_column_kind(inputs[name]) == "date":
            continue
        low, high = thresholds[0], thresholds[-1]
        outside_fraction = ((values < low) | (values > high)).mean()
        unused_fraction = ((thresholds < values[0]) | (thresholds > values[-1])).mean()
        smaller, larger = sorted([np.median(np.abs(values)), np.median(np.abs(thresholds))])
        if outside_fraction >= 0.8 and unused_fraction >= 1 / 3 and larger > MIN_SCALE_RATIO * smaller:
            yield name, values, f"the model splits it only from {format_number(low)} to {format_number(high)}"


def _compare_with_moments(model: Model, inputs: pd.DataFrame) -> Iterator[tuple[Hashable, Array, str]]:
    """Yield the columns that lie far from the training mean that a scikit-learn estimator stores."""
    moments = get_training_moments(model.estimator) if isinstance(model, SklearnModel) else {}
    for index, (mean, std) in moments.items():
        column = inputs[model.match_columns(inputs)[index]]
        values = to_float_array(column.dropna()) if get_column_kind(column) == "numeric" else np.empty(0)
        if len(np.unique(values)) >= 10:
            median = np.median(values)
            # Values that were standardized already cluster near zero, far from the mean.
            is_standardized = (
                values.std() < std / MIN_SCALE_RATIO
                and abs(median) < abs(mean) / MIN_SCALE_RATIO
                and abs(mean) > 2 * std
            )
            is_distant = abs(median - mean) > MIN_SCALE_RATIO * std and not 1 / 2 < median / (mean or 1e-300) < 2
            if is_standardized or is_distant:
                yield column.name, values, f"in training it averaged {format_number(mean)}"


def _check_saturation(rows: ScoredRows) -> Iterator[Caution]:
    """Detect a classifier that gives one class a probability of almost 1 in nearly all rows, and is often wrong."""
    decisions = rows.task.decide(rows.predictions)
    error_rate = (decisions != rows.outcomes).mean()
    majority = np.bincount(decisions).argmax()
    is_certain = rows.task.to_probability_table(rows.predictions)[:, majority] > 1 - 1e-4
    if rows.task.has_scores and (is_certain & (decisions == majority)).mean() >= 0.95 and error_rate >= 0.2:
        yield _make_blocking_caution(
            f"It is all but certain that nearly every row is {shorten(rows.task.classes[majority])}, and wrong in "
            f"{format_percent(error_rate)} of them. A scaler may have been left outside the model."
        )


def _check_target_scale(rows: ScoredRows) -> Iterator[Caution]:
    """Detect predictions that are worse than the mean outcome because they are transformed or on another scale."""
    outcomes, predictions = rows.outcomes, rows.predictions
    errors = (predictions - outcomes) ** 2
    if errors.mean() <= outcomes.var():
        return
    target = shorten(rows.task.target)
    means = (
        f"Its predictions average {format_number(predictions.mean())}, and {target} {format_number(outcomes.mean())}."
    )
    advice = f"Supply a model or predictions in the units of {target}; TransformedTargetRegressor gives such a model."
    with np.errstate(over="ignore"):
        transform_name, inverse_errors = min(
            ((name, (inverse(predictions) - outcomes) ** 2) for name, inverse in INVERSE_TRANSFORMS),
            key=lambda candidate: candidate[1].mean(),
        )
    is_improved = inverse_errors.mean() < min(outcomes.var(), 0.8 * errors.mean())
    low, high = np.quantile(outcomes, [0.01, 0.99])
    is_outside = (predictions < min(low, outcomes.mean())) | (predictions > max(high, outcomes.mean()))
    smaller, larger = sorted([np.abs(predictions).mean(), np.abs(outcomes).mean()])
    if is_improved and is_significantly_lower(inverse_errors, errors) and not rows.task.quantile:
        yield _make_blocking_caution(f"{means} It seems to predict {transform_name}.", advice)
    elif is_outside.mean() >= 0.9 and larger > 3 * smaller and not rows.task.aim:
        yield _make_blocking_caution(f"{means} The target, or the columns, may have been scaled for training.", advice)
    elif np.median(errors) > MIN_SCALE_RATIO * outcomes.var() and not rows.task.aim:
        yield _make_blocking_caution(
            f"{means} Most miss by far more than the target varies. "
            "A scaler may have been left outside the model, or the rows may be from another time or place."
        )
