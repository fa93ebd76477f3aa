"""Copy the notebooks out for editing."""

import argparse
from pathlib import Path

from whywhere.cli.terminal import print_text
from whywhere.report.notebooks import copy_notebooks


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIR")


def main(directory: Path) -> int:
    print_text("\n".join(map(str, copy_notebooks(directory))))
    return 0
