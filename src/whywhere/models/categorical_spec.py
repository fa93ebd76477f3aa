"""Conversion of a categorical column for a model that is called with frames."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from whywhere.io.levels import UNSEEN_CODE, Levels


@dataclass(frozen=True)
class CategoricalSpec:
    """The levels and dtype that an estimator expects in one categorical column."""

    levels: Levels
    needs_category_dtype: bool = False
    handles_unseen: bool = False  # the estimator has its own rule for unseen levels, so they are passed unchanged

    def convert(self, column: pd.Series) -> pd.Series:
        """Return `column` with each value spelled as the training level that it matches."""
        codes = self.levels.encode(column)
        if self.needs_category_dtype:
            return pd.Series(self.levels.decode(codes), index=column.index)
        values = np.array(self.levels.decode(codes), dtype=object)
        if self.handles_unseen:
            values[codes == UNSEEN_CODE] = column.to_numpy(dtype=object)[codes == UNSEEN_CODE]
        if column.dtype == object:  # encoders distinguish None from NaN
            is_missing = (codes < 0) & column.isna().to_numpy()
            values[is_missing] = column.to_numpy()[is_missing]
        converted = pd.Series(values, index=column.index, dtype=object)
        return converted if isinstance(self.levels.values[0], str) else converted.infer_objects()
