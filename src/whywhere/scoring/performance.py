"""A model's test metrics, compared with those of a naive baseline and the GLM."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from whywhere import formatting
from whywhere.display.base import Charted
from whywhere.display.html import render_fragment
from whywhere.scoring.charts import draw_calibration, draw_roc_curve
from whywhere.scoring.measures import METRICS, format_metric, format_metric_values
from whywhere.scoring.paired_test import Verdict
from whywhere.scoring.rows import Rows, ScoredRows
from whywhere.scoring.tasks import Classification, Task
from whywhere.stats.arrays import Array
from whywhere.stats.binning import compute_quantile_edges
from whywhere.stats.distributions import Z_95
from whywhere.stats.means import compute_effective_sample_size, compute_quantile, compute_z_score, estimate_mean

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_CALIBRATION_BIN_COUNT = 10
MIN_CALIBRATION_BIN_SIZE = 30  # effective rows
MAX_CONFUSION_CLASS_COUNT = 8
ROC_STEP_COUNT = 150  # points kept per unit of the sum of the two rates
PHRASE_BY_VERDICT = {"better": "better than", "level": "not clearly better than", "worse": "worse than"}
MIN_IMBALANCED_ACCURACY = 0.85  # the naive baseline's accuracy from which the positive class counts as rare


@dataclass(frozen=True, eq=False)
class Performance(Charted):
    """The model's metrics on the test rows, compared with those of a naive baseline and the GLM.

    >>> performance = ww.Study().performance
    >>> performance.metrics["auc"] > performance.naive["auc"], performance.against_naive
    (True, 'better')
    """

    task: Task
    model: str
    rows: int
    held_out: bool
    caveat: str  # why these may not be test metrics
    weighted: bool
    metrics: dict[str, float]
    margin: float  # the half-width of the 95% interval of the headline metric
    total_margin: float  # the same for the ratio of the actual total to the expected
    naive: dict[str, float]
    naive_prediction: object  # the class or number that the naive baseline predicts
    glm: dict[str, float]  # on the same rows; cross-validated when there are no training rows
    glm_cross_validated: dict[str, float]
    against_naive: Verdict
    against_glm: Verdict
    log_loss_against_naive: Verdict | None  # None if there are no probabilities
    log_loss_against_glm: Verdict | None
    coverage: float  # the fraction of rows whose score is at least their outcome
    calibration: pd.DataFrame | None  # score, outcome, margin and rows, by bin of the score
    roc: pd.DataFrame | None
    confusion: pd.DataFrame | None  # actual class by predicted class, for the most frequent classes

    @property
    def headline(self) -> str:
        """The key of the metric by which the model is compared with the baselines."""
        return self.task.select_headline_metric(self.metrics)

    @property
    def skilful(self) -> bool:
        """Whether the model is significantly better than the naive baseline, by the headline metric or by log loss."""
        return "better" in (self.against_naive, self.log_loss_against_naive)

    def to_frame(self) -> pd.DataFrame:
        """Return one row a metric, with columns for the model, the GLM and the naive baseline."""
        return pd.DataFrame(
            {"model": self.metrics, "GLM": self.glm, "naive guess": self.naive}, index=list(self.metrics)
        )

    def _repr_html_(self) -> str:
        keys = [key for key in dict.fromkeys([self.headline, *METRICS]) if key in self.metrics]
        return render_fragment(
            "scoring/templates/performance.html",
            result=self,
            metric_keys=[key for key in keys if key not in self.task.loss_function.misleading_metrics],
            margin_text=formatting.format_number(self.margin, 2)
            if METRICS[self.headline].is_loss
            else f"{formatting.format_number(100 * self.margin, 2)} points",
            describe_standing=describe_standing,
            describe_quality=describe_quality,
            format_metric=format_metric,
            format_metric_values=format_metric_values,
            draw_roc_curve=draw_roc_curve,
            draw_calibration=draw_calibration,
        )

    def _draw(self, ax: Axes) -> None:
        draw_calibration(ax, self.calibration, self.task)


def evaluate_performance(
    rows: ScoredRows,
    training: Rows,
    glm: ScoredRows,
    glm_folds: ScoredRows,
    *,
    model: str,
    caveat: str,
    all_rows: ScoredRows,
) -> Performance:
    """Evaluate `rows`, which may be a sample of the test rows `all_rows`, against the naive baseline and the GLM.

    `glm` holds the GLM's predictions for all or some of `rows`, and `glm_folds` its cross-validated predictions.
    """
    task, fitting_rows = rows.task, training or all_rows
    constant = task.fit_naive_prediction(fitting_rows.outcomes, fitting_rows.weights)
    # Whatever the model's threshold, the baseline predicts the majority class, or the one that costs less.
    naive_task = replace(task, threshold=1 / (1 + (task.cost_ratio or 1)))
    naive, all_naive = (
        subset.scored(np.broadcast_to(constant, subset.predictions.shape), naive_task) for subset in (rows, all_rows)
    )
    glm = replace(glm, task=task)
    metrics, naive_metrics, glm_metrics = all_rows.metrics(), all_naive.metrics(), glm.metrics()
    glm_subset = rows if len(glm) == len(rows) else rows.take(rows.features.index.get_indexer(glm.features.index))
    key = task.select_headline_metric(metrics)
    margin, total_margin = (
        Z_95 * math.sqrt(len(rows) / len(all_rows)) * estimate_mean(values, rows.weights, rows.groups)[1]
        for values in (_compute_row_scores(rows), rows.residuals())
    )
    if task.loss_function.is_shown_as_root and metrics[key]:
        margin /= 2 * metrics[key]  # the delta method
    against_naive, log_loss_against_naive = _compare(rows, naive, metrics, naive_metrics)
    against_glm, log_loss_against_glm = _compare(glm_subset, glm, metrics, glm_metrics)
    return Performance(
        task=task,
        model=model,
        rows=len(all_rows),
        held_out=not caveat,
        caveat=caveat,
        weighted=rows.weights is not None,
        metrics=metrics,
        margin=margin,
        total_margin=total_margin / (abs(rows.average(rows.score_and_truth()[0])) or 1),
        naive=naive_metrics,
        naive_prediction=task.decode_outcomes(naive_task.decide(naive.predictions[:1]))[0],
        glm=glm_metrics,
        glm_cross_validated=replace(glm_folds, task=task).metrics(),
        against_naive=against_naive,
        against_glm=against_glm,
        log_loss_against_naive=log_loss_against_naive,
        log_loss_against_glm=log_loss_against_glm,
        coverage=rows.average(rows.residuals() <= 0),
        calibration=_compute_calibration(rows) if task.has_scores else None,
        roc=_compute_roc_curve(rows) if "average_precision" in metrics and np.ptp(rows.outcomes) else None,
        confusion=_compute_confusion(task, all_rows) if isinstance(task, Classification) else None,
    )


def _compute_row_scores(rows: ScoredRows) -> Array:
    return rows.task.compute_row_scores(rows.outcomes, rows.predictions, rows.weights)


def _compare(
    rows: ScoredRows, baseline: ScoredRows, metrics: dict[str, float], baseline_metrics: dict[str, float]
) -> tuple[Verdict, Verdict | None]:
    """Return the verdicts of paired z-tests against `baseline`: by the headline metric, and by log loss if defined."""

    def test_metric(key: str, row_gains: Array) -> Verdict:
        z_score = compute_z_score(row_gains, rows.weights, rows.groups)
        gain = (metrics[key] - baseline_metrics.get(key, metrics[key])) * (-1 if METRICS[key].is_loss else 1)
        # The test may be on a sample, so it must also agree in sign with the metrics that are shown.
        if abs(z_score) <= Z_95 or abs(gain) < 1e-12 or z_score * gain <= 0:
            return "level"
        return "better" if z_score > 0 else "worse"

    return (
        test_metric(
            rows.task.select_headline_metric(metrics), _compute_row_scores(rows) - _compute_row_scores(baseline)
        ),
        test_metric("log_loss", baseline.proper_loss - rows.proper_loss) if "log_loss" in metrics else None,
    )


def _compute_calibration(rows: ScoredRows) -> pd.DataFrame:
    """Return, by quantile bin of the score, the mean score and the mean (or target quantile) of the outcomes."""
    scores, targets = rows.score_and_truth()
    all_weights, quantile = rows.sample_weights, rows.task.aim
    bin_count = int(
        np.clip(compute_effective_sample_size(all_weights) // MIN_CALIBRATION_BIN_SIZE, 2, MAX_CALIBRATION_BIN_COUNT)
    )
    bins = np.searchsorted(compute_quantile_edges(scores, bin_count, rows.weights, method="inverted_cdf"), scores)
    records = []
    for mask in (bins == code for code in np.unique(bins)):
        weights = all_weights[mask]
        outcome, error = estimate_mean(targets[mask], weights)
        if quantile:  # Woodruff's method: the quantiles one binomial standard error to either side
            step = np.sqrt(quantile * (1 - quantile) / compute_effective_sample_size(weights))
            fractions = np.clip([quantile - step, quantile, quantile + step], 0, 1)
            low, outcome, high = compute_quantile(targets[mask], fractions, weights)
            error = (high - low) / 2
        margin = Z_95 * np.nan_to_num(error, posinf=0)
        records.append((np.average(scores[mask], weights=weights), outcome, margin, len(weights)))
    return pd.DataFrame(records, columns=["score", "outcome", "margin", "rows"])


def _compute_roc_curve(rows: ScoredRows) -> pd.DataFrame:
    """Return the ROC curve, thinned to evenly spaced points."""
    from sklearn.metrics import roc_curve

    false_positive_rate, true_positive_rate, _ = roc_curve(
        rows.outcomes, rows.predictions, sample_weight=rows.weights, drop_intermediate=False
    )
    curve = pd.DataFrame({"false_positive_rate": false_positive_rate, "true_positive_rate": true_positive_rate})
    return curve[np.diff((curve.sum(axis=1) * ROC_STEP_COUNT).round(), prepend=-1) > 0]


def _compute_confusion(task: Classification, rows: ScoredRows) -> pd.DataFrame:
    """Return the unweighted confusion matrix of the most frequent classes."""
    counts = task.compute_confusion_matrix(rows.outcomes, rows.predictions)
    indices = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[:MAX_CONFUSION_CLASS_COUNT])
    return pd.DataFrame(counts, index=task.classes, columns=task.classes).iloc[indices, indices]


def describe_standing(result: Performance) -> str:
    """Return the verdict on the model against the naive baseline and the GLM, as one or two sentences."""
    naive, glm = PHRASE_BY_VERDICT[result.against_naive], PHRASE_BY_VERDICT[result.against_glm]
    conjunction = "but" if (result.against_naive == "better") != (result.against_glm == "better") else "and"
    text = f"{naive} a naive guess, {conjunction} {glm} a simple formula (a GLM)."
    for name, by_headline, by_log_loss in (
        ("a naive guess's", result.against_naive, result.log_loss_against_naive),
        ("the GLM's", result.against_glm, result.log_loss_against_glm),
    ):
        if by_log_loss not in (None, "level", by_headline):
            subject = "Its ranking is" if result.headline == "auc" else "Its accuracy is"
            return f"{subject} {text} Its probabilities are {by_log_loss} than {name}."
    return formatting.capitalize_first(text)


def describe_quality(result: Performance) -> str:
    """Return the headline metrics as sentences. The naive baseline is quoted only where it agrees with the verdict."""
    rows_text = formatting.format_count(result.rows, "test row" if result.held_out else "row")
    describe = _describe_classifier if result.task.is_classification else _describe_regressor
    return describe(result, rows_text)


def _describe_regressor(result: Performance, rows_text: str) -> str:
    task, metrics, key = result.task, result.metrics, result.headline
    if task.quantile:
        return (
            f"On {rows_text}, {format_metric('coverage', metrics)} of the outcomes are at or below its prediction; "
            f"{formatting.format_percent(task.quantile)} should be."
        )
    if key in ("mae", "rmse"):
        error, naive_error = format_metric_values(key, [metrics, result.naive])
        qualifier, baseline = ("on average", "median") if key == "mae" else ("(root mean square)", "average")
        text = f"it is off by {error} {qualifier}. Always guessing the {baseline} is off by {naive_error}."
    else:
        gain = 1 - metrics[key] / (result.naive[key] or 1)
        change = f"{formatting.format_percent(abs(gain))} {'lower' if gain >= 0 else 'higher'}"
        text = f"its error ({task.get_metric_label(key)}) is {change} than that of one figure for all."
    if "actual_to_expected" in metrics:
        text += (
            f" The actual total is {format_metric('actual_to_expected', metrics)} of what it expects, "
            f"give or take {formatting.format_percent(result.total_margin)}."
        )
    return f"On {rows_text}, {text}"


def _describe_classifier(result: Performance, rows_text: str) -> str:
    task, metrics, naive = result.task, result.metrics, result.naive
    predicate = (
        f"is right on {format_metric('accuracy', metrics)} of {rows_text}; always answering "
        f"“{formatting.shorten(result.naive_prediction)}” is right on {format_metric('accuracy', naive)}."
    )
    if not task.positive:
        return f"It {predicate}"
    event = f"{formatting.shorten(task.target)} = {formatting.shorten(task.positive)}"
    # With a rare class or unequal costs, accuracy rewards never flagging a row.
    is_imbalanced = naive["accuracy"] >= MIN_IMBALANCED_ACCURACY
    is_accuracy_misleading = naive["accuracy"] >= metrics["accuracy"] or task.cost_ratio
    if "recall" in metrics and (is_imbalanced or (is_accuracy_misleading and result.headline != "accuracy")):
        predicate = f"flags none of {rows_text} as {event}."
        if "precision" in metrics:
            predicate = (
                f"catches {formatting.format_percent(metrics['recall'])} of those with {event} among {rows_text}, "
                f"and {formatting.format_percent(metrics['precision'])} of its alarms are right."
            )
    text = f"At a threshold of {task.format_threshold()}, it {predicate}" if task.has_threshold else f"It {predicate}"
    if task.cost_ratio:
        cost, naive_cost = format_metric_values("cost", [metrics, naive])
        naive_flags = "all" if result.naive_prediction == task.positive else "none"
        text += f" That costs {cost} a row, against {naive_cost} for flagging {naive_flags}."
    if result.headline != "auc":
        return text
    return (
        f"Shown one row with {event} and one without, it ranks them correctly {format_metric('auc', metrics)} "
        f"of the time. {text}"
    )
