"""Evaluation of SQL expressions in DuckDB."""

import duckdb
import numpy as np
import pandas as pd


def evaluate_sql(expression: str, frame: pd.DataFrame) -> np.ndarray:
    """Return the value of `expression` for each row of `frame`."""
    query = duckdb.connect().register("input_rows", frame).sql(f"SELECT {expression} AS result FROM input_rows")
    return query.df()["result"].to_numpy()
