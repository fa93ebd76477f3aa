"""File-based communication between a caller and the kernel that runs its notebooks."""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

from whywhere.errors import is_command_line

JOB_DIRECTORY_VARIABLE = "WHYWHERE_JOB"
MAX_SOCKET_DIRECTORY_LENGTH = 70  # a socket's whole path must stay under about 100 bytes


@dataclass
class KernelJob:
    """The inputs of one notebook execution, and the files through which the kernel returns progress and results."""

    directory: str  # private and temporary
    socket_prefix: str
    staging_directory: str  # receives the run's files
    options: dict[str, Any]  # the caller's, which override those of the notebooks
    is_command_line: bool
    search_path: list[str]  # the caller's sys.path
    caller_pid: int
    progress_line_count: int = 0

    current: ClassVar["KernelJob | None"] = None  # set in a kernel that runs a job

    @classmethod
    @contextmanager
    def create(cls, staging_directory: Path, options: dict[str, Any]) -> Iterator[Self]:
        """Create a job in a new temporary directory, which is removed on exit."""
        directory = tempfile.mkdtemp(prefix="whywhere-")
        is_too_long = os.name == "posix" and len(os.fsencode(directory)) > MAX_SOCKET_DIRECTORY_LENGTH
        socket_directory = tempfile.mkdtemp(prefix="whywhere-", dir="/tmp") if is_too_long else directory
        search_path = [str(Path(entry).resolve()) for entry in sys.path]
        job = cls(
            directory,
            f"{socket_directory}/kernel",
            str(staging_directory.resolve()),
            options,
            is_command_line(),
            search_path,
            os.getpid(),
        )
        try:
            job._get_path("job.json").write_text(json.dumps(asdict(job)), encoding="utf-8")
            job._get_path("progress.txt").touch()
            yield job
        finally:
            job.remove()

    @classmethod
    def load_from_environment(cls) -> Self | None:
        """Load the job in the kernel. Its environment variable is removed, so that a nested render gets a new job."""
        directory = os.environ.pop(JOB_DIRECTORY_VARIABLE, None)
        KernelJob.current = job = cls(**json.loads(Path(directory, "job.json").read_bytes())) if directory else None
        return job

    def remove(self) -> None:
        for directory in (self.directory, Path(self.socket_prefix).parent):
            shutil.rmtree(directory, ignore_errors=True)

    @property
    def snapshot_path(self) -> Path:
        """The path of the caller's pickled study, which may not exist."""
        return self._get_path("study.pickle")

    @property
    def progress_path(self) -> Path:
        return self._get_path("progress.txt")

    def read_new_progress(self) -> list[str]:
        """Return the progress messages written since the last call."""
        lines = self.progress_path.read_text(encoding="utf-8").split("\n")[self.progress_line_count : -1]
        self.progress_line_count += len(lines)
        return lines

    def record_state(self, state: set[str]) -> None:
        self._get_path("state.txt").write_text(" ".join(state), encoding="utf-8")

    def read_state(self) -> set[str] | None:
        """Return the cell tags that the study satisfies, or None until there is a study."""
        path = self._get_path("state.txt")
        return set(path.read_text(encoding="utf-8").split()) if path.exists() else None

    def record_result(self, summary: dict[str, Any], findings: str) -> None:
        self._get_path("result.json").write_text(json.dumps([summary, findings]), encoding="utf-8")

    def read_result(self) -> tuple[dict[str, Any], str]:
        summary, findings = json.loads(self._get_path("result.json").read_bytes())
        return summary, findings

    def _get_path(self, name: str) -> Path:
        return Path(self.directory, name)
