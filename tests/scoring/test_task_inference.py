import pandas as pd
import pytest

from whywhere.scoring.task_inference import infer_task
from whywhere.scoring.tasks import load_task


@pytest.mark.parametrize(
    ("labels", "kind", "classes"),
    [
        ([0, 1, 1, 1], "binary", ("0", "1")),
        ([1.0, 0.0, 1.0], "binary", ("0", "1")),
        (["Yes", "Yes", "No"], "binary", ("No", "Yes")),
        ([True, True, False], "binary", ("False", "True")),
        ([1, 1, 2], "binary", ("1", "2")),
        (["good", "good", "bad"], "binary", ("good", "bad")),
        ([10, 2, 3], "multiclass", ("2", "3", "10")),
        ([0.5, 1.0, 1.5], "regression", ()),
        (list(range(11)), "regression", ()),
    ],
)
def test_infer_task_selects_kind_and_positive_class(labels, kind, classes):
    task = infer_task(pd.Series(labels, name="y"), kind=None, positive=None)
    assert (task.kind, task.classes) == (kind, classes)
    assert load_task(task.to_json()) == task


def test_infer_task_takes_positive_class_from_model_unless_explicit():
    labels = pd.Series(["good", "good", "bad"], name="y")
    assert infer_task(labels, kind=None, positive=None, model_classes=["bad", "good"]).classes[1] == "good"
    assert infer_task(labels, kind=None, positive=" BAD", model_classes=["bad", "good"]).classes[1] == "bad"
