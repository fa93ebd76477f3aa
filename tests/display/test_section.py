"""The text and HTML renderers of a Section."""

from whywhere.display.html import render_fragment
from whywhere.display.section import Bar, Item, Section, render_text

FAULT = Item(name="Slice 1", text="Wrong on <half>.", tag="Biased", is_fault=True, rule="x > 1", conditions=("x > 1",))
MINOR = Item(name="Slice 2", text="Unchanged.", tag="same", is_minor=True)
SECTION = Section("Where?", "In <one> slice.", "See below.", (FAULT, MINOR), measure="Loss", bars=(Bar("A", "3", 1),))


def test_render_text_indents_answer_and_omits_minor_items():
    expected = "Where?\n  In <one> slice.\n  - Slice 1: x > 1. Wrong on <half>. Biased.\n  See below.\n  Loss: A 3."
    assert render_text(SECTION) == expected


def test_render_text_starts_items_with_status():
    lines = render_text(SECTION, status_column=True).splitlines()
    assert lines[:3] == ["Where? In <one> slice.", "BIASED   Slice 1", "         Wrong on <half>."]


def test_render_section_escapes_text_and_omits_minor_items():
    findings = {"context": "", "notices": (), "warnings": (), "actions": (), "answers": (SECTION,)}
    html = render_fragment("report/templates/findings.html", result=findings)
    assert "In &lt;one&gt; slice." in html
    assert "Wrong on &lt;half&gt;." in html
    assert "Slice 2" not in html
