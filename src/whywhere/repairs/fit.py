"""The fit of a repair to a model's predictions, and the cross-validation of its gain."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from whywhere.data.splitters import assign_folds
from whywhere.errors import InputError
from whywhere.name_matching import match_name
from whywhere.repairs.boosting import BoostedStage, BoostingFold, StageTrainer, concatenate_holdouts
from whywhere.repairs.corrections import Correction, apply_corrections, compute_margin_shifts
from whywhere.repairs.results import Repair, RepairEvaluation
from whywhere.repairs.rule_search import SearchStep, find_corrections, replay_steps
from whywhere.repairs.sql import infer_sql_type
from whywhere.scoring.array_inputs import build_scored_rows, validate_fraction
from whywhere.scoring.paired_test import PairedLossTest
from whywhere.scoring.rows import ScoredRows
from whywhere.scoring.tasks import Task
from whywhere.stats.arrays import Array
from whywhere.stats.means import compute_z_score

FOLD_COUNT = 4
MAX_HOLDOUT_ROW_COUNT = 4_000  # once the folds so far hold this many rows, the others are skipped
MIN_REPAIR_ROW_COUNT = 30
RULE_ALPHA_FRACTION = 0.85  # of alpha; the rest allows for the boosted stage
# Trees with nothing to learn increase the cross-validated loss, so these z-scores are seldom reached under the null.
# Once rules have shown that the model is wrong, an unnecessary stage can no longer change a correct model.
MIN_BOOSTING_Z_SCORE = 1.645
MIN_BOOSTING_Z_SCORE_AFTER_RULES = 1.0
MIN_RELATIVE_BOOSTING_GAIN = 0.003  # of the model's loss; less does not justify a stage that is not interpretable


def repair(
    features: Any,
    outcome: Any,
    predicted: Any,
    *,
    weights: Any = None,
    groups: Any = None,
    barred: str | Sequence[str] = (),
    rules_only: bool = False,
    alpha: float = 0.05,
    classes: Sequence[object] | None = None,
    measure: str | None = None,
    quantile: float | None = None,
    task: Task | None = None,
    seed: int = 0,
) -> Repair:
    """Fit a short list of readable corrections and, if it adds a significant gain, a small boosted stage.

    Pass rows that the model was not trained on: a 0/1 `outcome` with its probability; or numbers with their predicted
    values; or class codes 0 to k - 1 with k columns of probabilities, named by `classes`. Correct predictions are
    changed with a probability of about `alpha`; if nothing is changed, the result is false.

    weights, groups: sample weights; and cluster identifiers for rows that are not independent.
    barred: columns by which no score may be adjusted.
    rules_only: skip the boosted stage.
    measure, quantile: for regression, the loss to minimise. With "poisson", "tweedie" or "gamma", corrections multiply.
    task: a study's `task`, in place of `classes`, `measure` and `quantile`.

    >>> table = ww.pima()
    >>> features, flat = table.drop(columns="outcome"), [0.35] * 768
    >>> fix = ww.repair(features, table["outcome"], flat)
    >>> fix.gain > 0, bool(fix.predict(features, flat).std() > 0.1)
    (True, True)
    """
    (rows,) = build_scored_rows(
        features,
        outcome,
        {"predicted": predicted},
        weights=weights,
        groups=groups,
        task=task,
        classes=classes,
        measure=measure,
        quantile=quantile,
    )
    if not rows.task.has_scores:
        raise InputError("a repair needs probabilities, but `predicted` holds classes; pass those of predict_proba")
    validate_fraction("alpha", alpha)
    barred = tuple(
        match_name(name, rows.features.columns) for name in ([barred] if isinstance(barred, str) else barred)
    )
    if len(set(barred)) == rows.features.shape[1]:
        raise InputError(f"barred={list(barred)} excludes every feature column; remove at least one")
    # `take` copies every array, because the gain is evaluated lazily and the caller can modify the originals by then.
    rows = replace(rows, features=rows.features.drop(columns=list(barred))).take(np.arange(len(rows)))
    empty_repair = Repair(
        rows.task, len(rows), partial(RepairEvaluation, rows.mean_proper_loss), rules_only=rules_only, barred=barred
    )
    if len(rows) < MIN_REPAIR_ROW_COUNT:
        return empty_repair
    corrections, steps = find_corrections(rows, alpha * RULE_ALPHA_FRACTION)
    boosted = None if rules_only else _fit_boosted_stage(rows, corrections, seed)
    if not (corrections or boosted):
        return empty_repair
    # A correction's importance is the increase in loss when it alone is left out.
    ablations = [corrections[:index] + corrections[index + 1 :] for index in range(len(corrections))]
    ablation_losses = np.array([apply_corrections(others, rows).mean_proper_loss for others in ablations])
    importances = (ablation_losses - apply_corrections(corrections, rows).mean_proper_loss).clip(0)
    order = np.argsort(-importances, kind="stable")
    return replace(
        empty_repair,
        make_trial=partial(
            _evaluate_repair, rows, steps, importances[order], boosted.round_count if boosted else 0, seed
        ),
        rules=tuple(corrections[index] for index in order),
        boosted=boosted,
        column_types={
            name: infer_sql_type(rows.features[name])
            for correction in corrections
            for name in correction.definition.features
        },
    )


def _fit_boosted_stage(rows: ScoredRows, corrections: Sequence[Correction], seed: int) -> BoostedStage | None:
    """Return trees boosted from the corrected margins, if their cross-validated gain is significant and material."""
    margins = _correct_margins(corrections, rows)
    folds = [BoostingFold(mask, margins) for mask in _build_holdout_masks(rows, seed)]
    trainer = StageTrainer(rows, seed)
    round_count, boosted_rows = trainer.cross_validate(folds)
    corrected_rows = boosted_rows.scored(rows.task.from_margins(concatenate_holdouts(rows, folds)[1]))
    gains = corrected_rows.proper_loss - boosted_rows.proper_loss
    is_material = boosted_rows.average(gains) > MIN_RELATIVE_BOOSTING_GAIN * rows.mean_proper_loss
    min_z_score = MIN_BOOSTING_Z_SCORE_AFTER_RULES if corrections else MIN_BOOSTING_Z_SCORE
    if round_count and is_material and compute_z_score(gains, boosted_rows.weights, boosted_rows.groups) > min_z_score:
        return trainer.fit(margins, round_count)
    return None


def _evaluate_repair(
    rows: ScoredRows, steps: Sequence[SearchStep], importances: Array, round_count: int, seed: int
) -> RepairEvaluation:
    """Cross-validate the whole procedure: in each fold, replay `steps` and boost for `round_count` rounds.

    The rules' fraction of the gain is divided among them in proportion to `importances`.
    """
    folds = [
        BoostingFold(mask, _correct_margins(replay_steps(rows.take(~mask), steps), rows))
        for mask in _build_holdout_masks(rows, seed)
    ]
    original, margins = concatenate_holdouts(rows, folds)
    corrected = original.scored(rows.task.from_margins(margins))
    repaired = StageTrainer(rows, seed).cross_validate(folds, [round_count])[1] if round_count else corrected
    difference = PairedLossTest(original, repaired).test()
    rule_fraction = 1.0 if len(importances) else 0.0
    if round_count and difference.change < 0:
        rule_fraction *= float(np.clip((corrected.mean_proper_loss - difference.champion) / difference.change, 0, 1))
    rule_fractions = tuple((rule_fraction * importances / (importances.sum() or 1)).tolist())
    flag_rates = (original.average(rows.task.decide(scored.predictions)) for scored in (original, repaired))
    return RepairEvaluation(
        loss=difference.champion,
        gain=-difference.change,
        interval=(-difference.interval[1], -difference.interval[0]),
        row_count=difference.rows,
        gain_fractions=(*rule_fractions, 1 - rule_fraction) if round_count else rule_fractions,
        flag_rates=tuple(flag_rates) if rows.task.positive else (),
    )


def _build_holdout_masks(rows: ScoredRows, seed: int) -> list[Array]:
    folds = assign_folds(rows, fold_count=FOLD_COUNT, seed=seed)
    return [folds == fold for fold in range(FOLD_COUNT) if (folds < fold).sum() < MAX_HOLDOUT_ROW_COUNT]


def _correct_margins(corrections: Sequence[Correction], rows: ScoredRows) -> Array:
    return rows.task.to_margins(rows.predictions) + compute_margin_shifts(
        corrections, rows.task, rows.features, rows.predictions
    )
