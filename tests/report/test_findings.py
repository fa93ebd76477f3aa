"""The wording of the first screen."""

import re
from dataclasses import replace
from html import unescape

import numpy as np
import pytest

import whywhere as ww
from tests.support.tables import make_customers, make_normal_frame, sigmoid
from whywhere.diagnosis.sentences import describe_diagnosis
from whywhere.display.html import STYLE
from whywhere.scoring.performance import describe_standing


def get_visible_text(result):
    return " ".join(unescape(re.sub(r"<[^>]+>", " ", result._repr_html_().replace(STYLE, ""))).split())


@pytest.fixture(scope="module")
def study():
    return ww.Study(make_customers(), target="left", id="customer", drop="email")


def test_findings_use_singular_and_exact_rule_for_one_slice(study):
    assert study.findings.answers[1].lead == "No fault was found. 1 group of rows is simply hard to predict."
    assert study.slices[0].rule in get_visible_text(study.slices)
    assert study.slices[0].rule in str(study.findings)
    assert "overlap" not in get_visible_text(study.slices)


def test_findings_do_not_call_glm_tie_equal(study):
    tied = replace(study.performance, against_naive="better", against_glm="level")
    assert "but not clearly better than a simple formula" in describe_standing(tied)


def test_findings_describe_diagnosis_without_training_rows(study):
    diagnosis = replace(study.slices.cases[0].diagnosis, cause="hard", expected_loss=None, training_loss=None)
    assert "training" not in describe_diagnosis(diagnosis, study.task)
    assert "40%" in describe_diagnosis(replace(diagnosis, cause="missed", learnable_fraction=0.4), study.task)


def test_findings_report_recall_for_rare_class():
    table = make_normal_frame(3_000, 2).assign(probability=lambda rows: sigmoid(2 * rows["x0"] - 5))
    table["y"] = np.random.default_rng(1).random(3_000) < table["probability"]
    findings = ww.Study(table, target="y", prediction="probability", threshold=0.2).findings
    recall = (table.loc[table["y"], "probability"] >= 0.2).mean()
    assert f"it catches {recall:.0%} of those" in findings.answers[0].detail
    assert "test row" not in str(findings)
    assert "always answering" not in str(findings)


def test_findings_do_not_call_labels_probabilities():
    table = make_normal_frame(300, 2).assign(y=lambda rows: rows["x0"] > 0, label=lambda rows: rows["x0"] > 0.3)
    assert "chance" not in ww.Study(table, target="y", prediction="label").findings.context


def test_findings_label_regression_bins_and_errors():
    table = make_normal_frame(600, 2).assign(
        y=lambda rows: rows["x0"] + np.sin(9 * rows["x1"]), estimate=lambda rows: rows["x0"]
    )
    study = ww.Study(table, target="y", prediction="estimate")
    name, fraction = next(iter(study.overview.balance["test"].iloc[2:].items()))
    assert table["y"].between(*map(float, name.split(" to ")), inclusive="right").mean() == pytest.approx(fraction)
    assert "error" in study.hpd.plot().get_legend_handles_labels()[1]


def test_findings_flag_scores_not_known_held_out():
    table = make_normal_frame(300, 2).assign(
        y=lambda rows: rows["x0"] + np.sin(9 * rows["x1"]), estimate=lambda rows: rows["x0"]
    )
    in_sample, out_of_sample = (
        ww.Study(table, target="y", prediction="estimate", held_out=held_out).findings for held_out in (False, True)
    )
    assert in_sample.answers[0].warning
    assert "not a test score" in in_sample.answers[0].lead
    assert not out_of_sample.answers[0].warning
    assert "not a test score" not in str(out_of_sample)


def test_findings_naive_baseline_ignores_threshold():
    table = make_normal_frame(400, 2).assign(
        y=lambda rows: rows["x0"] > 1, probability=lambda rows: sigmoid(rows["x0"] - 3)
    )
    performance = ww.Study(table, target="y", prediction="probability", threshold=0.01).performance
    assert performance.naive["accuracy"] == pytest.approx(1 - table["y"].mean())
