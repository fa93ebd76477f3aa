"""Inference of the task and the classes, from the data and from a supplied model."""

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import whywhere as ww
from tests.support.tables import make_customers, make_normal_frame, sigmoid
from whywhere.data.row_selection import compute_segment_mask
from whywhere.scoring.class_order import match_outputs

GRADES = np.array(["low", "mid", "high"])
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def make_graded_table(rows=400, seed=0):
    table = make_normal_frame(rows, seed=seed)
    return table.assign(y=GRADES[np.digitize(table["x0"] + 0.3 * table["x1"], [-0.5, 0.5])])


def compute_metrics(*data, **options):
    return ww.Study(*data, **options).performance.metrics


@pytest.mark.parametrize("positive", [None, "no", "yes"])
@pytest.mark.parametrize("coded_as_one", ["no", "yes"])
@pytest.mark.parametrize("as_function", [False, True])
def test_positive_option_does_not_invert_model_of_codes(positive, coded_as_one, as_function):
    table = make_customers(400)[["spend", "left"]]
    model = LogisticRegression().fit(table[["spend"]], (table["left"] == coded_as_one) * 1)
    study = ww.Study(table, "left", model=model.predict_proba if as_function else model, positive=positive)
    expected = model.predict_proba(table[["spend"]])[:, int((positive or "yes") == coded_as_one)]
    assert study.task.classes[1] == (positive or "yes")
    assert study.test_rows.predictions == pytest.approx(expected)
    assert study.drivers.predictions.to_numpy() == pytest.approx(expected)


def test_custom_code_order_is_matched_to_labels():
    table = make_graded_table()
    model = xgboost.XGBClassifier(n_estimators=3).fit(table.iloc[:, :4], table["y"].map(list(GRADES).index))
    study = ww.Study(table, "y", model=model)
    assert list(study.drivers.explained) == list(GRADES[model.predict(table.iloc[:, :4])])
    assert "'low', 'mid', 'high'" in study.task.reason


@pytest.mark.parametrize("classes", [2, 3, 12])
def test_output_matching_keeps_order_for_model_without_skill(classes):
    rng, default_order = np.random.default_rng(0), np.arange(classes)
    for _ in range(50):
        outcomes, table = rng.integers(classes, size=200), rng.dirichlet(np.ones(classes), 200)
        assert (match_outputs(outcomes, table, default_order, has_prior=True) == default_order).all()


def test_logistic_regressor_of_indicator_is_classifier():
    table = make_normal_frame(300)
    y = (table["x0"] > table["x1"]) * 1
    booster = xgboost.train({"objective": "reg:logistic"}, xgboost.DMatrix(table, y), 2)
    auc = roc_auc_score(y, booster.predict(xgboost.DMatrix(table)))
    assert compute_metrics(table.assign(y=y), "y", model=booster)["auc"] == pytest.approx(auc)
    assert "r2" in compute_metrics(table.assign(y=y), "y", model=booster, task="regression")


def test_inverted_scores_suggest_positive_option():
    table = make_customers(300)
    assert "--positive" in ww.Study(table, "left", prediction=sigmoid(table["spend"] - 45)).task.reason


def test_rare_class_may_occur_only_in_test_table():
    test = make_graded_table(100, seed=1)
    test.loc[0, "y"] = "new"
    rows = ww.Study(make_graded_table(), "y", test=test).test_rows.to_frame()
    assert list(rows["actual"]) == list(test["y"])
    assert rows["error"].iloc[0]


def test_labels_match_despite_full_stop_and_full_width():
    test = make_customers(100, seed=1)
    study = ww.Study(make_customers(300), "left", test=test.replace({"left": {"yes": "yes.", "no": "\uff4e\uff4f"}}))
    assert study.test_rows.outcomes.sum() == (test["left"] == "yes").sum()


def test_multiclass_option_with_two_classes_gives_binary_task():
    assert ww.Study(make_customers(300), "left", task="multiclass").task.kind == "binary"


@pytest.mark.parametrize("word", ["ND", "n.d.", "<LOD", "not detected", "BLQ"])
def test_study_rejects_censored_target(rng, word):
    amounts = rng.lognormal(size=200).round(2)
    table = make_normal_frame(200).assign(lead=np.where(amounts < 0.5, word, amounts.astype(str)))
    with pytest.raises(ww.InputError, match=f"holds '{word}'"):
        ww.Study(table, "lead").validate()
    assert len(ww.Study(table, "lead", missing=f"lead={word}").dataset.rows) == (amounts >= 0.5).sum()
    (caution,) = ww.Study(table, "x0").dataset.cautions
    assert caution.level == "warning"
    assert "can be measured" in caution.detail


@pytest.mark.parametrize("spelling", ["{0} Q{1}", "{0}Q{1}", "Q{1} {0}"])
def test_dataset_parses_quarters_and_filters_by_them(spelling):
    periods = pd.period_range("2020", periods=8, freq="Q").repeat(40)
    table = make_normal_frame(320).assign(when=[spelling.format(element.year, element.quarter) for element in periods])
    dataset = ww.Study(table, "x0").dataset
    assert dataset.roles.time_columns == ("when",)
    assert (dataset.rows.features["when"] == periods.start_time).all()
    assert list(ww.Study(table, "x0", where={"when": spelling.format(2020, 2)}).dataset.rows.labels) == [*range(40, 80)]


@pytest.mark.parametrize(
    ("name", "expected_kind"), [("n_children", "regression"), ("visits", "regression"), ("n_stage", "multiclass")]
)
def test_dataset_infers_count_or_classes_from_name(rng, name, expected_kind):
    assert (
        ww.Study(make_normal_frame(200).assign(**{name: rng.integers(1, 5, 200)}), name).dataset.task.kind
        == expected_kind
    )


@pytest.mark.parametrize("dtype", ["category", "str"])
@pytest.mark.parametrize(
    ("levels", "value", "expected"),
    [
        (["7", "007", "07"], "7", ["7"]),
        (["7", "007", "07"], "007", ["007"]),
        (["007", "07"], "7", []),
        (["1.1", "1.10"], "1.10", ["1.10"]),
        (["North", "South"], "north", ["North"]),
        (["North", None], "?", []),
    ],
)
def test_segment_mask_selects_only_the_named_level(levels, value, expected, dtype):
    frame = pd.DataFrame({"code": pd.Series(levels, dtype=dtype)})
    assert list(frame["code"][compute_segment_mask(frame, ww.Settings(where={"code": value}))]) == expected
