"""Score new rows, with each one's top drivers."""

import argparse
from pathlib import Path
from typing import Any

from whywhere.cli.options import add_new_data_arguments
from whywhere.cli.terminal import print_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_new_data_arguments(parser, "id", "top")
    parser.add_argument("--out", type=Path, metavar="FILE", required=True, help="the CSV file to write")
    parser.add_argument("--flagged", action="store_const", const=True, help="keep only the rows that the model flags")
    parser.add_argument("--repaired", action="store_const", const=True, help="apply the run's repair to each score")
    parser.add_argument(
        "--reasons", type=Path, metavar="FILE", help="your own wording: a CSV file of feature, reason and perhaps code"
    )


def main(run: Path, new_data: Path, out: Path, **options: Any) -> int:
    from whywhere.runs.explain import explain_to_file
    from whywhere.runs.saved_run import open_run

    print_text("\n".join(explain_to_file(open_run(run), new_data, out, options)))
    return 0
