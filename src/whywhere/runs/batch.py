"""Parallel rendering of a batch of reports, and the index page that compares them."""

import os
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import jinja2

from whywhere.display.html import STYLE
from whywhere.errors import InputError
from whywhere.formatting import format_count, format_number, shorten
from whywhere.jit import get_cpu_count
from whywhere.progress import log_progress
from whywhere.runs.batch_config import BatchRun, read_batch_config
from whywhere.runs.run_directory import read_summary, replace_atomically
from whywhere.settings import PATH_SETTINGS

GENERATOR_TAG = '<meta name="generator" content="whywhere">'  # identifies an index page that may be overwritten


def run_batch(
    config_path: Path, output_directory: Path | None, job_count: int | None, report_status: Callable[[str], None]
) -> bool:
    """Render the runs and the index page, and return whether all succeeded. `report_status` receives status lines."""
    if job_count is not None and job_count < 1:
        raise InputError(f"--jobs must be at least 1, got {job_count}")
    output_directory, runs = read_batch_config(config_path, output_directory)
    index_path = output_directory / "index.html"
    if index_path.exists() and GENERATOR_TAG.encode() not in index_path.read_bytes():
        raise InputError(
            f"{str(output_directory)!r} holds 'index.html', which whywhere did not write; choose another --out"
        )
    output_directory.mkdir(parents=True, exist_ok=True)

    log_progress(f"Rendering {format_count(len(runs), 'report')}")
    processes: list[subprocess.Popen[str]] = []
    with ThreadPoolExecutor(job_count or get_cpu_count()) as pool:
        try:
            futures = {pool.submit(_render_in_subprocess, run, processes): run for run in runs}
            for future in as_completed(futures):
                status = f"failed: {future.result()}" if future.result() else "done"
                report_status(f"{futures[future].name}: {status}")
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            for process in processes:
                process.terminate()
    errors = {run.directory: _redact_error(error, run) for future, run in futures.items() if (error := future.result())}
    _write_index(index_path, runs, errors)
    report_status(f"Index: {index_path}")
    return not errors


def _render_in_subprocess(run: BatchRun, processes: list[subprocess.Popen[str]]) -> str | None:
    """Render `run` in an isolated process, which is appended to `processes`. Return the error message, if any."""
    try:
        arguments = run.build_settings().arguments()
    except InputError as error:
        return str(error)
    command = [sys.executable, "-P", "-m", "whywhere", "report", f"--out={run.directory}", *arguments]
    environment = {
        "OMP_WAIT_POLICY": "passive",  # idle threads yield their core to the other runs
        **os.environ,
        "PYTHONIOENCODING": "utf-8",
        "WHYWHERE_INDEX": "../index.html",
    }
    process = subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, encoding="utf-8", env=environment
    )
    processes.append(process)
    stderr_lines = process.communicate()[1].strip().splitlines()
    if process.returncode == 0:
        return None
    return (
        stderr_lines[-1].removeprefix("whywhere: ") if stderr_lines and process.returncode > 0 else "the run was killed"
    )


def _write_index(path: Path, runs: list[BatchRun], errors: dict[Path, str]) -> None:
    """Write the index page. `errors` has the message of each failed run, by its directory."""
    from whywhere.runs.batch_comparison import compare_runs  # loads SciPy
    from whywhere.scoring.measures import METRICS

    finished_runs = [run for run in runs if run.directory not in errors]
    environment = jinja2.Environment(loader=jinja2.PackageLoader("whywhere.report"), autoescape=True)
    environment.filters.update(format_number=format_number, shorten=shorten)
    page = environment.get_template("index.html").render(
        runs=runs,
        errors=errors,
        summaries={run.directory: read_summary(run.directory) for run in finished_runs},
        comparisons=compare_runs({run.name: run.directory for run in finished_runs}),
        metric_names={key: metric.short_name or key for key, metric in METRICS.items()},
        generator_tag=GENERATOR_TAG,
        style=STYLE,
    )
    with replace_atomically(path) as temporary_path:
        temporary_path.write_text(page, encoding="utf-8")


def _redact_error(message: str, run: BatchRun) -> str:
    """Return `message` without directory names, or a placeholder under --no-rows, since the index may be shared."""
    try:
        settings = run.build_settings()
    except InputError:  # the data was never read
        return message
    if not settings.rows:
        return "The cause was printed in the terminal; it is left out here, as it may quote a row."
    paths = [Path(path) for name in (*PATH_SETTINGS, "against_file") if (path := getattr(settings, name))]
    for directory in (*(path.parent for path in paths), run.directory.parent.resolve(), run.directory.parent):
        message = message.replace(f"{directory}{os.sep}", "")
    return message
