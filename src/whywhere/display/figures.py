"""The shared chart style, axis helpers, and rendering of charts as SVG with selectable text."""

import io
import re
import unicodedata
import warnings
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any

from markupsafe import Markup, escape

from whywhere import formatting

if TYPE_CHECKING:  # importing matplotlib takes half a second, so it is deferred until a chart is drawn
    from matplotlib.axes import Axes

# From Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
ORANGE, BLUE = "#d55e00", "#0072b2"
TEXT_COLOUR, GREY, LIGHT_GREY = "#1c2530", "#6b7682", "#c9d0d7"

WIDTH, HEIGHT = 3.4, 2.5  # inches: one chart spans a phone screen, and three span the page
BAR_HEIGHT = 0.34  # the height of one labelled bar
MAX_AXIS_LABEL_WIDTH = {"x": 46, "y": 32}  # in character widths

RC_PARAMS: Any = {
    "font.family": "DejaVu Sans",
    "font.size": 8.5,
    "text.color": TEXT_COLOUR,
    "text.parse_math": False,
    "text.usetex": False,
    "axes.edgecolor": GREY,
    "axes.labelcolor": TEXT_COLOUR,
    "axes.linewidth": 0.6,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "lines.linewidth": 1.6,
    "svg.fonttype": "none",
    "svg.hashsalt": "whywhere",
}


def render_svg(draw: Callable[..., None], *arguments: Any, description: str, bar_count: float | None = None) -> Markup:
    """Call `draw(ax, *arguments)` and return the chart as inline SVG, with `description` as its accessible name.

    `bar_count` sets the height of a chart of labelled bars. Margins are fixed, as a layout pass would draw twice.
    """
    import matplotlib as mpl
    from matplotlib.figure import Figure

    height, left, top = (HEIGHT, 0.62, 0.24) if bar_count is None else (0.55 + BAR_HEIGHT * bar_count, 0.12, 0.07)
    buffer = io.StringIO()
    with mpl.rc_context(RC_PARAMS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # the browser's fonts draw the text
        figure = Figure(figsize=(WIDTH, height))
        axes_rectangle = (
            left / WIDTH,
            0.45 / height,
            1 - (left + 0.12) / WIDTH,
            1 - (0.45 + top) / height,
        )
        draw(figure.add_axes(axes_rectangle), *arguments)
        figure.savefig(
            buffer, format="svg", transparent=True, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
        )
    body = buffer.getvalue().split("</defs>", 1)[1].replace('xlink:href="#', 'href="#')
    body = re.sub(r"<[^>]*>", lambda tag: _minify_tag(tag[0]), re.sub(r">\s+<", "><", body))
    view_box = f"0 0 {WIDTH * 72:g} {height * 72:g}"
    return Markup(f'<svg viewBox="{view_box}" role="img" aria-label="{escape(description)}">{body}')


def _minify_tag(tag: str) -> str:
    """Remove group ids, font families and all decimals after the second from one SVG tag."""
    tag = re.sub(r"(?<=^<g) id=\"[^\"]*\"|font-family: '[^']*';? ?", "", tag)
    return re.sub(r"(\.\d\d)\d+", r"\1", " ".join(tag.split()))


def draw_on_axes(draw: Callable[[Axes], None], ax: Axes | None) -> Axes:
    """Call `draw` in the shared style on `ax`, or on new axes if it is None, and return the axes."""
    from matplotlib import pyplot

    with pyplot.rc_context(RC_PARAMS):
        if ax is None:
            ax = pyplot.figure(figsize=(6, 4), layout="constrained").add_subplot()
        draw(ax)
    return ax


def draw_message(ax: Axes, text: str) -> None:
    """Write `text` on empty axes, in place of a chart that cannot be drawn."""
    ax.text(0.5, 0.5, text, ha="center", va="center", wrap=True, transform=ax.transAxes)
    ax.set_axis_off()


def format_tick(number: float) -> str:
    """Format a tick label with four significant digits and a suffix for large magnitudes."""
    for size, suffix in ((1e9, "bn"), (1e6, "m"), (1e4, "k")):
        if abs(number) >= size:
            return f"{number / (1e3 if suffix == 'k' else size):.4g}{suffix}"
    return f"{round(number, 12) + 0.0:.4g}"


def format_percent_tick(fraction: float) -> str:
    return f"{format_tick(100 * fraction)}%"


def format_points_tick(change: float) -> str:
    """Format a difference of two fractions in percentage points."""
    return format_tick(100 * change)


def truncate_label(text: object, max_width: float) -> str:
    """Truncate `text` to `max_width` character widths. In "name = value", the value stays visible."""
    label = formatting.shorten(text, 200)
    name, equals, value = label.partition(" = ")
    if equals and measure_text_width(label) > max_width:
        value = _truncate_to_width(value, max(max_width / 2, max_width - measure_text_width(name) - 3))
        return f"{_truncate_to_width(name, max_width - measure_text_width(value) - 3)} = {value}"
    return _truncate_to_width(label, max_width)


def truncate_labels(texts: Sequence[str], max_widths: Sequence[float]) -> list[str]:
    """Truncate `texts`. Labels that would become identical are shown from the word at which they differ."""
    labels = [truncate_label(text, max_width) for text, max_width in zip(texts, max_widths, strict=True)]
    for index, label in enumerate(list(labels)):
        colliding_texts = (
            {text for text in texts if truncate_label(text, max_widths[index]) == label}
            if label != texts[index]
            else set()
        )
        if len(colliding_texts) > 1:
            prefix = _find_common_prefix(colliding_texts)
            start = max(len(re.sub(r"[^\W_]*$", "", prefix)), len(prefix) - 10)
            labels[index] = truncate_label(f"{prefix[:10]}…{texts[index][start:]}", max_widths[index])
    return labels


def measure_text_width(text: str) -> float:
    """Estimate the width of `text`, in widths of a lower-case Latin character."""
    wide_count = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    upper_count = sum(character.isupper() and unicodedata.east_asian_width(character) not in "WF" for character in text)
    return len(text) + 0.8 * wide_count + 0.25 * upper_count


def _truncate_to_width(text: str, max_width: float) -> str:
    if measure_text_width(text) <= max_width:
        return text
    while text and measure_text_width(text) > max_width - 1:
        text = text[:-1]
    return f"{text.rstrip()}…"


def add_legend(ax: Axes) -> None:
    """Add a one-row legend above the axes, where it covers no data."""
    spacing: dict[str, Any] = {"handlelength": 1.3, "columnspacing": 0.9, "handletextpad": 0.4, "borderpad": 0}
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, borderaxespad=0.3, **spacing)


