"""Export of an executed notebook as one offline HTML page, with the findings first."""

import os
import re
from itertools import groupby
from pathlib import Path
from typing import Any

import nbformat
from jinja2 import PackageLoader
from nbconvert.exporters.templateexporter import TemplateExporter
from nbconvert.filters.markdown_mistune import markdown2html_mistune

from whywhere.display.html import STYLE
from whywhere.report.notebooks import get_tags, is_packaged_cell

INDEX_URL_VARIABLE = "WHYWHERE_INDEX"  # a batch sets it, for a link back to its index


def write_page(notebook: Any, title: str, output_directory: Path, name: str = "report") -> None:
    """Write `notebook` to `output_directory` as NAME.ipynb and NAME.html."""
    _remove_private_outputs(notebook)
    (output_directory / f"{name}.ipynb").write_text(nbformat.v4.writes(notebook), encoding="utf-8")
    (output_directory / f"{name}.html").write_text(_export_html(notebook, title), encoding="utf-8")


def _remove_private_outputs(notebook: Any) -> None:
    """Remove stderr, which can hold local paths, stdout of packaged cells, and plain-text copies of HTML output."""
    for cell in notebook.cells:
        if cell.cell_type == "code":
            stream_names = () if is_packaged_cell(cell) else ("stdout",)
            cell.outputs = [
                output for output in cell.outputs if output.output_type != "stream" or output.name in stream_names
            ]
            for output in cell.outputs:
                if "text/html" in output.get("data", {}):
                    output.data.pop("text/plain", None)


def _wrap_output(html: str) -> str:
    """Wrap the HTML output of a cell in the page's container, unless it is a fragment that has one."""
    if html.startswith(STYLE):
        return html.removeprefix(STYLE)
    return f'<div class="ww"><div class="scroll">{re.sub(r"(?s)<style scoped>.*?</style>", "", html)}</div></div>'


def _render_markdown(markdown: str) -> str:
    """Convert Markdown to HTML, with headings demoted one level below the page title."""
    html = re.sub(r'<a class="anchor-link".*?</a>', "", markdown2html_mistune(markdown))
    return re.sub(r"<(/?)h([1-5])", lambda tag: f"<{tag[1]}h{int(tag[2]) + 1}", html)


def _group_chapters(cells: list[Any]) -> list[dict[str, Any]]:
    """Group the visible cells by chapter, with each chapter's title and subheadings."""
    chapters = []
    hidden_tags = {"parameters", "injected-parameters", "setup"}
    visible_cells = [
        cell
        for cell in cells
        if "findings" not in get_tags(cell) and (cell.get("outputs") or not get_tags(cell) & hidden_tags)
    ]
    for number, group in groupby(visible_cells, key=lambda cell: cell.metadata.get("chapter", 1)):
        chapter_cells = list(group)
        markdown_html = "".join(_render_markdown(cell.source) for cell in chapter_cells if cell.cell_type == "markdown")
        title, *subheadings = re.findall(r'<h[23] id="([^"]*)">(.*?)</h', markdown_html) or [
            (f"chapter-{number}", f"Chapter {number}")
        ]
        chapters.append({"number": number, "title": title, "parts": subheadings, "cells": chapter_cells})
    return chapters


def _export_html(notebook: Any, title: str) -> str:
    exporter = TemplateExporter(
        template_file="page.html.j2",
        extra_loaders=[PackageLoader("whywhere.report")],
        filters={"prose": _render_markdown, "framed": _wrap_output},
        default_preprocessors=[],
    )
    page = {
        "title": title,
        "style": STYLE,
        "index": os.environ.get(INDEX_URL_VARIABLE),
        "findings": [cell for cell in notebook.cells if "findings" in get_tags(cell)],
        "chapters": _group_chapters(notebook.cells),
    }
    return str(exporter.from_notebook_node(notebook, resources={"page": page})[0])
