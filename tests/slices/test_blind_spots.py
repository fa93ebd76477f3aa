import numpy as np
import pytest
from scipy.special import expit, logit, softmax

from tests.support import planted
from whywhere.errors import InputError
from whywhere.search.engine import search_slices
from whywhere.slices.blind_spots import find_blind_spots

DISTORTIONS = {
    "level": lambda p: expit(logit(p) + 0.5),
    "slope": lambda p: expit(2 * logit(p)),
    "shape": lambda p: p**3 / 2 + p / 4,
    "labels": lambda p: (p > 0.5).astype(float),
}


@pytest.mark.parametrize("make_table", [planted.make_blind_spot, planted.make_residuals])
@pytest.mark.parametrize("shift", [1.5, -1.5])
def test_find_blind_spots_recovers_planted_slice(make_table, shift):
    features, outcome, predicted, slice_mask = make_table(20_000, 5, shift)
    (blind_spot,) = find_blind_spots(features, outcome, predicted)
    mask = blind_spot.mask(features)
    assert planted.compute_recovery([mask], [slice_mask]) > 0.9
    assert (blind_spot.observed, blind_spot.baseline) == pytest.approx((outcome[mask].mean(), predicted[mask].mean()))
    assert blind_spot.excess == pytest.approx((outcome - predicted)[mask].sum())
    assert blind_spot.interval[0] < blind_spot.estimate < blind_spot.interval[1]


@pytest.mark.parametrize("make_table", [planted.make_blind_spot, planted.make_residuals])
def test_find_blind_spots_rarely_reports_correct_model(make_table):
    assert sum(bool(find_blind_spots(*make_table(2_000, seed, 0)[:3])) for seed in range(40)) <= 2


@pytest.mark.parametrize("noise", ["events", "values"])
def test_find_blind_spots_false_alarm_rate_is_within_alpha(noise):
    """One feature leaves the bound little slack, so the last comparison shows that five times alpha would fail."""
    rng = np.random.default_rng(0)
    row_count = 600
    feature = np.arange(row_count) % 2
    predicted = rng.uniform(0.2, 0.8, row_count)
    draw_outcomes = {"events": lambda: rng.random(row_count) < predicted, "values": lambda: rng.normal(predicted)}[
        noise
    ]
    searches = (find_blind_spots(feature, draw_outcomes(), predicted, alpha=0.5) for _ in range(200))
    p_values = np.array(
        [min((blind_spot.p_value for blind_spot in blind_spots), default=1) for blind_spots in searches]
    )
    assert (p_values <= 0.1).mean() <= 0.04 < (p_values <= 0.5).mean() <= 0.5


@pytest.mark.parametrize("distort", DISTORTIONS.values(), ids=DISTORTIONS)
def test_find_blind_spots_reports_miscalibration_once(distort):
    features, outcome, predicted, _ = planted.make_blind_spot(20_000, 1, shift=0)
    first, *local_slices = find_blind_spots(features, outcome, distort(predicted))
    assert first.rule == "all rows"
    assert first.mask(features).all()
    assert sum(band.row_count for band in first.bands) == len(features)
    assert (
        not local_slices or distort is DISTORTIONS["labels"]
    )  # hard labels do lose information that the features have


def test_find_blind_spots_finds_slice_despite_miscalibration():
    features, outcome, predicted, slice_mask = planted.make_residuals(20_000, 0, shift=2)
    global_slice, blind_spot = find_blind_spots(features, outcome, 1.3 * predicted - 1)
    assert global_slice.rule == "all rows"
    assert planted.compute_recovery([blind_spot.mask(features)], [slice_mask]) > 0.9


def test_find_blind_spots_reports_multiclass_slice_once():
    features, _, predicted, slice_mask = planted.make_blind_spot(10_000, 2)
    scores = np.column_stack([logit(predicted), np.zeros((len(slice_mask), 2))])
    true_probabilities = softmax(scores + np.outer(slice_mask, [0, 0, 2]), axis=1)
    outcome = np.random.default_rng(0).multinomial(1, true_probabilities).argmax(axis=1)
    (blind_spot,) = find_blind_spots(features, outcome, softmax(scores, axis=1), classes=["a", "b", "c"])
    assert blind_spot.label == "c"
    assert blind_spot.excess > 0
    assert planted.compute_recovery([blind_spot.mask(features)], [slice_mask]) > 0.9


def test_find_blind_spots_handles_degenerate_predictions():
    features, outcome, predicted, _ = planted.make_blind_spot(500, 0, shift=0)
    values = features["x1"].to_numpy()
    assert find_blind_spots(features, outcome, outcome) == []
    assert find_blind_spots(features, values, values.astype(np.float32)) == []
    assert find_blind_spots(features[:1], values[:1], [3.0]) == []
    assert find_blind_spots(features, outcome, np.column_stack([1 - predicted, predicted])) == []
    assert [blind_spot.rule for blind_spot in find_blind_spots(features, values, values + 1)] == ["all rows"]
    assert [blind_spot.rule for blind_spot in find_blind_spots(features, np.zeros(500), np.full(500, 0.5))] == [
        "all rows"
    ]


def test_find_blind_spots_rejects_invalid_input():
    features = np.arange(3)
    thirds = np.full((3, 3), 1 / 3)
    with pytest.raises(InputError, match="add to 1"):
        find_blind_spots(features, [0, 1, 2], 2 * thirds)
    with pytest.raises(InputError, match="codes 0 to 2"):
        find_blind_spots(features, [1, 2, 3], thirds)
    with pytest.raises(InputError, match="name each column"):
        find_blind_spots(features, [0, 1, 2], thirds, classes=["a"])


@pytest.mark.parametrize(("quantile", "search_count"), [(None, 1), (0.5, 2)])
def test_find_blind_spots_applies_bonferroni_adjustment(monkeypatch, quantile, search_count):
    unadjusted = {}
    alphas = []

    def record_search(table, null, options, **keywords):
        candidates = search_slices(table, null, options, **keywords)
        unadjusted.update({candidate.slice.rule: candidate.slice.p_value for candidate in candidates})
        alphas.append(options.alpha)
        return candidates

    monkeypatch.setattr("whywhere.slices.blind_spots.search_slices", record_search)
    features, outcome, predicted, _ = planted.make_residuals(3_000, 5, 1.5)
    item = find_blind_spots(features, outcome, predicted, quantile=quantile)[-1]
    assert alphas == pytest.approx([0.05 * 0.8 / search_count] * search_count)
    assert item.p_value / unadjusted[item.rule] == pytest.approx(search_count / 0.8)
