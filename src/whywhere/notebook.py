"""The kernel's side of a report: opens a study from the notebook's parameters, and saves the run."""

import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from whywhere.errors import InputError, format_names, use_flag_names
from whywhere.progress import LOGGER, log_progress
from whywhere.report.kernel_job import KernelJob
from whywhere.runs.snapshot import DetachedModel, read_snapshot
from whywhere.runs.study import Study
from whywhere.runs.writer import build_summary, write_results
from whywhere.settings import SETTING_NAMES, Settings, resolve_setting_name

_job: KernelJob | None = None  # under `whywhere report` or `Study.render`
_is_study_opened = False
_kernel_resources = ExitStack()


def open_study(parameters: Mapping[str, Any]) -> Study:
    """Create a study from a notebook's variables: those named after an option, and the entries of `options`.

    Under `whywhere report` or `Study.render`, the options given there override them.

    >>> test_size, options = 0.1, {"drop": ["glucose"]}
    >>> len(ww.open_study(globals()).test_rows)
    77
    """
    global _is_study_opened
    variables = {name: value for name in SETTING_NAMES if _is_option(name, value := parameters.get(name))}
    arguments = variables | {
        resolve_setting_name(name): value for name, value in (parameters.get("options") or {}).items()
    }
    _is_study_opened = True
    if _job is None:
        return _create_study(arguments)
    if _job.snapshot_path.exists():
        return _reconcile_study(read_snapshot(_job.snapshot_path), arguments | _job.options)
    return _create_study(arguments | _job.options)


def _is_option(name: str, value: Any) -> bool:
    """Return whether a variable sets the option `name`. A module does not, so `import time` is harmless."""
    return (
        value is not None
        and not isinstance(value, ModuleType)
        and (name in ("model", "against") or not callable(value))
    )


def _create_study(arguments: dict[str, Any]) -> Study:
    if not arguments.get("scheduler"):
        return Study(**arguments)
    from whywhere.io.dask_client import connect_to_cluster
    from whywhere.runs.cluster_study import ClusterStudy

    study = ClusterStudy(Settings(**arguments))
    _kernel_resources.enter_context(connect_to_cluster(study.settings.scheduler))
    return study


def _reconcile_study(study: Study, arguments: dict[str, Any]) -> Study:
    """Return the caller's `study`, or a new study of its inputs if the notebooks change an option."""
    new_study = Study(**arguments | study._inputs.get_in_memory_inputs())
    if (
        new_study.settings == study.settings
        and new_study._inputs.get_in_memory_inputs().keys() == study._inputs.get_in_memory_inputs().keys()
    ):
        return study
    if study._assigned or any(
        isinstance(model, DetachedModel) for model in (study._inputs.model, study._inputs.against)
    ):
        changed_names = (
            format_names(
                name for name in SETTING_NAMES if getattr(new_study.settings, name) != getattr(study.settings, name)
            )
            or "the data or the model"
        )
        raise InputError(
            f"the notebooks set {changed_names}, but this study cannot be made again; give that to Study instead"
        )
    return new_study


def save_run(variables: Mapping[str, Any]) -> None:
    """Write the results of the notebook's `study` for the caller, who adds the page and publishes the run."""
    if _job is None:
        return
    study = variables["study"] if "study" in variables else open_study(variables)
    if not isinstance(study, Study):
        raise InputError(f"the notebooks must leave a Study in `study`, not a {type(study).__name__}")
    if not _is_study_opened and (_job.options or _job.snapshot_path.exists()):
        raise InputError("the notebooks never call open_study, so the data and options given here would be ignored")
    findings = str(study.findings)
    log_progress("Writing the report")
    try:
        write_results(study, Path(_job.staging_directory))
        _job.record_result(build_summary(study), findings)
    except OSError as error:
        raise InputError(f"cannot write the run: {error.strerror or error}") from None
    _kernel_resources.close()


def load_ipython_extension(shell: Any) -> None:
    """Connect the kernel to the caller's job. IPython calls this before the first cell."""
    global _job
    _job = job = KernelJob.load_from_environment()
    assert job is not None
    sys.path += [entry for entry in (str(Path.cwd()), *job.search_path) if entry not in sys.path]
    if job.is_command_line:
        _kernel_resources.enter_context(use_flag_names())
    LOGGER.addHandler(logging.FileHandler(job.progress_path, encoding="utf-8"))
    LOGGER.setLevel(logging.INFO)
    LOGGER.propagate = False
    shell.events.register("post_run_cell", lambda _: _record_state(job, shell.user_ns.get("study")))
    if os.name == "posix":
        threading.Thread(target=_exit_with_caller, args=[job], daemon=True).start()
    import_module("matplotlib.figure")  # loads while the caller imports papermill


def _record_state(job: KernelJob, study: Any) -> None:
    """Write the cell tags that `study` satisfies, from which the runner decides which cells to skip."""
    if not isinstance(study, Study):
        return
    model = study._stages.get("_external_model") or study._inputs.model
    is_satisfied_by_tag = {
        "needs-model": study.has_model,
        "calls-model": study.has_model and not isinstance(model, DetachedModel),
        "needs-fit": study.has_model and model is None,
        "needs-rows": study.settings.rows,
        "needs-against": bool(study.settings.against) or study._inputs.against is not None,
        "needs-groups": bool(study.settings.by or study.settings.protected),
        "needs-threshold": "test_rows" not in study._stages or bool(study.task.positive and study.task.has_scores),
    }
    job.record_state(
        {tag for tag, is_satisfied in is_satisfied_by_tag.items() if is_satisfied}
        | {f"has-{name}" for name in study._get_finished_stage_names()}
    )


def _exit_with_caller(job: KernelJob) -> None:
    """Wait until the caller exits, then remove the job's files and kill the kernel's process group."""
    while os.getppid() == job.caller_pid:
        time.sleep(0.2)
    job.remove()
    os.killpg(0, signal.SIGKILL)
