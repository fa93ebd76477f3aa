"""Merging of the spellings of a category's levels as a table is read.

This runs in Arrow, as a column may have millions of distinct texts. `Levels` matches the values of a typed column.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from whywhere.io.cells import normalize_full_width
from whywhere.io.factorized_text import FactorizedText
from whywhere.stats.arrays import BoolArray, IndexArray

MAX_TYPO_FRACTION = 0.05  # of the rows of codes such as "NY", in a minority spelling such as "ny"
_SHORT_WORDS = frozenset({"no", "ok", "on", "off", "all", "ja", "nee", "non", "si", "sí"})
_ONE_LETTER_ANSWERS = ({"y", "n"}, {"t", "f"}, {"m", "f"})


def merge_spellings(
    factorized: FactorizedText, is_missing: BoolArray, *, known_levels: Sequence[str], sort: bool
) -> tuple[pd.Categorical, int]:
    """Give each level its spelling in `known_levels`, or else its most frequent one.

    Return the categorical, and the number of rows that were changed to the most frequent spelling.
    """
    texts, counts = factorized.texts.filter(~is_missing), factorized.counts[~is_missing]
    merged = _find_most_frequent_spellings(texts, counts)
    is_changed = pc.not_equal(merged, texts)
    if known_levels:
        merged = pc.coalesce(_find_known_spellings(texts, known_levels), merged)
        is_changed = pc.and_(is_changed, pc.not_equal(merged, texts))
    elif (factorized.is_in(("true", "false")) | is_missing).all():
        merged = pc.utf8_capitalize(merged)
    levels = pc.unique(merged).sort() if sort else pc.unique(merged)
    codes = np.full(len(is_missing), -1, np.int32)
    codes[~is_missing] = pc.index_in(merged, levels).to_numpy()
    values = pd.Categorical.from_codes(
        factorized.to_rows(codes, -1), pd.Index(pd.array(levels, dtype="str")), validate=False
    )
    return values, int(counts[np.asarray(is_changed)].sum())


def _normalize_texts(texts: pa.Array) -> pa.Array:
    """Normalize full-width characters, and remove a full stop after a final letter."""
    texts = normalize_full_width(texts)
    has_full_stops = pc.any(pc.ends_with(texts, ".")).as_py()
    return pc.replace_substring_regex(texts, r"(\pL)\.$", r"\1") if has_full_stops else texts


def _find_most_frequent_spellings(texts: pa.Array, counts: IndexArray) -> pa.Array:
    """Return, for each of `texts`, the spelling of its level that has the largest total of `counts`."""
    normalized = _normalize_texts(texts)
    lowered = pc.dictionary_encode(pc.utf8_lower(normalized))
    if len(lowered.dictionary) == len(texts):
        return texts
    has_variants = pa.array(np.bincount(lowered.indices)[np.asarray(lowered.indices)] > 1)
    table = pa.table({"text": texts, "normalized": normalized, "lowered": lowered.dictionary_decode(), "count": counts})
    variants = table.filter(has_variants).to_pandas()
    case_insensitive_levels = _find_case_insensitive_levels(
        variants, first_levels=set(lowered.dictionary[:3].to_pylist())
    )
    variants["level"] = variants["normalized"].mask(
        variants["lowered"].isin(case_insensitive_levels), variants["lowered"]
    )
    variants["count"] = variants.groupby("text")["count"].transform("sum")
    most_frequent = (
        variants.sort_values(["count", "text"], ascending=[False, True])
        .groupby("level")["text"]
        .transform("first")
        .sort_index()
    )
    return pc.replace_with_mask(texts, has_variants, pa.array(most_frequent.to_numpy(), texts.type))


def _find_case_insensitive_levels(variants: pd.DataFrame, first_levels: set[str]) -> list[str]:
    """Return the lower-case levels that are case-insensitive: words, and codes with few rows in other spellings.

    In a code, case may be significant: AA, Aa and aa; mW and MW. `first_levels` has up to three of the column's levels.
    """
    if first_levels in _ONE_LETTER_ANSWERS:
        return list(first_levels)
    variants = variants.groupby(["lowered", "normalized"], as_index=False)["count"].sum()
    variants = variants[variants["lowered"].duplicated(keep=False)]
    texts = variants["normalized"].str
    is_mixed_case = ~(texts.isupper() | texts.istitle() | (texts.slice(1) == texts.slice(1).str.lower()))
    mixed_case_counts = is_mixed_case.groupby(variants["lowered"]).sum()
    words = [level for level, count in mixed_case_counts.items() if count < 2 and _is_word(str(level))]
    code_counts = variants[~variants["lowered"].isin(words)].groupby("lowered")["count"]
    row_count = code_counts.sum().sum()
    are_typos = len(first_levels) > 1 and row_count - code_counts.max().sum() <= MAX_TYPO_FRACTION * row_count
    return list(mixed_case_counts.index) if are_typos else words


def _is_word(text: str) -> bool:
    return text in _SHORT_WORDS or len(set(filter(str.isalpha, text))) > 2


def _find_known_spellings(texts: pa.Array, known_levels: Sequence[str]) -> pa.Array:
    """Return each text's known level, or null. A looser key is tried only if it keeps the known levels distinct."""
    levels = pa.array(known_levels, texts.type)
    indices = pc.index_in(texts, levels)
    for to_keys in (_normalize_texts, lambda values: pc.utf8_lower(_normalize_texts(values)), _strip_zeros):
        if indices.null_count and len(pc.unique(keys := to_keys(levels))) == len(levels):
            indices = pc.coalesce(indices, pc.index_in(to_keys(texts), keys))
    return levels.take(indices)


def _strip_zeros(texts: pa.Array) -> pa.Array:
    """Strip the zeros that a spreadsheet removes from 00501, and that a float adds to 7."""
    return pc.replace_substring_regex(texts, r"^0*(\d+)(?:\.0+)?$", r"\1")
