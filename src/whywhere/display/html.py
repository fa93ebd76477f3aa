"""Rendering of results as HTML fragments. A notebook cell and the report show the same fragment, with data escaped."""

import re
import traceback
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from markupsafe import Markup, escape

from whywhere import formatting
from whywhere.errors import translate_flags

if TYPE_CHECKING:
    import jinja2

STYLE = f"<style>{(files('whywhere.display') / 'templates' / 'fragment.css').read_text(encoding='utf-8')}</style>"
MAX_UNBROKEN_LENGTH = 20  # characters


def render_fragment(template_path: str, **context: Any) -> str:
    """Render the template at `template_path`, relative to the whywhere package, with the variables in `context`."""
    try:
        body = _create_environment().get_template(template_path).render(context)
    except Exception as error:
        # IPython hides a NotImplementedError, and any error whose traceback has a template's frames, which it cannot
        # parse. The report would then lack this fragment, so the traceback is passed on as text.
        failure = RuntimeError(f"{template_path} failed with {error!r}")
        failure.add_note(traceback.format_exc())
        raise failure from None
    body = re.sub(r"\n\s+", "\n", body)
    # The ignore classes stop Jupyter from typesetting "$10 to $20" as mathematics.
    return f'{STYLE}<div class="ww tex2jax_ignore mathjax_ignore">{body}</div>'


@cache
def _create_environment() -> "jinja2.Environment":
    """Return an autoescaping environment, in which each function of `formatting` is a filter and a global."""
    import jinja2

    from whywhere.display.figures import render_svg

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("whywhere", ""), autoescape=True, undefined=jinja2.StrictUndefined
    )
    formatters = {name: value for name, value in vars(formatting).items() if callable(value)}
    environment.globals.update(formatters, render_svg=render_svg)
    environment.filters.update(formatters, mark_options=_mark_options, allow_breaks=_allow_breaks)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment


def _mark_options(text: str) -> Markup:
    """Wrap each command-line option in a code element, so that the line does not break at its dashes."""
    escaped = str(escape(translate_flags(text)))
    return Markup(re.sub(r"(?<![^\s(])--[a-z][a-z-]{1,15}\b", r'<code class="option">\g<0></code>', escaped))


def _allow_breaks(text: str) -> Markup:
    """Insert a line-break opportunity after each underscore and full stop of a long name."""
    if len(text) <= MAX_UNBROKEN_LENGTH:
        return escape(text)
    return Markup(re.sub(r"(?<=[^\W\d_][_.])(?=[^\W\d_])", "<wbr>", str(escape(text))))
