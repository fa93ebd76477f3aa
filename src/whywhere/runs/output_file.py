"""Replacement of the output file of `explain`, without loss of the user's edits."""

from collections.abc import Iterable
from pathlib import Path

from whywhere.errors import InputError
from whywhere.io.writers import CsvChunk, write_csv
from whywhere.runs.run_directory import back_up_if_edited, hash_file, replace_atomically


def validate_output_path(path: Path, input_path: Path) -> None:
    """Raise InputError unless `path` suits a CSV file, and is new, empty or an earlier output."""
    if path.suffix.lower() in (".xlsx", ".xls", ".parquet", ".gz", ".json", ".tsv"):
        raise InputError(f"explain writes plain CSV, so {path.name!r} would mislead; end the name in .csv")
    if not path.exists():
        return
    if path.is_file() and path.resolve() != input_path.resolve():
        with path.open("rb") as file:
            header = file.readline(10_000)
        if not header or _get_hash_path(path).exists() or (b"pos_1_effect" in header and b"explanation" in header):
            return
    raise InputError(f"{str(path)!r} exists, and is not an earlier output of explain; choose another --out")


def write_output(path: Path, chunks: Iterable[CsvChunk]) -> Path | None:
    """Replace `path` by `chunks` atomically. If it was edited since it was written, return the path of a backup."""
    path.parent.mkdir(parents=True, exist_ok=True)
    hash_path = _get_hash_path(path)
    with replace_atomically(path) as temporary_path:
        write_csv(temporary_path, chunks)
        new_hash = hash_file(temporary_path)
        old_hash = hash_path.read_text("ascii", "replace") if hash_path.exists() else None
        backup_path = back_up_if_edited(path, new_hash, old_hash) if path.exists() and path.stat().st_size else None
    hash_path.write_text(new_hash, "ascii")
    return backup_path


def _get_hash_path(path: Path) -> Path:
    """Return the hidden file that stores the hash of `path` as it was written."""
    return path.with_name(f".{path.name}.whywhere")
