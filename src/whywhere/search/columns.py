"""The precision at which a column is compared with an edge. Rules, bins and SQL must agree on it."""

import numpy as np
import pandas as pd


def is_float32(column: pd.Series) -> bool:
    """Return whether `column` is float32, in which 0.1 exceeds the edge 0.1 unless the edge is rounded likewise."""
    return bool(getattr(column.dtype, "numpy_dtype", column.dtype) == np.float32)
