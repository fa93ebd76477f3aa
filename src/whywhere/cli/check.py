"""Check that a model is still fit for new rows, with or without their labels."""

import argparse
from pathlib import Path
from typing import Any

from whywhere.cli.options import add_new_data_arguments
from whywhere.cli.terminal import print_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_new_data_arguments(parser, "prediction", "alpha")
    tolerance_help = "the share of the earlier loss by which a measure may change and count as the same (default: 0.05)"
    parser.add_argument("--tolerance", type=float, metavar="SHARE", help=tolerance_help)
    parser.add_argument("--time", metavar="COL", help="give the figures by period of this column (default: the run's)")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="also write check.html and check.json to this directory"
    )


def main(run: Path, new_data: Path, out: Path | None = None, **options: Any) -> int:
    from whywhere.monitoring.check import Check
    from whywhere.runs.saved_run import open_run

    check = Check(open_run(run), new_data, **options)  # validates the directory and options before a kernel starts
    if out is None:
        print_text(str(check.result))
        return int(not check.result.passed)
    from whywhere.runs.check_page import render_check

    page = render_check(run, new_data, options, out)
    print_text(f"{page.text}\nThe page: {page.path}")
    return int(not page.passed)
