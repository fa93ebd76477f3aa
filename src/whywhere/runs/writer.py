"""Writing of the files of a run directory other than the report: the summary, the tables and the model."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from whywhere.comparison.results import Comparison
from whywhere.drivers.results import Drivers
from whywhere.io.writers import encode_csv, to_json_records, write_csv
from whywhere.models.redaction import convert_neutral_values, make_redactor
from whywhere.models.saving import save_model
from whywhere.repairs.results import Repair
from whywhere.runs.batch_comparison import write_scores
from whywhere.runs.probes import create_probe
from whywhere.runs.reference_building import write_reference
from whywhere.runs.repair_io import summarize_repair, write_repair
from whywhere.runs.run_directory import SCORING_FILE, write_json
from whywhere.runs.versions import get_versions
from whywhere.slices.conformal import Ranges

if TYPE_CHECKING:
    from whywhere.runs.study import Study


def write_results(study: "Study", directory: Path) -> None:
    """Write the tables, the repair, the model and the reference data of `study` to `directory`."""
    if study.settings.rows:
        write_scores(study.test_rows, directory)
        if study.has_model:
            write_csv(directory / "drivers.csv", study._iter_driver_tables())
    write_csv(directory / "directions.csv", [encode_csv(study.directions.to_frame())])
    slices_by_kind = {"weak slice": study.slices, "blind spot": study.blind_spots}
    tables = [slices.to_frame().assign(kind=kind) for kind, slices in slices_by_kind.items()]
    write_csv(directory / "slices.csv", [encode_csv(pd.concat([table for table in tables if len(table)] or tables))])
    if isinstance(study.repair, Repair):
        write_repair(study.repair, study.dataset.roles.predictions, directory)
    write_reference(study, directory)
    write_json(directory / SCORING_FILE, _save_scoring_state(study, directory))


def _save_scoring_state(study: "Study", directory: Path) -> dict[str, Any]:
    """Save the model, and return the contents of scoring.json, from which `explain` and `check` score new rows."""
    roles, explainer = study.dataset.roles, study.explainer
    schema = study.dataset.schema.select(
        [*roles.features, roles.target, *filter(None, (roles.weight, roles.exposure))], target=roles.target
    )
    record: dict[str, Any] = {"task": study.task.to_json(), "schema": schema.to_json(), "model": None}
    if isinstance(study.ranges, Ranges):
        record["ranges"] = study.ranges.to_json()
    if explainer is None:
        return record
    model, rows = explainer.scorer.model, study.dataset.rows
    model_file = save_model(model, directory)
    probe_rows = study.training_rows or study.test_rows
    return record | {
        "model": model_file,
        "encoding": study.fit.model.encoding.to_json() if study.fit else None,
        **convert_neutral_values(explainer.to_json(roles.features), make_redactor(model, rows)),
        "probe": create_probe(explainer, probe_rows, rows, study.settings, schema.kinds) if model_file else None,
    }


def build_summary(study: "Study") -> dict[str, Any]:
    """Return the contents of summary.json, except for the keys that rendering and `publish_run` add."""
    task, performance, overview = study.task, study.performance, study.overview
    return {
        "title": study.title,
        "task": task.kind,
        "target": task.target,
        "classes": task.classes,
        "positive": task.positive,
        "threshold": task.threshold if task.positive else None,
        "rows": overview.rows,
        "training_rows": len(study.split.train),
        "test_rows": performance.rows,
        "searched_rows": study.slices.rows,
        "rows_left_out": overview.left_out,
        "features": dict(zip(overview.columns["feature"], overview.columns["kind"], strict=True)),
        "dropped": overview.dropped,
        "leaks": [leak.feature for leak in overview.leaks],
        "held_out": performance.held_out,
        "metrics": performance.metrics,
        "baselines": {
            "naive": performance.naive,
            "glm": performance.glm,
            "glm_3_fold": performance.glm_cross_validated,
        },
        "measure": performance.headline,
        "thresholds": to_json_records(study.decisions.to_frame()),
        "groups": to_json_records(study.groups.to_frame()),
        "review": to_json_records(study.review.to_frame()),
        "ranges": to_json_records(study.ranges.to_frame()),
        "drivers_method": study.drivers.method if isinstance(study.drivers, Drivers) else None,
        "rounds": study.fit.learning.rounds if study.fit else None,
        "slices": [case.to_json() for case in study.slices.cases],
        "blind_spots": [case.to_json() for case in study.blind_spots.cases],
        "repair": summarize_repair(study.repair) if isinstance(study.repair, Repair) else None,
        "comparison": study.comparison.to_json() if isinstance(study.comparison, Comparison) else None,
        "findings": study.findings.to_json(),
        "settings": asdict(study.settings),  # the field names are the public option names
        "seed": study.settings.seed,
        "data_hash": study.dataset.digest(),
        "in_memory": study._list_in_memory_inputs(),
        "versions": get_versions(),
    }
