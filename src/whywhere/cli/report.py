"""Analyse a table and write one HTML report."""

import argparse
import os
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from whywhere.cli.options import add_settings
from whywhere.cli.terminal import print_text
from whywhere.errors import InputError
from whywhere.progress import log_progress
from whywhere.report.notebooks import find_notebooks, join_notebooks
from whywhere.runs.defaults import choose_run_directory, merge_options
from whywhere.runs.run_directory import SUMMARY_FILE, read_summary
from whywhere.settings import EXCLUSIVE_PAIRS, PATH_SETTINGS, SETTING_NAMES, Settings

# These apply to one file in one invocation. A repeat does not inherit them, since its summary is untrusted input.
PERMISSION_SETTINGS = ("trust_pickle", "allow_version_mismatch")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data", nargs="?", metavar="DATA", help="CSV, TSV, Parquet or Excel (default: the Pima example)"
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="the run directory (default: reports/<name of DATA>)")
    parser.add_argument(
        "--settings", type=Path, metavar="RUN_DIR", help="repeat this run in a new directory; other options override it"
    )
    parser.add_argument("--notebooks", type=Path, metavar="DIR", help="run these edited notebooks")
    add_settings(parser, [name for name in SETTING_NAMES if name != "data"])


def main(out: Path | None = None, settings: Path | None = None, notebooks: Path | None = None, **options: Any) -> int:
    from whywhere.runs.rendering import render_run

    original = read_summary(settings.parent if settings.name == SUMMARY_FILE else settings) if settings else {}
    inherited = _get_repeated_settings(original, options, has_notebooks=bool(notebooks)) if settings else {}
    original_hash = original["data_hash"] if settings else None
    merged = Settings.from_mapping(merge_options(inherited, options))
    notebook = join_notebooks(find_notebooks(notebooks))
    _require_input_files(merged)
    directory = out or choose_run_directory(
        merged.data or notebook.parameters.get("data"),
        merged.target or notebook.parameters.get("target"),
        is_repeat=bool(settings),
    )
    if sys.stderr.isatty():  # in a log file, bad input must give exactly one line
        log_progress("Reading the data")
    explicit_options = {name: value for name, value in asdict(merged).items() if name in inherited | options}
    rendered = render_run(notebook, explicit_options, directory)
    # The hash covers the rows as they were read and selected, so it is compared only under the same settings.
    is_comparable = settings is not None and options.keys() <= {"data", "test", *PERMISSION_SETTINGS}
    if has_data_changed := is_comparable and original_hash != rendered.summary["data_hash"]:
        print_text("The data has changed since the run that this one repeats.")
    if original.get("edited_notebooks") and not notebooks:
        print_text("The run that this one repeats had edited notebooks, and this one has not; --notebooks names them.")
    print_text(f"\n{rendered.findings}\n\nReport: {rendered.report}")
    return int(has_data_changed and not (out or options.keys() & {"data", "test"}))  # no option requested the change


def _require_input_files(settings: Settings) -> None:
    try:
        for name in PATH_SETTINGS:
            if path := getattr(settings, name):
                Path(path).expanduser().stat()
    except OSError as error:
        absolute_path = os.path.abspath(path)  # noqa: PTH100  (resolving would follow a broken link)
        raise InputError(
            f"cannot read {'the model file ' if name == 'model' else ''}{absolute_path}: {error.strerror}"
        ) from None


def _get_repeated_settings(summary: dict[str, Any], options: dict[str, Any], *, has_notebooks: bool) -> dict[str, Any]:
    """Return the settings of `summary` that a repeat inherits: the non-default ones that `options` leave valid."""
    cells_supply_inputs = has_notebooks and summary.get("edited_notebooks")
    if not cells_supply_inputs and (absent := [name for name in summary["in_memory"] if name not in options]):
        raise InputError(f"that run took its {' and '.join(absent)} from Python, not from a file; give the file too")
    excluded = {*PERMISSION_SETTINGS, *(name for pair in EXCLUSIVE_PAIRS if options.keys() & pair for name in pair)}
    if options.keys() & {*PATH_SETTINGS, "prediction"}:
        excluded.add("held_out")  # it described other rows, or another model
    inherited = {name: value for name, value in summary["settings"].items() if name not in excluded}
    # Indexing raises if a damaged summary lacks a privacy setting, which must not revert to its default.
    privacy_settings = {name: summary["settings"][name] for name in ("drop", "rows")}
    return Settings.from_mapping(inherited | privacy_settings).changed()
