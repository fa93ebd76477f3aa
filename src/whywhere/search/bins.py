"""Validation of a search's inputs, their division into chunks, and the binning of every feature."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd

from whywhere.errors import InputError
from whywhere.io.frame_conversion import to_named_frame
from whywhere.io.partitions import DaskPartitions, Partitions, is_dask
from whywhere.jit import get_cpu_count
from whywhere.search.binned_features import BinCondition, CategoricalFeature, OrderedFeature, bin_feature
from whywhere.search.count_kernels import CodeArray, RowIndices, filter_rows
from whywhere.search.rules import Rule
from whywhere.stats.arrays import BoolArray, FloatArray, IndexArray
from whywhere.stats.weights import validate_weights

MAX_SAMPLE_ROWS = 2**15  # from which bins and null distributions are estimated
MIN_CHUNK_ROWS, MAX_CHUNK_ROWS = 2**14, 2**18  # fewer do not justify a thread; more exceed the CPU cache
MAX_DASK_CHUNK_CELLS = 40_000_000

RowValues = Mapping[str, FloatArray]  # "loss", or "outcome" and "predicted"; and "weights", of mean 1, if unequal
RawChunk = tuple[pd.DataFrame, RowValues]
BinConditions = tuple[BinCondition, ...]
RowFilter = Sequence[tuple[int, BoolArray]]  # for each condition, its feature's index and the mask of its bins


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of a binned table."""

    codes: CodeArray  # of shape (feature, row)
    values: RowValues
    rows: RowIndices  # all of them

    def __sizeof__(self) -> int:
        """Report the size from which Dask decides when to spill to disk."""
        return self.codes.nbytes + self.rows.nbytes + sum(array.nbytes for array in self.values.values())

    def select_rows(self, row_filter: RowFilter, rows: RowIndices) -> RowIndices:
        for feature_index, bin_mask in row_filter:
            rows = filter_rows(rows, self.codes[feature_index], bin_mask)
        return rows


@dataclass(frozen=True)
class BinnedTable:
    """The input of a search: a `Chunk` in each partition, and a sample of at most `MAX_SAMPLE_ROWS` rows."""

    features: tuple[OrderedFeature | CategoricalFeature, ...]
    skipped: Mapping[str, str]  # column name to the reason why it is not searched
    chunks: Partitions
    row_count: int
    sample: pd.DataFrame  # empty unless `keep_sample` was set
    sample_values: RowValues
    mean_weight: float | None  # before normalisation; None without weights

    @property
    def is_weighted(self) -> bool:
        """Whether the rows have unequal weights."""
        return "weights" in self.sample_values

    @cached_property
    def all_rows(self) -> Partitions:
        return self.chunks.map(lambda chunk: chunk.rows)

    def map_values(self, transform: Callable[[RowValues], RowValues]) -> Self:
        """Return a table with the same bins, and `transform` applied to its per-row values."""
        chunks = self.chunks.map(lambda chunk: replace(chunk, values=transform(chunk.values)))
        return replace(self, chunks=chunks, sample_values=transform(self.sample_values))

    def make_filter(self, conditions: BinConditions) -> RowFilter:
        return [
            (condition.feature_index, self.features[condition.feature_index].select_bins(condition))
            for condition in conditions
        ]

    def decode_rule(self, conditions: BinConditions) -> Rule:
        ordered = sorted(conditions, key=lambda condition: condition.feature_index)
        return Rule(tuple(self.features[condition.feature_index].decode_condition(condition) for condition in ordered))


def get_weights(values: RowValues) -> FloatArray:
    return values["weights"] if "weights" in values else np.broadcast_to(1.0, len(next(iter(values.values()))))


