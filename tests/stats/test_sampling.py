"""The draws are pinned to NumPy's generator, because saved results depend on them."""

import numpy as np
import pandas as pd

from whywhere.stats.sampling import sample_group_mask, sample_indices, sample_one_per_group, shuffle_indices

GROUPS = np.random.default_rng(1).integers(30, size=200)


def test_sample_indices_draws_sorted_without_replacement():
    assert sample_indices(50, 20, 3).tolist() == sorted(np.random.default_rng(3).choice(50, 20, replace=False))


def test_sample_indices_keeps_all_rows_of_small_table():
    assert sample_indices(3, 5).tolist() == [0, 1, 2]


def test_shuffle_indices_matches_numpy_permutation():
    np.testing.assert_array_equal(shuffle_indices(20, 3), np.random.default_rng(3).permutation(20))


def test_sample_group_mask_selects_whole_groups():
    selected_groups = np.flatnonzero(np.random.default_rng(3).random(30) < 0.25)
    np.testing.assert_array_equal(sample_group_mask(GROUPS, 0.25, 3), np.isin(GROUPS, selected_groups))


def test_sample_one_per_group_takes_first_row_of_shuffled_order():
    expected = pd.Series(GROUPS).iloc[np.random.default_rng(3).permutation(200)].drop_duplicates().index
    assert sample_one_per_group(GROUPS, 3).tolist() == sorted(expected)
