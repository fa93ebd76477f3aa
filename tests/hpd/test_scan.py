import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.support import planted
from whywhere.data.example import pima
from whywhere.errors import InputError
from whywhere.hpd.region import hpd_region
from whywhere.hpd.scan import hpd_scan

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SHAPES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "rounded": lambda rng, size: rng.normal(40, 12, size).round(),
    "counts": lambda rng, size: rng.poisson(3, size),
    "flag": lambda rng, size: rng.integers(2, size=size),
    "zero-inflated": lambda rng, size: rng.lognormal(3, 1, size) * (rng.random(size) < 0.3),
    "cauchy": lambda rng, size: rng.standard_cauchy(size),
    "wide lognormal": lambda rng, size: rng.lognormal(0, 6, size),
    "extreme outlier": lambda rng, size: np.append(rng.normal(size=size - 1), 1e300),
    "tiny": lambda rng, size: rng.normal(size=size) * 1e-30,
    "offset": lambda rng, size: 1e18 + rng.normal(size=size) * 1e4,
    "sentinel": lambda rng, size: np.where(rng.random(size) < 0.05, -999, rng.normal(size=size)),
    "non-finite": lambda rng, size: np.append(1.0, rng.choice([np.nan, np.inf, -np.inf, 1, 2.5, 7], size - 1)),
    "constant": lambda rng, size: np.full(size, 3.0),
}


@pytest.mark.parametrize("row_count", [1, 2, 3, 9, 60, 3000])
@pytest.mark.parametrize("shape", SHAPES)
def test_hpd_scan_matches_brute_force(shape, row_count):
    rng = np.random.default_rng(row_count)
    values = SHAPES[shape](rng, row_count).astype(float)
    finite = values[np.isfinite(values)]
    correct = rng.random(row_count) < 0.7
    for mass in (0.01, 0.5, 0.95, 1):
        region = hpd_region(values, mass)
        assert 0 < region.share == pytest.approx(region.contains(values).sum() / len(finite))
        assert finite.min() <= np.min(region.intervals) <= np.max(region.intervals) <= finite.max()
        assert row_count < 3000 or region.share > mass - 0.06
    for losses, arguments in (
        (~correct, {"correct": correct}),
        (loss := rng.exponential(size=row_count), {"loss": loss}),
    ):
        scan = hpd_scan(values, **arguments, min_gain=0, shuffles=5)
        profile = scan.profiles["value"]
        np.testing.assert_array_equal(profile.region.counts, np.histogram(finite, profile.region.edges)[0])
        expected = np.histogram(values, profile.region.edges, weights=losses.astype(float))[0]
        np.testing.assert_allclose(profile.errors, expected, atol=1e-9)
        for band in scan:
            outer, inner = (hpd_region(values, mass).contains(values) for mass in (band.outer_mass, band.inner_mass))
            mask = band.mask(values)
            np.testing.assert_array_equal(mask, outer & ~inner)
            assert band.rows == mask.sum()
            assert (band.loss, band.loss_elsewhere) == pytest.approx((losses[mask].mean(), losses[~mask].mean()))
            scale = 1 if scan.is_error_rate else losses.mean()
            assert band.gain == pytest.approx((losses[outer].mean() - losses[inner].mean()) / scale)


def test_band_p_value_is_bonferroni_adjusted_fisher_test():
    rng = np.random.default_rng(0)
    values = rng.normal(size=600)
    correct = rng.random(600) > 0.1 + 0.3 * (abs(values) > 1)
    scan = hpd_scan(values, correct)
    assert min(band.p_value for band in scan) < 1
    for band in scan:
        table = pd.crosstab(band.mask(values), ~correct)
        assert band.p_value == pytest.approx(min(1, stats.fisher_exact(table, "greater").pvalue * scan.tried))


