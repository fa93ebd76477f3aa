"""A text column as its distinct values, so that each is parsed once."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from whywhere.io.cells import clean_texts
from whywhere.io.conversion_log import MAX_ROWS_WITHOUT_CAUTION
from whywhere.stats.arrays import Array, BoolArray


class FactorizedText:
    """`codes` has each row's index in `texts`, or -1 for null. Every `mask` has one entry for each of `texts`."""

    def __init__(self, texts: pa.Array, codes: Array) -> None:
        self.texts = clean_texts(texts)  # two may be equal after cleaning
        self.codes = codes
        self.counts = np.bincount(codes[codes >= 0], minlength=len(texts))

    @classmethod
    def from_column(cls, column: pa.ChunkedArray) -> FactorizedText:
        encoded = pc.dictionary_encode(column.combine_chunks())
        return cls(encoded.dictionary, encoded.indices.fill_null(-1).to_numpy())

    def is_in(self, tokens: Collection[str], *, ignore_case: bool = True) -> BoolArray:
        """Return a mask of the texts that are among `tokens`, which must be in lower case if `ignore_case`."""
        texts = pc.utf8_lower(self.texts) if ignore_case else self.texts
        return np.asarray(pc.is_in(texts, pa.array(list(tokens), texts.type)))

    def count_rows(self, mask: BoolArray) -> int:
        return int(self.counts[mask].sum())

    def to_rows(self, values: Array, null_value: object) -> Array:
        """Expand `values`, one for each text, to one for each row."""
        return np.append(values, np.array([null_value], values.dtype))[self.codes]

    def find_first(self, mask: BoolArray) -> tuple[int, str]:
        """Return the index and the text of the first row whose text is in `mask`."""
        row = int(self.to_rows(mask, False).argmax())
        return row, self.texts[self.codes[row]].as_py()

    def find_most_frequent(self, mask: BoolArray) -> str:
        """Return the most frequent text in `mask`, or "" if it has at most MAX_ROWS_WITHOUT_CAUTION rows."""
        counts = np.where(mask, self.counts, 0)
        return self.texts[counts.argmax()].as_py() if counts.max(initial=0) > MAX_ROWS_WITHOUT_CAUTION else ""
