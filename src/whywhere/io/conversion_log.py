"""The conversions that reading applied to a table, as notes and cautions for the report.

Notes hold only column names and counts. Only the detail of a caution may quote a cell.
"""

from collections.abc import Mapping
from enum import Enum

from whywhere import formatting
from whywhere.cautions import Caution
from whywhere.errors import format_names

MAX_ROWS_WITHOUT_CAUTION = 3
# By convention, which is a decimal mark or a date order: its note, and the convention that conflicts with it.
_CONVENTION_NOTES = {
    ".": ("Numbers were read with a decimal point", ","),
    ",": ("Numbers were read with a decimal comma", "."),
    "dmy": ("Dates were read with the day before the month", "mdy"),
    "mdy": ("Dates were read with the month before the day", "dmy"),
}


class Conversion(Enum):
    """What reading did to some cells of a column. Each value is the template of a note."""

    STANDARD_MISSING = "Marks that stand for no value were read as missing in {}."
    INFORMAL_MISSING = "Signs or words that seem to stand for no value were read as missing in {}."
    DECLARED_MISSING = "Values named with --missing were read as missing in {}."
    UNPARSED = "Stray text among numbers or dates was read as missing in {}."
    BOUND = "Values given only as a limit were read as that limit in {}."
    TWO_DIGIT_YEAR = "Years of two digits do not say their century in {}."
    INFINITE = "Infinite values were read as missing in {}."
    PERCENT = "Percentages were read as fractions of one in {}."
    CURRENCY = "Currency signs were dropped, with no conversion, in {}."
    MIXED_CURRENCIES = "Amounts with different currency signs were read alike, with no conversion, in {}."
    DURATION = "Durations were read as seconds in {}."
    CASE_MERGED = "Spellings that differ only in case were merged into the most frequent one in {}."
    KEPT_AS_LEVEL = "A word that may stand for no value was kept as a category in {}; --missing makes it missing."
    MIXED_TYPES = "Numbers or dates are mixed with too much text in {}, so each value was read as a category."


# These keep the meaning of the cells, so they get a note and no caution.
_LOSSLESS_CONVERSIONS = (
    Conversion.STANDARD_MISSING,
    Conversion.DECLARED_MISSING,
    Conversion.KEPT_AS_LEVEL,
    Conversion.MIXED_TYPES,
)
# These are warnings, each with its recommendation. The others are notices.
_WARNING_RECOMMENDATIONS = {
    Conversion.UNPARSED: (
        "If that text stands for a value, write the value; if it stands for none, name it with --missing."
    ),
    Conversion.BOUND: "",
    Conversion.MIXED_CURRENCIES: "Convert the amounts to one currency.",
}


def describe_conversions(
    counts_by_column: Mapping[str, Mapping[Conversion, int]], details_by_column: Mapping[str, Mapping[Conversion, str]]
) -> tuple[list[str], list[Caution]]:
    """Return a note on each conversion, and a caution on each lossy one of more than MAX_ROWS_WITHOUT_CAUTION cells."""
    notes, cautions = [], []
    for conversion in Conversion:
        counts = {name: by_kind[conversion] for name, by_kind in counts_by_column.items() if by_kind.get(conversion)}
        if counts:
            notes.append(_format_conversion(conversion, counts))
        counts = {name: count for name, count in counts.items() if count > MAX_ROWS_WITHOUT_CAUTION}
        if counts and conversion not in _LOSSLESS_CONVERSIONS:
            detail = next(filter(None, (details_by_column.get(name, {}).get(conversion) for name in counts)), "")
            cautions.append(
                Caution(
                    "warning" if conversion in _WARNING_RECOMMENDATIONS else "notice",
                    _format_conversion(conversion, counts),
                    detail,
                    _WARNING_RECOMMENDATIONS.get(conversion, ""),
                )
            )
    return notes, cautions


def _format_conversion(conversion: Conversion, counts: Mapping[str, int]) -> str:
    noun = "different value" if conversion is Conversion.MIXED_TYPES else "cell"
    return conversion.value.format(
        formatting.format_list(f"{name!r} ({formatting.format_count(count, noun)})" for name, count in counts.items())
    )


def describe_conventions(convention_by_column: Mapping[str, str | None]) -> list[str]:
    """Return a note on each decimal mark and date order in use, which names its columns if others conflict."""
    names_by_convention = {
        convention: [name for name, value in convention_by_column.items() if value == convention]
        for convention in _CONVENTION_NOTES
    }
    return [
        f"{text} in {format_names(names_by_convention[convention])}."
        if names_by_convention[conflicting]
        else f"{text}."
        for convention, (text, conflicting) in _CONVENTION_NOTES.items()
        if names_by_convention[convention]
    ]


def describe_lines(dropped_counts: Mapping[str, int], short_count: int) -> tuple[list[str], list[Caution]]:
    """Return notes and cautions on the lines that were dropped, by reason, and on those that ended early."""
    reasons = ", ".join(f"{reason} ({count:,})" for reason, count in dropped_counts.items())
    candidates = [  # each note, its number of lines, and the number of those that are empty and so need no caution
        (
            f"Lines that are not data were left out: {reasons}.",
            sum(dropped_counts.values()),
            dropped_counts.get("empty lines", 0),
        ),
        (
            f"{formatting.format_count(short_count, 'line')} ended early; the last columns were read as missing.",
            short_count,
            0,
        ),
    ]
    return (
        [note for note, count, _ in candidates if count],
        [
            Caution("notice", note)
            for note, count, empty_count in candidates
            if count - empty_count > MAX_ROWS_WITHOUT_CAUTION
        ],
    )
