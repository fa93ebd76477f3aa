"""A run's default directory, and the merging of its options with inherited ones."""

import re
from collections.abc import Iterator, Mapping
from itertools import chain, count
from pathlib import Path
from typing import Any

from whywhere.name_matching import find_names, normalize_name
from whywhere.runs.run_directory import SUMMARY_FILE, find_summary, is_being_written
from whywhere.settings import Settings


def get_file_stem(data: object) -> str:
    """Return the name of the file `data` without its extensions: sales.2024 for sales.2024.csv.gz."""
    name = Path(str(data)).expanduser().resolve().name
    return re.sub(r"(?i)(\.[a-z]\w*)?(\.gz)?$", "", name).strip(". ") or "data"


def iter_numbered_names(name: str) -> Iterator[str]:
    """Yield NAME, NAME-2, NAME-3, and so on."""
    return (f"{name}-{number}" if number > 1 else name for number in count(1))


def is_directory_available(directory: Path, data: object, target: object) -> bool:
    """Return whether a run in `directory` would replace at most an earlier run of the same `data` and `target`."""
    if is_being_written(directory):
        return False
    if (summary := find_summary(directory)) is None:
        return not (directory / SUMMARY_FILE).exists()
    data_path = str(Path(str(data)).expanduser().resolve()) if data else None
    is_same_data = summary.get("settings", {}).get("data") == data_path and "data" not in summary.get("in_memory", ())
    return is_same_data and (not target or normalize_name(summary.get("target")) == normalize_name(target))


def choose_run_directory(data: object, target: object, *, is_repeat: bool = False) -> Path:
    """Return the first available directory under reports/. With `is_repeat`, it must not contain any run."""
    directories = (Path("reports", name) for name in iter_numbered_names(get_file_stem(data or "pima")))
    return next(
        directory
        for directory in chain([] if data else [Path("reports")], directories)
        if is_directory_available(directory, data, target) and not (is_repeat and (directory / SUMMARY_FILE).exists())
    )


def merge_options(inherited: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return `inherited` updated by `overrides`, except that a column stays in `drop` until `keep` names it."""
    inherited_settings, override_settings = (
        Settings(drop=options.get("drop", ()), keep=options.get("keep", ())) for options in (inherited, overrides)
    )
    overridden_drops = find_names([*override_settings.keep, *override_settings.drop], inherited_settings.drop)
    overridden_keeps = find_names(override_settings.drop, inherited_settings.keep)
    column_options = {
        "drop": (*(name for name in inherited_settings.drop if name not in overridden_drops), *override_settings.drop),
        "keep": override_settings.keep
        or tuple(name for name in inherited_settings.keep if name not in overridden_keeps),
    }
    return {name: column_options.get(name, value) for name, value in {**inherited, **overrides}.items()}
