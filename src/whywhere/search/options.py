"""The options of a search."""

from dataclasses import dataclass
from numbers import Integral, Real

from whywhere.errors import InputError

MAX_SLICE_FRACTION = 0.6  # of the rows; above 0.5, so that one of two halves is reported whole


@dataclass(frozen=True)
class SearchOptions:
    """The parameters of `find_slices` of the same names."""

    alpha: float
    max_features: int
    max_slices: int
    min_rows: int | None
    max_share: float

    def __post_init__(self) -> None:
        for name, value in {"alpha": self.alpha, "max_share": self.max_share}.items():
            if not (isinstance(value, Real) and 0 < float(value) < 1):
                raise InputError(f"{name} is {value!r}; pass a number between 0 and 1")
        counts = {"max_features": self.max_features, "max_slices": self.max_slices, "min_rows": self.get_min_rows(0)}
        for name, value in counts.items():
            if not (isinstance(value, Integral) and int(value) >= 1):
                raise InputError(f"{name} is {value!r}; pass a whole number, 1 or more")

    def get_min_rows(self, row_count: int) -> int:
        """Return `min_rows`, or its default for a table of `row_count` rows."""
        return max(10, row_count // 5000) if self.min_rows is None else self.min_rows
