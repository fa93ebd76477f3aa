"""Comparison of the signs of the GLM's coefficients with the directions of the drivers."""

from collections.abc import Collection, Hashable, Mapping

import numpy as np
import pandas as pd

from whywhere.directions import notes
from whywhere.directions.collinearity import compute_correlations
from whywhere.directions.curves import EffectThresholds, classify_contrast, classify_trend, compute_effect_curve
from whywhere.directions.results import COEFFICIENT_COLUMNS, INTERCEPT_INDEX, NO_TERM_INDEX, Directions, Glm
from whywhere.directions.terms import Term, build_design_matrix, encode_indicators
from whywhere.drivers.correlated_features import MIN_GROUP_ASSOCIATION
from whywhere.drivers.one_hot import decode_one_hot
from whywhere.drivers.results import Drivers
from whywhere.errors import InputError, format_names
from whywhere.io.column_types import get_column_kind
from whywhere.stats.arrays import FloatArray
from whywhere.stats.sampling import sample_indices

MAX_CURVE_ROWS = 50_000
MAX_CORRELATION_ROWS = 5_000
# Each threshold is the larger of a fraction of the model's total effect and a fraction of `Glm.outcome_scales`.
MIN_TREND_FRACTIONS = (0.05, 0.005)
MIN_TURN_FRACTIONS = (0.2, 0.1)
VERDICT_COLUMNS = [*COEFFICIENT_COLUMNS, "direction", "verdict", "note"]


def check_directions(
    glm: Glm, values: pd.DataFrame, effects: Mapping[str | None, pd.DataFrame] | None, drivers: Drivers | None = None
) -> Directions:
    """Give each term a verdict. `effects` holds, for each of `glm.labels`, the neutralisation effects on `values`.

    A feature with no column of effects, or every feature if `effects` is None, has no direction. Columns that
    `drivers` ranks as one are each compared with their joint effect. `by_feature` has each feature's `driver`, and
    that driver's `importance`.
    """
    table = glm.coefficients[glm.coefficients["term"] != INTERCEPT_INDEX].reset_index(drop=True)
    driver_by_feature = drivers.driver_of if drivers else {}
    one_hot_groups = drivers.one_hot if drivers and drivers.averaged else {}
    table["driver"] = table["feature"].map(lambda name: driver_by_feature.get(name, name))
    estimates, curves = (
        ({}, {}) if effects is None else _estimate_directions(glm, table, values, effects, one_hot_groups)
    )
    table[["direction", "mean_effect"]] = pd.DataFrame(
        [estimates.get(index, (None, 0.0)) for index in table.index], columns=["direction", "mean_effect"]
    ).astype({"direction": "str"})
    table = _assign_verdicts(table)
    is_artefact = _find_collinearity_artefacts(table, table["driver"].isin(list(one_hot_groups)), glm, values)
    table.loc[is_artefact, ["verdict", "note"]] = ["inconclusive", notes.CORRELATED_SIGN]
    by_feature = _summarize_features(table)
    by_feature["importance"] = by_feature["driver"].map(drivers.importance) if drivers else np.nan
    date_features = frozenset(name for name, column in values.items() if get_column_kind(column) == "date")
    return Directions(glm, effects is not None, by_feature, table[VERDICT_COLUMNS], curves, date_features)


def _estimate_directions(
    glm: Glm,
    table: pd.DataFrame,
    values: pd.DataFrame,
    effects: Mapping[str | None, pd.DataFrame],
    one_hot_groups: Mapping[Hashable, Collection[Hashable]],
) -> tuple[dict[int, tuple[str, float]], dict[tuple[str, Hashable], pd.DataFrame]]:
    """Return `_estimate_direction` by row index of `table`, and the effect curves by feature and label."""
    if absent_labels := [label for label in glm.labels if label not in effects]:
        raise InputError(f"effects must have a key for each of glm.labels; missing: {format_names(absent_labels)}")
    if not len(values) or any(len(effects[label]) != len(values) for label in glm.labels):
        raise InputError(
            f"values and each frame of effects must have the same rows, at least 1; values has {len(values)}"
        )
    indices = sample_indices(len(values), MAX_CURVE_ROWS)
    values = values.iloc[indices]
    effects = {label: effects[label].iloc[indices] for label in glm.labels}
    thresholds = {label: _compute_thresholds(glm, label, effects[label]) for label in glm.labels}
    estimates = {}
    curves: dict[tuple[str, Hashable], pd.DataFrame] = {}
    for index, label, feature, driver, term_index in table[["class", "feature", "driver", "term"]].itertuples():
        if driver in effects[label].columns and feature in values.columns:
            driver_effects = effects[label][driver].to_numpy(dtype=float)
            if (feature, label) not in curves:
                curves[feature, label] = compute_effect_curve(values[feature], driver_effects)
            if term_index != NO_TERM_INDEX:
                estimates[index] = _estimate_direction(
                    glm.terms[term_index], values[feature], driver_effects, curves[feature, label], thresholds[label]
                )
    for name, dummies in one_hot_groups.items():
        levels = decode_one_hot(values[[dummy for dummy in dummies if dummy in values]])
        for label in glm.labels:
            curves[str(name), label] = compute_effect_curve(levels, effects[label][name].to_numpy(dtype=float))
    return estimates, curves


