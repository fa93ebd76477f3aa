"""The first-screen sections on the drivers and their directions."""

from whywhere import formatting
from whywhere.directions.results import Directions
from whywhere.directions.sentences import describe_agreement, describe_model_direction
from whywhere.directions.terms import OTHER_LEVELS
from whywhere.display.section import Action, Bar, Section
from whywhere.drivers.results import Drivers

MAX_LISTED_DRIVERS = 3
MAX_IMPORTANCE_RATIO = 20  # of the top driver to a listed one


def build_drivers_section(drivers: Drivers | None, directions: Directions, *, has_skill: bool) -> Section:
    """Name the top drivers and their directions. `has_skill` is whether the model beats the naive baseline."""
    question = "What drives its scores?"
    if drivers is None:
        return Section(
            question,
            "Not known.",
            "Finding drivers and checking their directions needs the model, and only its predictions were given.",
        )
    importance = drivers.importance
    importance = importance[importance > importance.iloc[0] / MAX_IMPORTANCE_RATIO].iloc[:MAX_LISTED_DRIVERS]
    if importance.empty:
        return Section(question, "Nothing: no feature moves the score of any row.")
    names = [formatting.shorten(name) for name in importance.index]
    details = _describe_directions(directions, list(importance.index))
    has_groups = any(name in drivers.groups for name in importance.index)
    if has_groups:
        details.append("Closely related columns count as one driver; changed alone, one may act otherwise.")
    if not has_skill:
        details = ["As the model does not clearly beat a naive guess, these may only be noise that it has learnt."]
    task = drivers.task or directions.task  # the drivers' units may be those of a raw score
    return Section(
        question,
        f"Above all {', then '.join(names) if has_groups else formatting.format_list(names)}.",
        " ".join(details),
        measure=f"Average effect on a row's score, in {task.wording.units}",
        bars=tuple(
            Bar(name, task.format_effect_number(value), float(value / importance.iloc[0]))
            for name, value in zip(names, importance, strict=True)
        ),
        evidence="chapter-3",
    )


def build_agreement_section(directions: Directions) -> Section:
    """State whether the GLM agrees with the directions of the drivers."""
    return Section("Does a second opinion agree?", *describe_agreement(directions.by_feature), evidence="chapter-4")


def recommend_direction_review(directions: Directions) -> list[Action]:
    """Return one action if the model and the GLM disagree on any feature, else none."""
    features = directions.by_feature.loc[directions.by_feature["verdict"] == "disagrees", "feature"]
    names = formatting.format_list(map(formatting.shorten, features), 3)
    return (
        [Action(f"Ask someone who knows the field which way {names} should point.", "chapter-4")]
        if len(features)
        else []
    )


def _describe_directions(directions: Directions, driver_names: list[str]) -> list[str]:
    """Return sentences on the monotonic features of `driver_names`. Correlated columns and dummies share a driver."""
    rows = directions.by_feature.sort_values("importance", ascending=False)
    # The pooled levels have nothing in common, so their direction is not reported.
    rows = rows[
        rows["driver"].isin(driver_names) & rows["direction"].isin(["up", "down"]) & (rows["level"] != OTHER_LEVELS)
    ]
    if directions.task.focus_class:  # the score is that of one class
        rows = rows[rows["class"] == directions.task.focus_class]
    is_plain_number = rows["level"].isna() & rows["class"].isna()
    sentences = []
    for direction, verb in (("up", "rise"), ("down", "fall")):
        features = rows.loc[is_plain_number & (rows["direction"] == direction), "feature"]
        if names := [formatting.shorten(name, 30) for name in features]:
            change = "goes up" if len(names) == 1 else "go up"
            sentences.append(f"The score tends to {verb} as {formatting.format_list(names)} {change}.")
    other_rows = rows[~is_plain_number & (rows["level"].isna() | rows["reference"].notna())]
    return sentences + [describe_model_direction(row) for _, row in other_rows.head(2).iterrows()]
