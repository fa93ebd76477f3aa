import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest

from tests.support import planted
from whywhere.errors import InputError
from whywhere.search.rules import Outside
from whywhere.slices.blind_spots import find_blind_spots
from whywhere.slices.weak_slices import find_slices


def draw_errors(mask, rate=0.6, seed=0):
    return np.random.default_rng(seed).random(len(mask)) < np.where(mask, rate, 0.1)


def compute_masks(slices, features):
    return [item.mask(features) for item in slices]


@pytest.fixture(scope="module")
def mixed_table():
    rng = np.random.default_rng(5)
    row_count = 6_000
    return pd.DataFrame(
        {
            "age": rng.integers(18, 80, row_count),
            "plan": rng.choice(["basic", "trial", "gold", "team", "school"], row_count),
            "ratio": (rng.integers(0, 30, row_count) / 10).astype(np.float32),
            "day": pd.Timestamp("2024-01-01", tz="Asia/Tokyo")
            + pd.to_timedelta(rng.integers(90, size=row_count), unit="D"),
            "debt": np.where(rng.random(row_count) < 0.93, 0, rng.exponential(500, row_count) + 3),
            "score": pd.array(
                np.where(rng.random(row_count) < 0.1, np.nan, rng.normal(size=row_count)), dtype="Float64"
            ),
            "member": rng.random(row_count) < 0.3,
        }
    )


@pytest.mark.parametrize("kind", planted.SLICE_KINDS)
def test_find_slices_recovers_planted_slices_with_exact_statistics(kind):
    features, is_error, true_masks = planted.make_planted_errors(kind, 20_000, seed=77)
    slices = find_slices(features, is_error)
    assert len(slices) == len(true_masks)
    assert planted.compute_recovery(compute_masks(slices, features), true_masks) > 0.95
    for item, mask in zip(slices, compute_masks(slices, features), strict=True):
        assert item.rows == mask.sum()
        assert (item.observed, item.baseline) == pytest.approx((is_error[mask].mean(), is_error[~mask].mean()))
        assert item.baseline < item.interval[0] < item.estimate <= item.observed < item.interval[1]


@pytest.mark.parametrize(
    ("rule", "select"),
    [
        ('age > 45 and plan is "basic" or "trial"', lambda t: (t.age > 45) & t.plan.isin(["basic", "trial"])),
        ("0.2 < ratio <= 0.7", lambda t: t.ratio.between(0.25, 0.75)),
        ("day > 2024-03-15", lambda t: t.day > "2024-03-15"),
        ("debt > 0", lambda t: t.debt > 0),
        ("score is missing", lambda t: t.score.isna()),
        ("age <= 22 or age > 74", lambda t: ~t.age.between(23, 74)),
        ('age > 50 and ratio <= 1.4 and member is "True"', lambda t: (t.age > 50) & (t.ratio < 1.45) & t.member),
    ],
)
def test_find_slices_returns_planted_rule(mixed_table, rule, select):
    assert [item.rule for item in find_slices(mixed_table, draw_errors(select(mixed_table), 0.9))] == [rule]


def test_find_slices_rounds_edge_within_data_spacing():
    values = np.concatenate([np.linspace(1.01, 93.17, 900), np.linspace(112.61, 150.3, 100)])
    assert find_slices(values[:, None], values > 99)[0].rule == "column_1 > 100"


def test_find_slices_rarely_reports_noise():
    assert sum(bool(find_slices(*planted.make_noise(seed))) for seed in range(12)) <= 2


@pytest.mark.parametrize("costs", [(1, 1), (1, 5)], ids=["errors", "costs"])
def test_find_slices_false_alarm_rate_is_near_alpha(costs):
    """The union bound alone would fall below this range, and a search that spent twice alpha above it."""
    rng = np.random.default_rng(0)
    row_count = 300
    features = pd.DataFrame(rng.normal(size=(row_count, 2)))
    losses = (rng.choice([0, *costs], row_count, p=[0.8, 0.15, 0.05]) for _ in range(200))
    assert 0.08 < np.mean([bool(find_slices(features, loss, alpha=0.2)) for loss in losses]) <= 0.25


