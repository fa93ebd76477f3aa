"""End-to-end behaviour of `Study`, without rendering."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.metrics import accuracy_score, r2_score, roc_auc_score
from sklearn.model_selection import train_test_split

import whywhere as ww
from tests.support.reference import load_reference_split
from tests.support.tables import (
    CUSTOMER_FEATURES,
    fit_customer_pipeline,
    is_random_segment,
    make_customers,
    make_normal_frame,
    save_run,
    sigmoid,
)


def test_study_reproduces_reference_drivers_and_coefficient():
    train, test = load_reference_split()
    study = ww.Study(train, target="outcome", test=test)
    highest = study.drivers.predictions.nlargest(6).index
    assert (study.drivers.top(2).loc[highest, "pos_1"] == "glucose").sum() >= 5
    glucose = study.directions.to_frame().set_index("feature").loc["glucose"]
    assert (round(glucose["coefficient"], 4), glucose["verdict"]) == (1.2242, "agrees")


def test_study_reproduces_published_hpd_experiment():
    study = ww.Study(recipe="plain", test_size=0.33, seed=7, stratify=False)
    table = ww.pima()
    train, test = (part.sort_index() for part in train_test_split(table, test_size=0.33, random_state=7))
    model = xgboost.XGBClassifier().fit(train.drop(columns="outcome"), train["outcome"])
    features = test.drop(columns="outcome")
    accuracy = accuracy_score(test["outcome"], model.predict(features))
    assert study.performance.metrics["accuracy"] == pytest.approx(accuracy)
    expected_scan = ww.hpd_scan(features, model.predict(features) == test["outcome"], robust=False)
    assert study.hpd.flagged_features == expected_scan.flagged_features
    assert study.hpd.chance.share_with_any > 0.99
    assert not study.hpd.confirmed


def test_fit_matches_default_xgboost_auc():
    study = ww.Study()
    default = xgboost.XGBClassifier().fit(study.training_rows.features, study.training_rows.outcomes)
    default_auc = roc_auc_score(study.test_rows.outcomes, default.predict_proba(study.test_rows.features)[:, 1])
    assert study.performance.metrics["auc"] > default_auc - 0.01


def test_study_is_deterministic_and_preserves_input():
    table = make_customers(900)
    before = table.copy()
    first, repeated, other_seed = (ww.Study(table, target="left", seed=seed) for seed in (1, 1, 2))
    assert first.performance.metrics == repeated.performance.metrics != other_seed.performance.metrics
    pd.testing.assert_frame_equal(first.drivers.effects, repeated.drivers.effects)
    pd.testing.assert_frame_equal(table, before)
    assert set(first.dataset.roles.dropped) == {"customer", "email"}


def test_drivers_keep_input_index():
    table = make_customers(900).set_index("customer").drop(columns="email")
    study = ww.Study(table, target="left")
    assert (study.drivers.values["spend"] == table.loc[study.drivers.effects.index, "spend"]).all()


def test_search_rows_use_out_of_fold_predictions():
    table = make_normal_frame(900).assign(y=np.random.default_rng(1).integers(2, size=900))
    study = ww.Study(table, target="y", xgboost={"max_depth": 12, "eta": 1})
    assert len(study.search_rows) == 900
    assert study.search_rows.loss.mean() > 0.43  # noise cannot be predicted, except by memorizing it
    assert (study.scorer.predict(study.training_rows.features).round() != study.training_rows.outcomes).mean() < 0.3


def test_slices_recover_planted_segment():
    table = make_customers()
    weak_slice = ww.Study(table, target="left").slices[0]
    assert (weak_slice.mask(table) == is_random_segment(table)).all()
    assert weak_slice.rows == is_random_segment(table).sum()


def test_slices_ignore_duplicated_rows():
    tables = (make_normal_frame(300).assign(y=np.random.default_rng(seed).integers(2, size=300)) for seed in range(6))
    studies = [ww.Study(pd.concat([table] * 8), target="y") for table in tables]
    assert sum(bool(study.slices) for study in studies) <= 1  # each study has a 5% false positive rate
    assert max(study.performance.metrics["auc"] for study in studies) < 0.65


@pytest.mark.parametrize(("errors", "true_label"), [("false-positives", "no"), ("false-negatives", "yes")])
def test_slices_filter_by_error_kind(errors, true_label):
    table = make_customers()
    assert ww.Study(table, target="left", errors=errors).slices.rows == (table["left"] == true_label).sum()


def test_findings_report_leak_first():
    table = make_customers(600).assign(closed=lambda rows: rows["left"].map({"yes": "closed", "no": "open"}))
    first = ww.Study(table, target="left").findings.answers[0]
    assert "closed gives away the target" in first.lead
    assert "%" not in first.detail


def test_overview_counts_missing_labels_and_merges_spellings():
    table = make_customers(600)
    table.loc[:9, "left"] = [None, "", "N/A", "NA", "?", "YES", "yes ", "Yes", "No", " no"]
    overview = ww.Study(table, target=" LEFT").overview
    assert (overview.rows, sum(overview.left_out.values()), overview.task.classes) == (595, 5, ("no", "yes"))


def test_threshold_adapts_to_rare_class():
    table = make_normal_frame(6_000)
    table["y"] = np.random.default_rng(1).random(6_000) < sigmoid(-5 + 1.5 * table["x0"])
    study = ww.Study(table, target="y")
    assert study.task.threshold < 0.3
    assert study.performance.metrics["recall"] > 0.1
    assert ww.Study(table, target="y", threshold=0.5).task.threshold == 0.5


def test_split_respects_group_and_time():
    table = make_customers(900).assign(shop=np.arange(900) % 40, day=pd.date_range("2020-01-01", periods=900))
    split = ww.Study(table, target="left", group="shop").split
    assert not set(table["shop"][split.train]) & set(table["shop"][split.test])
    study = ww.Study(table, target="left", time="day")
    assert study.split.train.max() < study.split.test.min()
    assert len(study.search_rows) == 300


def test_fit_learns_weekday_from_date():
    days = pd.Series(pd.date_range("2020-01-01", periods=900))
    table = make_normal_frame(900).assign(day=days, y=days.dt.day_of_week >= 5)
    study = ww.Study(table, target="y")
    assert study.performance.metrics["accuracy"] == 1
    assert study.drivers.importance.index[0] == "day"


def test_supplied_pipeline_matches_its_own_predictions():
    train, test = make_customers(1_200), make_customers(900, seed=1)
    model = fit_customer_pipeline(train)
    auc = roc_auc_score(test["left"] == "yes", model.predict_proba(test[CUSTOMER_FEATURES])[:, 1])
    without_training_rows = ww.Study(test[test.columns[::-1]], target="left", model=model)
    assert without_training_rows.performance.metrics["auc"] == pytest.approx(auc)
    assert "not a test score" in str(without_training_rows.findings)
    assert "test rows" not in str(without_training_rows.findings)
    with_training_rows = ww.Study(train, target="left", model=model, test=test, positive="no")
    assert with_training_rows.performance.held_out
    assert with_training_rows.performance.metrics["auc"] == pytest.approx(auc)
    assert with_training_rows.drivers.predictions.to_numpy() == pytest.approx(
        model.predict_proba(test[CUSTOMER_FEATURES])[:, 0]
    )


def test_supplied_model_codes_map_to_text_labels():
    table = make_normal_frame(900).assign(y=lambda rows: np.where(rows["x0"] + rows["x1"] > -0.5, "kept", "gone"))
    model = lightgbm.LGBMClassifier(n_estimators=10, verbose=-1).fit(
        table.iloc[:, :4], (table["y"] == "kept").astype(int)
    )
    study = ww.Study(table, target="y", model=model)
    assert study.task.classes[1] == "kept"
    assert study.performance.metrics["auc"] > 0.95
    assert "its own training rows" in study.performance.caveat


def test_validate_names_missing_model_column():
    with pytest.raises(ww.InputError, match="'spend'"):
        ww.Study(
            make_customers(300).drop(columns="spend"), target="left", model=fit_customer_pipeline(make_customers(300))
        ).validate()


def test_prediction_accepts_probabilities_labels_and_values():
    table = make_customers(600)
    scores = sigmoid(0.3 * (45 - table["spend"]))
    labels = np.where(scores >= 0.5, "yes", "no")
    by_score = ww.Study(table, target="left", prediction=scores)
    by_label = ww.Study(table.assign(estimate=labels), target="left", prediction="estimate")
    assert by_score.performance.metrics["auc"] == pytest.approx(roc_auc_score(table["left"] == "yes", scores))
    assert by_label.performance.metrics["accuracy"] == pytest.approx(accuracy_score(table["left"], labels))
    assert "auc" not in by_label.performance.metrics
    assert not by_label.drivers
    estimates = table["spend"] + np.random.default_rng(0).normal(0, 5, 600)
    by_value = ww.Study(table, target="spend", prediction=estimates)
    assert by_value.performance.metrics["r2"] == pytest.approx(r2_score(table["spend"], estimates))


def test_prediction_columns_match_classes_by_name():
    rng = np.random.default_rng(0)
    probabilities = pd.DataFrame(rng.dirichlet([1, 1, 1], 300), columns=["p_c", "p_a", "p_b"])
    table = pd.concat([make_normal_frame(300), probabilities], axis=1).assign(y=probabilities.idxmax(axis=1).str[-1])
    assert ww.Study(table, target="y", prediction=list(probabilities)).performance.metrics["accuracy"] == 1


def test_drivers_use_median_explicit_and_grouped_neutral_values():
    table = make_customers(600)
    options = {
        "neutral": "median",
        "neutral_value": {"AGE": 30, "plan": "trial"},
        "together": {"who": ["age", "region"]},
    }
    study = ww.Study(table, target="left", **options)
    neutral = study.drivers.neutral
    assert (neutral["age"], neutral["plan"], neutral["spend"]) == (
        30,
        "trial",
        study.training_rows.features["spend"].median(),
    )
    rows = study.test_rows.features
    expected = study.score(rows) - study.score(rows.assign(age=30, region=neutral["region"]))
    assert study.drivers.effects["who"].to_numpy() == pytest.approx(expected, abs=1e-5)


def test_drivers_explain_chosen_class():
    table = make_normal_frame(600).assign(y=lambda rows: rows.iloc[:, :3].idxmax(axis=1))
    study = ww.Study(table, target="y", positive="x2")
    assert study.drivers.predictions.to_numpy() == pytest.approx(study.test_rows.predictions[:, 2], abs=1e-6)
    verdicts = study.directions.to_frame().set_index(["class", "feature"]).loc["x2", "direction"]
    assert (verdicts["x2"], verdicts["x0"]) == ("up", "down")


def test_results_have_frame_chart_and_html():
    study = ww.Study(make_customers(), target="left")
    table = study.search_rows
    results = [study.overview, study.learning, study.performance, study.drivers, study.examples, study.directions]
    results += [ww.Study().hpd, study.slices, study.slices[0], ww.find_slices(table.features, table.loss)]
    for result in [*results, ww.hpd_region(table.features["spend"])]:
        assert len(result.to_frame())
        assert result.plot().has_data()
        assert '<div class="ww' in result._repr_html_()


def test_slices_account_for_group_correlation():
    rng = np.random.default_rng(0)
    site = rng.integers(60, size=6_000)
    table = make_normal_frame(60).iloc[site].reset_index(drop=True) + 0.01 * make_normal_frame(6_000, seed=1)
    table = table.assign(site=site, y=rng.normal(size=60)[site] + 0.3 * rng.normal(size=6_000), estimate=0.0)
    assert ww.Study(table, target="y", prediction="estimate", drop="site").slices
    assert not ww.Study(table, target="y", prediction="estimate", group="site").slices


def test_blind_spots_describe_regression_of_binary_values():
    table = make_normal_frame(4_000).assign(y=lambda rows: (rows["x0"] > 1).astype(float), estimate=0.2)
    assert "on average" in str(
        ww.Study(table, target="y", prediction="estimate", task="regression").blind_spots._repr_html_()
    )


def test_findings_report_train_test_shift():
    train, test = make_customers(1_500), make_customers(1_500, seed=1)
    same_population, older = (ww.Study(train, "left", test=rows) for rows in (test, test[test["age"] > 45]))
    assert "differ in kind" not in str(same_population.findings)
    assert "differ in kind. age > 4" in str(older.findings)


def test_performance_counts_probability_skill():
    table = make_normal_frame(4_000, 2)
    minority_labels = np.where(table["x0"] > 0, "b", "c")
    study = ww.Study(table.assign(y=np.where(np.random.default_rng(1).random(4_000) < 0.7, "a", minority_labels)), "y")
    assert study.performance.against_naive != "better"
    assert study.performance.skilful
    assert "Do not rely" not in str(study.findings)
    assert "only be noise" not in str(study.findings)


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
@pytest.mark.parametrize("target", ["left", "plan", "spend"])
def test_study_calls_nothing_deprecated_and_emits_no_warning(target, tmp_path):
    table = make_customers(900).drop(columns=["customer", "email"])
    run = ww.open_run(save_run(ww.Study(table, target), tmp_path / "run"))
    assert len(run.explain(table)) == run.check(table).rows == 900


def test_validate_rejects_unknown_xgboost_parameter_at_any_verbosity():
    with xgboost.config_context(verbosity=0), pytest.raises(ww.InputError, match=r"no parameter.*depht"):
        ww.Study(xgboost={"depht": 3}).validate()