def label_axis(axis: Any, text: str, formatter: Callable[[float], str] = format_tick, tick_count: int = 5) -> None:
    from matplotlib.ticker import FuncFormatter, MaxNLocator

    axis.set_major_locator(MaxNLocator(tick_count, steps=[1, 2, 2.5, 5, 10]))
    axis.set_major_formatter(FuncFormatter(lambda number, _: formatter(number)))
    axis.set_label_text(truncate_label(text, MAX_AXIS_LABEL_WIDTH[axis.axis_name]))


def label_bars(ax: Axes, positions: Sequence[float], labels: Sequence[str], notes: Sequence[str]) -> None:
    """Write each label above its bar and each note at the right, so that long names need no margin."""
    truncated_labels = truncate_labels(labels, [MAX_AXIS_LABEL_WIDTH["x"] - len(note) for note in notes])
    for position, label, note in zip(positions, truncated_labels, notes, strict=True):
        placement: dict[str, Any] = {"y": position - 0.28, "transform": ax.get_yaxis_transform(), "va": "baseline"}
        ax.text(x=0, s=label, **placement)
        ax.text(x=1, s=note, ha="right", color=GREY, **placement)
    ax.set(yticks=[], ylim=(max(positions, default=0) + 0.4, min([*positions, 0]) - 0.75))
    ax.spines["left"].set_visible(False)


def draw_zero_marks(ax: Axes, positions: Sequence[float]) -> None:
    """Draw a light guide line under each bar, with a tick at zero that does not overlap the labels."""
    ax.hlines(positions, 0, 1, transform=ax.get_yaxis_transform(), colors="#e6eaee", linewidth=0.6, zorder=0)
    lows, highs = [position - 0.19 for position in positions], [position + 0.19 for position in positions]
    ax.vlines([0] * len(positions), lows, highs, colors=TEXT_COLOUR, linewidth=0.7)


def draw_bars(ax: Axes, positions: Sequence[float], sizes: Sequence[float], colours: Any) -> None:
    ax.hlines(positions, 0, sizes, colors=colours, linewidth=6.5, capstyle="butt")


def _find_common_prefix(texts: Collection[str]) -> str:
    """Return the common prefix of `texts`, which is that of the first and the last in sorted order."""
    first, last = min(texts), max(texts)
    return next((first[:index] for index, character in enumerate(first) if character != last[index]), first)
