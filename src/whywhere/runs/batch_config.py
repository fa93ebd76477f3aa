"""Parsing of the configuration file of `whywhere batch`."""

import json
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from whywhere.errors import InputError
from whywhere.name_matching import match_name
from whywhere.runs.defaults import get_file_stem, is_directory_available, iter_numbered_names, merge_options
from whywhere.settings import Settings, resolve_setting_name


@dataclass(frozen=True)
class BatchRun:
    name: str
    directory: Path
    default_options: dict[str, Any]
    options: dict[str, Any]  # not yet validated, since an error in one run must not stop the others
    config_directory: Path  # the base of relative paths

    def build_settings(self) -> Settings:
        default_options, options = (
            {resolve_setting_name(key): value for key, value in mapping.items() if key != "name"}
            for mapping in (self.default_options, self.options)
        )
        settings = Settings(**merge_options(default_options, options)).anchored(self.config_directory)
        if settings.data is None and settings.target:
            raise InputError(f"this run has target={settings.target!r} but no data")
        return settings


def read_batch_config(path: Path, output_directory: Path | None = None) -> tuple[Path, list[BatchRun]]:
    """Return the batch's output directory, which the argument overrides, and its runs, each with its own directory."""
    config = _parse_file(path)
    config = {"runs": config} if isinstance(config, list) else config
    if not isinstance(config, dict):
        raise InputError(f"{path}: a batch file holds a list named `runs`")
    config = {match_name(key, ("out", "defaults", "runs"), "section"): value for key, value in config.items()}
    entries, defaults = config.get("runs"), config.get("defaults") or {}
    if (
        not entries
        or not isinstance(entries, list)
        or not all(isinstance(entry, dict) for entry in [defaults, *entries])
    ):
        raise InputError(f"{path}: `runs` must be a list of settings, and `defaults` one set of settings")
    config_directory = path.resolve().parent
    if output_directory is None:
        output_directory = config_directory / str(config["out"]) if config.get("out") else Path("reports", path.stem)
    runs: list[BatchRun] = []
    for entry in entries:
        options = defaults | entry
        data = config_directory / Path(str(options["data"])).expanduser() if options.get("data") else None
        name = str(options.get("name") or get_file_stem(data or "pima"))
        slug = re.sub(r"\W+", "-", name).strip("-")[:60] or "run"
        directory = next(
            output_directory / candidate
            for candidate in iter_numbered_names(slug)
            if all(candidate.casefold() != run.directory.name.casefold() for run in runs)
            and (
                options.get("name") or is_directory_available(output_directory / candidate, data, options.get("target"))
            )
        )
        runs.append(BatchRun(name + directory.name.removeprefix(slug), directory, defaults, entry, config_directory))
    return output_directory, runs


def _parse_file(path: Path) -> Any:
    try:
        if path.suffix.lower() == ".toml":
            return tomllib.loads(path.read_text(encoding="utf-8-sig"))
        if path.suffix.lower() == ".json":
            return json.loads(path.read_bytes())
        # BaseLoader keeps every value a string, so `positive: no` and `007` are not converted.
        return yaml.load(path.read_bytes(), Loader=yaml.BaseLoader)
    except (ValueError, yaml.YAMLError) as error:
        raise InputError(f"{path}: {' '.join(str(error).split())}") from None
