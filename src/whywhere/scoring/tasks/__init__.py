"""Everything that differs between binary classification, multiclass classification and regression."""

from collections.abc import Callable, Mapping
from typing import Any

from whywhere.scoring.tasks.base import Task
from whywhere.scoring.tasks.classification import Binary, Classification, Multiclass
from whywhere.scoring.tasks.raw_scores import RawScoreBinary
from whywhere.scoring.tasks.regression import Regression

__all__ = ["Binary", "Classification", "Multiclass", "Regression", "Task", "load_task"]

TASKS: dict[str, Callable[..., Task]] = {"binary": Binary, "multiclass": Multiclass, "regression": Regression}


def load_task(saved: Mapping[str, Any]) -> Task:
    """Invert `Task.to_json`. A key that an earlier version did not save takes its default."""
    task_class = RawScoreBinary if "knots" in saved else TASKS[saved["kind"]]
    arguments: dict[str, Any] = {
        field: tuple(saved[key]) if isinstance(saved[key], list) else saved[key]
        for key, field in RawScoreBinary.field_by_saved_key.items()
        if key in saved
    }
    return task_class(**arguments)
