"""Matching of column and option names despite differences of case and spacing."""

import difflib
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

from whywhere.errors import InputError, format_names


def fold_text(text: object) -> str:
    """Return `text` case-folded, with runs of whitespace collapsed."""
    return " ".join(str(text).split()).casefold()


def normalize_name(name: object) -> str:
    """Return `name` case-folded, without spaces and underscores; LightGBM replaces the former by the latter."""
    return unicodedata.normalize("NFC", fold_text(name)).replace(" ", "").replace("_", "")


def find_candidates[Name: Hashable](requested_names: Iterable[object], names: Iterable[Name]) -> dict[str, list[Name]]:
    """Return the matches of each requested name under the strictest normalization that has any.

    A name that matches one requested name is not a candidate for another.
    """
    candidates: dict[str, list[Name]] = {str(name): [] for name in requested_names}
    available_names = list(names)
    normalizers: tuple[Callable[[object], str], ...] = (str, fold_text, normalize_name)
    for normalize in normalizers:
        if not (unmatched := [name for name, matches in candidates.items() if not matches]):
            break
        names_by_key = defaultdict(list)
        for name in available_names:
            names_by_key[normalize(name)].append(name)
        candidates |= {spelling: names_by_key.pop(normalize(spelling), []) for spelling in unmatched}
        available_names = [name for group in names_by_key.values() for name in group]
    return candidates


def find_names[Name: Hashable](requested_names: Iterable[object], names: Iterable[Name]) -> dict[Name, str]:
    """Map each of `names` that is requested to its requested spelling, skipping absent and ambiguous names."""
    return {
        matches[0]: spelling
        for spelling, matches in find_candidates(requested_names, names).items()
        if len(matches) == 1
    }


def match_name(requested_name: object, names: Iterable[str], noun: str = "column") -> str:
    """Return the one element of `names` that matches `requested_name`, or raise InputError with a suggestion."""
    known_names = list(names)
    (matches,) = find_candidates([requested_name], known_names).values()
    if len(set(matches)) == 1:
        return matches[0]
    if matches:
        raise InputError(f"{noun} {str(requested_name)!r} could mean {format_names(matches)}; spell it exactly")
    names_by_folded_text = {fold_text(name): name for name in known_names}
    nearest = difflib.get_close_matches(fold_text(requested_name), names_by_folded_text, n=1)
    hint = (
        f"did you mean {names_by_folded_text[nearest[0]]!r}?"
        if nearest
        else f"the choices are {format_names(known_names)}"
    )
    raise InputError(f"no {noun} named {str(requested_name)!r}; {hint}")


def match_columns(model_columns: Sequence[str], table_columns: list[Hashable]) -> list[Hashable]:
    """Return the element of `table_columns` that matches each of `model_columns`, or raise InputError."""
    if list(model_columns) == table_columns:
        return table_columns
    candidates = find_candidates(model_columns, table_columns)
    if absent := [name for name, columns in candidates.items() if not columns]:
        unused_columns = [column for column in table_columns if [column] not in candidates.values()]
        hint = f"; the data's other columns are {format_names(unused_columns)}" if unused_columns else ""
        raise InputError(f"the model needs columns that the data lacks: {format_names(absent)}{hint}")
    if ambiguous := [name for name, columns in candidates.items() if len(columns) > 1]:
        raise InputError(
            f"the data has more than one column for the model's {format_names(ambiguous)}; keep one of each"
        )
    return [columns[0] for columns in candidates.values()]


def make_names_unique[Name: Hashable](names: Sequence[Name]) -> list[Name | str]:
    """Name a blank column after its position (`column_3`), and number duplicates (`age`, `age_2`)."""
    reserved = set(names)
    duplicate_counts: dict[Name | str, int] = {}
    for position, original_name in enumerate(names, 1):
        stem: Name | str = original_name if str(original_name).strip() else f"column_{position}"
        name = stem
        while name in duplicate_counts or (name != original_name and name in reserved):
            duplicate_counts[stem] = duplicate_counts.get(stem, 1) + 1
            name = f"{stem}_{duplicate_counts[stem]}"
        duplicate_counts[name] = 1
    return list(duplicate_counts)
