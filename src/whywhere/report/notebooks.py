"""Locating, copying and concatenating the report's notebooks."""

import ast
import json
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

from whywhere.errors import InputError, format_names
from whywhere.settings import SETTING_NAMES, resolve_setting_name

Cell = dict[str, Any]  # in nbformat's JSON layout; one tagged "alone" runs only in a standalone notebook
SAVE_RUN_CELL = "from whywhere.notebook import save_run\n\nsave_run(globals())"
CHECK_NOTEBOOK = Path("check", "check.ipynb")  # in a subdirectory, so that no report includes it
SAVE_CHECK_CELL = "from whywhere.runs.check_page import save_check\n\nsave_check(check.result)"


def find_notebooks(directory: str | PathLike[str] | None = None) -> list[Path]:
    """Return the notebooks in `directory` in name order; by default, the packaged ones."""
    directory = _get_packaged_directory() if directory is None else directory
    paths = sorted(Path(directory).glob("*.ipynb"))
    if not paths:
        raise InputError(f"there are no notebooks in {str(directory)!r}")
    return paths


def _get_packaged_directory() -> Path:
    """Return the directory of the packaged notebooks, in a wheel or in a source checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / "notebooks" if (package / "notebooks").is_dir() else package.parents[1] / "notebooks"


def read_check_cells() -> list[Cell]:
    """Return the cells of the check notebook, numbered by top-level heading, and a cell that saves the result."""
    cells = []
    chapter = 0
    for cell in _read_cells(_get_packaged_directory() / CHECK_NOTEBOOK):
        if cell["cell_type"] == "markdown" and cell["source"].startswith("# "):
            chapter += 1
        if "alone" not in get_tags(cell):
            cells.append(cell | {"metadata": cell["metadata"] | {"chapter": max(chapter, 1)}})
    return [*cells, _make_code_cell(SAVE_CHECK_CELL, "setup", chapter) | {"id": "last"}]


def copy_notebooks(directory: Path) -> list[Path]:
    """Copy all packaged notebooks to `directory`, and return the paths of the report's."""
    copies = {source: directory / source.name for source in find_notebooks()}
    copies[_get_packaged_directory() / CHECK_NOTEBOOK] = directory / CHECK_NOTEBOOK
    edited_names = [
        copy.name for source, copy in copies.items() if copy.exists() and copy.read_bytes() != source.read_bytes()
    ]
    if edited_names:
        raise InputError(
            f"{str(directory)!r} already holds {format_names(edited_names)} with other contents; choose another path"
        )
    (directory / CHECK_NOTEBOOK).parent.mkdir(parents=True, exist_ok=True)
    return [copy if copy.exists() else shutil.copyfile(source, copy) for source, copy in copies.items()][:-1]


def get_tags(cell: Cell) -> set[str]:
    return set(cell["metadata"].get("tags", ()))


def is_packaged_cell(cell: Cell) -> bool:
    """Return whether `cell` has the same source as a cell of the packaged notebooks."""
    return cell["source"] in _read_packaged_sources()


@cache
def _read_packaged_sources() -> set[str]:
    packaged_cells = [cell for path in find_notebooks() for cell in _read_cells(path)]
    return {SAVE_RUN_CELL} | {cell["source"] for cell in (*packaged_cells, *read_check_cells())}


@dataclass(frozen=True)
class JoinedNotebook:
    cells: list[Cell]
    parameters: dict[str, Any]  # the notebook parameters whose value is a literal


def join_notebooks(paths: list[Path]) -> JoinedNotebook:
    """Concatenate notebooks, with one merged parameters cell first and a cell that saves the run last."""
    chapters = {path.name: _read_cells(path) for path in paths}
    parameters = _merge_parameters(chapters)
    cells = [_make_code_cell("\n".join(statement.text for statement in parameters), "parameters", 1)]
    setup_code: set[str] = set()
    for chapter, (name, chapter_cells) in enumerate(chapters.items(), start=1):
        for cell in chapter_cells:
            cell["metadata"] = cell["metadata"] | {"chapter": chapter}
            if cell["cell_type"] == "code":
                cell |= {"outputs": [], "execution_count": None}
            if "setup" in get_tags(cell):
                cell["source"] = _deduplicate_setup(cell["source"], name, setup_code)
            if not get_tags(cell) & {"alone", "parameters", "injected-parameters"} and cell["source"].strip():
                cells.append(cell)
    _reject_unused_parameters(
        parameters, "\n".join(cell["source"] for cell in cells[1:] if cell["cell_type"] == "code")
    )
    cells.sort(key=lambda cell: "findings" in get_tags(cell))  # they summarize all chapters, so they run last
    cells.append(_make_code_cell(SAVE_RUN_CELL, "setup", len(chapters)))
    values: dict[str, Any] = {}
    for statement in parameters:
        with suppress(ValueError, TypeError):
            values |= dict.fromkeys(
                statement.assigned_names, ast.literal_eval(getattr(statement.node, "value", statement.node))
            )
    return JoinedNotebook([cell | {"id": f"cell-{index}"} for index, cell in enumerate(cells)], values)


