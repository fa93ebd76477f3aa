"""Command-line options, generated from the fields of `Settings`."""

import argparse
from collections.abc import Collection
from dataclasses import Field, fields
from itertools import groupby
from pathlib import Path
from typing import Any

from whywhere.settings import Settings, format_flag, get_choices


def add_settings(parser: argparse.ArgumentParser, names: Collection[str]) -> None:
    """Add an option for each setting in `names`, grouped by section."""
    selected = [setting for setting in fields(Settings) if setting.name in names]
    for section, settings in groupby(selected, key=lambda setting: setting.metadata["section"]):
        group = parser.add_argument_group(section)
        for setting in settings:
            flag = format_flag(f"no_{setting.name}" if setting.default is True else setting.name)
            group.add_argument(flag, dest=setting.name, **_build_argument_options(setting))


def _build_argument_options(setting: Field[Any]) -> dict[str, Any]:
    """Return the keywords of `add_argument`. An omitted option parses as None, so it can be told from its default."""
    help_text, default = setting.metadata["help"], setting.default
    if isinstance(default, bool):
        return {"help": help_text, "action": "store_const", "const": not default}
    if choices := get_choices(setting):
        help_text += f": {', '.join(choices)}"
    if isinstance(default, str | float | int):
        help_text += f" (default: {round(default, 2) if isinstance(default, float) else default})"
    action = "store" if isinstance(default, str | float | int | None) else "append"
    return {"help": help_text, "action": action, "metavar": setting.metadata["metavar"]}


def add_new_data_arguments(parser: argparse.ArgumentParser, *extra_settings: str) -> None:
    """Add the arguments that `explain` and `check` share, and the options for `extra_settings`."""
    parser.add_argument("run", type=Path, metavar="RUN_DIR")
    parser.add_argument("new_data", type=Path, metavar="NEW_DATA")
    read_settings = [setting.name for setting in fields(Settings) if setting.metadata["section"] == "reading"]
    add_settings(
        parser, [*read_settings, "model", "trust_pickle", "allow_version_mismatch", "scheduler", *extra_settings]
    )
