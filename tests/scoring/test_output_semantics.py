"""Inference of the task, classes and scale from a target and from saved predictions."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import roc_auc_score

import whywhere as ww
from tests.support.models import join_cautions, make_people, score_table
from whywhere.scoring.task_inference import infer_task
from whywhere.scoring.tasks import load_task


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("class_counts", "kind"),
    [
        ([346, 179, 54, 18, 3], "regression"),
        ([80, 160, 165, 110, 55, 20, 8, 2], "regression"),
        ([950, 46, 4], "regression"),
        ([100, 100, 100, 100], "multiclass"),
        ([300, 200, 100], "multiclass"),
        ([300, 20, 250, 5], "multiclass"),
        ([0, 0, 0, 10, 53, 681, 638, 199, 18], "multiclass"),
    ],
)
def test_infer_task_distinguishes_counts_from_class_codes(class_counts, kind):
    labels = pd.Series(np.repeat(np.arange(len(class_counts)), class_counts), name="y")
    assert infer_task(labels, kind=None, positive=None).kind == kind


@pytest.mark.filterwarnings("ignore")
def test_prediction_columns_name_class_without_rows():
    frame, margin, y = make_people()
    table = softmax(np.column_stack([-margin, margin, 0 * margin - 3]), axis=1)
    frame = frame.assign(**dict(zip(["P(no)", "P(yes)", "P(maybe)"], table.T, strict=True)))
    rows = score_table(frame, np.where(y, "yes", "no"), prediction=list(frame)[2:])
    assert rows.task.classes == ("no", "yes", "maybe")


@pytest.mark.filterwarnings("ignore")
def test_label_and_score_columns_give_probabilities_and_threshold():
    frame, margin, y = make_people()
    probability, names = expit(margin), np.array(["stay", "leave"])
    for threshold, score in ((0.3, probability), (0.5, np.maximum(probability, 1 - probability))):
        label = names[(probability > threshold).astype(int)]
        rows = score_table(
            frame.assign(label=label, score=score), names[y], prediction=["label", "score"], positive="leave"
        )
        np.testing.assert_allclose(rows.predictions, probability)
        assert (rows.to_frame().predicted == label).all()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("scale", [lambda m: m, lambda m: (600 - 40 * m).round(), lambda m: np.exp(3 * m)])
def test_raw_score_calibration_preserves_auc(scale):
    frame, margin, y = make_people()
    study = ww.Study(frame.assign(y=y, score=scale(margin)), "y", prediction="score")
    auc, rows = roc_auc_score(y, scale(margin)), study.test_rows
    assert roc_auc_score(y, rows.predictions) == pytest.approx(max(auc, 1 - auc), abs=1e-9)
    assert np.abs(rows.predictions - expit(margin)).mean() < 0.06
    assert "not probabilities" in join_cautions(study)
    assert load_task(rows.task.to_json()) == rows.task
