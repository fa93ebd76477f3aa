"""Synthetic tables with planted slices, to score any slice finder against the truth.

    features, errors, true_masks = make_planted_errors("box", 2_000, seed=0)
    compute_recovery(find_masks(features, errors), true_masks)

The kind "none", `shift=0` and `effect=0` plant nothing, so any slice reported there is a false positive.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, logit

Mask = NDArray[np.bool_]

SLICE_KINDS = ("interval", "box", "corner", "levels", "missing", "pocket", "two")
WEIGHT_SCHEMES = ("lognormal", "pareto", "by_feature", "few_heavy", "by_outcome", "by_both")
BACKGROUND_ERROR_RATE = 0.12


class WeightedTable(NamedTuple):
    features: pd.DataFrame
    outcome: NDArray
    predicted: NDArray
    weights: NDArray
    box: Mask


def make_features(row_count: int, rng: np.random.Generator, numeric: int = 16, categorical: int = 4) -> pd.DataFrame:
    """Return `numeric` weakly correlated columns, every fourth 10% missing, and `categorical` independent ones."""
    common_factor = rng.normal(size=row_count)
    transforms = (
        lambda z: 50 + 10 * z,
        lambda z: np.exp(3 + z),
        lambda z: z + 3 * np.sign(z),
        lambda z: np.where(rng.random(row_count) < 0.1, np.nan, z),
    )
    columns = {
        f"x{index}": transforms[index % 4](0.4 * common_factor + 0.9 * rng.normal(size=row_count))
        for index in range(numeric)
    }
    for index in range(categorical):
        level_count = (3, 6, 12, 25)[index % 4]
        levels = np.array([f"level{code}" for code in range(level_count)])
        columns[f"c{index}"] = rng.choice(levels, row_count, p=rng.dirichlet(np.full(level_count, 4.0)))
    return pd.DataFrame(columns)


def make_planted_errors(kind: str, row_count: int, seed: int) -> tuple[pd.DataFrame, Mask, list[Mask]]:
    """Return the features, the mask of misclassified rows, and the mask of each planted slice."""
    rng = np.random.default_rng([seed, row_count, sum(kind.encode())])
    features = make_features(row_count, rng)
    unused_names = [str(name) for name in rng.permutation([f"x{index}" for index in range(16) if index % 4 != 3])]

    def draw_interval(fraction: float) -> Mask:
        ranks = features[unused_names.pop()].rank(pct=True).to_numpy()
        start = rng.uniform(0.05, 0.95 - fraction)
        return (ranks > start) & (ranks <= start + fraction)

    def draw_tail(fraction: float) -> Mask:
        return features[unused_names.pop()].rank(pct=True, ascending=bool(rng.integers(2))).to_numpy() <= fraction

    def draw_levels() -> Mask:
        return features["c2"].isin(rng.choice(features["c2"].unique(), 3, replace=False)).to_numpy()

    true_masks, slice_error_rate = {
        "none": lambda: ([], 0.0),
        "interval": lambda: ([draw_interval(0.07)], 0.45),
        "box": lambda: ([draw_interval(0.23) & draw_interval(0.27)], 0.5),
        "corner": lambda: ([draw_tail(0.17) & draw_tail(0.33)], 0.5),
        "levels": lambda: ([draw_levels() & draw_tail(0.26)], 0.5),
        "missing": lambda: ([features["x3"].isna().to_numpy() & draw_tail(0.44)], 0.55),
        "pocket": lambda: ([draw_interval(0.13) & draw_interval(0.14)], 0.85),
        "two": lambda: ([draw_interval(0.045), draw_tail(0.16) & draw_interval(0.28)], 0.6),
    }[kind]()
    error_probabilities = np.full(row_count, BACKGROUND_ERROR_RATE)
    for mask in true_masks:
        error_probabilities[mask] = slice_error_rate
    return features, rng.random(row_count) < error_probabilities, true_masks


def iter_suite(
    seeds: Sequence[int] = (0, 1, 2), row_counts: Sequence[int] = (2_000, 20_000)
) -> Iterator[tuple[str, int, int]]:
    """Yield the arguments of `make_planted_errors` for every row count, kind and seed."""
    for row_count, kind, seed in product(row_counts, SLICE_KINDS, seeds):
        yield kind, row_count, seed


def compute_recovery(masks: Sequence[Mask], true_masks: Sequence[Mask], top: int = 3) -> float:
    """Return the mean over `true_masks` of the highest Jaccard index with one of the first `top` of `masks`."""
    jaccard_indices = [
        max(((mask & true_mask).sum() / (mask | true_mask).sum() for mask in masks[:top]), default=0.0)
        for true_mask in true_masks
    ]
    return float(np.mean(jaccard_indices))


def make_blind_spot(row_count: int, seed: int, shift: float = 1.5) -> tuple[pd.DataFrame, Mask, NDArray, Mask]:
    """Return features, outcomes, predicted probabilities, and the mask of the box where these are biased.

    Inside the box the true log odds differ from the model's by `shift`. With `shift=0` the model is calibrated: its
    error rate still varies across the table, but it has no blind spot.
    """
    rng = np.random.default_rng([seed, row_count])
    features = make_features(row_count, rng)
    log_odds = (-0.7 + 0.12 * (features["x0"] - 50) + 0.25 * features["x2"]).to_numpy()
    names = rng.choice(["x4", "x5", "x6", "x8", "x9"], 2, replace=False)
    first_ranks, second_ranks = (features[name].rank(pct=True).to_numpy() for name in names)
    start = rng.uniform(0.1, 0.6)
    box = (first_ranks > start) & (first_ranks <= start + 0.27) & (second_ranks > 0.77)
    true_log_odds = log_odds + rng.choice([-1, 1]) * shift * box
    return features, rng.random(row_count) < 1 / (1 + np.exp(-true_log_odds)), 1 / (1 + np.exp(-log_odds)), box


def make_noise(seed: int) -> tuple[pd.DataFrame, NDArray]:
    """Return features of many types, and an independent loss: errors at a rate of 3% to 50%, or a lognormal."""
    rng = np.random.default_rng([seed, 1])
    row_count = int(rng.choice([300, 1_000, 5_000, 20_000]))
    features = make_features(row_count, rng).assign(
        tied=rng.poisson(2, row_count),
        mostly_zero=np.where(rng.random(row_count) < 0.9, 0, rng.exponential(size=row_count)),
        many_levels=rng.integers(5_000, size=row_count).astype(str),
        flag=rng.random(row_count) < 0.1,
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(700, size=row_count), unit="D"),
    )
    if seed % 4 == 3:
        return features, rng.lognormal(sigma=rng.choice([1, 2]), size=row_count)
    return features, rng.random(row_count) < rng.choice([0.03, 0.12, 0.5])


def plant_errors(
    features: pd.DataFrame, seed: int, fraction_range: tuple[float, float] = (0.03, 0.15)
) -> tuple[Mask, Mask]:
    """Return errors for any table, and the mask of a slice on one or two columns whose error rate is 50%."""
    rng = np.random.default_rng([seed, len(features)])

    def draw_condition(column: pd.Series, fraction: float) -> Mask:
        if column.isna().mean() > 0.02 and rng.random() < 0.3:
            return column.isna().to_numpy()
        if not pd.api.types.is_numeric_dtype(column):
            sizes = column.value_counts(normalize=True).sample(frac=1, random_state=rng)
            return column.isin(sizes.index[: np.searchsorted(sizes.cumsum(), fraction) + 1][:5]).to_numpy()
        start = rng.choice([0, 1 - fraction, rng.uniform(0, 1 - fraction)])
        low, high = column.quantile([start, min(start + fraction, 1)])
        return ((column > (low if start else -np.inf)) & (column <= high)).to_numpy()

    while True:
        names = rng.choice(features.columns, rng.choice([1, 2, 2]), replace=False)
        masks = [draw_condition(features[name], rng.uniform(*fraction_range) ** (1 / len(names))) for name in names]
        true_mask = np.all(masks, axis=0)
        if fraction_range[0] <= true_mask.mean() <= fraction_range[1]:
            return rng.random(len(features)) < np.where(true_mask, 0.5, BACKGROUND_ERROR_RATE), true_mask


def make_residuals(row_count: int, seed: int, shift: float = 0.0) -> tuple[pd.DataFrame, NDArray, NDArray, Mask]:
    """Return the same as `make_blind_spot` for a regression with skewed, heavy-tailed or heteroscedastic noise."""
    features, _, probabilities, box = make_blind_spot(row_count, seed)
    rng = np.random.default_rng([seed, row_count, 2])
    noise = (
        rng.normal(size=row_count),
        rng.exponential(size=row_count) - 1,
        (rng.lognormal(size=row_count) - np.exp(0.5)) / 2,
        (np.exp(1.125) - rng.lognormal(sigma=1.5, size=row_count)) / 9,
        rng.standard_t(2.5, size=row_count) / 2,
    )[seed % 5]
    noise_scale = (
        1.0,
        0.2 + 2 * probabilities,
        np.where(features["x10"] > 4, 5, 1),
        (features["x13"].to_numpy() / 20) ** 0.7,
    )[seed % 4]
    return features, 10 * probabilities + noise_scale * noise + shift * box, 10 * probabilities, box


def make_weighted_events(
    scheme: str, row_count: int, seed: int, effect: float = 0.0, *, flat: bool = False
) -> WeightedTable:
    """Return weighted events whose predicted log odds are too low by `effect` in the box.

    With `flat`, the probability is constant, so that the events can serve as errors. The schemes "by_outcome" and
    "by_both" invert an undersampling of the negative rows, so their weights depend on the outcome.
    """
    rng = np.random.default_rng([seed, row_count])
    features, z, box = _make_features_with_box(row_count, rng)
    predicted = np.full(row_count, (0.03, 0.12)[seed % 2]) if flat else expit(-2.5 + 0.3 * features["x2"].to_numpy())
    log_odds = logit(predicted) + effect * box
    if scheme in ("by_outcome", "by_both"):
        undersampling = np.full(row_count, 30.0) if scheme == "by_outcome" else np.where(z > 0.5, 12.0, 2.0)
        outcome = rng.random(row_count) < expit(log_odds + np.log(undersampling))
        return WeightedTable(features, outcome, predicted, np.where(outcome, 1, undersampling), box)
    weights = {
        "lognormal": rng.lognormal(size=row_count),
        "pareto": rng.pareto(0.8, row_count) + 0.01,
        "by_feature": np.exp(1.5 * z),
        "few_heavy": np.where(features["x2"].rank(pct=True) > 0.97, 100.0, 1.0),
    }[scheme]
    return WeightedTable(features, rng.random(row_count) < expit(log_odds), predicted, weights, box)


def make_claims(row_count: int, seed: int, effect: float = 0.0, *, amounts: bool = False) -> WeightedTable:
    """Return insurance claims a year, or with `amounts` their Tweedie cost, weighted by exposures from 0.05 to 1.

    Claims are `exp(effect)` times as frequent in the box. With an odd `seed`, exposure depends on a feature.
    """
    rng = np.random.default_rng([seed, row_count])
    features, z, box = _make_features_with_box(row_count, rng)
    exposure = 0.05 + 0.95 * (expit(3 * z) if seed % 2 else rng.random(row_count))
    rate = 0.09 * np.exp(0.12 * features["x2"].to_numpy())
    claims = rng.poisson(exposure * rate * np.exp(effect * box))
    if amounts:
        return WeightedTable(features, rng.gamma(0.8 * claims, 2_500) / exposure, 2_000 * rate, exposure, box)
    return WeightedTable(features, claims / exposure, rate, exposure, box)


def _make_features_with_box(row_count: int, rng: np.random.Generator) -> tuple[pd.DataFrame, NDArray, Mask]:
    """Return features, their first column standardised, and the mask of a box with about 12% of the rows."""
    features = make_features(row_count, rng, numeric=6, categorical=2)
    box = (features["x1"] > 25) & (features["x4"] < 47)
    return features, (features["x0"].to_numpy() - 50) / 10, box.to_numpy()
