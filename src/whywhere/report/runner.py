"""Execution of a notebook with papermill, in a kernel of this interpreter in the user's working directory."""

import logging
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from jupyter_client.kernelspec import KernelSpec, KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync

from whywhere.errors import InputError, ModelVersionError, RenderError
from whywhere.progress import log_progress
from whywhere.report.kernel_job import JOB_DIRECTORY_VARIABLE, KernelJob
from whywhere.report.notebooks import Cell, get_tags, is_packaged_cell
from whywhere.settings import PATH_SETTINGS

SKIP_TAG = "skip-execution"  # nbclient's own tag
OMIT_TAG = "left-out"  # marks a cell that is removed from the executed notebook
REQUIREMENT_PREFIXES = ("needs-", "calls-")  # of cell tags that state a precondition, such as needs-model
# Loading libraries and compiling allocate millions of long-lived objects, so the collection threshold is raised.
LAUNCH_CODE = "import gc; gc.set_threshold(50_000); from ipykernel import kernelapp; kernelapp.launch_new_instance()"
KERNEL_ARGUMENTS = [
    "--InteractiveShellApp.ignore_cwd=True",  # so that a pandas.py of the user's cannot shadow the library
    "--IPKernelApp.capture_fd_output=False",  # excludes the output of C extensions from the report
    "--HistoryManager.enabled=False",
    "--InteractiveShellApp.extensions=whywhere.notebook",
]


class NotebookFailure(RenderError):
    """`kind` is the class name of the exception that a cell raised; `notebook` is the partly executed notebook."""

    def __init__(self, message: str, notebook: Any, kind: str = "") -> None:
        super().__init__(" ".join(message.split()))
        self.notebook, self.kind = notebook, kind


class _CurrentInterpreterSpecManager(KernelSpecManager):
    """Provides only this interpreter's kernel. The -P flag stops the user's modules from shadowing libraries."""

    def get_kernel_spec(self, kernel_name: str) -> KernelSpec:
        command = [sys.executable, "-P", "-c", LAUNCH_CODE, "-f", "{connection_file}"]
        return KernelSpec(argv=command, language="python")


def run_notebook(cells: list[Cell], parameters: dict[str, Any], job: KernelJob) -> Any:
    """Execute `cells` with `parameters`, and return the executed notebook. The kernel is killed on return."""
    if os.name == "posix":  # Unix sockets, so that no network port is opened
        transport_options = {
            "transport": "ipc",
            "ip": job.socket_prefix,
            "kernel_spec_manager": _CurrentInterpreterSpecManager(),
        }
    else:  # ipykernel's kernel spec says whether it can encrypt
        transport_options = {"transport_encryption": "auto", "kernel_spec_manager": KernelSpecManager(kernel_dirs=[])}
    manager = AsyncKernelManager(connection_file=f"{job.directory}/kernel.json", **transport_options)
    # In a thread, papermill needs no event loop of the caller's, and leaves the caller's signal handlers alone.
    with ThreadPoolExecutor(1) as executor:
        start_future = executor.submit(_start_kernel, manager, job)
        execution_future = executor.submit(_execute_cells, manager, cells, parameters, job, start_future.result)
        try:
            while not wait([execution_future], timeout=0.05).done:
                for message in job.read_new_progress():
                    log_progress(message)
            return execution_future.result()
        finally:
            execution_future.cancel()
            wait([start_future])
            _kill_kernel(manager)
            executor.submit(run_sync(manager.cleanup_resources))


def _start_kernel(manager: AsyncKernelManager, job: KernelJob) -> None:
    environment = os.environ | {
        JOB_DIRECTORY_VARIABLE: job.directory,
        "IPYTHONDIR": f"{job.directory}/ipython",  # so that no start-up script runs
        "TMPDIR": job.directory,  # so that a copy of the input is removed with the directory
    }
    run_sync(manager.start_kernel)(
        extra_arguments=KERNEL_ARGUMENTS,
        env=environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        independent=os.name == "posix",
    )


