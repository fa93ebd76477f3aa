"""Train/test splits and folds."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import train_test_split

from tests.support.grouped_tables import find_shared_keys
from tests.support.tables import make_normal_frame, make_rows
from whywhere.data.splitters import assign_folds, draw_split, mark_seen_rows
from whywhere.errors import InputError

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def make_features(rng, rows):
    return pd.DataFrame({"x": rng.normal(size=rows), "level": pd.Categorical(rng.choice(list("abc"), rows))})


def split_features(features, y, kind, **options):
    return draw_split(make_rows(features, y, kind), **options)


@pytest.mark.parametrize("levels", [None, 4])
def test_draw_split_keeps_duplicate_batches_together_and_counts_them(rng, levels):
    records = make_normal_frame(900, 6) if levels is None else pd.DataFrame(rng.integers(1, 1 + levels, size=(900, 6)))
    origin = np.concatenate([np.arange(900), np.repeat([0, 1, 2], [120, 90, 70])])
    split = draw_split(make_rows(records.iloc[origin], origin % 2, "binary"))
    assert not find_shared_keys(split, origin)
    assert 280 <= int(split.cautions[0].lead.split()[0]) < 400


@pytest.mark.parametrize(("rows", "size", "seed"), [(768, 0.33, 7), (100, 0.25, 0), (61, 1 / 3, 1234)])
def test_draw_split_unstratified_equals_train_test_split(rng, rows, size, seed):
    split = split_features(
        make_features(rng, rows), np.arange(rows) % 2, "binary", test_size=size, seed=seed, stratify=False
    )
    train, test = train_test_split(np.arange(rows), test_size=size, random_state=seed)
    assert (list(split.train), list(split.test)) == (sorted(train), sorted(test))


@pytest.mark.parametrize("seed", range(10))
def test_draw_split_stratifies_classes(seed):
    rng = np.random.default_rng(seed)
    sizes = np.array([*rng.integers(10, 400, 4), 3, 2, 1])
    y = rng.permutation(np.repeat(np.arange(7), sizes))
    frame = make_features(rng, len(y))
    split = split_features(frame, y, "multiclass", seed=seed)
    test_counts = np.bincount(y[split.test], minlength=7)
    assert np.abs(test_counts - sizes / 3).max() < 1.5
    assert list(test_counts[4:]) == [1, 1, 0]
    assert sorted([*split.train, *split.test]) == list(range(len(y)))
    assert list(split.test) == list(split_features(frame, y, "multiclass", seed=seed).test)
    assert list(split.test) != list(split_features(frame, y, "multiclass", seed=seed + 1).test)


def test_draw_split_stratifies_numeric_target_by_quantile(rng):
    y = rng.lognormal(size=900)
    split = split_features(make_features(rng, 900), y, "regression")
    assert list(np.bincount(pd.qcut(y, 10, labels=False)[split.test])) == [30] * 10


@pytest.mark.parametrize("duplicate_count", [3, 150, 2000])
@pytest.mark.parametrize("is_discrete", [False, True])
def test_draw_split_keeps_duplicates_together(rng, duplicate_count, is_discrete):
    records = pd.DataFrame(rng.integers(5, size=(600, 14))) if is_discrete else make_features(rng, 600)
    origin = np.append(np.arange(600), rng.integers(600, size=duplicate_count))
    split = split_features(records.iloc[origin], origin % 2, "binary")
    assert not find_shared_keys(split, origin)
    assert len(origin) - len(set(split.groups)) == duplicate_count
    assert len(split.test) / len(origin) == pytest.approx(1 / 3, abs=0.01)


@pytest.mark.parametrize("levels", [[2], [400], [3, 4], [30, 30], [5] * 5, [2] * 12])
def test_draw_split_ignores_chance_collisions(rng, levels):
    frame = pd.DataFrame(rng.integers(levels, size=(1500, len(levels))))
    for features in (frame, frame.assign(recoded=frame[0] * 2) if len(levels) > 1 else frame):
        split = split_features(features, rng.integers(2, size=1500), "binary")
        assert (len(set(split.groups)), len(split.test)) == (1500, 500)
        assert not mark_seen_rows(features[:1000], features[1000:]).any()


def test_draw_split_ignores_frequent_empty_row(rng):
    frame = pd.DataFrame(rng.normal(size=(900, 4))).mask(pd.Series(np.arange(900) < 400), axis=0)
    assert len(split_features(frame, np.arange(900) % 2, "binary").test) == 300


def test_mark_seen_rows_ignores_dtypes_and_column_order(rng):
    train = make_features(rng, 300).assign(whole=np.arange(300))
    train.loc[0, "x"] = np.nan
    test = pd.concat([make_features(rng, 50).assign(whole=0.5), train[:40]]).astype({"level": "str"}).iloc[:, ::-1]
    assert list(mark_seen_rows(train, test)) == [False] * 50 + [True] * 40


@pytest.mark.parametrize("count", [2, 5, 200])
@pytest.mark.parametrize("kind", ["binary", "regression"])
def test_draw_split_keeps_groups_together(rng, kind, count):
    groups = rng.integers(count, size=1000).astype(str)
    split = split_features(make_features(rng, 1000), rng.integers(2, size=1000), kind, groups=groups)
    assert not find_shared_keys(split, groups)
    assert abs(len(split.test) - 333) < max(1000 / count, 15)


def test_draw_split_merges_groups_that_share_duplicate(rng):
    origin = np.append(np.arange(600), np.arange(0, 600, 30))
    groups = np.append(np.arange(600) // 3, 1000 + np.arange(20))
    split = split_features(make_features(rng, 600).iloc[origin], origin % 2, "binary", groups=groups)
    assert not find_shared_keys(split, origin) | find_shared_keys(split, groups)


def test_draw_split_tests_latest_rows_and_keeps_ties_together(rng):
    days = pd.Series(pd.Timestamp("2024") + pd.to_timedelta(rng.integers(12, size=600), "D")).mask(np.arange(600) < 5)
    frame, y = make_features(rng, 600), rng.integers(2, size=600)
    split = split_features(frame, y, "binary", times=days)
    assert days[split.train].max() < days[split.test].min()
    assert days[split.test].notna().all()
    assert abs(len(split.test) - 200) <= 30
    assert list(split_features(frame, y, "binary", times=days.astype("str")).test) == list(split.test)


def test_draw_split_returns_late_class_to_training(rng):
    y = np.append(np.arange(97) % 2, [2, 2, 2])
    split = split_features(make_features(rng, 100), y, "multiclass", times=np.arange(100))
    assert set(y[split.train]) == {0, 1, 2}
    assert "1 row went back to training" in split.description


def test_assign_folds_stratifies_and_keeps_groups(rng):
    group_ids = rng.integers(400, size=1200)
    y = (group_ids % 10 == 0).astype(int)
    folds = assign_folds(make_rows(make_features(rng, len(y)), y, "binary", groups=group_ids), fold_count=4, seed=0)
    assert pd.Series(folds).groupby(group_ids).nunique().max() == 1
    assert np.ptp(np.bincount(folds)) <= 15
    assert np.ptp(np.bincount(folds, y)) <= 8
    assert (
        list(
            np.bincount(
                assign_folds(make_rows(make_features(rng, len(y)), y, "binary", groups=group_ids % 2), fold_count=4)
            )
        )
        == [300] * 4
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test_size": 33}, "between 0 and 1"),
        ({"seed": -1}, "seed"),
        ({"groups": np.zeros(30)}, "no test rows"),
        ({"times": np.zeros(30)}, "same time"),
        ({"times": ["soon"] * 30}, "dates or numbers"),
        ({"times": np.arange(30)}, "only one class in the test rows"),
    ],
)
def test_draw_split_rejects_invalid_arguments(rng, options, message):
    with pytest.raises(InputError, match=message):
        split_features(make_features(rng, 30), (np.arange(30) < 10).astype(int), "binary", **options)
