"""Conditions on one column as text. An edge is a number or a date, and is never rounded."""

import json
import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import pairwise

MIN_GROUPED_NUMBER = 1e4  # smaller numbers, such as years, take no thousands separator


def format_edge(edge: float | datetime, *, group_digits: bool = False) -> str:
    """Return the shortest text that parses back to `edge`, with thousands separators if `group_digits`."""
    if isinstance(edge, datetime):
        return str(edge).removesuffix(" 00:00:00")
    separator = "," if group_digits and abs(edge) >= MIN_GROUPED_NUMBER else ""
    return format(float(edge) or 0.0, separator).removesuffix(".0")  # `or` drops the sign of -0.0


def quote_feature(feature: str) -> str:
    """Put backticks around a name that could be parsed as a number or as part of a rule."""
    is_plain = re.fullmatch(r"[^\W\d][\w .\-/]*(?<! )", feature) and not re.search(r" (and|or|is) ", f" {feature} ")
    return feature if is_plain else f"`{feature}`"


def format_inequality(name: str, low: float | datetime | None, high: float | datetime | None, *, outside: bool) -> str:
    """Return `low < name <= high` without an edge that is None, or with `outside` its complement."""
    if low is not None and high is not None and not outside:
        return f"{format_edge(low)} < {name} <= {format_edge(high)}"
    bounds = zip(("<=", ">") if outside else (">", "<="), (low, high), strict=True)
    return " or ".join(f"{name} {operator} {format_edge(edge)}" for operator, edge in bounds if edge is not None)


def describe_range(low: float | datetime | None, high: float | datetime | None, *, outside: bool = False) -> str:
    """Return `low < value <= high` in words, as in "over 3 but at most 5", or with `outside` its complement."""
    is_date = isinstance(low or high, datetime)
    words = ("later than", "no later than") if is_date else ("over", "at most")
    bounds = zip(words[::-1] if outside else words, (low, high), strict=True)
    texts = [f"{word} {format_edge(edge, group_digits=True)}" for word, edge in bounds if edge is not None]
    return (" or " if outside else " but ").join(texts)


def describe_levels(levels: Iterable[str], max_levels: int | None, *, negated: bool, or_missing: bool) -> str:
    """Return a set of levels in words, as in '"a", "b" or 3 more', naming all of them or about `max_levels`."""
    texts = [json.dumps(level, ensure_ascii=False) for level in levels]
    if max_levels is not None and len(texts) > max_levels + 1:
        texts[max_levels:] = [f"{len(texts) - max_levels} more"]
    if negated:
        text = ("not " if len(texts) == 1 else "none of ") + ", ".join(texts)
        return f"{text}, or is missing" if or_missing else text
    *leading, last = [*texts, "missing"] if or_missing else texts
    return f"{', '.join(leading)} or {last}" if leading else last


def describe_bins(edge_texts: Sequence[str]) -> list[str]:
    """Return a label for each of the right-closed bins that the ascending `edge_texts` separate."""
    inner_labels = [f"over {low}, up to {high}" for low, high in pairwise(edge_texts)]
    return [f"up to {edge_texts[0]}", *inner_labels, f"over {edge_texts[-1]}"]
