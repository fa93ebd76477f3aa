"""Base classes of the results that a notebook and the report display."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from whywhere.display import figures
from whywhere.display.html import render_fragment

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Displayed(ABC):
    """A result with an HTML representation, which is the same in a notebook and in the report."""

    @abstractmethod
    def _repr_html_(self) -> str:
        """Return the result as an HTML fragment, from `render_fragment`."""


class Charted(Displayed):
    """A result that also has a chart."""

    @abstractmethod
    def _draw(self, ax: Axes) -> None:
        """Draw the main chart on `ax`."""

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the main chart on `ax`, or on new axes, and return the axes."""
        return figures.draw_on_axes(self._draw, ax)


@dataclass(frozen=True)
class Note(Displayed):
    """A computed sentence, displayed as escaped text.

    >>> "&lt;b&gt;" in ww.Note("<b> is a level")._repr_html_()
    True
    """

    text: str

    def _repr_html_(self) -> str:
        return render_fragment("display/templates/note.html", result=self)


class Absent(Note, Charted):
    """A placeholder for a result that is unavailable in this study. It is falsy, and its text gives the reason.

    >>> table = ww.pima()
    >>> bool(ww.Study(table, "outcome", prediction=table["glucose"] / 200).drivers)
    False
    """

    def __bool__(self) -> bool:
        return False

    def _draw(self, ax: Axes) -> None:
        figures.draw_message(ax, self.text)

    def to_frame(self) -> pd.DataFrame:
        """Return an empty frame."""
        return pd.DataFrame()
