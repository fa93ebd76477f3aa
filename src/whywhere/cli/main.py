"""The entry point of the command line: it dispatches to a command, and maps errors to exit statuses."""

import argparse
import gc
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

import whywhere
from whywhere.cli.terminal import print_diagnostics, print_text
from whywhere.errors import InputError, RenderError, use_flag_names

COMMAND_NAMES = ("report", "explain", "check", "batch", "notebooks")
TERMINATION_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


class _ArgumentParser(argparse.ArgumentParser):
    """Raises InputError on a usage error, instead of printing the usage and exiting."""

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see `{self.prog} --help`)")


class _VersionAction(argparse.Action):
    """Unlike argparse's own action, it reads the package metadata only when it is invoked."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        print(f"whywhere {whywhere.__version__}")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    parser = _ArgumentParser(prog="whywhere", description=whywhere.__doc__, allow_abbrev=False)
    parser.add_argument("--version", action=_VersionAction, nargs=0, help="show the version")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in COMMAND_NAMES:
        module = import_module(f"whywhere.cli.{name}")
        module.add_arguments(
            commands.add_parser(name, help=module.__doc__, description=module.__doc__, allow_abbrev=False)
        )
    return parser


@use_flag_names()
def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return the exit status.

    0: success. 1: a check, repeat or batch run failed. 2: bad input. 3: a notebook failed. 130: interrupted.
    """
    previous_handlers = {
        number: signal.signal(number, signal.default_int_handler)
        for number in TERMINATION_SIGNALS
        if signal.getsignal(number) != signal.SIG_IGN  # under nohup, SIGHUP stays ignored
    }
    try:
        options = {
            name: value for name, value in vars(build_parser().parse_args(arguments)).items() if value is not None
        }
        with print_diagnostics():
            return int(import_module(f"whywhere.cli.{options.pop('command')}").main(**options))
    except InputError as error:
        return _report_error(str(error), 2)
    except RenderError as error:
        return _report_error(str(error), 3)
    except BrokenPipeError:  # the reading process, such as `head`, has exited
        return 141
    except OSError as error:
        location = f": {error.filename}" if error.filename else ""
        return _report_error(f"{error.strerror or error}{location}", 2)
    except MemoryError:
        return _report_error("out of memory; use fewer rows, or Parquet with --scheduler", 2)
    except KeyboardInterrupt:
        return _report_error("stopped", 130)
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


def _report_error(message: str, exit_status: int) -> int:
    print_text(f"whywhere: {' '.join(message.splitlines())}", sys.stderr)
    return exit_status


def run() -> NoReturn:
    """Run `main` as the console script."""
    gc.set_threshold(50_000)  # importing libraries allocates many objects and little garbage
    exit_status = main()
    gc.freeze()  # otherwise the interpreter spends 0.3 s collecting the libraries' objects at exit
    sys.exit(exit_status)
