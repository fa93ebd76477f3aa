"""A run directory, opened to explain or check new rows."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from whywhere.data.sources import to_source
from whywhere.drivers.explainer import Explainer
from whywhere.errors import InputError
from whywhere.io.schema import Schema
from whywhere.models.adapters.registry import as_model
from whywhere.models.base import Model
from whywhere.models.default_model import DefaultModel
from whywhere.models.encoding import Encoding
from whywhere.models.loading import load_model
from whywhere.models.redaction import convert_neutral_values, make_restorer
from whywhere.models.scorer import Scorer
from whywhere.monitoring.check import Check
from whywhere.monitoring.data_quality import DataQualityBaseline
from whywhere.monitoring.reference import Reference
from whywhere.monitoring.result import CheckResult
from whywhere.repairs.results import Repair
from whywhere.runs.explain import explain_rows
from whywhere.runs.migrations import migrate_scoring, reconstruct_reference
from whywhere.runs.probes import verify_probe
from whywhere.runs.run_directory import REFERENCE_FILE, REPAIR_FILE, SCORING_FILE, read_summary, read_verified_file
from whywhere.scoring.tasks import Task, load_task
from whywhere.settings import Settings
from whywhere.slices.conformal import Ranges

INHERITED_SETTINGS = ("id", "drop", "where", "top", "errors", "alpha", "weight", "exposure")


@dataclass(frozen=True, repr=False)
class SavedRun:
    """An opened run directory. `summary` holds its summary.json.

    >>> ww.open_run(example_run).summary["target"]
    'outcome'
    """

    folder: Path
    summary: dict[str, Any]
    scoring: dict[str, Any]
    task: Task
    schema: Schema
    # The stored model's Scorer and Explainer, by that class and by `allow_version_mismatch`.
    _cache: dict[tuple[type, bool], Any] = field(default_factory=dict, init=False, compare=False)

    def explain(
        self,
        data: Any,
        *,
        model: Any = None,
        id: str | None = None,
        top: int | None = None,
        flagged: bool = False,
        reasons: Any = None,
        repaired: bool = False,
        **reading: Any,
    ) -> pd.DataFrame:
        """Return each new row's score, top drivers and explanation: the table that `whywhere explain` writes.

        data: a table in memory, or a file. `reading` takes `missing`, `sep` and the other options for reading one.
        model: a model or model file, in place of the saved one.
        id, top: the column that names rows, and the number of drivers in each direction. By default, the run's.
        flagged: keep only the rows that the model flags.
        reasons: your own text, or text and code, for each feature: a mapping, or a CSV file as for `--reasons`.
        repaired: apply the run's repair to each prediction. The model's own is kept as `unrepaired`.

        `reading` also takes `trust_pickle` and `allow_version_mismatch`, as `load_model` does.
        """
        options = {"model": model, "id": id, "top": top, "flagged": flagged, "reasons": reasons, "repaired": repaired}
        return explain_rows(self, to_source(data), _drop_none(options | reading))

    def check(
        self,
        data: Any,
        *,
        model: Any = None,
        prediction: Any = None,
        alpha: float | None = None,
        tolerance: float | None = None,
        time: str | None = None,
        **reading: Any,
    ) -> CheckResult:
        """Test whether the model is still fit for new rows, with or without their labels, as `whywhere check` does.

        data, reading: as for `explain`.
        model, prediction: another model, or the column of its predictions, in place of the saved one.
        alpha: the largest probability that an unchanged model fails, or is reported as better.
        tolerance: the fraction of the earlier loss by which a metric may change and count as the same (0.05).
        time: the column that divides the rows into periods. By default, the run's.
        """
        return Check(
            self, data, model=model, tolerance=tolerance, time=time, prediction=prediction, alpha=alpha, **reading
        ).result

    def settings_for_new_rows(self, given: dict[str, Any]) -> Settings:
        """Return the run's settings that describe the rows, but not its file's layout, overridden by `given`."""
        options = _drop_none(given)
        saved = self.summary["settings"]
        inherited = {name: saved.get(name) for name in INHERITED_SETTINGS}
        if "model" not in options:
            inherited["prediction"] = saved.get("prediction")
        elif not isinstance(options["model"], str | PathLike):  # settings hold only the path of a model
            del options["model"]
        options["missing"] = [
            *saved["missing"],
            *(Settings(missing=options["missing"]).missing if "missing" in options else ()),
        ]
        return Settings.from_mapping(inherited | options)

    @cached_property
    def ranges(self) -> Ranges | None:
        """The ranges for the saved model's predictions, if the run has any."""
        return Ranges.from_json(self.scoring["ranges"]) if "ranges" in self.scoring else None

    @cached_property
    def repair(self) -> Repair | None:
        """The repair of the run's model, which is false if no correction helped; None if none was fitted."""
        if REPAIR_FILE not in self.summary["files"]:
            return None
        return Repair.from_json(json.loads(read_verified_file(self.folder, REPAIR_FILE, self.summary)))

    def scorer(self, settings: Settings) -> Scorer:
        """Return the scorer of the saved model, or of the model file in `settings`."""
        return self._select_scorer(settings, None)

    def explainer(self, settings: Settings) -> Explainer:
        """Return the explainer of that model, with the saved neutral values."""
        return self._select_explainer(settings, None)

    @property
    def _has_reference_file(self) -> bool:
        """False for a run of format 1."""
        return REFERENCE_FILE in self.summary["files"]

    @cached_property
    def _reference(self) -> Reference:
        if self._has_reference_file:
            return Reference.from_bytes(read_verified_file(self.folder, REFERENCE_FILE, self.summary))
        return reconstruct_reference(self.folder, self.summary, self.scoring, self.task, self.schema)

    def _load_baseline(self) -> DataQualityBaseline | None:
        """Return the run's column statistics, or None if reference.parquet was deleted: `explain` still works."""
        is_deleted = self._has_reference_file and not (self.folder / REFERENCE_FILE).exists()
        return None if is_deleted else self._reference.baseline

    def _select_scorer(self, settings: Settings, model: Any) -> Scorer:
        """Return the scorer of the model file in `settings`, else of the object `model`, else of the stored model."""
        allow_mismatch = settings.allow_version_mismatch
        if settings.model:
            model = load_model(
                settings.model, trust_pickle=settings.trust_pickle, allow_version_mismatch=allow_mismatch
            )
        if model is None:
            return self._get_cached((Scorer, allow_mismatch), lambda: self._load_stored_scorer(allow_mismatch))
        scorer = self._create_scorer(as_model(model))
        has_explicit_threshold = self.summary["settings"]["threshold"] or self.summary["settings"].get("cost_ratio")
        return scorer if has_explicit_threshold else scorer.as_challenger()

    def _select_explainer(self, settings: Settings, model: Any) -> Explainer:
        """Return the explainer of the model that `_select_scorer` selects."""
        if "neutral" not in self.scoring:
            raise InputError("this run had only predictions, so it cannot explain rows; run the report with --model")

        def create_explainer() -> Explainer:
            scorer = self._select_scorer(settings, model)
            record = convert_neutral_values(self.scoring, make_restorer(scorer.model, list(self.scoring["neutral"])))
            return Explainer.from_json(scorer, record, self.schema.kinds)

        if settings.model or model is not None:
            return create_explainer()
        return self._get_cached((Explainer, settings.allow_version_mismatch), create_explainer)

    def _get_cached[Value](self, key: tuple[type[Value], bool], create: Callable[[], Value]) -> Value:
        if key not in self._cache:
            self._cache[key] = create()
        return self._cache[key]

    def _create_scorer(self, model: Model) -> Scorer:
        return replace(
            Scorer.from_model(model, self.task), columns=tuple(self.scoring.get("neutral") or self.summary["features"])
        )

    def _load_stored_scorer(self, allow_version_mismatch: bool) -> Scorer:
        """Load the saved model. Its probe rows verify it; without them, scikit-learn's version must be the same."""
        file_name, probe = self.scoring["model"], self.scoring.get("probe")
        if file_name is None:
            reason = (
                "could not be saved without pickle" if "neutral" in self.scoring else "was not given, only predictions"
            )
            raise InputError(f"the model of this run {reason}; name a model file with --model")
        contents = read_verified_file(self.folder, file_name, self.summary)
        if self.scoring["encoding"] is None:
            model = load_model(self.folder / file_name, allow_version_mismatch=allow_version_mismatch or bool(probe))
        else:
            model = DefaultModel.from_bytes(contents, Encoding.from_json(self.scoring["encoding"]), self.task.classes)
        scorer = self._create_scorer(model)
        if probe:
            verify_probe(probe, scorer.model, self.schema.kinds, self.summary["versions"])
            scorer.model.original.version_mismatch = ""
        return scorer


def open_run(folder: str | PathLike[str]) -> SavedRun:
    """Open a run directory, to explain or check new rows.

    >>> run = ww.open_run(example_run)
    >>> run.explain(ww.pima().head(1)).loc[0, "pos_1"], run.check(ww.pima()).passed
    ('glucose', True)
    """
    path = Path(folder).expanduser()
    summary = read_summary(path)
    scoring = migrate_scoring(json.loads(read_verified_file(path, SCORING_FILE, summary)), summary["format_version"])
    return SavedRun(path, summary, scoring, load_task(scoring["task"]), Schema.from_json(scoring["schema"]))


def _drop_none(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
