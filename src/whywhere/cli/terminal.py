"""Terminal output: text, progress messages and warnings."""

import logging
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from whywhere.progress import LOGGER

CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def print_text(text: str, stream: TextIO | None = None) -> None:
    """Print `text`, with control characters and characters that `stream` cannot encode replaced."""
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    print(CONTROL_CHARACTERS.sub(" ", text).encode(encoding, "replace").decode(encoding), file=stream, flush=True)


class _ProgressHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()  # a step in progress, or a warning if it ends in a full stop
        print_text(message if message.endswith(".") else f"{message} ...", sys.stderr)


@contextmanager
def print_diagnostics() -> Iterator[None]:
    """Print the package's log messages to stderr, and each warning as one line without its source location."""
    handler = _ProgressHandler()
    previous_level = LOGGER.level
    LOGGER.addHandler(handler)
    LOGGER.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print_text(
                f"Warning: {' '.join(str(message).split())}", sys.stderr
            )
            yield
    finally:
        LOGGER.removeHandler(handler)
        LOGGER.setLevel(previous_level)
