"""Synthetic tables and models with one weak slice whose cause is known."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import whywhere as ww
from tests.support.tables import make_normal_frame, sigmoid

TASK_KINDS = ("binary", "multiclass", "regression")
ROW_COUNTS = (3_000, 8_000, 2_000, 20_000)
SLICE_SELECTORS: tuple[Callable[[pd.DataFrame], Any], ...] = (
    lambda rows: rows["shop"] == "d",
    lambda rows: (rows["age"] > 55) & (rows["size"] < 0.4),
    lambda rows: rows["shop"].isin(["a", "b"]) & (rows["size"] > 0.6),
)


@dataclass(frozen=True)
class SliceEffect:
    """How outcomes, or a model's scores, differ between the slice and the other rows."""

    slope: float = 1.0
    offset: float = 0.0
    noise_scale: float = 1.0  # for regression
    hidden_coefficient: float = 0.0  # of a feature that has no effect outside the slice


NO_EFFECT = SliceEffect()
NOISY_EFFECT = SliceEffect(slope=0.1, noise_scale=3)
REVERSED_EFFECT = SliceEffect(slope=-0.7)


@dataclass(frozen=True)
class TableGenerator:
    """Generates tables for one task. `seed` also selects the slice and the row count."""

    task_kind: str
    seed: int

    def select_slice(self, rows: pd.DataFrame) -> np.ndarray:
        return SLICE_SELECTORS[self.seed % len(SLICE_SELECTORS)](rows).to_numpy()

    def predict(self, effect: SliceEffect, rows: pd.DataFrame) -> np.ndarray:
        """Return the true probabilities or means of a table with `effect`."""
        mask = self.select_slice(rows)
        u, v, w = rows[["u", "v", "w"]].to_numpy().T
        slope = np.where(mask, effect.slope, 1)
        first_margin = 5 * slope * (u + np.tanh(v)) + mask * effect.offset - 2 + mask * effect.hidden_coefficient * w
        second_margin = 5 * slope * (v - u) - 2
        if self.task_kind == "regression":
            return first_margin / 2
        if self.task_kind == "binary":
            return softmax([0 * u, first_margin + 1.3 * (slope < 0.5)], axis=0)[1]
        return softmax(np.column_stack([first_margin, second_margin, 0 * u - 1]), axis=1)

    def make_table(self, effect: SliceEffect, stream: int = 0, keep_fraction: float = 1.0) -> pd.DataFrame:
        """Return a table from the random stream `stream`, with only `keep_fraction` of the slice's rows."""
        rng = np.random.default_rng([self.seed, stream])
        row_count = ROW_COUNTS[self.seed % len(ROW_COUNTS)]
        rows = pd.DataFrame(rng.normal(size=(row_count, 3)), columns=["u", "v", "w"]).assign(
            age=rng.integers(18, 80, row_count), size=rng.random(row_count), shop=rng.choice(list("abcdef"), row_count)
        )
        mask = self.select_slice(rows)
        true_mean = self.predict(effect, rows)
        if self.task_kind == "regression":
            rows["y"] = true_mean + (rng.gamma(4, 0.5, row_count) - 2) * np.where(mask, effect.noise_scale, 1)
        elif self.task_kind == "binary":
            rows["y"] = (rng.random(row_count) < true_mean).astype(int)
        else:
            rows["y"] = (rng.random((row_count, 1)) > true_mean.cumsum(axis=1)[:, :2]).sum(axis=1)
        return rows[~mask | (rng.random(row_count) < keep_fraction)]

    def fit_overfitted_model(self, train: pd.DataFrame, effect: SliceEffect) -> Callable[[pd.DataFrame], np.ndarray]:
        """Return a model that is correct outside the slice, and 80% a nearest-neighbour prediction inside it."""
        slice_rows = train[self.select_slice(train)]
        names = ["u", "v", "w"]
        neighbors = (KNeighborsRegressor if self.task_kind == "regression" else KNeighborsClassifier)(1)
        neighbors.fit(slice_rows[names], slice_rows["y"])
        predict_nearest = neighbors.predict if self.task_kind == "regression" else neighbors.predict_proba

        def predict(rows: pd.DataFrame) -> np.ndarray:
            nearest = predict_nearest(rows[names])
            scores = self.predict(effect, rows)
            mask = self.select_slice(rows)
            scores[mask] = 0.2 * scores[mask] + 0.8 * (nearest[:, 1] if self.task_kind == "binary" else nearest)[mask]
            return scores

        return predict


