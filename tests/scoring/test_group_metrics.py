import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn import metrics
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

import whywhere as ww
from tests.support.tables import make_normal_frame, make_rows
from whywhere.scoring.group_metrics import compare_groups
from whywhere.scoring.tasks import Binary


def test_protected_column_is_searched_and_reported_but_not_fitted():
    rng, table = np.random.default_rng(0), make_normal_frame(6_000, 2)
    table["sex"] = rng.choice(["f", "m"], 6_000, p=[0.3, 0.7])
    table["y"] = (rng.random(6_000) < expit(2 * table["x0"] - 1.5 * (table["sex"] == "f"))) * 1
    study = ww.Study(table, "y", protected="sex")
    assert "sex" not in study.model.features
    assert "sex" not in set(study.glm.to_frame()["feature"])
    assert any("sex" in spot.rule for spot in study.blind_spots)
    assert not any(word in action.lower() for action in study.findings.actions for word in ("lower the", "raise the"))
    group_rows = study.test_rows.take((study.test_rows.features["sex"] == "f").to_numpy())
    group_table = study.groups.to_frame().query("group == 'f'").set_index("measure")
    flagged, negatives = (group_rows.predictions >= 0.5) & (group_rows.outcomes == 0), (group_rows.outcomes == 0).sum()
    interval = proportion_confint(flagged.sum(), negatives, method="wilson")
    assert tuple(group_table.loc["false_positive_rate", ["low", "high"]]) == pytest.approx(interval)
    assert group_table.loc["auc", "value"] == pytest.approx(
        metrics.roc_auc_score(group_rows.outcomes, group_rows.predictions)
    )
    assert group_table.loc["bias", "differs"]
    assert group_table.loc["bias", "value"] == pytest.approx(group_rows.residuals().mean())


def test_compare_groups_controls_familywise_error_rate():
    rng, rejection_count = np.random.default_rng(0), 0
    for _ in range(60):
        scores = rng.beta(1, 6, 600)
        rows = make_rows(make_normal_frame(600, 1), (rng.random(600) < scores) * 1, "binary").scored(scores)
        columns = pd.DataFrame({"shop": rng.choice(list("abcd"), 600, p=[0.6, 0.3, 0.07, 0.03])})
        rejection_count += compare_groups(rows, columns, (), 0.05).table["differs"].any()
    assert rejection_count <= 6  # without the correction, over half of the tables have a significant difference


def test_compare_groups_matches_welch_tests_with_holm_correction():
    rng = np.random.default_rng(0)
    mask = np.arange(200) < 80
    scores = rng.normal(size=200) + 0.2 * mask
    outcomes = scores + rng.normal(size=200) + 0.3 * mask
    rows = make_rows(make_normal_frame(200, 1), outcomes, "regression").scored(scores)
    table = compare_groups(rows, pd.DataFrame({"shop": np.where(mask, "a", "b")}), (), 0.05).to_frame()
    samples = [outcomes, scores, outcomes - scores, np.abs(outcomes - scores)]
    z_scores = [stats.ttest_ind(values[mask], values[~mask], equal_var=False).statistic for values in samples]
    expected = multipletests(2 * stats.norm.sf(np.abs(z_scores)), method="holm")[1]
    np.testing.assert_allclose(table["p_value"], np.tile(expected, 2))  # the two groups share each test
    interval = table.query("group == 'a' and measure == 'outcome'")[["low", "high"]].iloc[0]
    assert tuple(interval) == pytest.approx(stats.norm.interval(0.95, outcomes[mask].mean(), stats.sem(outcomes[mask])))


def test_compare_groups_matches_chi_squared_test_with_yates_correction():
    outcomes = np.repeat([1, 0, 1, 0], [60, 40, 30, 70])
    rows = make_rows(make_normal_frame(200, 1), outcomes, "binary")
    rows = rows.scored(np.ones(200), Binary("y", ("0", "1"), has_scores=False))
    table = compare_groups(rows, pd.DataFrame({"shop": np.repeat(["a", "b"], 100)}), (), 0.05).to_frame()
    expected = stats.chi2_contingency([[60, 40], [30, 70]]).pvalue
    assert table["p_value"].min() == pytest.approx(table["measure"].nunique() * expected)


@pytest.mark.parametrize(
    ("kind", "predictions"),
    [("binary", np.full(30, 0.4)), ("multiclass", np.full((30, 3), 1 / 3)), ("regression", np.ones(30))],
)
def test_compare_groups_with_one_group_has_nothing_to_compare(kind, predictions):
    outcomes = np.arange(30) % (2 if kind == "binary" else 3)
    rows = make_rows(make_normal_frame(30, 1), outcomes, kind).scored(predictions)
    table = compare_groups(rows, pd.DataFrame({"shop": ["a"] * 30}), (), 0.05).to_frame()
    assert table["others"].isna().all()
    assert set(table["p_value"]) == {1}
