import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from xgboost import XGBClassifier

import whywhere as ww
from tests.support.biased_tables import make_sliced_features

ROW_COUNT = 2_000


@pytest.fixture(scope="module")
def table():
    features, slice_mask, rng = make_sliced_features(2, ROW_COUNT)
    return features.assign(
        risky=slice_mask * 1.0, y=(rng.random(ROW_COUNT) < expit(features["x1"] + 3 * slice_mask - 1)) * 1
    ).drop(columns="x0")


def test_comparison_names_feature_that_challenger_dropped(table):
    table = table.assign(twin=table["x1"] + table["x2"] / 20)  # one driver with x1, but only for the champion
    old = LogisticRegression().fit(table.drop(columns="y"), table["y"])
    study = ww.Study(table, "y", drop=["risky", "twin"], against=old)
    result = study.comparison
    test = table.iloc[study.split.test]
    assert result.overall.champion == pytest.approx(log_loss(test["y"], old.predict_proba(test.drop(columns="y"))))
    assert result.worse[0].definition.features == ("risky",)
    assert result.worse[0].drivers[0].feature == "risky"
    assert "risky no longer moves the score" in result._repr_html_()
    assert not any("&" in change.feature for item in result.worse for change in item.drivers)
    assert study.findings.answers[1].lead == "No: it is worse overall."


def test_champion_column_is_not_a_feature_and_may_have_missing_values(table):
    old = expit(table["x1"] - 1).mask(table.index < 100)
    for study in (ww.Study(table.assign(old=old), "y", against="old"), ww.Study(table, "y", against=old)):
        assert list(study.dataset.roles.features) == ["x1", "x2", "risky"]
        test = study.split.test[study.split.test >= 100]
        assert study.comparison.overall.champion == pytest.approx(log_loss(table["y"][test], old[test]))
        assert study.comparison.verdict == "better"
    with pytest.raises(ww.InputError, match="a model file or a column"):
        ww.Study(table, "y", against="absent.json").validate()


def test_champion_trained_on_test_rows_gets_no_verdict(table, tmp_path):
    XGBClassifier(n_estimators=5).fit(table.drop(columns="y"), table["y"]).save_model(tmp_path / "old.json")
    result = ww.Study(table, "y", against=tmp_path / "old.json").comparison
    assert result.against == "old.json"
    assert "These rows cannot tell" in result._repr_html_()