@dataclass(frozen=True)
class Scenario:
    cause: str  # the expected diagnosis
    modes: tuple[str, ...]  # whywhere's "fit", a supplied "model" or only its "scores"; "+test" adds a test table
    true_effect: SliceEffect
    model_effect: SliceEffect = NO_EFFECT
    test_effect: SliceEffect | None = None  # if the test rows differ from the training rows
    keep_fraction: float = 1.0  # of the slice's training rows
    task_kinds: tuple[str, ...] = TASK_KINDS


SUPPLIED_MODES = ("model", "model+test", "scores")
TEST_TABLE_MODES = ("fit+test", "model+test")
SCENARIOS = {
    "hard": Scenario("hard", ("fit", "fit+test", *SUPPLIED_MODES), NOISY_EFFECT, NOISY_EFFECT),
    "scores too high": Scenario("biased", SUPPLIED_MODES, NO_EFFECT, SliceEffect(offset=7)),
    "scores too low": Scenario("biased", SUPPLIED_MODES, SliceEffect(offset=7)),
    # A regression prediction has no confidence.
    "overconfident": Scenario("biased", SUPPLIED_MODES, NOISY_EFFECT, task_kinds=("binary", "multiclass")),
    "overfitted": Scenario("biased", ("deep fit", "neighbors+test"), NOISY_EFFECT, NOISY_EFFECT),
    "thin": Scenario("thin", TEST_TABLE_MODES, REVERSED_EFFECT, keep_fraction=0.01),
    "rarer in training": Scenario("thin", TEST_TABLE_MODES, NOISY_EFFECT, NOISY_EFFECT, keep_fraction=0.35),
    "shifted in outcome": Scenario("shifted", TEST_TABLE_MODES, NO_EFFECT, test_effect=SliceEffect(offset=7)),
    "shifted in relation": Scenario("shifted", TEST_TABLE_MODES, NO_EFFECT, test_effect=REVERSED_EFFECT),
    "too timid": Scenario(
        "biased", SUPPLIED_MODES, NO_EFFECT, SliceEffect(slope=0.4, offset=0.5), task_kinds=("regression",)
    ),
    "missed pattern": Scenario("missed", SUPPLIED_MODES, SliceEffect(hidden_coefficient=5), task_kinds=("regression",)),
}


def run_scenario(scenario: Scenario, generator: TableGenerator, mode: str) -> ww.Case | None:
    """Run a study, and return its first case with over 70% of its rows in the planted slice."""
    train = generator.make_table(scenario.true_effect, keep_fraction=scenario.keep_fraction)
    test = generator.make_table(scenario.test_effect or scenario.true_effect, stream=1)
    options: dict[str, Any] = {"test": test} if mode.endswith("+test") else {}
    if mode == "scores":
        scores = pd.DataFrame(generator.predict(scenario.model_effect, train)).add_prefix("p").set_axis(train.index)
        train = train.join(scores)
        options["prediction"] = list(scores)
    elif mode == "deep fit":
        options |= {"recipe": "plain", "xgboost": {"max_depth": 10, "eta": 0.6, "rounds": 40}}
    elif mode.startswith("model"):
        options["model"] = partial(generator.predict, scenario.model_effect)
    elif mode.startswith("neighbors"):
        options["model"] = generator.fit_overfitted_model(train, scenario.model_effect)
    cases = ww.Study(train, target="y", **options).slices.cases
    return next((case for case in cases if generator.select_slice(test)[case.slice.mask(test)].mean() > 0.7), None)


def compute_base_log_odds(frame: pd.DataFrame) -> pd.Series:
    return 5 * frame["x1"]


def make_binary_table(row_count: int, seed: int, slice_log_odds: Callable[[pd.DataFrame], Any]) -> pd.DataFrame:
    """Return a table whose outcome `y` follows `compute_base_log_odds`, or `slice_log_odds` where x0 > 1."""
    frame = make_normal_frame(row_count, seed=seed)
    log_odds = np.where(frame["x0"] > 1, slice_log_odds(frame), compute_base_log_odds(frame))
    return frame.assign(y=(np.random.default_rng([seed, 1]).random(row_count) < sigmoid(log_odds)).astype(int))


def find_planted_case(study: ww.Study, frame: pd.DataFrame) -> ww.Case:
    """Return the first case that lies where x0 > 1. The rows near x1 = 0 have a high loss too."""
    return next(case for case in study.slices.cases if (frame["x0"][case.slice.mask(frame)] > 0.8).mean() > 0.9)
