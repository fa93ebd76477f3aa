"""Single cells: missing-value tokens, classification of a text, and formatting of a value as text."""

import datetime
import re
import unicodedata
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from whywhere.io import dates, numbers

CellKind = Literal["missing", "numeric", "date", "text"]

# These are missing in every column, as no category has such a level.
ALWAYS_MISSING = (
    *("", "?", "NaN", "nan", "<NA>", "NaT", "\\N"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#NV", "#WERT!"),
)
# These can be levels (North America, no garage), so they are missing only in numeric and date columns.
AMBIGUOUS_MISSING = ("na", "n/a", "n.a.", "null")
DASH_TOKENS = ("-", "--", "---", "–", "—", "−")
# In lower case: the tokens that programs write, then those and the ones that people write.
STANDARD_MISSING_TOKENS = frozenset((*map(str.lower, ALWAYS_MISSING), *AMBIGUOUS_MISSING)) - {"?"}
MISSING_TOKENS = STANDARD_MISSING_TOKENS | {*DASH_TOKENS, "?", "none", "nil", "missing", "unknown", ".", "..", "..."}
PADDING_CHARACTERS = " \t\r\n\0\ufeff\u200b\u00a0\u202f\u3000"

_NUMBER_REGEX = re.compile(f"{numbers.INFINITY_PATTERN}|(?-i:{numbers.NUMBER_PATTERN})")
_DATE_REGEX = re.compile(re.sub(r"\?P<\w+>", "?:", "|".join(dates.DATE_PATTERNS)))


def classify_cell(text: str) -> CellKind:
    """Classify `text` by pattern. This is slow, and meant for the few cells that decide a layout or a parser."""
    text = unicodedata.normalize("NFKC", text.strip(PADDING_CHARACTERS))
    if text.lower() in MISSING_TOKENS:
        return "missing"
    if _DATE_REGEX.match(text.lower()):
        return "date"
    return "numeric" if _NUMBER_REGEX.match(text) else "text"


def clean_text(text: str) -> str:
    """Strip padding, collapse whitespace, and apply Unicode NFC normalization."""
    return unicodedata.normalize("NFC", " ".join(text.strip(PADDING_CHARACTERS).split()))


def clean_texts(texts: pa.Array) -> pa.Array:
    """Apply `clean_text` to `texts`, which has no nulls. Only texts that need more than trimming reach Python."""
    texts = pc.utf8_trim(texts, PADDING_CHARACTERS)
    mask = numbers.match_regex(texts, r"  |[\t\r\n\x{a0}\x{2000}-\x{200a}\x{202f}\x{3000}\x{1100}-\x{11ff}\pM]")
    if not mask.any():
        return texts
    cleaned = pa.array([clean_text(text) for text in texts.filter(mask).to_pylist()], texts.type)
    return pc.replace_with_mask(texts, pa.array(mask), cleaned)


def normalize_full_width(texts: pa.Array) -> pa.Array:
    """Replace full-width letters and digits by their ASCII forms (Unicode NFKC)."""
    return texts if pc.all(pc.string_is_ascii(texts)).as_py() else pc.utf8_normalize(texts, "NFKC")


def format_cell(value: object) -> str:
    """Format a spreadsheet cell or a Python object as a CSV file would hold it."""
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    if isinstance(value, float | np.floating) and value.is_integer() and abs(float(value)) < 2**63:
        return str(int(value))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return str(value)


def format_cell_unambiguously(value: object) -> str:
    """Apply `format_cell`, and write the number 1.234 as 1.2340, so that its point is not a thousands separator."""
    if isinstance(value, str):
        return value
    text = format_cell(value)
    return text + "0" if numbers.AMBIGUOUS_POINT_REGEX.fullmatch(text) else text
