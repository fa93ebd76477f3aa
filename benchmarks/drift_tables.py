"""Tables whose population shifts in a known way, and real tables for measuring false positives."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import whywhere as ww
from tests.support import planted

TARGET_BY_FILE_NAME = {
    "adult.data": "column_15",
    "Telco-Customer-Churn.csv": "Churn",
    "german.csv": "column_21",
    "california-housing.csv": "median_house_value",
    "winequality-red.csv": "quality",
}


def make_drift(row_count: int, seed: int, factor: float = 2.0) -> tuple[pd.DataFrame, pd.DataFrame, np.ndarray]:
    """Return a reference table, a new one in which a box of about 6% is `factor` times as likely, and its mask."""
    rng = np.random.default_rng([seed, row_count, 2])
    population = planted.make_features(row_count * 8, rng)
    reference, candidates = population[:row_count], population[row_count:]
    range_column, tail_column = rng.choice(["x4", "x5", "x6", "x8", "x9"], 2, replace=False)
    start = rng.uniform(0.1, 0.6)
    low, high = population[range_column].quantile([start, start + 0.27])
    is_in_tail = candidates[tail_column] > population[tail_column].quantile(0.77)
    box_mask = (candidates[range_column].between(low, high) & is_in_tail).to_numpy()
    indices = sample_by_rejection(np.where(box_mask, factor, 1.0), rng)[:row_count]
    return reference, candidates.iloc[indices].reset_index(drop=True), box_mask[indices]


def sample_by_rejection(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the indices of rows that are each accepted with a probability proportional to its weight."""
    return np.flatnonzero(rng.random(len(weights)) < weights / weights.max())


def iter_real_tables(data_directory: Path) -> Iterator[tuple[str, pd.DataFrame, np.ndarray]]:
    """Yield each table's name, its features, and a 0/1 outcome: its rarer class, or a value above the median."""
    for name, target in TARGET_BY_FILE_NAME.items():
        table = ww.read_table(data_directory / name).frame
        table = table.drop(columns="customerID", errors="ignore").reset_index(drop=True)
        column = table.pop(target)
        outcomes = column == column.value_counts().index[-1] if column.nunique() == 2 else column > column.median()
        yield name, table, outcomes.to_numpy().astype(int)
