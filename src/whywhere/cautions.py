"""A caveat about the data or the model, shown on the report's first screen."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Caution:
    """A "blocking" caution replaces the verdict on the model, a "warning" qualifies it, and a "notice" informs."""

    level: Literal["blocking", "warning", "notice"]
    lead: str  # one short sentence
    detail: str = ""
    recommendation: str = ""

    @property
    def text(self) -> str:
        return f"{self.lead} {self.detail}".strip()