def _compute_thresholds(glm: Glm, label: str | None, effects: pd.DataFrame) -> EffectThresholds:
    scales = np.array([np.sqrt(effects.to_numpy(dtype=float).var(axis=0).sum()), glm.outcome_scales[label]])
    return EffectThresholds(
        (scales * MIN_TREND_FRACTIONS).max(), (scales * MIN_TURN_FRACTIONS).max(), glm.task.is_classification
    )


def _estimate_direction(
    term: Term, column: pd.Series, effects: FloatArray, curve: pd.DataFrame, thresholds: EffectThresholds
) -> tuple[str, float]:
    """Return the model's direction along `term`, and the term's part of its feature's mean absolute effect."""
    if term.code is None:
        return classify_trend(curve, thresholds), np.abs(effects[column.notna().to_numpy()]).sum() / len(effects)
    codes = encode_indicators(column, term.levels)
    reference_effects = effects[codes == 0]  # empty for a numeric feature
    if not term.levels and not curve.empty:  # the GLM compares a missing number with the mean
        reference_effects = np.interp([term.centre], curve["value"], curve["effect"])
    term_effects = effects[codes == term.code]
    return classify_contrast(term_effects, reference_effects, thresholds), np.abs(term_effects).sum() / len(effects)


def _assign_verdicts(table: pd.DataFrame) -> pd.DataFrame:
    """Add the `verdict` of comparing each confidence interval with `direction`, and fill the empty notes."""
    direction = table["direction"]
    is_positive, is_negative = table["low"] > 0, table["high"] < 0
    agrees = (is_positive & (direction == "up")) | (is_negative & (direction == "down"))
    opposes = (is_positive & (direction == "down")) | (is_negative & (direction == "up"))
    # A coefficient that absorbs dropped columns can differ from the drivers without either being wrong.
    verdicts = np.select(
        [direction == "non-monotonic", agrees, opposes & (table["note"] != notes.ABSORBS_DEPENDENT)],
        ["non-monotonic", "agrees", "disagrees"],
        "inconclusive",
    )
    reasons = np.select([direction.isna(), direction == "none"], [notes.NOT_COMPARED, notes.NO_EFFECT], "")
    return table.assign(verdict=verdicts, note=table["note"].where(table["note"] != "", reasons))


def _find_collinearity_artefacts(table: pd.DataFrame, is_dummy: pd.Series, glm: Glm, values: pd.DataFrame) -> pd.Series:
    """Return a mask of the disagreements that arise because the GLM holds correlated columns fixed.

    These are: a term that the others nearly determine, if its univariate sign is the model's; a column whose driver
    agrees on another column; and a dummy, whose coefficient compares it with one level and not with all others.
    """
    disagrees = table["verdict"] == "disagrees"
    is_flipped = disagrees & (table["alone"] * table["coefficient"] < 0)
    is_grouped = table["driver"] != table["feature"]
    if (is_flipped & ~is_grouped).any():
        matrix = build_design_matrix(values.iloc[sample_indices(len(values), MAX_CORRELATION_ROWS)], glm.terms)
        inflation = np.linalg.inv(compute_correlations(matrix) + 1e-6 * np.eye(len(glm.terms))).diagonal()
        is_flipped &= is_grouped | (inflation[table["term"].to_numpy()] >= 1 / (1 - MIN_GROUP_ASSOCIATION**2))
    by_driver = (table["verdict"] == "agrees").groupby([table["driver"], table["class"]], dropna=False, sort=False)
    return is_flipped | (disagrees & is_grouped & (by_driver.transform("any") | is_dummy))


def _summarize_features(table: pd.DataFrame) -> pd.DataFrame:
    """Select for each feature the conclusive row with the largest effect, or else the row with the largest |z|."""
    is_conclusive = (table["verdict"] != "inconclusive").to_numpy()
    order = np.lexsort((-np.where(is_conclusive, table["mean_effect"], table["z"].abs().fillna(-1)), ~is_conclusive))
    selected = table.iloc[order][[*VERDICT_COLUMNS, "driver"]].drop_duplicates("feature").set_index("feature")
    counts = (table["verdict"] == "disagrees").groupby(table["feature"], sort=False).agg(["size", "sum"])
    return selected.loc[counts.index].assign(terms=counts["size"], disagreeing=counts["sum"]).reset_index()
