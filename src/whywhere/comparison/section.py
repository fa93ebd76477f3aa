"""The first-screen section "Should it replace the other?", and its action."""

from whywhere import formatting
from whywhere.comparison.results import (
    Comparison,
    decide_replacement,
    describe_changed_slice,
    describe_difference,
    describe_flips,
    has_worse_decisions,
)
from whywhere.display.base import Absent
from whywhere.display.section import Action, Bar, Section
from whywhere.repairs.sentences import format_loss_pair
from whywhere.search.results import build_section_item


def build_comparison_section(comparison: Comparison) -> Section:
    """Return the section with the verdict, up to two worse slices, one better slice, and both mean losses."""
    items = tuple(
        build_section_item(
            item,
            name=f"{slices.verdict.capitalize()} {number}",
            text=describe_changed_slice(item, comparison.task),
            tag=f"This model is {slices.verdict}",
            is_fault=slices.verdict == "worse",
        )
        for slices, max_count in ((comparison.worse, 2), (comparison.better, 1))
        for number, item in enumerate(slices.items[:max_count], start=1)
    )
    details = [describe_difference(comparison.overall, comparison.task.proper_loss_name, comparison.against)]
    if comparison.flips:
        details.append(describe_flips(comparison.flips, comparison.task))
        for top_slice in comparison.flips.slices[:1]:
            conditions = " and ".join(top_slice.definition.describe_conditions())
            location = next((f"in {item.name}" for item in items if item.rule == top_slice.rule), f"where {conditions}")
            details.append(
                f"They flip most {location}, for {formatting.format_percent(top_slice.observed)} of those rows."
            )
    losses = (comparison.overall.challenger, comparison.overall.champion)
    is_worse = comparison.verdict == "worse" or comparison.ranks_worse or has_worse_decisions(comparison)
    return Section(
        "Should it replace the other?",
        decide_replacement(comparison)[0],
        " ".join(filter(None, [*details, comparison.caveat])),
        items,
        warning=comparison.is_in_sample or is_worse or bool(comparison.worse),
        measure=f"{comparison.task.proper_loss_name.capitalize()} (lower is better)",
        bars=tuple(
            Bar(name, text, loss / (max(losses) or 1), is_highlighted=name == "This model")
            for name, text, loss in zip(("This model", "The other"), format_loss_pair(*losses), losses, strict=True)
        ),
        evidence="ww-comparison",
    )


def recommend_replacement(comparison: Comparison | Absent) -> list[Action]:
    """Return the action that follows from `comparison`, or none if the models do not differ significantly."""
    text = "" if isinstance(comparison, Absent) else decide_replacement(comparison)[1]
    return [Action(text, "ww-comparison")] if text else []
