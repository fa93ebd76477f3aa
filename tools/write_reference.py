"""Write docs/python.md from the docstrings of the public names: `python -m tools.write_reference`."""

import inspect
from collections.abc import Iterator
from pathlib import Path

import whywhere as ww

PAGE_PATH = Path(__file__).parents[1] / "docs" / "python.md"
INTRODUCTION = """# Python reference

Everything here is imported from `whywhere`, as `ww`. This page is written from the docstrings by `make docs`; a test
runs each example."""


def format_signature(name: str, function: object) -> str:
    """Format the signature without annotations, which differ between the libraries' versions."""
    full_signature = inspect.signature(function)
    bare_parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in full_signature.parameters.values()
        if parameter.name != "self"
    ]
    return f"{name}{full_signature.replace(parameters=bare_parameters, return_annotation=full_signature.empty)}"


def iter_paragraphs(docstring: str) -> Iterator[str]:
    """Yield the paragraphs of `docstring` as Markdown."""
    for paragraph in docstring.split("\n\n"):
        lines = paragraph.splitlines()
        if paragraph.startswith(">>>"):
            yield f"```pycon\n{paragraph}\n```"
        elif len(lines) > 1 and all(": " in line and line[0].islower() for line in lines):
            yield "\n".join("- `{}`: {}".format(*line.split(": ", 1)) for line in lines)
        else:
            yield paragraph


def list_members(public_class: type) -> list[str]:
    """Return the public methods and properties of `public_class`, and those it inherits from unexported classes."""
    bases = [base for base in reversed(public_class.__mro__) if base.__module__.startswith("whywhere.")]
    bases = [base for base in bases if base is public_class or base.__name__ not in ww.__all__]
    members = {name: member for base in bases for name, member in vars(base).items()}
    return [name for name, member in members.items() if name[0] != "_" and hasattr(member, "__get__")]


def format_member_row(public_class: type, name: str) -> str:
    member = getattr(public_class, name)
    label = format_signature(name, member) if inspect.isroutine(member) and callable(member) else name
    return f"| `{label}` | {inspect.getdoc(member).splitlines()[0].replace('|', '/')} |"


def iter_entry(name: str) -> Iterator[str]:
    """Yield the Markdown paragraphs for one public name."""
    public = getattr(ww, name)
    yield f"### {name}"
    if inspect.isfunction(public) or name in ("Study", "Recipe", "Split", "ReadOptions", "Note"):
        yield f"`{format_signature(name, public)}`"
    yield from iter_paragraphs(inspect.getdoc(public))
    if inspect.isclass(public) and (rows := [format_member_row(public, member) for member in list_members(public)]):
        yield "\n".join(["| Member | Meaning |", "|---|---|", *rows])


def build_reference() -> str:
    functions = [name for name in ww.__all__ if name[0].islower()]
    types = [name for name in ww.__all__ if name[0].isupper() and name != "Study"]
    parts = [INTRODUCTION]
    for title, names in (("The study", ["Study"]), ("Functions", functions), ("Types", types)):
        parts += [f"## {title}", *(part for name in names for part in iter_entry(name))]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE_PATH.write_text(build_reference(), encoding="utf-8")
