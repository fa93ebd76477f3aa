"""Options for reading a file. This module needs only the standard library, so that the command line starts quickly."""

from dataclasses import dataclass

from whywhere.errors import InputError

SEPARATOR_NAMES = {",": "comma", ";": "semicolon", "\t": "tab", "|": "pipe", " ": "space"}
_SEPARATOR_BY_NAME = {name: separator for separator, name in SEPARATOR_NAMES.items()} | {"\\t": "\t"}


@dataclass(frozen=True)
class ReadOptions:
    """Options for reading a file. Each that is None is inferred from the file.

    >>> ww.tidy_frame(ww.pima(), ww.ReadOptions(missing=("bmi=0",))).frame["bmi"].hasnans
    True
    """

    sep: str | None = None  # one character, or a word such as "tab"
    decimal: str | None = None  # "." or ","
    header_row: int | None = None  # the 1-based line of the column names; 0 when there are none
    sheet: str | int | None = None  # a name, or a 1-based number
    date_order: str | None = None  # "dmy" or "mdy"
    missing: tuple[str, ...] = ()  # "VALUE" for every column, or "COLUMN=VALUE"
    encoding: str | None = None  # of a text file, such as "cp1251"

    def __post_init__(self) -> None:
        if self.sep is not None:
            sep = _SEPARATOR_BY_NAME.get(str(self.sep).lower(), str(self.sep))
            if len(sep) != 1 or sep in '"\r\n\0' or sep.isalnum():
                raise InputError(f"--sep must be one character such as ';', or tab or space, not {self.sep!r}")
            object.__setattr__(self, "sep", sep)
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal must be '.' or ',', not {self.decimal!r}")
        if self.header_row is not None and (type(self.header_row) is not int or self.header_row < 0):
            raise InputError(f"--header-row must be a line number, or 0 for no header, not {self.header_row!r}")
        if self.date_order not in (None, "dmy", "mdy"):
            raise InputError(f"--date-order must be dmy or mdy, not {self.date_order!r}")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError, ValueError:
            raise InputError(f"--encoding must be a codec such as utf-8 or cp1251, not {self.encoding!r}") from None
        tokens = [self.missing] if isinstance(self.missing, str | int | float) else self.missing or ()
        object.__setattr__(self, "missing", tuple(str(token) for token in tokens))
        for token in self.missing:
            if not token.split("=", 1)[-1].strip():
                raise InputError(f"--missing takes VALUE or COLUMN=VALUE, such as -999 or bmi=0, not {token!r}")


DEFAULT_OPTIONS = ReadOptions()
