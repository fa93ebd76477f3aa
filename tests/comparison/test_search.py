import math

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit, softmax
from scipy.stats import ttest_rel
from sklearn.metrics import log_loss, mean_pinball_loss, mean_poisson_deviance
from statsmodels.stats.multitest import multipletests

import whywhere as ww
from tests.support.biased_tables import make_model_pair, make_sliced_features
from tests.support.planted import compute_recovery
from whywhere.comparison.search import _search_loss_changes, _test_proposals
from whywhere.scoring.paired_test import PairedLossTest
from whywhere.scoring.rows import ScoredRows
from whywhere.scoring.tasks import Binary, Regression
from whywhere.search.rules import Range, Rule

ROW_COUNT = 2_000


def compute_overlap(slices, frame, true_mask):
    return compute_recovery([item.mask(frame) for item in slices], [true_mask], top=1)


@pytest.mark.parametrize(("options", "min_overlap"), [({}, 0.93), ({"slice_bias": 0, "slice_noise": 3}, 0.8)])
def test_compare_finds_worse_slice_of_better_challenger(options, min_overlap):
    features, y, old, new, slice_mask = make_model_pair(5_000, 1, **options)
    result = ww.compare(features, y, old, new)
    assert compute_overlap(result.worse, features, slice_mask) > min_overlap
    assert len(result.worse) == 1
    mask = result.worse[0].mask(features)
    assert result.worse[0].observed == pytest.approx(log_loss(y[mask], new[mask]))
    assert result.overall.change == pytest.approx(log_loss(y, new) - log_loss(y, old))
    assert result.flips.rows == ((old >= 0.5) != (new >= 0.5)).sum()
    assert result.flips.corrected_fraction - result.flips.regressed_fraction == pytest.approx(
        np.mean((new >= 0.5) == y) - np.mean((old >= 0.5) == y)
    )
    assert compute_overlap(ww.compare(features, y, new, old).better, features, slice_mask) > min_overlap


def test_compare_finds_no_worse_slice_for_uniformly_better_or_equal_model():
    features, y, old, new, _ = make_model_pair(3_000, 0, slice_bias=0)
    result = ww.compare(features, y, old, new)
    identical = ww.compare(features, y, old, old)
    assert (result.verdict, len(result.worse)) == ("better", 0)
    assert (identical.verdict, len(identical.to_frame()), identical.flips.rows) == ("level", 0, 0)
    assert "neither is clearly better" in identical._repr_html_()


def test_compare_overall_matches_paired_and_clustered_t_tests():
    features, _, rng = make_sliced_features(0, ROW_COUNT)
    group = np.arange(ROW_COUNT) // 20
    y = rng.normal(size=100)[group]
    old = rng.normal(0, 0.3, 100)[group]
    new = rng.normal(0, 0.3, ROW_COUNT)
    losses = (new - y) ** 2, (old - y) ** 2
    overall = ww.compare(features, y, old, new).overall
    expected = ttest_rel(*losses)
    assert overall.interval == pytest.approx(tuple(expected.confidence_interval()), rel=0.01)
    rows = ScoredRows(
        Regression("y"), features, y, old, weights=(weights := rng.uniform(0.5, 2, ROW_COUNT)), groups=group
    )
    fit = sm.WLS(np.subtract(*losses), np.ones(ROW_COUNT), weights).fit(
        cov_type="cluster", cov_kwds={"groups": group}, use_t=True
    )
    assert PairedLossTest(rows, rows.scored(new)).test().interval == pytest.approx(fit.conf_int()[0], rel=0.01)


def test_paired_test_is_not_significant_without_rare_outcomes():
    """The challenger is right, yet loses a little on every row that has no event."""
    rows = ScoredRows(Binary("y", ("0", "1")), pd.DataFrame(), np.zeros(30, dtype=int), np.linspace(0.004, 0.006, 30))
    paired = PairedLossTest(rows, rows.scored(np.full(30, 0.04)))
    assert ttest_rel(paired.champion_loss, paired.challenger_loss).pvalue < 1e-20
    assert paired.test().verdict() == "level"