def bin_table(
    features: Any, values: Mapping[str, Any], among: Any = None, weights: Any = None, *, keep_sample: bool = False
) -> BinnedTable:
    """Bin `features` for the rows in the mask `among` whose `weights` are positive, and attach the per-row `values`.

    The sample is drawn by row position, so the partitioning cannot change the bins.
    """
    optional_inputs = {name: value for name, value in (("among", among), ("weights", weights)) if value is not None}
    split = _split_dask_inputs if is_dask(features) else _split_local_inputs
    raw_chunks = split(features, {**values, **optional_inputs})
    sizes, weight_sums, min_weights, max_weights = zip(*raw_chunks.gather(_summarize_chunk), strict=True)
    row_count = sum(sizes)
    if not row_count:
        requirements = "".join(f", and `{name}` with some above zero" for name in optional_inputs)
        raise InputError(f"there are no rows to search; pass a table with rows{requirements}")
    mean_weight = None if weights is None else sum(weight_sums) / row_count
    weight_unit = mean_weight if min(min_weights) < max(max_weights) else None
    starts = np.cumsum([0, *sizes])
    sample, sample_values = _draw_sample(raw_chunks, starts)
    results = Partitions([column for _, column in sample.items()], raw_chunks.pool).gather(bin_feature)
    binned_features = tuple(result for result in results if not isinstance(result, str))
    skipped = {name: result for name, result in zip(sample, results, strict=True) if isinstance(result, str)}
    sample = sample if keep_sample else pd.DataFrame()  # frees its memory before the table is encoded
    encode = partial(_encode_chunk, binned_features, weight_unit)
    if isinstance(raw_chunks, DaskPartitions):
        # A search makes thousands of passes, and each incurs the scheduler's overhead once a chunk.
        chunk_size = min(MAX_DASK_CHUNK_CELLS // (len(binned_features) + 10), -(-row_count // 4))
        chunks = raw_chunks.map_and_join(encode, concatenate_chunks, starts[:-1] // chunk_size)
    else:
        chunks = raw_chunks.map(encode)
    return BinnedTable(
        binned_features, skipped, chunks, row_count, sample, _normalize_values(sample_values, weight_unit), mean_weight
    )


def concatenate_chunks(*chunks: Chunk) -> Chunk:
    codes = np.concatenate([chunk.codes for chunk in chunks], axis=1)
    values = _concatenate_values([chunk.values for chunk in chunks])
    return Chunk(codes, values, np.arange(codes.shape[1], dtype=np.uint32))


def _concatenate_values(parts: Sequence[RowValues]) -> RowValues:
    return {name: np.concatenate([values[name] for values in parts]) for name in parts[0]}


def _summarize_chunk(chunk: RawChunk) -> tuple[int, float, float, float]:
    """Return the row count, and the sum, minimum and maximum of the weights."""
    weights = chunk[1].get("weights", np.empty(0))
    return len(chunk[0]), float(weights.sum()), weights.min(initial=np.inf), weights.max(initial=0)


def _normalize_values(values: RowValues, weight_unit: float | None) -> RowValues:
    """Copy `values`, as a view would keep a whole Dask partition alive. Drop the weights if `weight_unit` is None."""
    copies = {name: array.copy() for name, array in values.items() if name != "weights"}
    return copies if weight_unit is None else copies | {"weights": values["weights"] / weight_unit}


def _draw_sample(chunks: Partitions, starts: IndexArray) -> RawChunk:
    """Draw one row from each of at most `MAX_SAMPLE_ROWS` equal strata. `starts` are the chunks' row offsets."""
    size = min(starts[-1], MAX_SAMPLE_ROWS)
    bounds = np.arange(size + 1) * starts[-1] // size
    positions = np.random.default_rng(0).integers(bounds[:-1], bounds[1:])
    by_chunk = np.split(positions, np.searchsorted(positions, starts[1:-1]))
    offsets = Partitions([part - start for part, start in zip(by_chunk, starts[:-1], strict=True)])
    frames, values = zip(*chunks.gather(_take_rows, offsets), strict=True)
    return pd.concat([frame for frame in frames if len(frame)], ignore_index=True), _concatenate_values(values)


def _take_rows(chunk: RawChunk, rows: IndexArray | slice) -> RawChunk:
    frame, values = chunk
    if not isinstance(rows, slice) and len(rows) == len(frame):
        return chunk
    return frame.iloc[rows], {name: array[rows] for name, array in values.items()}


def _split_local_inputs(features: Any, inputs: Mapping[str, Any]) -> Partitions:
    """Split a table in memory into equal chunks, whose number is a multiple of the CPU count where possible."""
    table = _validate_inputs(tuple(inputs), features, *inputs.values())
    row_count = len(table[0])
    chunks_per_cpu = -(-row_count // (MAX_CHUNK_ROWS * get_cpu_count()))
    chunk_count = max(1, min(row_count // MIN_CHUNK_ROWS, get_cpu_count() * chunks_per_cpu))
    bounds = pairwise(row_count * index // chunk_count for index in range(chunk_count + 1))
    pool = ThreadPoolExecutor(get_cpu_count()) if chunk_count > 1 else None  # its threads end with the search
    return Partitions([_take_rows(table, slice(*bound)) for bound in bounds], pool)


def _split_dask_inputs(features: Any, inputs: Mapping[str, Any]) -> Partitions:
    import dask

    for name, value in {"features": features, **inputs}.items():
        if not hasattr(value, "divisions") or value.npartitions != features.npartitions:
            raise InputError(f"`{name}` must come from the same Dask DataFrame as the other inputs; make it a column")
    # Optimising each collection alone could merge its partitions differently from the others'.
    columns = [value.to_delayed(optimize_graph=False) for value in (features, *inputs.values())]
    validate = dask.delayed(partial(_validate_inputs, tuple(inputs)))
    return DaskPartitions([validate(*partition) for partition in zip(*columns, strict=True)])


def _validate_inputs(names: Sequence[str], features: Any, *inputs: Any) -> RawChunk:
    """Convert `features` and the named `inputs`, and drop the rows that "among" or a zero weight excludes."""
    frame = to_named_frame(features)
    values = {name: _convert_input(name, value, len(frame)) for name, value in zip(names, inputs, strict=True)}
    masks = [values[name] > 0 for name in ("among", "weights") if name in values]
    if not np.isin(values.pop("among", 1), (0, 1)).all():
        raise InputError("`among` holds values other than True and False; pass a mask, not row numbers")
    if "weights" in values:
        validate_weights(values["weights"])
    return _take_rows((frame, values), np.flatnonzero(np.all(masks, axis=0))) if masks else (frame, values)


def _convert_input(name: str, value: Any, row_count: int) -> FloatArray:
    """Return `value` as one float a row. Only "predicted" may have several columns."""
    try:
        is_pandas = isinstance(value, pd.Series | pd.DataFrame)
        array = value.to_numpy(dtype=np.float64, na_value=np.nan) if is_pandas else np.asarray(value, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"`{name}` does not hold numbers; pass numbers or True and False") from error
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim not in ((1, 2) if name == "predicted" else (1,)) or len(array) != row_count:
        raise InputError(
            f"`{name}` has shape {array.shape} but the features have {row_count:,} rows; pass one value a row"
        )
    return array


def _encode_chunk(
    features: Sequence[OrderedFeature | CategoricalFeature], weight_unit: float | None, chunk: RawChunk
) -> Chunk:
    frame, values = chunk
    for name, array in values.items():
        if not np.isfinite(array).all():
            raise InputError(f"`{name}` has missing or infinite values; drop those rows first")
    codes = np.empty((len(features), len(frame)), dtype=np.uint16)
    for feature, feature_codes in zip(features, codes, strict=True):
        feature.encode(frame[feature.name], feature_codes)
    return Chunk(codes, _normalize_values(values, weight_unit), np.arange(len(frame), dtype=np.uint32))
