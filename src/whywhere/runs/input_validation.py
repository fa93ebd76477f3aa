"""The data-quality check that `explain` runs on a bounded sample of the rows that it streams."""

import pandas as pd

from whywhere.drift.search import DriftSample
from whywhere.formatting import shorten
from whywhere.io.frame_conversion import select_columns
from whywhere.models.scorer import RAW_COLUMN_PREFIX
from whywhere.monitoring.data_quality import DataQualityBaseline
from whywhere.monitoring.row_sample import BottomKSample

MAX_VALIDATION_ROW_COUNT = 5_000
VALIDATION_ALPHA = 0.01


def sample_inputs(frame: pd.DataFrame) -> BottomKSample:
    """Sample the typed columns of one partition. The sum of the partitions' samples is a sample of the table."""
    typed = select_columns(frame, [name for name in frame.columns.tolist() if not name.startswith(RAW_COLUMN_PREFIX)])
    numbered = typed if typed.index.dtype.kind == "i" else typed.reset_index(drop=True)
    return BottomKSample(numbered, MAX_VALIDATION_ROW_COUNT).truncate()


def list_input_warnings(baseline: DataQualityBaseline | None, sample: BottomKSample) -> list[str]:
    """Return a warning for each column of `sample` that has a fault, relative to `baseline`, and affects the scores."""
    faults = baseline.check_columns(DriftSample(sample.features), alpha=VALIDATION_ALPHA).faults if baseline else ()
    return [
        f"{shorten(fault.column)} {fault.text}. The scores depend on it, so check the feed."
        for fault in faults
        if fault.is_blocking
    ]
