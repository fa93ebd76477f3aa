"""User-facing exceptions, and the translation of option names in their messages."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

# Messages are written with flags. Quoted text is user data, and is not translated.
_FLAG_PATTERN = re.compile(
    r"""(?<!\w)'[^']*'(?!\w) | “[^”]*”
    | (?<![\w-])--(?P<name>[a-z]+(?:-[a-z]+)*)(?![\w-]) (?:\ (?P<value>\d+|[.,]|dmy|mdy|regression)(?![\w-]))?""",
    re.VERBOSE,
)
_KEYWORDS_BY_FLAG = {
    "allow-version-mismatch": "allow_version_mismatch=True",
    "held-out": "held_out=True",
    "trust-pickle": "trust_pickle=True",
    "no-rows": "rows=False",
    "out": "folder",
}
_is_command_line = False


class InputError(ValueError):
    """The data, the model or an option cannot be used. The message names the cause.

    >>> try:
    ...     ww.Study(test_size=2)
    ... except ww.InputError as error:
    ...     print(error)
    test_size= must be above 0 and below 1, not 2
    """

    def __str__(self) -> str:
        return translate_flags(super().__str__())


class ModelVersionError(InputError):
    """A saved model may not give its earlier scores with the installed libraries."""


class RenderError(RuntimeError):
    """A notebook raised an error or stopped early. The failed notebook is kept in the run directory.

    >>> issubclass(ww.RenderError, ww.InputError)
    False
    """


@contextmanager
def use_flag_names() -> Iterator[None]:
    """Make messages show options as command-line flags for the duration of the context."""
    global _is_command_line
    previous = _is_command_line
    _is_command_line = True
    try:
        yield
    finally:
        _is_command_line = previous


def is_command_line() -> bool:
    return _is_command_line


def translate_flags(message: str) -> str:
    """Return `message` with its flags replaced by Python keywords, unless `use_flag_names` is active."""
    return message if _is_command_line else _FLAG_PATTERN.sub(_format_keyword, message)


def _format_keyword(match: re.Match[str]) -> str:
    name, value = match["name"], match["value"] or ""
    if name is None:
        return match[0]
    if name in _KEYWORDS_BY_FLAG:
        return f"{_KEYWORDS_BY_FLAG[name]} {value}".strip()
    return f"{name.replace('-', '_')}={value if value.isdigit() or not value else repr(value)}"


def format_names(names: Iterable[object], max_items: int = 8) -> str:
    """Quote the first `max_items` names for an error message, and count the others."""
    quoted = [repr(str(name)) for name in names]
    return ", ".join(quoted[:max_items]) + (f" and {len(quoted) - max_items:,} more" if len(quoted) > max_items else "")
