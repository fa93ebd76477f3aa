"""Reader-facing text about the direction check. A `row` is a row of `Directions.by_feature`."""

import pandas as pd

from whywhere import formatting
from whywhere.directions import notes
from whywhere.directions.curve_selection import EffectCurve

VERDICT_LABELS = {
    "agrees": "agree",
    "disagrees": "disagree",
    "non-monotonic": "up and down",
    "inconclusive": "unclear",
}


def rank_features(by_feature: pd.DataFrame) -> pd.DataFrame:
    """Sort `by_feature`: disagreements first, then other conclusive verdicts, each by decreasing absolute z."""
    keys = pd.concat(
        [by_feature["verdict"] == "disagrees", by_feature["verdict"] != "inconclusive", by_feature["z"].abs()],
        axis=1,
        keys=range(3),
    )
    return by_feature.loc[keys.sort_values([0, 1, 2], ascending=False, kind="stable").index]


def format_term(row: pd.Series) -> str:
    """Return the feature of `row`, with its level and class if it has them."""
    name = formatting.shorten(row["feature"], 30)
    if isinstance(row["level"], str):
        name += f" = {formatting.shorten(row['level'], 30)}"
    return name if pd.isna(row["class"]) else f"{name} (for {formatting.shorten(row['class'], 20)})"


def describe_model_direction(row: pd.Series) -> str:
    """State the direction of the model's score along the term of `row`."""
    if row["direction"] not in ("up", "down"):
        is_non_monotonic = row["direction"] == "non-monotonic"
        return "The score goes both up and down." if is_non_monotonic else "The score has no clear direction."
    is_up = row["direction"] == "up"
    name = formatting.shorten(row["feature"], 30)
    subject = "The score" if pd.isna(row["class"]) else f"The score for {formatting.shorten(row['class'], 20)}"
    if not isinstance(row["level"], str):
        return f"{subject} tends to {'rise' if is_up else 'fall'} as {name} goes up."
    reference = f"“{formatting.shorten(row['reference'], 30)}”" if isinstance(row["reference"], str) else "otherwise"
    level = formatting.shorten(row["level"], 30)
    return f"{subject} is {'higher' if is_up else 'lower'} when {name} is “{level}” than {reference}."


def describe_both_directions(row: pd.Series) -> str:
    """State the model's direction and the GLM's along the term of `row`."""
    cases = {
        "agrees": row["verdict"] == "agrees",
        "says the opposite": row["verdict"] == "disagrees",
        "points up": row["low"] > 0,
        "points down": row["high"] < 0,
    }
    predicate = next((text for text, applies in cases.items() if applies), "cannot tell")
    return f"{describe_model_direction(row)} The GLM {predicate}."


def describe_curve(curve: EffectCurve) -> str:
    """Return the caption of the chart of `curve`."""
    row = curve.row
    if curve.name != row["feature"]:
        return "The levels of its dummy columns."
    is_joint = curve.name != row["driver"]
    suffix = f" The effect is that of {formatting.shorten(row['driver'], 80)} together." if is_joint else ""
    if row["note"] == notes.CORRELATED_SIGN:
        return f"{describe_model_direction(row)} The GLM's sign here depends on closely related columns.{suffix}"
    return describe_both_directions(row) + suffix


def describe_agreement(by_feature: pd.DataFrame) -> tuple[str, str]:
    """Return the overall verdict on the features, and its detail."""
    names = by_feature["feature"].map(formatting.shorten)
    verdicts = by_feature["verdict"]
    agreeing, disagreeing, non_monotonic, inconclusive = (list(names[verdicts == name]) for name in VERDICT_LABELS)
    partly_disagreeing = list(names[(verdicts != "disagrees") & (by_feature["disagreeing"] > 0)])
    headlines = {  # the first that applies is used
        f"The model and the GLM disagree on {formatting.format_list(disagreeing, 3)}.": disagreeing,
        "The model and the GLM agree only in part.": partly_disagreeing,
        "The model and the GLM agree wherever both show a clear direction.": agreeing,
        "No feature has a clear direction in both the model and the GLM.": True,
    }
    details = {  # all that apply are used
        describe_both_directions(rank_features(by_feature).iloc[0]) if disagreeing else "": disagreeing,
        f"Both {'mostly' if partly_disagreeing else 'clearly'} point the same way on {len(agreeing):,} of "
        f"{formatting.format_count(len(names), 'feature')}.": agreeing,
        "They differ on some values or classes of "
        f"{formatting.format_list(partly_disagreeing, 3)}.": partly_disagreeing,
        f"The model's score goes both up and down along {formatting.format_list(non_monotonic, 3)}.": non_monotonic,
        f"On {len(inconclusive):,}, one or both have no clear direction.": 0 < len(inconclusive) < len(names),
    }
    return next(filter(headlines.get, headlines)), " ".join(filter(details.get, details))