@pytest.mark.parametrize("regression", [False, True])
def test_hpd_scan_confirms_only_planted_feature(regression):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(4000, 3)), columns=list("abc")).assign(text="x", empty=np.nan)
    planted_mask = frame["b"].abs().between(1.3, 2).to_numpy()
    if regression:
        scan = hpd_scan(frame, loss=(rng.normal(size=4000) * np.where(planted_mask, 2, 1)) ** 2)
    else:
        scan = hpd_scan(frame, rng.random(4000) > np.where(planted_mask, 0.5, 0.1))
    assert {band.feature for band in scan.confirmed} == {"b"}
    assert planted_mask[scan[0].mask(frame)].mean() > 0.9
    assert (scan.tried, set(scan.skipped)) == (27, {"text", "empty"})
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(scan)).to_frame(), scan.to_frame())


@pytest.mark.parametrize(("argument", "row_count"), [("correct", 300), ("loss", 300), ("loss", 3000)])
def test_hpd_scan_null_rate_and_summary_match_explicit_permutations(argument, row_count):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(row_count, 2))
    outcome = rng.random(row_count) < 0.7 if argument == "correct" else rng.standard_t(4, row_count) ** 2
    scans = [hpd_scan(values, **{argument: rng.permutation(outcome)}, shuffles=1) for _ in range(120)]
    summary = hpd_scan(values, **{argument: outcome}).chance
    assert np.mean([len(scan.confirmed) > 0 for scan in scans]) <= 0.08
    assert summary.mean_bands == pytest.approx(np.mean([len(scan) for scan in scans]), rel=0.2)
    assert summary.mean_features == pytest.approx(np.mean([len(scan.flagged_features) for scan in scans]), rel=0.2)


def test_hpd_scan_of_published_pima_experiment_is_not_significant():
    from sklearn.model_selection import train_test_split
    from xgboost import XGBClassifier

    train, test = train_test_split(pima(), test_size=0.33, random_state=7)
    model = XGBClassifier(n_jobs=1).fit(train.drop(columns="outcome"), train["outcome"])
    features = test.drop(columns="outcome")
    scan = hpd_scan(features, model.predict(features) == test["outcome"], shuffles=2000, robust=False)
    assert 4 <= len(scan.flagged_features) <= 6  # 5 as published; a row or two can differ between XGBoost versions
    assert scan.chance.mean_features == pytest.approx(4.8, abs=0.5)
    assert scan.chance.share_with_any > 0.99
    assert not scan.confirmed


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hpd_scan([1, 2], [True]), "2 rows"),
        (lambda: hpd_scan([1, 2], [0.2, 1]), "true or false"),
        (lambda: hpd_scan([1, 2]), "either"),
        (lambda: hpd_scan([1, 2], loss=[1, np.nan]), "finite"),
        (lambda: hpd_scan([1, 2], [1, 0], start=0.4), "stop < start"),
        (lambda: hpd_scan([1, 2], [1, 0], alpha=2), "alpha must be between 0 and 1, got 2"),
        (lambda: hpd_scan([1, 2], [1, 0], min_gain=-1), "min_gain must be at least 0, got -1"),
        (lambda: hpd_scan([1, 2], [1, 0], shuffles=0), "shuffles must be at least 1, got 0"),
    ],
)
def test_hpd_scan_names_invalid_input(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_hpd_scan_weights_band_losses():
    rng = np.random.default_rng(0)
    row_count = 8_000
    values = rng.normal(size=row_count)
    weights, errors = rng.lognormal(size=row_count), rng.random(row_count) < np.where(np.abs(values) > 1.645, 0.6, 0.1)
    band = hpd_scan(values, ~errors, weights=weights).confirmed[0]
    mask = band.mask(values)
    expected = [np.average(errors[rows], weights=weights[rows]) for rows in (mask, ~mask)]
    assert [band.loss, band.loss_elsewhere] == pytest.approx(expected)
    tables = [planted.make_weighted_events(scheme, 2_000, 1, flat=True) for scheme in planted.WEIGHT_SCHEMES]
    assert not any(hpd_scan(t.features, ~t.outcome, weights=t.weights, shuffles=1).confirmed for t in tables)