def test_compare_supports_rates_quantiles_labels_and_multiclass():
    features, slice_mask, rng = make_sliced_features(1, ROW_COUNT)
    exposure = rng.uniform(0.1, 2, ROW_COUNT)
    rate = np.exp(features["x1"] / 3)
    y = rng.poisson(rate * exposure) / exposure
    new = rate * np.where(slice_mask, 2.5, 1)
    result = ww.compare(features, y, rate, new, weights=exposure, measure="poisson")
    assert result.overall.challenger == pytest.approx(mean_poisson_deviance(y, new, sample_weight=exposure))
    assert compute_overlap(result.worse, features, slice_mask) > 0.95
    assert result.flips is None

    y = rng.normal(size=ROW_COUNT)
    high = np.full(ROW_COUNT, 1.28)
    result = ww.compare(features, y, high, high - 1.5 * slice_mask, quantile=0.9)
    assert result.overall.champion == pytest.approx(mean_pinball_loss(y, high, alpha=0.9))
    assert compute_overlap(result.worse, features, slice_mask) > 0.95

    y = rng.random(ROW_COUNT) < expit(4 * features["x1"])
    assert (
        compute_overlap(
            ww.compare(features, y, features["x1"] > 0, (features["x1"] > 0) ^ slice_mask).worse, features, slice_mask
        )
        > 0.9
    )

    margins = np.column_stack([features["x1"], features["x2"], np.zeros(ROW_COUNT)])
    y = (rng.random((ROW_COUNT, 1)) > softmax(margins, axis=1).cumsum(axis=1)).sum(axis=1)
    result = ww.compare(
        features, y, softmax(margins, axis=1), softmax(margins + np.outer(slice_mask, [0, 0, 2]), axis=1), classes="abc"
    )
    assert compute_overlap(result.worse, features, slice_mask) > 0.95
    assert result.worse[0].label == "c"


def test_compare_matches_class_columns_by_name_and_rejects_reordered_index():
    rng = np.random.default_rng(0)
    names = ["a", "b", "c"]
    features = pd.DataFrame({"x": rng.normal(size=600)})
    probabilities = pd.DataFrame(rng.dirichlet([1, 1, 1], 600), columns=names)
    outcome = (rng.random((600, 1)) > probabilities.cumsum(axis=1)).sum(axis=1)
    constant = probabilities * 0 + 1 / 3
    in_order, reordered = (
        ww.compare(features, outcome, constant, probabilities[order]) for order in (names, names[::-1])
    )
    assert in_order.to_json() == reordered.to_json()
    with pytest.raises(ww.InputError, match="index in another order"):
        ww.compare(features, outcome, constant, probabilities[::-1])


@pytest.fixture(scope="module")
def regression_pair():
    features, slice_mask, rng = make_sliced_features(3, ROW_COUNT)
    champion = ScoredRows(Regression("y"), features, rng.normal(size=ROW_COUNT), np.zeros(ROW_COUNT))
    return champion, champion.scored(1.5 * slice_mask + rng.normal(0, 0.1, ROW_COUNT))


def test_proposal_p_values_match_holm_within_alpha_fraction(regression_pair):
    paired = PairedLossTest(*regression_pair)
    rules = [Rule((Range(name, low=1),)) for name in ("x0", "x1", "x2")]
    tests = list(_test_proposals(rules, regression_pair[1], paired))
    expected = multipletests([test.difference.p_value for test in tests], method="holm")[1] / 0.9
    assert [test.p_value for test in tests] == pytest.approx(expected, rel=1e-9, abs=0)


def test_direct_search_p_value_includes_search_penalty_and_alpha_fraction(regression_pair):
    paired = PairedLossTest(*regression_pair)
    rows = regression_pair[1]
    test = next(_search_loss_changes(rows, np.arange(ROW_COUNT), rows, paired, alpha=0.05))
    changes = paired.challenger_loss - paired.champion_loss
    blind_spots = ww.find_blind_spots(rows.features, changes, np.zeros(ROW_COUNT), alpha=0.005, max_slices=3)
    (penalty,) = (item.cost for item in blind_spots if item.definition == test.definition)
    assert test.p_value / test.difference.p_value == pytest.approx(10 * math.exp(penalty))
