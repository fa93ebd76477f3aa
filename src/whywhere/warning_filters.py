"""Suppression of libraries' warnings about data.

The drivers score synthetic rows and the GLM fits separated classes, so libraries warn of unknown levels, overflow and
convergence; the callers test for those themselves. Deprecations are not filtered.
"""

import threading
import warnings
from contextlib import ExitStack


class _SharedWarningFilter:
    """A context manager that is reference-counted, as overlapping `catch_warnings` in threads would leak filters."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._depth = 0
        self._stack = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._depth:
                self._stack.enter_context(warnings.catch_warnings(action="ignore", category=UserWarning))
                warnings.simplefilter("ignore", RuntimeWarning)
            self._depth += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._depth -= 1
            if not self._depth:
                self._stack.close()


suppress_data_warnings = _SharedWarningFilter()
