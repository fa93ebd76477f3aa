"""Selection of the effect curves that the report draws."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import pandas as pd

MAX_TOP_DRIVERS = 5
MAX_FEATURES_PER_VERDICT = 3  # besides those of the top drivers
MAX_CURVES = 15


@dataclass(frozen=True, eq=False)
class EffectCurve:
    name: str  # of the feature, or of the one-hot group whose dummies are shown as levels
    row: pd.Series  # of `Directions.by_feature`
    points: pd.DataFrame  # a value of `Directions.curves`


def select_curves(by_feature: pd.DataFrame, curves: Mapping[tuple[str, Hashable], pd.DataFrame]) -> list[EffectCurve]:
    """Select, by importance, the curves of the top drivers and of the features that the first screen names."""
    ranked = by_feature.sort_values("importance", ascending=False, kind="stable")
    top_drivers = ranked.loc[ranked["importance"] != 0, "driver"].unique()[:MAX_TOP_DRIVERS]
    flagged = by_feature[by_feature["verdict"].isin(["disagrees", "non-monotonic"])]
    flagged = flagged.groupby("verdict").head(MAX_FEATURES_PER_VERDICT)
    selected: dict[str, EffectCurve] = {}
    for _, row in ranked[ranked["driver"].isin(top_drivers) | ranked.index.isin(flagged.index)].iterrows():
        label = None if pd.isna(row["class"]) else row["class"]
        name = row["driver"] if (row["driver"], label) in curves else row["feature"]
        if len(curves.get((name, label), ())):
            selected.setdefault(name, EffectCurve(name, row, curves[name, label]))
    return list(selected.values())[:MAX_CURVES]
