"""The compiled program and the traversal, against brute force on each library's own predictions."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from scipy.special import expit, logit

from tests.support.brute_force import compute_brute_force_effects
from tests.support.driver_models import make_target, make_tree_model, make_tree_table
from tests.support.optional_libraries import make_catboost, mark_catboost
from whywhere import Study
from whywhere.drivers import fast_path
from whywhere.drivers.attribution import attribute
from whywhere.drivers.trees import ensemble
from whywhere.models.adapters.registry import as_model
from whywhere.models.default_model import DefaultModel
from whywhere.models.encoding import Encoding


def assert_matches_brute_force(model, frame, *, predict=None, scale=None, tolerance=1e-5, **options):
    drivers = attribute(model, frame, reference=frame, **options)
    assert drivers.method == "tree kernel"
    is_boosted_classifier = hasattr(model, "predict_proba") and not hasattr(model, "bootstrap")
    if scale is None:
        scale = "log-odds" if is_boosted_classifier else ""
    predict = predict or getattr(model, "predict_proba", model.predict)
    scores, effects = compute_brute_force_effects(predict, frame, drivers, scale, options.get("for_class"))
    np.testing.assert_allclose(drivers.predictions, scores, atol=tolerance, rtol=0)
    np.testing.assert_allclose(drivers.effects, effects, atol=tolerance, rtol=0)
    assert drivers.effects.abs().to_numpy().max() > 100 * tolerance
    return drivers


@pytest.fixture(params=["program", "traversal"])
def kernel_variant(request, monkeypatch):
    monkeypatch.setattr(ensemble, "is_program_faster", lambda sizes: request.param == "program")
    monkeypatch.setattr(fast_path, "MAX_EXACT_ROW_COUNT", 1)  # so that the kernel's own predictions are compared


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
@pytest.mark.parametrize(
    "library", ["XGB", "LGBM", "HistGradientBoosting", "RandomForest", "ExtraTrees", "GradientBoosting"]
)
def test_kernel_matches_brute_force_for_each_library_and_task(library, task, kernel_variant):
    has_categories = library in ("XGB", "LGBM", "HistGradientBoosting")
    frame, signal = make_tree_table(
        len(library + task), has_categories=has_categories, has_missing=library != "GradientBoosting"
    )
    drivers = assert_matches_brute_force(make_tree_model(library, task).fit(frame, make_target(signal, task)), frame)
    assert (drivers.effects["constant"] == 0).all()


@pytest.mark.parametrize("strategy", ["average", "median"])
@pytest.mark.parametrize("seed", range(6))
def test_kernel_matches_brute_force_for_random_depths_groups_and_classes(seed, strategy, kernel_variant):
    rng = np.random.default_rng(seed)
    frame, signal = make_tree_table(seed, row_count=int(rng.integers(100, 800)))
    task = ["binary", "multiclass"][seed % 2]
    model = make_tree_model(
        "XGB", task, max_depth=1 + 2 * seed, min_child_weight=0, max_cat_to_onehot=int(rng.choice([1, 8]))
    )
    groups = {"g": list(rng.choice(frame.columns, 3, replace=False))}
    assert_matches_brute_force(
        model.fit(frame, make_target(signal, task)), frame, groups=groups, for_class=0, neutral=strategy
    )


@pytest.mark.parametrize(
    ("library", "options"),
    [
        ("XGB", {"booster": "dart", "rate_drop": 0.5}),
        ("XGB", {"objective": "count:poisson"}),
        ("XGB", {"num_parallel_tree": 3, "subsample": 0.7}),
        ("XGB", {"gamma": 30, "learning_rate": 1}),  # later trees are single leaves
        ("LGBM", {"boosting_type": "dart"}),
        ("LGBM", {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1}),
        ("LGBM", {"objective": "poisson"}),
        ("HistGradientBoosting", {"loss": "poisson"}),
    ],
)
@pytest.mark.filterwarnings("ignore:.*dart")
def test_kernel_matches_brute_force_for_booster_variants(library, options, kernel_variant):
    frame, signal = make_tree_table(1)
    assert_matches_brute_force(
        make_tree_model(library, "regression", **options).fit(frame, np.abs(signal)),
        frame,
        scale="log" if "poisson" in str(options) else "",
    )


def test_kernel_ignores_trees_after_the_best_iteration():
    (frame, signal), (validation, validation_signal) = make_tree_table(2), make_tree_table(3)
    y, eval_set = make_target(signal, "multiclass"), [(validation, make_target(validation_signal, "multiclass"))]
    model = make_tree_model("XGB", "multiclass", early_stopping_rounds=3, learning_rate=1).set_params(n_estimators=60)
    model.fit(frame, y, eval_set=eval_set, verbose=False)
    assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
    assert_matches_brute_force(model.get_booster(), frame, predict=model.predict_proba, scale="log-odds")

    data = lgb.Dataset(frame, signal)
    booster = lgb.train(
        {"verbose": -1, "learning_rate": 0.9, "num_threads": 1},
        data,
        valid_sets=[data.create_valid(validation, validation_signal)],
        callbacks=[lgb.early_stopping(3, verbose=False)],
        keep_training_booster=True,
    )
    assert booster.best_iteration < booster.num_trees()
    assert_matches_brute_force(booster, frame)

    numeric_frame = frame[["b", "count"]]
    boosted = (
        make_tree_model("GradientBoosting", "regression", n_iter_no_change=2)
        .set_params(n_estimators=500)
        .fit(numeric_frame, signal)
    )
    assert boosted.n_estimators_ < 500
    assert_matches_brute_force(boosted, numeric_frame)


@pytest.mark.parametrize("library", ["XGB", "LGBM", "HistGradientBoosting", "RandomForest"])
def test_kernel_routes_values_at_and_adjacent_to_thresholds(library, kernel_variant):
    frame, signal = make_tree_table(4, has_categories=False)
    model = make_tree_model(library, "regression").fit(frame, signal)
    forest = as_model(model).forest
    rng = np.random.default_rng(0)
    for position, name in enumerate(["a", "b"]):
        thresholds = forest.threshold[
            (forest.left >= 0) & (forest.column == position) & (np.abs(forest.threshold) < 1e9)
        ]
        thresholds = thresholds[np.abs(thresholds) > 1e-30]  # LightGBM rounds tinier values to zero
        neighbours = [np.nextafter(thresholds.astype(kind), end) for kind in ("f4", "f8") for end in (-np.inf, np.inf)]
        frame[name] = rng.choice(np.concatenate([thresholds, *neighbours]), len(frame))
    assert_matches_brute_force(model, frame, neutral={"a": frame.a[0], "b": frame.b[0]})


@pytest.mark.parametrize("level_count", [30, 31, 32, 64, 400])
def test_kernel_supports_bitsets_of_any_size(level_count, kernel_variant):
    rng = np.random.default_rng(level_count)
    frame = pd.DataFrame({"code": pd.Categorical.from_codes(rng.integers(-1, level_count, 1500), range(level_count))})
    frame["x"] = rng.normal(size=1500)
    signal = rng.normal(size=level_count)[frame.code.cat.codes] + frame.x
    assert_matches_brute_force(make_tree_model("XGB", "regression", max_depth=3).fit(frame, signal), frame)


def test_kernel_keeps_precision_with_a_large_intercept():
    frame, signal = make_tree_table(5)
    assert_matches_brute_force(make_tree_model("LGBM", "regression").fit(frame, signal + 1e7), frame)


def test_kernel_treats_the_matrix_columns_of_a_date_as_one_driver():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"when": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, 400), unit="D")})
    frame["kind"] = pd.Categorical(rng.choice(list("abc"), 400))

    encoding = Encoding.fit(frame)
    assert len(encoding.columns[0].feature_types) > 1
    y = (frame.when.dt.month + frame.when.dt.year) % 3 + (frame.kind == "b")
    data = xgb.DMatrix(encoding.encode(frame), y, feature_types=encoding.feature_types, enable_categorical=True)
    booster = xgb.train({"nthread": 1}, data, 8)
    model = DefaultModel(booster, encoding, ())
    assert_matches_brute_force(model, frame, predict=lambda rows: booster.inplace_predict(encoding.encode(rows)))


def test_kernel_matches_brute_force_across_chunks_and_batches(monkeypatch, kernel_variant):
    monkeypatch.setattr(ensemble, "MAX_CHUNK_ROW_COUNT", 256)
    monkeypatch.setattr(fast_path, "MAX_ENCODED_CELLS", 7 * 700)
    frame, signal = make_tree_table(6, row_count=1500)
    assert_matches_brute_force(make_tree_model("XGB", "binary").fit(frame, signal > 2), frame)


def test_kernel_supports_two_classes_with_separate_margins():
    frame, signal = make_tree_table(9)
    assert_matches_brute_force(
        make_tree_model("LGBM", "binary", objective="multiclass", num_class=2).fit(frame, signal > 2), frame
    )


@pytest.mark.parametrize("library", mark_catboost(["lightgbm", "catboost"]))
def test_kernel_supports_a_logistic_regressor_of_rates(library):
    frame, signal = make_tree_table(9, has_categories=False)
    rates = expit(signal / 2)
    if library == "lightgbm":
        fitted = make_tree_model("LGBM", "regression", objective="cross_entropy").fit(frame, rates)
        predict = fitted.predict
    else:
        fitted = make_catboost("Classifier", loss_function="CrossEntropy", learning_rate=0.3).fit(frame, rates)
        predict = lambda rows: fitted.predict_proba(rows)[:, 1]  # noqa: E731
    model = Study(frame.assign(y=rates), "y", model=fitted).scorer.model
    assert_matches_brute_force(model, frame, predict=predict, scale=(logit, expit))


def test_program_is_faster_for_shallow_trees_only():
    assert ensemble.is_program_faster(np.full(200, 127))
    assert not ensemble.is_program_faster(np.full(50, 20_001))
