"""Drift detection: pool two tables, and search for the slices in which new rows are over- or underrepresented."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from whywhere.data.screening import CONSTANT_REASON, EMPTY_REASON, find_unusable_columns
from whywhere.data.time_columns import find_time_columns
from whywhere.drift.histograms import Histogram
from whywhere.drift.results import Drift, Moved
from whywhere.drift.univariate import find_shifted_columns
from whywhere.errors import InputError
from whywhere.io.column_types import get_column_kind
from whywhere.io.frame_conversion import to_named_frame
from whywhere.io.partitions import is_dask
from whywhere.io.schema import Schema
from whywhere.io.table_typing import tidy_frame
from whywhere.jit import map_in_threads
from whywhere.name_matching import find_names, match_name
from whywhere.scoring.rows import encode_groups
from whywhere.search.columns import is_float32
from whywhere.search.options import MAX_SLICE_FRACTION, SearchOptions
from whywhere.search.results import Slice
from whywhere.stats.arrays import Array
from whywhere.stats.means import compute_difference_z_score
from whywhere.stats.sampling import sample_indices, sample_one_per_group
from whywhere.stats.weights import normalize_weights

COLUMN_ALPHA_FRACTION = 0.1
GROWTH_ALPHA_FRACTION = 0.8  # groups that shrank get the remainder, because the model scores fewer of their rows
MAX_DASK_ROW_COUNT = 200_000
MAX_TWO_CONDITION_ROW_COUNT = 10_000  # in both tables; up to this, a third condition costs more power than it adds
MAX_SCREENED_ROW_COUNT = 1_000  # to recognise ids and times
MIN_Z_SCORE_RATIO = 0.7  # that a group must retain outside the stronger groups: half of its chi-squared statistic
NONSTATIONARY_REASON = "it is an id or a time, which always moves"


@dataclass(frozen=True, eq=False)
class DriftSample:
    """One side of a two-sample comparison: the reference rows or the new ones."""

    features: pd.DataFrame
    weights: Array | None = None
    scores: Array | None = None

    def __len__(self) -> int:
        return len(self.features)

    def take(self, indices: Array) -> Self:
        weights, scores = (None if values is None else values[indices] for values in (self.weights, self.scores))
        return replace(self, features=self.features.iloc[indices], weights=weights, scores=scores)

    def average(self, values: Array) -> float:
        return float(np.average(values, weights=self.weights))


def find_drift(
    reference: Any,
    new: Any,
    *,
    alpha: float = 0.05,
    weights: Any = None,
    scores: Any = None,
    group: str | None = None,
    ignore: str | Sequence[str] = (),
    max_features: int | None = None,
    max_slices: int = 10,
    max_rows: int | None = 15_000,
) -> Drift:
    """Find readable rules for the groups that grew or shrank between two tables, and the columns that shifted.

    When both tables come from one population, the probability of reporting anything is at most `alpha`. Ids and times,
    which always shift, are excluded, as are the columns in `ignore`.

    `weights` and `scores` are each a column of both tables, or a pair with one array for each table. With a model's
    `scores`, findings are ranked by their effect on the mean score; otherwise by p-value. `group` is a column whose
    equal values mark related rows.

    A rule has up to `max_features` conditions: by default three, or two in small tables. The search for groups uses a
    sample of `max_rows` from each table, enough to detect a group of 1% that has doubled; None searches all rows.
    Shares, and the tests of columns, always use all rows. A Dask table is first sampled to 200,000 rows.

    >>> table = ww.pima()
    >>> moved = ww.find_drift(table, table.assign(insulin=table["insulin"] + 40))
    >>> list(moved.columns), moved[0].definition.features
    (['insulin'], ('insulin',))
    """
    if max_rows is not None and not (isinstance(max_rows, int) and max_rows > 0):
        raise InputError(f"max_rows must be an integer of at least 1, or None, got {max_rows!r}")
    reference, new = _load_frame(reference, "reference"), _load_frame(new, "new")
    options = create_search_options(alpha, len(reference) + len(new), max_features, max_slices)
    new = new.rename(columns=find_names(reference.columns, new.columns))
    ignored_names = [ignore] if isinstance(ignore, str) else ignore
    role_names = [name for name in (weights, scores, group) if isinstance(name, str)]
    excluded_names = {match_name(name, reference.columns) for name in (*role_names, *ignored_names)}
    skipped = dict.fromkeys(reference.columns.symmetric_difference(new.columns), "only one of the tables has it")
    shared_names = [name for name in reference if name not in excluded_names and name not in skipped]
    skipped |= dict.fromkeys(_find_nonstationary_columns(reference[shared_names]), NONSTATIONARY_REASON)
    if not (names := [name for name in shared_names if name not in skipped]):
        raise InputError("reference and new share no column to compare, other than ids and times")

    def create_sample(frame: pd.DataFrame, table_index: int) -> DriftSample:
        sample = DriftSample(
            _convert_column_kinds(frame[names], reference),
            _read_row_values(weights, "weights", frame, table_index),
            _read_row_values(scores, "scores", frame, table_index),
        )
        if group:  # related rows are not independent, so one row represents each group
            return sample.take(sample_one_per_group(encode_groups(frame[match_name(group, frame.columns)])))
        return sample

    reference_sample, new_sample = create_sample(reference, 0), create_sample(new, 1)
    histograms = map_in_threads(
        lambda column: Histogram.from_column(column, reference_sample.weights),
        [reference_sample.features[name] for name in names],
    )
    return detect_drift(histograms, reference_sample, new_sample, options, skipped, max_rows)


def create_search_options(
    alpha: float, row_count: int, max_features: int | None = None, max_slices: int = 10
) -> SearchOptions:
    """Return the options of a drift search over `row_count` pooled rows."""
    if max_features is None:
        max_features = 3 if row_count > MAX_TWO_CONDITION_ROW_COUNT else 2
    return SearchOptions(alpha, max_features, max_slices, None, MAX_SLICE_FRACTION)


def detect_drift(
    histograms: Sequence[Histogram],
    reference: DriftSample | None,
    current: DriftSample,
    options: SearchOptions,
    skipped: Mapping[str, str],
    max_rows: int | None = None,
) -> Drift:
    """Test the columns of `current` against `histograms` and, if there are `reference` rows, search for groups."""
    alpha_fraction = COLUMN_ALPHA_FRACTION if reference else 1.0
    shifts = find_shifted_columns(
        histograms, current.features, current.weights, current.scores, alpha_fraction * options.alpha
    )
    shifts = _rank_shifts([replace(shift, p_value=shift.p_value / alpha_fraction) for shift in shifts])
    groups = []
    if reference:
        groups = _rank_shifts(
            [
                _measure_group(slice_, reference, current)
                for slice_ in _search_groups(reference, current, options, max_rows)
            ]
        )[: options.max_slices]
    return Drift(tuple(groups), {shift.definition.features[0]: shift for shift in shifts}, options.alpha, skipped)


def _find_nonstationary_columns(features: pd.DataFrame) -> list[str]:
    head = features.iloc[:MAX_SCREENED_ROW_COUNT]
    return [
        *(str(name) for name, column in head.items() if get_column_kind(column) == "date"),
        *find_time_columns(head),
        *(
            name
            for name, reason in find_unusable_columns(head).items()
            if reason not in (EMPTY_REASON, CONSTANT_REASON)
        ),
    ]


def _search_groups(
    reference: DriftSample, current: DriftSample, options: SearchOptions, max_rows: int | None
) -> list[Slice]:
    """Run the slice search twice on the pooled rows: with "is new" as the loss, and with its complement."""
    from whywhere.search.bins import bin_table  # these load numba
    from whywhere.slices.weak_slices import search_binned_table

    samples = [sample.take(sample_indices(len(sample), max_rows or len(sample))) for sample in (reference, current)]
    # 0.1 in float32 is not 0.1 in float64, and the search would separate the tables by that difference.
    dtypes = {name: np.float32 for sample in samples for name, column in sample.features.items() if is_float32(column)}
    pooled = pd.concat([sample.features for sample in samples], ignore_index=True).astype(dtypes)
    is_new = np.arange(len(pooled)) >= len(samples[0])
    weights = np.concatenate([normalize_weights(sample.weights, len(sample)) for sample in samples])
    is_weighted = any(sample.weights is not None for sample in samples)
    growth_table = bin_table(pooled, {"loss": is_new}, weights=weights if is_weighted else None)
    decline_table = growth_table.map_values(lambda values: {**values, "loss": 1 - values["loss"]})
    slices = [
        replace(slice_, p_value=slice_.p_value / alpha_fraction)
        for table, alpha_fraction in (
            (growth_table, GROWTH_ALPHA_FRACTION),
            (decline_table, 1 - GROWTH_ALPHA_FRACTION - COLUMN_ALPHA_FRACTION),
        )
        for slice_ in search_binned_table(table, replace(options, alpha=alpha_fraction * options.alpha))
    ]
    return _drop_explained_slices(slices, pooled, is_new, weights)


def _drop_explained_slices(slices: list[Slice], pooled: pd.DataFrame, is_new: Array, weights: Array) -> list[Slice]:
    """Keep the slices that also shifted outside all stronger ones: when one group grows, every other fraction falls."""

    def compute_z_score(mask: Array) -> float:
        new_mask, old_mask = remaining_mask & is_new, remaining_mask & ~is_new
        return compute_difference_z_score(mask[new_mask], mask[old_mask], weights[new_mask], weights[old_mask])

    remaining_mask = np.ones(len(pooled), dtype=bool)
    masks = [slice_.mask(pooled) for slice_ in slices]
    candidates = zip(map(compute_z_score, masks), slices, masks, strict=True)
    selected_slices: list[Slice] = []
    for z_score, slice_, mask in sorted(candidates, key=lambda candidate: -abs(candidate[0])):
        if not selected_slices or compute_z_score(mask) / z_score > MIN_Z_SCORE_RATIO:
            selected_slices.append(slice_)
            remaining_mask &= ~mask
    return selected_slices


def _measure_group(slice_: Slice, reference: DriftSample, current: DriftSample) -> Moved:
    """Return the fractions of `slice_` in all rows of both samples, and the effect of its change on the mean score."""
    reference_mask, current_mask = slice_.mask(reference.features), slice_.mask(current.features)
    before, after = reference.average(reference_mask), current.average(current_mask)
    # The group's scores are estimated from the sample in which it is more common.
    sample, mask, fraction = (current, current_mask, after) if after > before else (reference, reference_mask, before)
    effect = None
    if sample.scores is not None:
        effect = (after - before) * sample.average((mask - fraction) * sample.scores) / (fraction * (1 - fraction) or 1)
    return Moved(slice_.definition, int(current_mask.sum()), after, before, slice_.p_value, effect)


def _rank_shifts(shifts: list[Moved]) -> list[Moved]:
    return sorted(shifts, key=lambda shift: (-abs(shift.effect or 0), shift.p_value, -abs(shift.share - shift.before)))


def _load_frame(table: Any, parameter_name: str) -> pd.DataFrame:
    if is_dask(table):
        table = table.sample(frac=min(MAX_DASK_ROW_COUNT / max(len(table), 1), 1.0), random_state=0).compute()
    frame = to_named_frame(table, parameter_name)
    if not len(frame):
        raise InputError(f"the {parameter_name} table has no rows")
    return frame


def _convert_column_kinds(frame: pd.DataFrame, reference: pd.DataFrame) -> pd.DataFrame:
    """Give `frame` the column kinds of `reference`: numbers may arrive as text, and an empty column as any dtype."""
    kinds = {name: kind for name in frame if (kind := get_column_kind(reference[name])) != get_column_kind(frame[name])}
    if not kinds:
        return frame
    converted = tidy_frame(frame[list(kinds)], like=Schema(kinds)).frame
    return pd.DataFrame({name: (converted if name in kinds else frame)[name].array for name in frame})


def _read_row_values(argument: Any, parameter_name: str, frame: pd.DataFrame, table_index: int) -> Array | None:
    """Return one number for each row of `frame`. `argument` is a column name, a pair of arrays, or None."""
    if argument is None:
        return None
    column = frame[match_name(argument, frame.columns)] if isinstance(argument, str) else None
    try:
        values = np.asarray(argument[table_index] if column is None else column, dtype=np.float64)
    except TypeError, ValueError, LookupError:
        values = np.empty(0)
    is_weight = parameter_name == "weights"
    if values.shape != (len(frame),) or not np.isfinite(values).all() or (is_weight and values.min() <= 0):
        raise InputError(
            f"{parameter_name} must have a number{' above zero' if is_weight else ''} for each of {len(frame):,} rows; "
            "pass a column's name, or one array for each table"
        )
    return values
