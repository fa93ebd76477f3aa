"""Render many reports in parallel, with an index page."""

import argparse
from pathlib import Path

from whywhere.cli.terminal import print_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="CONFIG", help="a YAML, TOML or JSON file")
    parser.add_argument("--out", type=Path, metavar="DIR", help="the directory for all runs")
    parser.add_argument("--jobs", type=int, metavar="N", help="reports at a time (default: one a core)")


def main(config: Path, out: Path | None = None, jobs: int | None = None) -> int:
    from whywhere.runs.batch import run_batch

    return 0 if run_batch(config, out, jobs, print_text) else 1