def _kill_kernel(manager: AsyncKernelManager) -> None:
    if process := getattr(manager.provisioner, "process", None):
        with suppress(ProcessLookupError):
            if os.name == "posix":
                os.killpg(process.pid, signal.SIGKILL)  # with any Dask workers that it started
            else:
                process.kill()
        process.wait()


def _execute_cells(
    manager: AsyncKernelManager,
    cells: list[Cell],
    parameters: dict[str, Any],
    job: KernelJob,
    wait_for_kernel: Callable[[], None],
) -> Any:
    """Run papermill on a started kernel, and translate its errors to InputError or NotebookFailure."""
    wait_for_kernel()
    import nbformat  # these load while the kernel loads its own libraries
    import papermill
    from nbclient.exceptions import DeadKernelError

    import_module("whywhere.report.page")
    logging.getLogger("papermill").setLevel(logging.ERROR)  # it warns of options that no parameters cell lists
    partial_notebook = nbformat.v4.new_notebook(cells=nbformat.from_dict(cells))
    partial_notebook.metadata.kernelspec = {"name": "python3", "language": "python", "display_name": "Python 3"}

    def record_notebook(notebook: Any) -> None:
        nonlocal partial_notebook
        partial_notebook = notebook
        notebook.metadata.papermill.input_path = None

    try:
        notebook = papermill.execute_notebook(
            partial_notebook,
            None,
            parameters=parameters,
            progress_bar=False,
            km=manager,
            on_notebook_start=record_notebook,
            on_cell_start=lambda cell, cell_index: _tag_skipped_cell(cell, job.read_state()),
        )
    except papermill.PapermillExecutionError as error:
        if error.ename in (InputError.__name__, ModelVersionError.__name__):
            raise InputError(error.evalue) from None
        raise NotebookFailure(
            f"a notebook cell raised {error.ename}: {error.evalue}", partial_notebook, error.ename
        ) from None
    except DeadKernelError:
        raise NotebookFailure("the notebook kernel died, perhaps for lack of memory", partial_notebook) from None
    except RuntimeError as error:  # jupyter_client's error for a kernel that did not start
        raise NotebookFailure(f"the notebook kernel failed: {error}", partial_notebook) from error
    if not notebook.cells[-1].execution_count:
        raise NotebookFailure("the notebooks stopped before their last cell", notebook)
    notebook.cells = [cell for cell in notebook.cells if OMIT_TAG not in get_tags(cell)]
    _redact_parameters(notebook, parameters)
    return notebook


def _redact_parameters(notebook: Any, parameters: dict[str, Any]) -> None:
    """Remove directories and addresses from the parameters recorded in `notebook`, which may be shared."""
    from papermill.translators import translate_parameters

    redacted = parameters | {
        name: Path(parameters[name]).name for name in (*PATH_SETTINGS, "run") if parameters.get(name)
    }
    if against := parameters.get("against"):  # a file, or columns
        redacted["against"] = [Path(name).name if Path(name).is_absolute() else name for name in against]
    redacted.pop("scheduler", None)
    notebook.metadata.papermill.parameters = redacted
    for cell in notebook.cells:
        if "injected-parameters" in get_tags(cell):
            cell.source = translate_parameters("python3", "python", redacted)


def _tag_skipped_cell(cell: Any, state: set[str] | None) -> None:
    """Tag `cell` as skipped if `state` lacks one of its preconditions, or has the stage in its makes-STAGE tag."""
    if state is None:
        return
    requirements = {tag for tag in get_tags(cell) if tag.startswith(REQUIREMENT_PREFIXES)}
    if requirements - state:
        cell.metadata.tags = [*cell.metadata.tags, SKIP_TAG, OMIT_TAG]
    elif is_packaged_cell(cell) and any(
        tag.replace("makes-", "has-") in state for tag in get_tags(cell) - requirements
    ):
        cell.metadata.tags = [*cell.metadata.tags, SKIP_TAG]
