"""The base class of the parts of a check that each answer one question."""

from abc import ABC, abstractmethod

from whywhere.display.base import Displayed
from whywhere.display.section import Section


class CheckPart(Displayed, ABC):
    @abstractmethod
    def build_section(self) -> Section: ...

    def _repr_html_(self) -> str:
        return self.build_section()._repr_html_()
