"""Train/test splits and cross-validation folds. Both keep blocks whole: the rows of a group, or duplicates of a row."""

from dataclasses import KW_ONLY, dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from whywhere.cautions import Caution
from whywhere.data.duplicates import MIN_DUPLICATE_FRACTION, assign_duplicate_ids, count_duplicates
from whywhere.errors import InputError
from whywhere.formatting import format_count, format_percent
from whywhere.io.column_types import get_column_kind, to_float_array
from whywhere.scoring.rows import Rows, encode_groups
from whywhere.scoring.tasks import Regression
from whywhere.scoring.tasks.regression import MAX_STRATA
from whywhere.stats.arrays import Array, BoolArray, FloatArray, IndexArray
from whywhere.stats.sampling import shuffle_indices


@dataclass(frozen=True, eq=False)
class Split:
    """The training rows and the test rows, as indices into a dataset's rows.

    >>> study = ww.Study()
    >>> study.split = ww.Split(train=range(600), test=range(600, 768))
    >>> study.performance.rows
    168
    """

    train: IndexArray = field(repr=False)  # empty if a model is supplied without its training rows
    test: IndexArray = field(repr=False)
    _: KW_ONLY
    groups: IndexArray | None = field(default=None, repr=False)  # each row's block; by default, its duplicate id
    description: str = ""
    held_out: bool = True  # the model is known not to have been fitted on the test rows
    random: bool = False  # both sides are random samples of one table, so there is no drift between them
    left_out: dict[str, int] = field(default_factory=dict)  # count of the rows on neither side, by reason
    repeats_training: bool = False  # most test rows are also in the training table
    cautions: tuple[Caution, ...] = ()

    def __post_init__(self) -> None:
        for side in ("train", "test"):
            rows = np.asarray(getattr(self, side))
            object.__setattr__(self, side, np.flatnonzero(rows) if rows.dtype == bool else np.sort(rows).astype(int))
        sizes = f"{format_count(len(self.train), 'training row')} and {len(self.test):,} test rows"
        object.__setattr__(self, "description", self.description or f"The split is as given: {sizes}.")

    def was_seen(self, training_rows: int | None) -> bool:
        """Return whether a model that reports `training_rows` training rows was evidently fitted on the test rows."""
        return not self.held_out and (self.repeats_training or training_rows == len(self.test))


def draw_split(
    rows: Rows,
    *,
    test_size: float = 1 / 3,
    seed: int = 0,
    groups: ArrayLike | None = None,
    times: ArrayLike | None = None,
    stratify: bool = True,
    inferred_group_column: str | None = None,
) -> Split:
    """Hold out the fraction `test_size` of `rows`: the latest by `times`, or else at random, as whole `groups`.

    With `stratify=False` and no duplicates, the result equals scikit-learn's `train_test_split` with this `seed`.
    `inferred_group_column` names the column of `groups` in error messages, if the user did not choose it.
    """
    if not 0 < test_size < 1:
        raise InputError(f"--test-size must be between 0 and 1, got {test_size!r}")
    if not 0 <= seed < 2**32:
        raise InputError(f"--seed must be an integer from 0 to {2**32 - 1:,}, got {seed!r}")

    test_row_count = int(np.ceil(test_size * len(rows)))
    if times is not None:
        timestamps = _convert_times(times)
        blocks = assign_duplicate_ids(rows.features.add_prefix("feature ").assign(time=timestamps))
        duplicate_count = count_duplicates(blocks)
        is_test = _mark_latest_rows(timestamps, test_row_count)
        method = "the latest in time"
        remedy = "change --test-size, or split at random"
        _validate_sides(rows, is_test, remedy)
    else:
        blocks = assign_duplicate_ids(rows.features)
        duplicate_count = count_duplicates(blocks)
        method = "chosen at random and stratified by the target" if stratify else "chosen at random"
        remedy = "add rows, or change --test-size"
        if groups is not None:
            blocks, duplicate_count = merge_groups_with_duplicates(groups, blocks)
            method = "whole groups chosen at random"
            remedy = "use a column with more groups, or change --test-size"
        if inferred_group_column:
            remedy = f"{inferred_group_column!r} looks like an identifier and groups the rows; --keep undoes that"
        strata = rows.task.assign_strata(rows.outcomes, blocks) if stratify else np.zeros(blocks.max() + 1, np.int16)
        if stratify and groups is not None and len(rows.task.classes) == 2:  # also by each group's positive fraction
            strata = strata * (1 + MAX_STRATA) + Regression(rows.task.target).assign_strata(rows.outcomes, blocks)
        is_test = _sample_test_blocks(np.bincount(blocks), strata, test_row_count, seed)[blocks]
    is_returned = _mark_blocks_of_missing_classes(rows, blocks, is_test)
    is_test &= ~is_returned
    _validate_sides(rows, is_test, remedy)

    clauses = [
        f"The test set is {is_test.sum():,} of the {len(rows):,} rows ({format_percent(is_test.mean())}), {method}"
    ]
    if duplicate_count:
        clauses.append(f"{format_count(duplicate_count, 'repeated row')} stayed on the same side as the first copy")
    if is_returned.any():
        clauses.append(
            f"{format_count(int(is_returned.sum()), 'row')} went back to training so that it has every class"
        )
    notice = Caution(
        "notice",
        f"{format_count(duplicate_count, 'row')} ({format_percent(duplicate_count / len(rows))}) "
        "repeat another row in every feature.",
        "Each stayed on the same side of the split as its first copy.",
    )
    return Split(
        np.flatnonzero(~is_test),
        np.flatnonzero(is_test),
        groups=blocks,
        description="; ".join(clauses) + ".",
        random=times is None,
        cautions=(notice,) if duplicate_count > max(MIN_DUPLICATE_FRACTION * len(rows), 1) else (),
    )


