import math
from itertools import permutations

import numpy as np
import pytest

import whywhere as ww
from tests.support.tables import make_normal_frame
from whywhere.search.rules import Rule
from whywhere.slices.design_effect import compute_design_effect, compute_intraclass_correlation, inflate_variance

parametrize_seeds = pytest.mark.parametrize("seed", [0, 1, 2])


@parametrize_seeds
def test_study_drops_slices_of_whole_groups_only(seed):
    rng = np.random.default_rng(seed)
    group = np.arange(6_000) // 40
    frame = (
        make_normal_frame(150, seed=seed)
        .iloc[group]
        .reset_index(drop=True)
        .assign(z=rng.normal(size=6_000), group=group)
    )
    noise = rng.normal(size=6_000)
    shared = rng.normal(size=150)[group]
    study = ww.Study(frame.assign(y=shared + noise), target="y", group="group")
    assert ww.find_slices(study.search_rows.features, study.search_rows.loss)
    assert not study.slices
    study = ww.Study(frame.assign(y=shared + noise * np.where(frame["z"] > 1, 3, 1)), target="y", group="group")
    assert study.slices[0].definition.features == ("z",)


def test_intraclass_correlation_matches_brute_force():
    rng = np.random.default_rng(0)
    groups = rng.integers(8, size=40)
    residuals = rng.normal(size=8)[groups] + rng.normal(size=40)
    products = [residuals[i] * residuals[j] for i, j in permutations(range(40), 2) if groups[i] == groups[j]]
    assert compute_intraclass_correlation(residuals, groups) == pytest.approx(np.mean(products) / np.mean(residuals**2))


@pytest.mark.parametrize("is_contrast", [True, False])
def test_design_effect_of_duplicated_rows_is_their_multiplicity(is_contrast):
    groups = np.arange(1_000) // 5
    mask = groups < 60
    values = np.random.default_rng(0).normal(size=200)[groups] + 3 * mask
    assert compute_design_effect(values, np.ones(1_000), mask, groups, is_contrast=is_contrast) == pytest.approx(5)


def test_design_effect_is_infinite_for_slice_of_three_groups():
    groups = np.arange(1_000) // 5
    mask = groups < 3
    assert compute_design_effect(mask * 1.0, np.ones(1_000), mask, groups, is_contrast=True) == math.inf


def test_inflate_variance_divides_log_evidence_and_widens_interval():
    item = ww.Slice(Rule(), 100, 0.1, 0.5, 0.1, 0.5, (0.4, 0.8), 40.0, 10 * 1e-12, cost=math.log(10))
    inflated = inflate_variance(item, 4, is_rate=True)
    assert inflated.p_value == pytest.approx(10 * 1e-3)
    assert inflated.interval == pytest.approx((0.3, 1.0))
