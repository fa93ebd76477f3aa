"""Inference, from labelled rows, of what a model does not record: prediction options, class order and threshold."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from whywhere import formatting
from whywhere.cautions import Caution
from whywhere.models.base import Model
from whywhere.models.scorer import Scorer, are_probabilities, match_output_indexes
from whywhere.name_matching import find_names
from whywhere.scoring.class_order import (
    calibrate_raw_scores,
    find_separating_threshold,
    infer_output_classes,
    infer_positive_class,
    is_significantly_lower,
    match_outputs,
    recode_outcomes,
    reset_output_settings,
)
from whywhere.scoring.exposure import select_rates
from whywhere.scoring.labels import are_known_labels, find_affirmative_label, sort_labels
from whywhere.scoring.rows import Rows, ScoredRows
from whywhere.scoring.tasks import Binary, Multiclass, Task
from whywhere.stats.arrays import Array
from whywhere.stats.sampling import sample_indices

MAX_INFERENCE_ROW_COUNT = 20_000


def infer_model_task(model: Model, rows: Rows, *, is_positive_fixed: bool, seed: int = 0) -> tuple[Task, list[Caution]]:
    """Return `rows.task` with the class order, scale and threshold of `model`, and notices of what was inferred.

    Unless `is_positive_fixed`, the positive class may change to the one that the model's scores are for.
    """
    scored, notices = _score_sample(model, rows, is_positive_fixed, seed)
    if not scored.task.has_probabilities:
        return scored.task, notices
    task = Scorer.from_model(model, scored.task).with_model_threshold().task
    if (model_outputs := model.predict_class_indexes(scored.inputs)) is not None:
        output_indexes = match_output_indexes(model.classes or model.ranked_classes, task)
        mismatch_count = int((np.take(output_indexes, task.decide(scored.predictions)) != model_outputs).sum())
        threshold = None
        if mismatch_count and isinstance(task, Binary):
            threshold = find_separating_threshold(scored.predictions, model_outputs == output_indexes[1])
        if threshold is not None:
            task = replace(task, threshold=threshold, model_threshold=threshold, flags_ties=True)
        elif mismatch_count:
            notice = Caution(
                "notice",
                "The model's own predicted classes do not follow from its scores.",
                f"They differ in {formatting.format_count(mismatch_count, 'row')} of {len(scored):,}. "
                "The report goes by the scores.",
            )
            return task, [*notices, notice]
    if task.model_threshold == 0.5 and not task.decide(scored.predictions).any():
        task = replace(task, model_threshold=None)  # a default that flags no row leaves nothing to evaluate
    return task, notices


def infer_prediction_options(model: Model, rows: Rows, *, is_positive_fixed: bool) -> Iterator[Caution]:
    """Test each input hypothesis of `model`, apply the accepted ones to it, and yield notices of the results.

    The alternative that is more probable a priori holds, unless the other has a significantly lower error on `rows`.
    """
    for hypothesis in () if model.has_inferred_options else model.generate_hypotheses(rows.inputs):
        is_accepted = hypothesis.prior == "certain"
        if not is_accepted:
            errors, hypothesis_errors = (
                compute_sample_errors(candidate, rows, is_positive_fixed=is_positive_fixed)
                for candidate in (model, model.with_options(hypothesis.options))
            )
            is_accepted = (
                not is_significantly_lower(errors, hypothesis_errors)
                if hypothesis.prior == "likely"
                else is_significantly_lower(hypothesis_errors, errors)
            )
        if is_accepted:
            model.set_options(hypothesis.options)
        if detail := hypothesis.accepted_detail if is_accepted else hypothesis.rejected_detail:
            yield Caution("notice", hypothesis.headline, detail)
    model.has_inferred_options = True


def compute_sample_errors(model: Model, rows: Rows, *, is_positive_fixed: bool, seed: int = 0) -> Array:
    """Return the weighted squared error of each row in a sample of `rows`, for paired comparison of input encodings."""
    scored, _ = _score_sample(model, rows, is_positive_fixed, seed)
    return scored.task.compute_squared_error(scored.outcomes, scored.predictions) * scored.sample_weights


def _score_sample(model: Model, rows: Rows, is_positive_fixed: bool, seed: int) -> tuple[ScoredRows, list[Caution]]:
    """Predict a sample of `rows` that has every class, under the task that the model's outputs imply."""
    if len(rows) > MAX_INFERENCE_ROW_COUNT:
        indexes = sample_indices(len(rows), MAX_INFERENCE_ROW_COUNT, seed)
        if rows.task.is_classification:
            indexes = np.union1d(indexes, np.unique(rows.outcomes, return_index=True)[1])
        rows = rows.take(indexes)
    rows = replace(rows, task=reset_output_settings(rows.task))
    if not rows.task.is_classification:
        return _score_regression(model, rows)
    outputs = model.predict(rows.inputs)
    if outputs.ndim > 1:
        rows = _add_absent_classes(model, rows, outputs)
    elif (
        isinstance(rows.task, Binary)
        and np.isfinite(outputs).all()
        and (model.has_raw_scores or not are_probabilities(outputs))
    ):
        return calibrate_raw_scores(rows, outputs, high_score_class=_get_high_score_class(model, rows))
    task = _infer_class_order(Scorer.from_model(model, rows.task), outputs, rows.outcomes, is_positive_fixed)
    return recode_outcomes(rows, task).scored(Scorer.from_model(model, task).convert_outputs(outputs)), []


