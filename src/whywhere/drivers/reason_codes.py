"""Reason codes: the user's customer-facing text and code for each driver."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from whywhere.drivers.explainer import Explainer
from whywhere.drivers.results import Drivers
from whywhere.errors import InputError, format_names
from whywhere.models.base import wrap_external_errors
from whywhere.name_matching import find_names, match_name

type Reason = tuple[str, str]  # the text, and the code or ""


@dataclass(frozen=True)
class ReasonCodeMap:
    """The reason for each driver. A reason that several drivers share is listed once per row."""

    reasons: dict[Hashable, Reason]

    @classmethod
    def load(cls, source: Any, explainer: Explainer) -> Self:
        """Read the reasons from `source`, a CSV path or a mapping, and match them to the drivers of `explainer`.

        A group or block without a reason joins those of its columns. A column without one inherits its group's.
        """
        groups = {**explainer.one_hot, **explainer.groups}
        names = {str(name): name for name in (*explainer.neutral, *groups)}
        reasons = {
            names[match_name(name, list(names), "feature")]: reason for name, reason in _read_reasons(source).items()
        }
        if blank_names := [name for name, (text, _) in reasons.items() if not text.strip()]:
            raise InputError(f"--reasons gives no text for {str(blank_names[0])!r}")
        for name, columns in groups.items():
            if name in reasons:
                reasons = dict.fromkeys(columns, reasons[name]) | reasons
            elif member_reasons := [reasons[column] for column in columns if column in reasons]:
                text, code = (
                    "; ".join(filter(None, dict.fromkeys(texts))) for texts in zip(*member_reasons, strict=True)
                )
                reasons[name] = text, code
        return cls(reasons)

    def build_table(self, drivers: Drivers, top: int) -> pd.DataFrame:
        """Return the `top` reasons that raise each row's score most.

        A driver without a reason is listed by its name, since omitting it would misstate the ranking.
        """
        sign = 1 if getattr(drivers.task, "is_increasing", True) else -1  # a raw score may decrease with the outcome
        effects = drivers.ranked.effects * sign
        reason_indices, reasons = pd.factorize(pd.Series([self.reasons.get(name, (str(name), "")) for name in effects]))
        max_effects = pd.DataFrame(effects.to_numpy().T).groupby(reason_indices).max().T
        indices = replace(drivers, effects=max_effects, one_hot={}).places(top)
        texts, codes = (pd.array(list(values), dtype="str") for values in zip(*reasons, strict=True))
        columns = {}
        for rank in range(1, top + 1):
            columns[f"reason_{rank}"] = texts.take(indices[f"pos_{rank}"], allow_fill=True)
            if any(code for _, code in self.reasons.values()):
                columns[f"reason_{rank}_code"] = codes.take(indices[f"pos_{rank}"], allow_fill=True)
        return pd.DataFrame(columns)

    def find_unmapped_drivers(self, table: pd.DataFrame) -> set[str]:
        """Return the drivers that `table`, a result of `build_table`, lists by name."""
        texts = np.ravel(table.filter(regex=r"^reason_\d+$").to_numpy(dtype=object))
        return set(pd.Series(texts).dropna().unique()) - {text for text, _ in self.reasons.values()}


def _read_reasons(source: Any) -> dict[str, Reason]:
    """Read a mapping to texts or (text, code) pairs, or a CSV file with columns feature, reason and optionally code."""
    if isinstance(source, Mapping):
        pairs = {
            str(name): reason if isinstance(reason, tuple | list) else (reason, "") for name, reason in source.items()
        }
        with wrap_external_errors("reasons= must map each feature to a text, or to a text and a code"):
            return {name: (str(text), str(code)) for name, (text, code) in pairs.items()}
    with wrap_external_errors(f"--reasons: {str(source)!r} could not be read as a CSV file in UTF-8"):
        table = pd.read_csv(Path(source).expanduser(), dtype=str, na_filter=False, index_col=False)
    features, texts = (table[match_name(name, table.columns, "--reasons column")] for name in ("feature", "reason"))
    if not features.is_unique:
        raise InputError(f"--reasons lists {format_names(features[features.duplicated()])} twice")
    codes = next((table[name] for name in find_names(["code"], table.columns)), [""] * len(table))
    return {feature: (text, code) for feature, text, code in zip(features, texts, codes, strict=True)}
