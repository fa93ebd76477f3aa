"""Rendering of notebooks and options to a complete run directory."""

import json
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from whywhere.errors import InputError, RenderError
from whywhere.report.kernel_job import KernelJob
from whywhere.report.notebooks import Cell, JoinedNotebook, get_tags, is_packaged_cell
from whywhere.report.runner import NotebookFailure, run_notebook
from whywhere.runs.run_directory import RUN_FILES, open_staging_directory, publish_run

INPUT_ERROR_MESSAGES = {  # by the class name of the exception in the kernel
    "MemoryError": "out of memory; use fewer rows, or Parquet on a Dask cluster",
    "KilledWorker": "Dask workers kept dying on one part; give them more memory, or smaller row groups",
}


@dataclass(frozen=True)
class RenderedRun:
    report: Path
    summary: dict[str, Any]
    findings: str


def render_run(
    joined: JoinedNotebook,
    options: dict[str, Any],
    run_directory: Path,
    write_snapshot: Callable[[Path], None] | None = None,
) -> RenderedRun:
    """Run the notebooks, and replace the run in `run_directory` once the new one is complete."""
    options = json.loads(json.dumps(options))  # papermill would turn a tuple into text
    with (
        open_staging_directory(run_directory, RUN_FILES) as staging_directory,
        KernelJob.create(staging_directory, options) as job,
    ):
        if write_snapshot:
            write_snapshot(job.snapshot_path)
        notebook = execute_notebook(joined.cells, options, job, run_directory)
        from whywhere.report.page import write_page

        summary, findings = job.read_result()
        write_page(notebook, summary["title"], staging_directory)
        code_cells = (
            cell
            for cell in joined.cells
            if cell["cell_type"] == "code" and not get_tags(cell) & {"parameters", "setup"}
        )
        publish_run(staging_directory, summary | {"edited_notebooks": not all(map(is_packaged_cell, code_cells))})
    return RenderedRun(run_directory / "report.html", summary, findings)


def execute_notebook(cells: list[Cell], parameters: dict[str, Any], job: KernelJob, output_directory: Path) -> Any:
    """Return the executed notebook. On failure, save the partial notebook in `output_directory` and raise."""
    try:
        return run_notebook(cells, parameters, job)
    except NotebookFailure as failure:
        if failure.kind in INPUT_ERROR_MESSAGES:
            raise InputError(INPUT_ERROR_MESSAGES[failure.kind]) from None
        if failure.kind == "UnpicklableStudy":
            raise
        raise RenderError(f"{failure}{_save_failed_notebook(failure.notebook, output_directory)}") from None


def _save_failed_notebook(notebook: Any, output_directory: Path) -> str:
    """Save a failed notebook, and return a message suffix with its path, or an empty string if it cannot be saved."""
    with suppress(OSError):
        with tempfile.NamedTemporaryFile(dir=output_directory, prefix="failed-", suffix=".ipynb", delete=False) as file:
            file.write(json.dumps(notebook, indent=1).encode())
        return f" (the notebook is kept as {file.name})"
    return ""
