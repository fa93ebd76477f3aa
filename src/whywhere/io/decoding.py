"""Decoding of a plain or gzipped file to a stream of text."""

import codecs
import gzip
import io
from itertools import chain
from pathlib import Path
from typing import TextIO

import pandas as pd
from charset_normalizer import from_bytes

from whywhere import formatting
from whywhere.cautions import Caution
from whywhere.errors import InputError
from whywhere.io import limits

BLOCK_SIZE = 1 << 20  # bytes or characters per read


def read_signature(path: Path) -> bytes:
    """Return the first bytes of the file, which identify its format."""
    with path.open("rb") as file:
        return file.read(8)


def is_gzip(path: Path) -> bool:
    return read_signature(path).startswith(b"\x1f\x8b")


def open_text(path: Path, encoding: str | None, legacy_encoding: str | None) -> TextIO:
    """Open `path` with universal newlines. Without `encoding`, choose among UTF-8, UTF-16 and `legacy_encoding`."""
    if not encoding:
        # These settings disable the test for prose, which a table full of £ or °C would fail, and the search for a
        # declared charset, which a cell may hold.
        match = from_bytes(
            _read_non_ascii_block(path),
            cp_isolation=["utf_8", "utf_16", legacy_encoding or "cp1252"],
            steps=1,
            chunk_size=1,
            threshold=10,
            preemptive_behaviour=False,
        ).best()
        if match is None:
            raise InputError("the file is not text in UTF-8, Parquet or Excel; if it is text, name its --encoding")
        encoding = match.encoding
    return io.TextIOWrapper(_open_bytes(path), encoding=codecs.lookup(encoding).name)


def format_encoding(encoding: str) -> str:
    return encoding.upper().replace("CP125", "Windows-125")


def build_encoding_cautions(encoding: str, frame: pd.DataFrame) -> list[Caution]:
    """Quote one non-ASCII name or value of `frame`, if any, as legacy encodings cannot be distinguished reliably."""
    values = (column.value_counts().index for _, column in frame.items() if column.dtype.kind == "O")
    example = next((text for texts in chain([frame.columns], values) for text in texts if not text.isascii()), None)
    headline = f"The file is not in UTF-8, and was read as {format_encoding(encoding)}; --encoding names another."
    detail = f"Check that {formatting.shorten(example, 40)!r} is spelt as it should be."
    return [Caution("notice", headline, detail)] if example else []


def _open_bytes(path: Path) -> gzip.GzipFile | io.BufferedReader:
    return gzip.GzipFile(path) if is_gzip(path) else path.open("rb")


def _read_non_ascii_block(path: Path) -> bytes:
    """Return the first block of whole lines that is not ASCII, without loading the whole file."""
    with _open_bytes(path) as file:
        while block := file.read(BLOCK_SIZE) + file.readline(limits.MAX_LINE_BYTES):
            if not block.isascii():
                # In UTF-16, a line feed ends with a null byte.
                return block + (file.read(1) if file.peek(1).startswith(b"\0") else b"")
            limits.check_compression_ratio(file.tell(), path.stat().st_size)
    return b""
