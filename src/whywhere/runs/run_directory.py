"""Atomic replacement of the run in a run directory.

A run is written to a hidden staging directory, and then moved into place under a lock. A journal makes the move
atomic: the next process to open the directory rolls back an interrupted move. summary.json lists the files that
whywhere wrote, with their hashes, so that no file of the user's is overwritten.
"""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

from filelock import FileLock, Timeout

from whywhere.errors import InputError, format_names

FORMAT_VERSION = 3
SUMMARY_FILE = "summary.json"
SCORING_FILE = "scoring.json"
REFERENCE_FILE = "reference.parquet"
REPAIR_FILE = "repair.json"
REPAIR_SQL_FILE = "repair.sql"
SCORES_FILE = "scores.npz"
RUN_FILES = (
    "report.html",
    "report.ipynb",
    SUMMARY_FILE,
    "drivers.csv",
    "directions.csv",
    "slices.csv",
    SCORING_FILE,
    REFERENCE_FILE,
    REPAIR_FILE,
    REPAIR_SQL_FILE,
    SCORES_FILE,
)
LOCK_FILE = ".whywhere.lock"
STAGING_PREFIX = ".whywhere-new-"
BACKUP_DIRECTORY = ".whywhere-previous"
JOURNAL_FILE = "added.json"  # in the backup directory: the names that the interrupted move added


class _MissingKeyError(InputError, KeyError):
    def __str__(self) -> str:
        return str(self.args[0])


class _SummaryRecord(dict[str, Any]):
    """A JSON object of a summary. Reading an absent key raises InputError, at whatever call site."""

    def __missing__(self, key: str) -> NoReturn:
        raise _MissingKeyError(f"the run's {SUMMARY_FILE} has no key {key!r}; if it is damaged, run the report again")


def hash_file(path: Path) -> str:
    """Return the SHA-256 hash of the file, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_json(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n", encoding="utf-8")


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, whose file replaces `path` if the block succeeds."""
    with tempfile.TemporaryDirectory(prefix=".whywhere-", dir=path.parent) as directory:
        yield Path(directory, path.name)
        Path(directory, path.name).replace(path)


def back_up_if_edited(path: Path, *expected_hashes: str | None) -> Path | None:
    """Copy `path` to NAME.edited-HASH unless its hash is one of `expected_hashes`. Return the copy's path."""
    if (actual_hash := hash_file(path)) in expected_hashes:
        return None
    return shutil.copyfile(path, path.with_stem(f"{path.stem}.edited-{actual_hash[:8]}"))


def read_summary(directory: Path) -> dict[str, Any]:
    """Return the summary of the run in `directory`, after rolling back any interrupted replacement."""
    if (directory / BACKUP_DIRECTORY).exists():
        with FileLock(directory / LOCK_FILE):
            _roll_back(directory)
    summary = find_summary(directory)
    if summary is None:
        raise InputError(f"{str(directory)!r} is not a run directory: it has no {SUMMARY_FILE} written by whywhere")
    if summary["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{str(directory)!r} was written by a newer whywhere (format_version={summary['format_version']}, "
            f"expected at most {FORMAT_VERSION}); upgrade to open it"
        )
    return summary


def read_verified_file(directory: Path, name: str, summary: dict[str, Any]) -> bytes:
    """Return the contents of file `name`. Raise InputError unless it has the hash that `summary` records."""
    path = directory / Path(name).name
    if not path.is_file() or hash_file(path) != summary["files"].get(name):
        raise InputError(f"{str(path)!r} is missing or has changed since the run; run the report again")
    return path.read_bytes()


def find_summary(directory: Path, summary_name: str = SUMMARY_FILE) -> dict[str, Any] | None:
    """Return the parsed summary, or None if it is absent or was not written by whywhere."""
    try:
        summary = json.loads((directory / summary_name).read_bytes(), object_hook=_SummaryRecord)
    except FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError:
        return None
    has_version = isinstance(summary, dict) and isinstance(summary.get("format_version"), int)
    return summary if has_version and isinstance(summary.get("files"), dict) else None


def is_being_written(directory: Path) -> bool:
    """Return whether a running process has a staging directory in `directory`."""
    if not any(directory.glob(STAGING_PREFIX + "*")):
        return False
    with FileLock(directory / LOCK_FILE):
        _remove_abandoned_staging(directory)
        return any(directory.glob(STAGING_PREFIX + "*"))


