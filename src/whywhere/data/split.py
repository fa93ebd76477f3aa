"""Choice of the train/test split of a dataset, for the default model and for a supplied one."""

from dataclasses import replace

import numpy as np
import pandas as pd

from whywhere.cautions import Caution
from whywhere.data.dataset import Dataset
from whywhere.data.duplicates import MIN_DUPLICATE_FRACTION, assign_duplicate_ids
from whywhere.data.splitters import Split, draw_split, mark_seen_rows, merge_groups_with_duplicates
from whywhere.errors import InputError
from whywhere.formatting import format_count, format_percent, shorten
from whywhere.scoring.rows import Rows
from whywhere.settings import Settings

MAX_CHANCE_OVERLAP_FRACTION = 0.02  # of the test rows, which may match training rows by chance


def split_rows(
    dataset: Dataset,
    *,
    test_size: float = Settings.test_size,
    seed: int = Settings.seed,
    stratify: bool = Settings.stratify,
    held_out: bool = Settings.held_out,
) -> Split:
    """Hold out the fraction `test_size` of the rows: at random, by group or by time, according to `dataset.roles`.

    Duplicates of a row stay on one side. A separate test table defines the split. A model that is supplied without its
    training rows is evaluated on all rows; `held_out` states that it was not fitted on them.

    >>> len(ww.split_rows(ww.Study().dataset, test_size=0.1, seed=1).test)
    77
    """
    groups, times = (dataset.context[name] if name else None for name in (dataset.roles.group, dataset.roles.time))
    if len(dataset.rows) > dataset.data_row_count:
        split = _split_by_table(dataset, held_out)
    elif not dataset.has_user_model:
        split = draw_split(
            dataset.rows,
            test_size=test_size,
            seed=seed,
            groups=groups,
            times=times,
            stratify=stratify,
            inferred_group_column=dataset.roles.group if dataset.roles.is_group_inferred else None,
        )
    elif times is not None or test_size != Settings.test_size:
        flag = "--test-size" if times is None else "--time"
        raise InputError(f"{flag} splits rows for fitting; with your own model, give its test rows instead")
    else:
        split = Split(
            np.arange(0),
            dataset.last_table,
            description=f"All {format_count(len(dataset.rows), 'row')} are judged; "
            "the model's training rows were not given.",
            held_out=held_out,
        )
    return split if groups is None else _attach_groups(split, dataset, groups)


def apply_split(dataset: Dataset, split: Split) -> Rows:
    """Return the rows of `dataset` with their groups and sides. Raise InputError if `split` has invalid indices."""
    rows = dataset.rows
    indices = np.concatenate([split.train, split.test])
    if not len(split.test) or indices.min() < 0 or indices.max() >= len(rows) or np.bincount(indices).max() > 1:
        raise InputError(f"a split needs test rows, and positions from 0 to {len(rows) - 1:,} that each occur once")
    groups = assign_duplicate_ids(rows.features) if split.groups is None else split.groups
    return replace(rows, groups=groups, tested=np.bincount(split.test, minlength=len(rows)) > 0)


def _split_by_table(dataset: Dataset, held_out: bool) -> Split:
    """Split into the data and the test table, and remove the rows that both have from one side."""
    features = dataset.rows.features
    train, test = np.arange(dataset.data_row_count), dataset.last_table
    is_seen = mark_seen_rows(features.iloc[train], features.iloc[test])
    if is_seen.mean() > 0.5:
        if not dataset.has_user_model:
            raise InputError(
                f"{is_seen.sum():,} of the {len(test):,} test rows are also training rows; test on new rows"
            )
        return Split(train, test, held_out=held_out, repeats_training=True)
    if is_seen.any() and not dataset.has_user_model:
        is_tested = mark_seen_rows(features.iloc[test], features.iloc[train])
        return Split(train[~is_tested], test, left_out={"in training that repeat a test row": int(is_tested.sum())})
    if is_seen.mean() > MAX_CHANCE_OVERLAP_FRACTION:
        return Split(
            train, test[~is_seen], left_out={"in the test table that repeat a training row": int(is_seen.sum())}
        )
    return Split(train, test)


def _attach_groups(split: Split, dataset: Dataset, groups: pd.Series) -> Split:
    """Return `split` with `groups`, and with a caution if they span both sides or were inferred."""
    name = shorten(groups.name)
    test_groups = groups.iloc[split.test]
    if split.groups is None:
        if test_groups.isna().all() and not dataset.roles.is_group_inferred:
            raise InputError(f"the test rows have no values of {groups.name!r}, which --group names")
        split = replace(
            split, groups=merge_groups_with_duplicates(groups, assign_duplicate_ids(dataset.rows.features))[0]
        )
    split = replace(split, description=f"{split.description} Rows with the same {name} form a group.")
    overlap_fraction = test_groups.isin(groups.iloc[split.train].dropna().unique()).mean()
    if overlap_fraction > MAX_CHANCE_OVERLAP_FRACTION:
        caution = Caution(
            "warning",
            f"{format_percent(overlap_fraction)} of the test rows share their {name} with training rows.",
            "The score holds for those that the model has met, and may be lower for new ones.",
            f"If the model is meant for new values of {name}, test it on rows that have such values.",
        )
    elif dataset.roles.is_group_inferred and groups.count() - groups.nunique() > MIN_DUPLICATE_FRACTION * len(groups):
        effect = "each stayed on one side of the split" if split.random else "they do not count as separate evidence"
        caution = Caution(
            "notice",
            f"Rows with the same {name} were taken to be related.",
            f"They form {format_count(groups.nunique(), 'group')}, and {effect}. "
            f"If {name} is an ordinary feature, name it in --keep.",
        )
    else:
        return split
    return replace(split, cautions=(caution, *split.cautions))
