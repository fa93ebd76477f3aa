"""Inference of a text file's separator and quoting from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from whywhere.errors import InputError
from whywhere.io import limits
from whywhere.io.cells import classify_cell, clean_text
from whywhere.io.headers import SampleRow

CANDIDATE_SEPARATORS = "\t;|,"
_SEPARATOR_REGEX = re.compile(f"[{CANDIDATE_SEPARATORS}]")


class QuoteError(InputError):
    """A quoted field is malformed."""


@dataclass(frozen=True)
class Dialect:
    separator: str
    quote: str = '"'
    escape: str = '"'
    has_initial_space: bool = False  # a space follows each separator

    def iter_records(self, lines: Iterable[str], *, strict: bool = False) -> Iterator[SampleRow]:
        """Yield unmodified rows with their line numbers. This is slow: it is for samples and for locating errors."""
        csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_LINE_BYTES))
        reader = csv.reader(
            lines,
            delimiter=self.separator,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            escapechar="\\" if self.escape == "\\" else None,
            skipinitialspace=True,
            strict=strict,
        )
        line = 1
        try:
            for fields in reader:
                if fields:
                    yield SampleRow(line, fields)
                line = reader.line_num + 1
        except csv.Error as error:
            if "field limit" in str(error):
                raise InputError(
                    f"line {line:,} has an unclosed quotation mark, or a field past the limit of "
                    f"{limits.MAX_LINE_BYTES:,} characters; correct it"
                ) from error
            raise QuoteError(
                f"line {line:,} has a quotation mark that is not closed at the end of its field; correct it"
            ) from error

    def parse_sample(self, lines: list[str]) -> list[SampleRow]:
        """Parse `lines` to rows of cleaned cells."""
        records = self.iter_records(map(str.strip, lines) if self.separator == " " else lines)
        return [SampleRow(row.line, [clean_text(cell) for cell in row.cells]) for row in records]


def infer_dialect(lines: list[str], separator: str | None) -> Dialect:
    """Infer the dialect of `lines`. `separator` overrides Excel's "sep=" line, which overrides inference."""
    if not separator and (match := re.match(r'"?sep=(.)"?\s*$', lines[0], re.IGNORECASE)):
        separator = match[1]
    if not separator:
        scores = {candidate: _score_separator(candidate, lines) for candidate in CANDIDATE_SEPARATORS}
        best = max(scores, key=scores.__getitem__)
        separator = best if scores[best] > 0.3 or not _is_space_separated(lines) else " "
    text = "".join(lines)
    has_initial_space = separator != " " and text.count(separator + " ") > text.count(separator) / 2
    dialect = Dialect(separator, has_initial_space=has_initial_space)
    if '"' not in text or _has_valid_quotes(dialect, lines):
        return dialect
    if '\\"' in text and _has_valid_quotes(escaped := replace(dialect, escape="\\"), lines):
        return escaped
    if separator == "\t" and len({line.count(separator) for line in lines if line.strip()}) == 1:
        return replace(dialect, quote="", escape="")  # tab-separated files often have no quoting
    return dialect


def _score_separator(separator: str, lines: list[str]) -> float:
    """Return the fraction of rows with the modal field count, reduced if their cells hold other separators."""
    rows = list(Dialect(separator).iter_records(lines)) if any(separator in line for line in lines) else []
    field_counts = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    if not field_counts:
        return 0
    field_count, row_count = field_counts.most_common(1)[0]
    sample = [cell for row in rows if len(row.cells) == field_count for cell in row.cells[:50]][:500]
    unsplit_count = sum(bool(_SEPARATOR_REGEX.search(cell)) and classify_cell(cell) != "numeric" for cell in sample)
    return row_count / len(rows) * (1 - 0.6 * unsplit_count / len(sample))


def _is_space_separated(lines: list[str]) -> bool:
    """Return whether runs of spaces split `lines`, which are not all blank, into a consistent table with numbers."""
    rows = list(Dialect(" ").iter_records(map(str.strip, lines)))
    field_count, row_count = Counter(len(row.cells) for row in rows).most_common(1)[0]
    has_numbers = any(classify_cell(cell) == "numeric" for cell in rows[-1].cells)
    return 1 < field_count <= len(rows[0].cells) + 1 and row_count >= 0.9 * len(rows) and has_numbers


def _has_valid_quotes(dialect: Dialect, lines: list[str]) -> bool:
    """Return whether `lines` parse strictly. The sample may end inside a quoted field, so a closing quote is tried."""
    for suffix in ([], ['"']):
        with suppress(QuoteError):
            list(dialect.iter_records([*lines, *suffix], strict=True))
            return True
    return False