def test_find_slices_permutation_test_is_invariant_to_row_order():
    zone = pd.Series(np.repeat(np.arange(40), 25), name="zone")
    table = pd.DataFrame(np.random.default_rng(1).normal(size=(1_000, 5))).assign(zone=zone)
    is_error = (np.arange(1_000) % 25) < np.where(zone.between(10, 13), 8, 3)
    is_error[270] = True  # 33% of 100 rows against 12%, which the union bound does not pass at this width
    (item,) = slices = find_slices(table, is_error)
    assert item.rule == "9 < zone <= 13"
    assert 0.01 < item.p_value <= 0.05
    order = np.random.default_rng(0).permutation(1_000)
    assert find_slices(table.iloc[order], is_error[order]) == slices


@pytest.mark.parametrize("fraction", [0.45, 0.52, 0.58])
def test_find_slices_reports_half_of_table_as_one_slice(fraction):
    rng = np.random.default_rng(0)
    row_count = 10_000
    features = planted.make_features(row_count, rng, 4, 1).assign(
        sex=np.where(is_female := rng.random(row_count) < fraction, "f", "m")
    )
    assert [item.rule for item in find_slices(features, draw_errors(is_female, 0.25, seed=1))] == ['sex is "f"']
    predicted = rng.uniform(0.1, 0.6, row_count)
    blind_spots = find_blind_spots(features, rng.random(row_count) < predicted + 0.2 * is_female, predicted)
    assert [item.rule for item in blind_spots] == ['sex is "f"']


def test_find_slices_finds_pure_interaction_in_wide_table():
    features = pd.DataFrame(np.random.default_rng(0).normal(size=(3_000, 150))).add_prefix("x")
    xor_mask = (features["x17"] > 0) != (features["x120"] > 0)
    slices = find_slices(features, draw_errors(xor_mask, 0.4))
    assert [set(item.definition.features) for item in slices] == [{"x17", "x120"}] * 2


def test_find_slices_detection_limit_matches_power():
    features, is_error, _ = planted.make_planted_errors("none", 5_000, seed=0)
    slices = find_slices(features, is_error)
    assert slices == []
    assert not slices
    assert slices.to_frame().empty
    limit = slices.detectable[1]
    slice_mask = (features["x0"].rank(pct=True) > 0.8) & (features["x1"].rank(pct=True) < 0.33)
    assert slice_mask.mean() == pytest.approx(limit.row_fraction, abs=0.01)
    assert find_slices(features, np.where(slice_mask, draw_errors(slice_mask, limit.effect_size + 0.1), is_error))
    assert not find_slices(features, np.where(slice_mask, draw_errors(slice_mask, limit.effect_size - 0.1), is_error))


def test_find_slices_interval_covers_marginal_slices():
    covered = []
    for seed in range(50):
        features = pd.DataFrame(np.random.default_rng([seed, 1]).random((2_000, 3)))
        slice_mask = (features[0].between(0.3, 0.55) & features[1].between(0.5, 0.75)).to_numpy()
        for item in find_slices(features, draw_errors(slice_mask, 0.32, seed)):
            covered.append(
                item.interval[0] <= np.where(slice_mask, 0.32, 0.1)[item.mask(features)].mean() <= item.interval[1]
            )
    assert len(covered) > 20
    assert np.mean(covered) >= 0.9


def test_find_slices_keeps_broad_slice_unless_subset_is_weaker():
    features = planted.make_features(20_000, np.random.default_rng(0))
    broad = (features["x0"].rank(pct=True) > 0.7).to_numpy()
    (broad_slice,) = find_slices(features, draw_errors(broad, 0.3))
    assert planted.compute_recovery([broad_slice.mask(features)], [broad]) > 0.97
    core = broad & (features["x1"] > 25).to_numpy() & (features["x2"] > 0).to_numpy()
    slices = find_slices(features, np.where(core, draw_errors(core, 0.55), draw_errors(broad, 0.33)))
    assert planted.compute_recovery(compute_masks(slices, features), [core]) > 0.9


def test_find_slices_reports_one_slice_in_large_table():
    features = pd.DataFrame(np.random.default_rng(0).random((600_000, 2)), columns=["a", "b"])
    assert len(find_slices(features, draw_errors(features["a"].between(0.31234, 0.37771), 0.9))) == 1