def _score_regression(model: Model, rows: Rows) -> tuple[ScoredRows, list[Caution]]:
    """Predict `rows`. With an exposure, infer whether the model gives rates, counts, or rates after an offset."""
    predictions = Scorer.from_model(model, rows.task).predict(rows.inputs)
    if rows.exposure is None or model.needs_exposure:
        return rows.scored(predictions), []
    reads_exposure = find_names([rows.task.exposure], model.match_columns(rows.inputs))
    rates = {"": predictions, "count" if reads_exposure else "count without exposure": predictions / rows.exposure}
    if offset_model := model.with_zero_offset():
        rates["offset"] = offset_model.predict(rows.inputs)
    return select_rates(rows, rates)


def _get_high_score_class(model: Model, rows: Rows) -> str | None:
    """Return the class that has the higher raw scores, if the model tells. Anomalies are the minority class."""
    if model.ranked_classes:
        return rows.task.classes[match_output_indexes(model.ranked_classes, rows.task).index(1)]
    return rows.task.classes[int(rows.outcomes.mean() <= 0.5)] if model.has_raw_scores else None


def _add_absent_classes(model: Model, rows: Rows, outputs: Array) -> Rows:
    """Give the task a class for each column of `outputs`: a model of the codes 0, 1, ... may have one without rows."""
    task = rows.task
    codes = range(outputs.shape[1])
    is_complete = len(task.classes) == len(codes)
    if (
        (is_complete and not are_known_labels(task.classes, codes))  # other rows than these have named the classes
        or len(codes) <= max(len(np.unique(rows.outcomes)), 2)
        or not are_known_labels(model.classes or (), codes)
    ):
        return rows
    classes = tuple(infer_output_classes(rows.target, outputs))
    if is_complete and are_known_labels(task.classes, classes):
        return rows
    return recode_outcomes(
        rows,
        Multiclass(
            task.target,
            classes,
            task.reason,
            focus_class=task.focus_class,
            output_classes=classes,
            input_format=task.input_format,
        ),
    )


def _infer_class_order(scorer: Scorer, outputs: Array, outcomes: Array, is_positive_fixed: bool) -> Task:
    """Return the scorer's task, with each unnamed column of `outputs` matched to the class that it predicts best."""
    task = scorer.task
    predictions = scorer.convert_outputs(outputs)  # which also validates them
    if scorer.has_named_classes:
        return task
    if outputs.ndim == 1:
        task = infer_positive_class(task, outcomes, predictions, is_explicit=is_positive_fixed)
        return replace(task, output_classes=task.classes)
    if len(np.unique(outcomes)) < len(task.classes) == len(task.output_classes):  # too few classes to revise the order
        return replace(task, reason=scorer.class_order_note)
    sorted_indexes = np.array([sort_labels(task.classes).index(label) for label in task.classes])
    has_prior = not isinstance(task, Binary) or find_affirmative_label(task.classes) is not None
    output_indexes = match_outputs(outcomes, outputs, sorted_indexes, has_prior=has_prior)
    output_classes = tuple(task.classes[index] for index in np.argsort(output_indexes))
    return replace(
        task,
        classes=task.classes if is_positive_fixed or has_prior else output_classes,
        output_classes=output_classes,
        reason=replace(scorer, output_indexes=tuple(output_indexes)).class_order_note,
    )
