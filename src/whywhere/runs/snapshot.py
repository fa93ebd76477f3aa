"""Transfer of an in-memory study to the kernel that renders it."""

import pickle
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import cloudpickle
import pandas as pd

from whywhere.errors import InputError
from whywhere.models.base import Model
from whywhere.study import BaseStudy


class UnpicklableStudy(Exception):
    """The study's model cannot be pickled, or cannot be unpickled in the kernel."""


class DetachedModel(Model):
    """A placeholder, in the kernel, for a model that stays in the caller's process."""

    def __init__(self, name: str, features: tuple[str, ...] | None) -> None:
        self.name, self.features = name, features

    def predict(self, frame: pd.DataFrame) -> Any:
        raise InputError("the model cannot be pickled, so a cell cannot call it; tag that cell `calls-model`")


def render_study(study: BaseStudy, run_directory: Path, notebooks: str | PathLike[str] | None) -> Path:
    """Render `study` from a pickle. If that fails, compute all stages first and pickle it without its models."""
    from whywhere.report.notebooks import find_notebooks, join_notebooks
    from whywhere.runs.rendering import render_run

    def render_snapshot(*, detached: bool) -> Path:
        write_snapshot = partial(_write_snapshot, study, detached=detached)
        return render_run(
            join_notebooks(find_notebooks(notebooks)),
            study._inputs.explicit_settings.changed(),
            run_directory,
            write_snapshot,
        ).report

    try:
        return render_snapshot(detached=False)
    except Exception as error:
        if UnpicklableStudy.__name__ not in (type(error).__name__, getattr(error, "kind", None)):
            raise
    for name in study.stage_names:
        getattr(study, name)
    try:
        return render_snapshot(detached=True)
    except UnpicklableStudy as error:
        raise InputError(f"the study holds something that cannot be pickled: {error}") from None


def _write_snapshot(study: BaseStudy, path: Path, *, detached: bool) -> None:
    """Pickle `study` to `path`. If `detached`, replace each model by a `DetachedModel`."""

    class DetachingPickler(cloudpickle.Pickler):
        def reducer_override(self, item: Any) -> Any:
            if isinstance(item, Model) or (item is study._inputs.model and item is not None):
                model = item if isinstance(item, Model) else study.supplied_model
                return DetachedModel, (getattr(model, "name", "model"), getattr(model, "features", None))
            if item is study._inputs.against and item is not None:
                return DetachedModel, ("other model", None)
            return super().reducer_override(item)

    with path.open("wb") as file:
        try:
            (DetachingPickler if detached else cloudpickle.Pickler)(file).dump(study)
        except OSError, MemoryError:
            raise
        except Exception as error:
            raise UnpicklableStudy(error) from None


def read_snapshot(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            study = pickle.load(file)
    except Exception as error:
        raise UnpicklableStudy(error) from None
    return study