def assign_folds(rows: Rows, *, fold_count: int, seed: int = 0) -> IndexArray:
    """Return each row's fold. Folds are stratified, and keep groups whole unless there are fewer groups than folds."""
    if not 2 <= fold_count <= len(rows):
        raise InputError(
            f"{format_count(len(rows), 'row')} cannot be cross-validated in {format_count(fold_count, 'fold')}"
        )
    blocks = pd.factorize(rows.group_numbers)[0]
    if blocks.max() + 1 < fold_count:
        blocks = np.arange(len(rows))
    sizes = np.bincount(blocks)
    order = shuffle_indices(len(sizes), seed)
    order = order[np.lexsort((-sizes[order], rows.task.assign_strata(rows.outcomes, blocks)[order]))]
    return np.argsort(order)[blocks] % fold_count  # round robin over the blocks in that order


def mark_seen_rows(train: pd.DataFrame, test: pd.DataFrame) -> BoolArray:
    """Return a mask of the rows of `test` that duplicate a row of `train`. Chance collisions do not count."""
    ids = assign_duplicate_ids(pd.concat([train, test], join="inner", ignore_index=True))
    return ids[len(train) :] <= ids[: len(train)].max(initial=-1)  # ids are in order of appearance


def merge_groups_with_duplicates(groups: ArrayLike, duplicate_ids: IndexArray) -> tuple[IndexArray, int]:
    """Merge the `groups` that share a duplicated row. Return each row's block, and the duplicates kept together."""
    codes = pd.factorize(encode_groups(groups))[0]  # in order of appearance
    if not count_duplicates(duplicate_ids):
        return codes, 0
    from scipy.sparse import coo_array, csgraph

    node_count = codes.max() + duplicate_ids.max() + 2
    graph = coo_array((np.ones(len(codes)), (codes, codes.max() + 1 + duplicate_ids)), shape=(node_count, node_count))
    blocks = pd.factorize(csgraph.connected_components(graph, directed=False)[1][codes])[0]
    if np.bincount(blocks).max() <= max(len(codes) / 2, int(np.bincount(codes).max())):
        return blocks, count_duplicates(duplicate_ids)
    # The duplicates connect most groups into one component, which could not be split. The groups take precedence.
    return codes, int(pd.DataFrame({"group": codes, "duplicate": duplicate_ids}).duplicated().sum())


def _validate_sides(rows: Rows, is_test: BoolArray, remedy: str) -> None:
    for side, outcomes in (("test", rows.outcomes[is_test]), ("training", rows.outcomes[~is_test])):
        if not len(outcomes):
            raise InputError(f"the split leaves no {side} rows; {remedy}")
        if rows.task.is_classification and outcomes.min() == outcomes.max():
            raise InputError(f"the split leaves only one class in the {side} rows; {remedy}")


def _convert_times(times: ArrayLike) -> FloatArray:
    """Return `times` as numbers. A missing time becomes -inf, so that its row is never a test row."""
    column = pd.Series(times)
    if get_column_kind(column) == "categorical":
        try:
            column = pd.to_datetime(column.astype(object), format="ISO8601", utc=True)
        except TypeError, ValueError:
            raise InputError("the --time column must hold dates or numbers; write dates as 2024-12-31") from None
    timestamps = to_float_array(column)
    return np.where(np.isnan(timestamps), -np.inf, timestamps)


def _mark_latest_rows(timestamps: FloatArray, test_row_count: int) -> BoolArray:
    """Return a mask of the latest rows that separates no equal times, with a size nearest to `test_row_count`."""
    boundary = np.partition(timestamps, -test_row_count)[-test_row_count]
    masks = [mask for mask in (timestamps >= boundary, timestamps > boundary) if 0 < mask.sum() < len(mask)]
    if not masks:
        raise InputError(
            "every row has the same time in the --time column; a temporal split requires at least 2 values"
        )
    return min(masks, key=lambda mask: abs(mask.sum() - test_row_count))


def _sample_test_blocks(sizes: IndexArray, strata: Array, test_row_count: int, seed: int) -> BoolArray:
    """Return a mask of blocks: from each stratum, in shuffled order, until its fraction of `test_row_count` is met."""
    order = np.random.RandomState(seed).permutation(len(sizes))  # the generator that scikit-learn uses
    order = order[np.argsort(strata[order], kind="stable")]
    is_test = np.zeros(len(sizes), dtype=bool)
    visited_row_count = selected_row_count = 0
    for blocks in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
        visited_row_count += int(sizes[blocks].sum())
        # The quota carries over the rounding error of earlier strata.
        quota = round(visited_row_count * test_row_count / sizes.sum()) - selected_row_count
        blocks = blocks[np.argsort(sizes[blocks] > max(1.5 * quota, 1), kind="stable")]  # oversized blocks last
        block_count = np.count_nonzero(sizes[blocks].cumsum() - sizes[blocks] / 2 < quota)
        selected = blocks[: min(max(block_count, 1), len(blocks) - 1)]
        is_test[selected] = True
        selected_row_count += int(sizes[selected].sum())
    return is_test


def _mark_blocks_of_missing_classes(rows: Rows, blocks: IndexArray, is_test: BoolArray) -> BoolArray:
    """Return a row mask of one test block for each class that has no training row."""
    mask = np.zeros_like(is_test)
    if rows.task.is_classification:
        for code in np.flatnonzero(np.bincount(rows.outcomes.astype(np.intp), ~is_test) == 0):
            if (in_class := rows.outcomes == code).any() and not mask[in_class].any():
                mask |= blocks == blocks[in_class.argmax()]
    return mask