def _read_cells(path: Path) -> list[Cell]:
    try:
        cells = json.loads(path.read_bytes())["cells"]
        return [cell | {"source": "".join(cell["source"]), "metadata": dict(cell["metadata"])} for cell in cells]
    except ValueError, KeyError, TypeError:
        raise InputError(f"{path.name!r} is not a Jupyter notebook") from None


def _make_code_cell(source: str, tag: str, chapter: int) -> Cell:
    metadata = {"tags": [tag], "chapter": chapter}
    return {"cell_type": "code", "source": source, "metadata": metadata, "outputs": [], "execution_count": None}


@dataclass(frozen=True)
class _Statement:
    node: ast.stmt
    text: str

    @property
    def code(self) -> str:
        """The normalized source, without comments or formatting."""
        return self.text if isinstance(self.node, ast.Pass) else ast.unparse(self.node)

    @property
    def assigned_names(self) -> set[str]:
        names = (node for node in ast.walk(self.node) if isinstance(node, ast.Name))
        return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def _parse_statements(source: str, notebook: str) -> list[_Statement]:
    """Parse the source of a cell of `notebook` into top-level statements."""
    lines = source.splitlines()
    try:
        nodes = ast.parse(re.sub(r"(?m)^(\s*)[%!][%\w].*", r"\1pass", source)).body  # IPython magics are not Python
    except SyntaxError as error:
        raise InputError(
            f"{notebook!r} has a parameters or set-up cell that is not valid Python: {error.msg}"
        ) from None

    def get_source(node: ast.stmt) -> str:
        first_line = min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])
        is_on_shared_line = any(other is not node and other.lineno in (node.lineno, node.end_lineno) for other in nodes)
        return ast.unparse(node) if is_on_shared_line else "\n".join(lines[first_line - 1 : node.end_lineno])

    return [_Statement(node, get_source(node)) for node in nodes]


def _iter_parameter_statements(cells: list[Cell], notebook: str) -> Iterator[_Statement]:
    for cell in cells:
        if get_tags(cell) & {"parameters", "injected-parameters"}:
            yield from _parse_statements(cell["source"], notebook)


def _merge_parameters(chapters: dict[str, list[Cell]]) -> list[_Statement]:
    """Return the packaged defaults, then the notebooks' overrides. Conflicting overrides raise InputError."""
    packaged_code = {
        statement.code
        for path in find_notebooks()
        for statement in _iter_parameter_statements(_read_cells(path), path.name)
    }
    defaults: dict[str, _Statement] = {}
    overrides: list[_Statement] = []
    overrides_by_name: dict[str, tuple[str, list[str]]] = {}
    for notebook, cells in chapters.items():
        statements = list(_iter_parameter_statements(cells, notebook))
        defaults |= {statement.code: statement for statement in statements if statement.code in packaged_code}
        changed_statements = [statement for statement in statements if statement.code not in packaged_code]
        overridden_names = set(overrides_by_name)
        for name in {name for statement in changed_statements for name in statement.assigned_names}:
            code = [statement.code for statement in changed_statements if name in statement.assigned_names]
            first_notebook, first_code = overrides_by_name.setdefault(name, (notebook, code))
            if first_code != code:
                raise InputError(
                    f"{first_notebook!r} and {notebook!r} give the parameter {name!r} different values; keep one"
                )
        overrides += [statement for statement in changed_statements if not statement.assigned_names & overridden_names]
    return [*defaults.values(), *overrides]


def _deduplicate_setup(source: str, notebook: str, seen_code: set[str]) -> str:
    """Return the statements of a setup cell that are not in `seen_code`, and add them to it.

    Raise InputError if they set an option after an earlier notebook has opened the study.
    """
    new_statements = [statement for statement in _parse_statements(source, notebook) if statement.code not in seen_code]
    if any("open_study(" in code for code in seen_code) and "open_study(" in source:
        source_before_open = source.partition("open_study(")[0]
        for statement in new_statements:
            if late_names := statement.assigned_names & {
                "study",
                *(name for name in (*SETTING_NAMES, "options") if statement.text in source_before_open),
            }:
                raise InputError(
                    f"the set-up of {notebook!r} sets {format_names(sorted(late_names))} after an earlier "
                    "notebook has opened the study; set options in a parameters cell"
                )
    is_first = not seen_code
    seen_code.update(statement.code for statement in new_statements)
    return source if is_first else "\n".join(statement.text for statement in new_statements)


def _reject_unused_parameters(parameters: list[_Statement], code: str) -> None:
    """Raise InputError for a parameter that is not an option and that `code` does not read: it is misspelt."""
    for statement in parameters:
        other_code = "\n".join([code, *(other.code for other in parameters if other is not statement)])
        for name in (
            statement.assigned_names - {*SETTING_NAMES, "options"} if isinstance(statement.node, ast.Assign) else ()
        ):
            if not re.search(rf"\b{re.escape(name)}\b", other_code):
                raise InputError(f"the parameter {name!r} must be spelt {resolve_setting_name(name)!r}")