@contextmanager
def open_staging_directory(directory: Path, names: Iterable[str], summary_name: str = SUMMARY_FILE) -> Iterator[Path]:
    """Yield a hidden directory in `directory`, in which to write the files `names`, and remove it afterwards."""
    created_directories = [path for path in (directory, *directory.parents) if not path.exists()]
    try:
        directory.mkdir(parents=True, exist_ok=True)
        with FileLock(directory / LOCK_FILE):
            _roll_back(directory)
            _remove_abandoned_staging(directory)
            _list_replaceable_files(directory, names, summary_name)
            staging = Path(tempfile.mkdtemp(prefix=STAGING_PREFIX, dir=directory))
            staging_lock = FileLock(staging / LOCK_FILE)
            staging_lock.acquire()
    except OSError as error:
        cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise InputError(f"cannot write to the directory {str(directory)!r}: {cause}") from None
    try:
        yield staging
    finally:
        staging_lock.release()
        shutil.rmtree(staging, ignore_errors=True)
        if created_directories and all(path.name == LOCK_FILE for path in directory.iterdir()):
            with suppress(OSError):
                (directory / LOCK_FILE).unlink(missing_ok=True)
                for path in created_directories:
                    path.rmdir()


def publish_run(staging: Path, summary: dict[str, Any], summary_name: str = SUMMARY_FILE) -> None:
    """Replace the run in the parent of `staging` by the staged files, with `summary` saved as `summary_name`."""
    directory = staging.parent
    hashes = {path.name: hash_file(path) for path in sorted(staging.iterdir()) if path.name != LOCK_FILE}
    write_json(staging / summary_name, {"format_version": FORMAT_VERSION, **summary, "files": hashes})
    new_names = [*hashes, summary_name]
    with FileLock(directory / LOCK_FILE):
        _roll_back(directory)
        old_hashes = _list_replaceable_files(directory, new_names, summary_name)
        for name, old_hash in old_hashes.items():
            if old_hash:
                back_up_if_edited(directory / name, old_hash)
        (staging / BACKUP_DIRECTORY).mkdir()
        write_json(staging / BACKUP_DIRECTORY / JOURNAL_FILE, [name for name in new_names if name not in old_hashes])
        try:
            backup = (staging / BACKUP_DIRECTORY).rename(directory / BACKUP_DIRECTORY)
            for name in old_hashes:
                (directory / name).replace(backup / name)
            for name in new_names:
                (staging / name).replace(directory / name)
            backup.rename(staging / BACKUP_DIRECTORY)  # the commit point
        finally:
            _roll_back(directory)


def _list_replaceable_files(directory: Path, new_names: Iterable[str], summary_name: str) -> dict[str, str | None]:
    """Return the recorded hashes of the current run's files. Raise InputError if another file is in `new_names`."""
    summary = find_summary(directory, summary_name)
    recorded = {**summary["files"], summary_name: None} if summary else {}
    hashes = {
        path.name: recorded[path.name] for path in directory.iterdir() if path.name in recorded and path.is_file()
    }
    if conflicts := [name for name in new_names if (directory / name).exists() and name not in hashes]:
        raise InputError(
            f"{str(directory)!r} holds {format_names(conflicts)}, which whywhere did not write; choose another --out"
        )
    return hashes


def _roll_back(directory: Path) -> None:
    """Undo an uncommitted `publish_run`, if there is one. The caller must hold the directory's lock."""
    backup = directory / BACKUP_DIRECTORY
    if (backup / JOURNAL_FILE).exists():
        for name in json.loads((backup / JOURNAL_FILE).read_bytes()):
            (directory / Path(name).name).unlink(missing_ok=True)
        for path in backup.iterdir():
            if path.name != JOURNAL_FILE:
                path.replace(directory / path.name)
    shutil.rmtree(backup, ignore_errors=True)


def _remove_abandoned_staging(directory: Path) -> None:
    """Remove the staging directories whose lock no process holds."""
    for staging in directory.glob(STAGING_PREFIX + "*"):
        with suppress(Timeout, FileNotFoundError):
            with FileLock(staging / LOCK_FILE, timeout=0):
                pass
            shutil.rmtree(staging, ignore_errors=True)
