"""One question with its answer, as data, and its plain-text renderer. `templates/section.html` renders it as HTML."""

from dataclasses import dataclass
from typing import Any

from whywhere.display.base import Displayed
from whywhere.display.html import render_fragment


@dataclass(frozen=True, kw_only=True)
class Item:
    """One finding in a section, such as a slice or a column that failed a data-quality check."""

    name: str
    text: str
    tag: str  # a status or a cause, in a few words
    is_fault: bool = False  # a defect of the model or the data
    is_minor: bool = False  # listed only in the detailed table
    rule: str = ""
    conditions: tuple[str, ...] = ()  # the rule's conditions in words

    def to_json(self) -> dict[str, Any]:
        record = {"name": self.name, "rule": self.rule, "text": self.text, "tag": self.tag}
        return record | {"conditions": self.conditions, "fault": self.is_fault}


@dataclass(frozen=True)
class Bar:
    """One labelled bar of a section's inline chart."""

    name: str
    text: str
    length: float  # from 0 to 1
    is_highlighted: bool = True

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "text": self.text, "length": self.length, "main": self.is_highlighted}


@dataclass(frozen=True)
class Section(Displayed):
    """A question, its answer in one or two sentences (`lead`), and the supporting findings."""

    question: str
    lead: str
    detail: str = ""
    items: tuple[Item, ...] = ()
    warning: bool = False  # whether the answer needs the reader's attention
    measure: str = ""  # the quantity that `bars` shows
    bars: tuple[Bar, ...] = ()
    evidence: str = ""  # the HTML id of the supporting part of the page

    def to_json(self) -> dict[str, Any]:
        return {
            "question": self.question,
            "lead": self.lead,
            "detail": self.detail,
            "items": [item.to_json() for item in self.items],
            "warning": self.warning,
            "measure": self.measure,
            "bars": [bar.to_json() for bar in self.bars],
            "evidence": self.evidence,
        }

    def _repr_html_(self) -> str:
        return render_fragment("display/templates/details.html", section=self)


@dataclass(frozen=True)
class Action:
    """One recommendation, with the HTML id of the supporting part of the page."""

    text: str
    evidence: str = ""


def render_text(section: Section, *, status_column: bool = False) -> str:
    """Return `section` as terminal text. With `status_column`, each item starts with its tag, as in a test log."""
    items = [item for item in section.items if not item.is_minor]
    if status_column:
        lines = [f"{section.question} {section.lead}"]
        lines += [f"{item.tag.upper():8} {item.name}\n{'':9}{item.text}" for item in items]
    else:
        lines = [section.question, section.lead]
        lines += [f"- {item.name}: {item.rule}. {item.text} {item.tag}." for item in items]
    if section.detail:
        lines.append(section.detail)
    if section.bars:
        lines.append(f"{section.measure}: {'; '.join(f'{bar.name} {bar.text}' for bar in section.bars)}.")
    return ("\n" if status_column else "\n  ").join(lines)
