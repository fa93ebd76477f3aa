"""Rendering of the check notebook as an HTML page. The output directory is replaced atomically, as a run's is."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from whywhere.formatting import shorten
from whywhere.monitoring.result import CheckResult
from whywhere.report.kernel_job import KernelJob
from whywhere.report.notebooks import read_check_cells
from whywhere.runs.run_directory import open_staging_directory, publish_run

CHECK_RECORD_FILE = "check.json"
NOTEBOOK_PARAMETERS = ("model", "prediction", "tolerance", "time", "scheduler")  # the rest are passed in `options`


@dataclass(frozen=True)
class CheckPage:
    path: Path
    passed: bool
    text: str


def render_check(run_directory: Path, data: Path, options: dict[str, Any], output_directory: Path) -> CheckPage:
    """Execute the check notebook on `data`, and publish its page, notebook and record in `output_directory`."""
    from whywhere.runs.rendering import execute_notebook  # the kernel imports this module too, and needs no runner

    other_options = json.loads(json.dumps(options))
    named_options = {name: other_options.pop(name) for name in NOTEBOOK_PARAMETERS if name in other_options}
    parameters = {"run": str(run_directory), "data": str(data), **named_options, "options": other_options}
    file_names = ["check.html", "check.ipynb", CHECK_RECORD_FILE]
    with (
        open_staging_directory(output_directory, file_names, CHECK_RECORD_FILE) as staging_directory,
        KernelJob.create(staging_directory, {}) as job,
    ):
        notebook = execute_notebook(read_check_cells(), parameters, job, output_directory)
        from whywhere.report.page import write_page

        record, text = job.read_result()
        write_page(notebook, record["title"], staging_directory, "check")
        publish_run(staging_directory, record, CHECK_RECORD_FILE)
    return CheckPage(output_directory / "check.html", record["passed"], text)


def save_check(result: CheckResult) -> None:
    """Pass `result` from the kernel to `render_check`, if that started the kernel."""
    if KernelJob.current:
        title = f"A check of the model that predicts {shorten(result.task.target)}"
        KernelJob.current.record_result({"title": title, **result.to_json()}, str(result))
