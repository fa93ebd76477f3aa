import numpy as np
import pandas as pd
import pytest
from scipy import stats

from whywhere.errors import InputError
from whywhere.hpd.region import hpd_region

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def compute_exact_intervals(grid, density, mass):
    descending = np.sort(density)[::-1]
    in_region = density >= descending[(descending.cumsum() / descending.sum()).searchsorted(mass)]
    return grid[np.flatnonzero(np.diff(in_region, prepend=False, append=False)).clip(max=len(grid) - 1)].reshape(-1, 2)


@pytest.mark.parametrize("mass", [0.5, 0.9])
@pytest.mark.parametrize("components", [[(1, 0, 1)], [(0.5, -4, 1), (0.5, 4, 1)], [(0.7, 0, 1), (0.3, 6, 0.7)]])
def test_hpd_region_matches_known_mixture(components, mass):
    rng = np.random.default_rng(0)
    values = np.concatenate([rng.normal(mean, sd, int(fraction * 400_000)) for fraction, mean, sd in components])
    grid = np.linspace(-10, 12, 20_000)
    expected = compute_exact_intervals(
        grid, sum(fraction * stats.norm.pdf(grid, mean, sd) for fraction, mean, sd in components), mass
    )
    region = hpd_region(values, mass)
    np.testing.assert_allclose(region.intervals, expected, atol=0.1)
    np.testing.assert_allclose(region.modes, [mean for _, mean, _ in components], atol=0.1)


@pytest.mark.parametrize("distribution", [stats.norm(), stats.expon(), stats.lognorm(1), stats.t(4), stats.dgamma(6)])
def test_hpd_region_matches_gaussian_kde(distribution):
    values = distribution.rvs(800, random_state=1)
    region = hpd_region(values, 0.8)
    expected = stats.gaussian_kde(values)(region.grid)
    np.testing.assert_allclose(region.density, expected, atol=1e-3 * expected.max())
    grid_step = np.ptp(values) / 1999
    np.testing.assert_allclose(
        region.intervals, compute_exact_intervals(region.grid, expected, 0.8), atol=2 * grid_step
    )


def test_hpd_region_keeps_point_masses_unsmoothed():
    values = np.append(np.zeros(9000), np.random.default_rng(0).normal(50, 5, 1000))
    assert hpd_region(values, 0.5).intervals == [(0, 0)]
    zero, continuous = hpd_region(values, 0.95).intervals
    assert zero == (0, 0)
    assert continuous == pytest.approx((50 - 3.37, 50 + 3.37), abs=0.5)
    assert hpd_region([1] * 5 + [2] * 2 + [9] * 3, 0.7).intervals == [(1, 1), (9, 9)]


@pytest.mark.parametrize("outlier", [1e3, 1e6, 1e300])
def test_hpd_region_is_robust_to_outlier(outlier):
    values = np.random.default_rng(0).normal(size=500)
    np.testing.assert_allclose(hpd_region(np.append(values, outlier)).intervals, hpd_region(values).intervals, atol=0.1)


def test_hpd_region_has_requested_mass_for_heavy_tails_and_clusters():
    rng = np.random.default_rng(0)
    np.testing.assert_allclose(hpd_region(rng.standard_cauchy(50_000)).intervals, [(-1, 1)], atol=0.08)
    clusters = hpd_region(rng.normal(size=5000) + rng.choice([-100, 100], 5000))
    assert len(clusters.intervals) == 2
    assert 0.5 <= clusters.share < 0.8


def test_hpd_region_accepts_any_container():
    values = [1, 2, 2, 3, 5, 8, 13, None]
    expected = hpd_region(np.array(values[:-1])).intervals
    for container in (
        values,
        pd.Series(values, dtype="Int64"),
        pd.DataFrame(values),
        pd.array(values, "int64[pyarrow]"),
    ):
        assert hpd_region(container).intervals == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hpd_region([]), "no finite values"),
        (lambda: hpd_region([np.nan, np.inf]), "no finite values"),
        (lambda: hpd_region(["a", "b"]), "column of numbers"),
        (lambda: hpd_region(np.ones((3, 2))), "column of numbers"),
        (lambda: hpd_region([1, 2], 50), "mass"),
        (lambda: hpd_region([1, 2], bandwidth=0), "bandwidth"),
    ],
)
def test_hpd_region_names_invalid_input(call, message):
    with pytest.raises(InputError, match=message):
        call()