def test_find_slices_finds_one_level_of_high_cardinality_column():
    shop = pd.Series(np.random.default_rng(0).integers(5_000, size=100_000)).astype(str).rename("shop")
    assert [item.rule for item in find_slices(shop, draw_errors(shop == "123", 1.0))] == ['shop is "123"']


def test_find_slices_accepts_real_loss_and_row_mask(mixed_table):
    mask = (mixed_table["age"] > 70).to_numpy()
    loss = np.random.default_rng(0).lognormal(size=len(mixed_table)) * np.where(mask & mixed_table["member"], 5, 1)
    (item,) = slices = find_slices(mixed_table, loss, among=mixed_table["member"])
    assert (item.rule, slices.rows, slices.binary) == ("age > 70", mixed_table["member"].sum(), False)
    assert item.observed == pytest.approx(loss[mask & mixed_table["member"]].mean())
    assert find_slices(mixed_table, loss - 100, among=mixed_table["member"])[0].rule == item.rule


def test_find_slices_respects_size_options(mixed_table):
    search = partial(
        find_slices,
        mixed_table,
        draw_errors((mixed_table["age"] > 50) & mixed_table["member"] | (mixed_table["debt"] > 0)),
    )
    assert len(search()) == 2
    assert len(search(max_slices=1)) == 1
    assert {len(item.definition.conditions) for item in search(max_features=1)} == {1}
    assert min(item.rows for item in search(min_rows=600)) >= 600
    assert max(item.share for item in search(max_share=0.05)) <= 0.05


def test_find_slices_handles_degenerate_tables(mixed_table):
    is_error = draw_errors(mixed_table["age"] > 70)
    degenerate_table = mixed_table.assign(
        same=1, empty=np.nan, name=np.arange(len(mixed_table)).astype(str), lists=[[1]] * len(mixed_table)
    )
    degenerate_table["debt"] = degenerate_table["debt"].replace(0, -np.inf)
    before = degenerate_table.copy()
    slices = find_slices(degenerate_table, is_error)
    assert set(slices.skipped) == {"same", "empty", "name", "lists"}
    assert degenerate_table.equals(before)
    assert pickle.loads(pickle.dumps(slices)) == slices
    duplicate_names = mixed_table[["ratio", "age"]].set_axis([0, 0], axis="columns").set_axis([1] * len(mixed_table))
    assert np.array_equal(find_slices(duplicate_names, is_error)[0].mask(duplicate_names), mixed_table["age"] > 70)
    for row_count, loss in ((1, [True]), (3, [0, 1, 0]), (50, np.zeros(50)), (50, np.ones(50)), (50, np.full(50, 2.5))):
        assert (
            find_slices(mixed_table[:row_count], loss)
            == []
            == find_slices(mixed_table[:row_count], loss, method="freaai")
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": [0, 1]}, "one value a row"),
        ({"loss": [0, 1, np.nan]}, "missing or infinite"),
        ({"loss": ["a", "b", "c"]}, "does not hold numbers"),
        ({"among": [0, 1, 2]}, "pass a mask"),
        ({"among": [False] * 3}, "no rows"),
        ({"alpha": 5}, "between 0 and 1"),
        ({"max_slices": 0}, "1 or more"),
        ({"method": "tree"}, "method must be"),
    ],
)
def test_find_slices_rejects_invalid_input(mixed_table, options, message):
    with pytest.raises(InputError, match=message):
        find_slices(mixed_table[:3], **{"loss": [0, 1, 0]} | options)


def test_find_slices_freaai_finds_tails_and_levels_within_alpha(mixed_table):
    values = pd.DataFrame({"x": np.random.default_rng(1).normal(size=5_000)})
    slices = find_slices(values, draw_errors(values["x"].abs() > 1.645), method="freaai")
    assert isinstance(slices[0].definition.conditions[0], Outside)
    assert planted.compute_recovery(compute_masks(slices, values), [values["x"].abs() > 1.645]) > 0.8
    slices = find_slices(
        mixed_table, draw_errors(mixed_table["member"] & (mixed_table["plan"] == "gold")), method="freaai"
    )
    assert [item.rule for item in slices] == ['plan is "gold" and member is "True"']
    noise = [draw_errors(np.zeros(500, bool), seed=seed) for seed in range(15)]
    assert sum(bool(find_slices(mixed_table[:500], is_error, method="freaai")) for is_error in noise) <= 1
