"""Formatting of drivers as a table with one row per explained row, and as sentences."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from whywhere import formatting
from whywhere.drivers.results import DriverRanking, Drivers
from whywhere.io.writers import CsvChunk, encode_csv
from whywhere.jit import map_in_threads

MAX_CSV_CHUNK_ROW_COUNT = 100_000


def build_driver_table(
    drivers: Drivers, ids: pd.Series, top: int, *, include_explanation: bool = False
) -> pd.DataFrame:
    """Return each row's id, prediction, classes if there are any, and `top` drivers of each sign.

    `probability_of` is the class whose probability is the prediction, and `class` is the predicted class.
    """
    ranking = DriverRanking(drivers, top)
    columns: dict[Any, Any] = {"prediction": drivers.predictions.to_numpy(copy=True)}
    if drivers.explained is not None:
        columns |= {name: drivers.explained.array.copy() for name in ("probability_of", "class")}
    elif drivers.task and drivers.task.positive:
        if drivers.task.wording.is_percent:  # false for raw scores
            columns["probability_of"] = drivers.task.positive
        columns["class"] = pd.Categorical.from_codes(drivers.task.decide(columns["prediction"]), drivers.task.classes)
    columns |= ranking.get_columns(formatting.format_exact_values)
    if include_explanation:
        columns["explanation"] = pd.array(format_sentences(drivers, format_labels(ranking)), dtype="str")
    return pd.DataFrame({"id" if ids.name in columns else ids.name: ids.array.copy()} | columns, copy=False)


def encode_driver_tables(drivers: Drivers, ids: pd.Series, top: int) -> Iterator[CsvChunk]:
    """Encode the result of `build_driver_table` as CSV, in chunks of rows that are processed in parallel."""
    chunks = np.array_split(np.arange(len(ids)), 1 + len(ids) // MAX_CSV_CHUNK_ROW_COUNT)
    return iter(
        map_in_threads(lambda rows: encode_csv(build_driver_table(drivers.take(rows), ids.iloc[rows], top)), chunks)
    )


def list_ranks_by_effect(top: int) -> list[str]:
    """List the ranks from the largest positive effect to the largest negative one."""
    return [f"pos_{rank}" for rank in range(1, top + 1)] + [f"neg_{rank}" for rank in range(top, 0, -1)]


def format_labels(ranking: DriverRanking) -> dict[str, pa.Array]:
    """Return "feature = value" for each row, by rank such as `pos_1`; null where there is no driver."""
    names = pa.array(map(formatting.shorten, ranking.names), pa.large_string())
    values = ranking.values.format_values(formatting.format_readable_values)
    return {
        rank: formatting.join_texts(names.take(pa.array(indices, mask=indices < 0)), texts, separator=" = ")
        for (rank, indices), texts in zip(ranking.indices.items(), values, strict=True)
    }


def format_sentences(drivers: Drivers, labels: dict[str, pa.Array]) -> pa.Array:
    """Return each row's score and top drivers in words. `labels` comes from `format_labels`."""
    task = drivers.task
    assert task is not None
    name = (
        task.get_score_name()
        if drivers.explained is None
        else formatting.format_distinct_values(drivers.explained, task.get_score_name)
    )
    score = formatting.format_distinct_values(formatting.round_significant(drivers.predictions, 5), task.show)
    sentences = [formatting.join_texts("The ", name, " is ", score, ".")]
    for sign, verb in (("pos", "raised"), ("neg", "lowered")):
        first, *later_labels = (texts for rank, texts in labels.items() if rank.startswith(sign))
        clauses = (formatting.join_texts(", then ", texts).fill_null("") for texts in later_labels)
        sentences.append(formatting.join_texts(f" It is {verb} most by ", first, *clauses, ".").fill_null(""))
    if drivers.smallest:
        has_driver = pc.or_(labels["pos_1"].is_valid(), labels["neg_1"].is_valid())
        sentences.append(pc.if_else(has_driver, "", " No one feature moves it much.").cast(pa.large_string()))
    return formatting.join_texts(*sentences)
