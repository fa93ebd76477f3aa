import math
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import jaccard_score

import whywhere as ww
from whywhere.search.results import build_section_item, compute_jaccard_index, compute_log_evidence, tabulate_results
from whywhere.search.rules import Range, Rule

SLICE = ww.Slice(Rule((Range("age", low=30),)), 40, 0.2, 0.5, 0.1, 0.45, (0.3, 0.6), 16.0, 0.01, cost=math.log(50))


def test_tabulate_results_selects_saved_keys():
    table = tabulate_results([SLICE], ["rule", "rows", "p_value"])
    assert table.to_dict("records") == [{"rule": "age > 30", "rows": 40, "p_value": 0.01}]


def test_slice_to_frame_has_label_and_weight_only_if_set():
    statistics = ["share", "observed", "baseline", "estimate", "low", "high", "excess", "p_value"]
    assert list(SLICE.to_frame()) == ["rule", "rows", *statistics]
    table = replace(SLICE, label="a", weight=2.5).to_frame()
    assert list(table) == ["rule", "label", "rows", "weight", *statistics]
    assert table.loc[0, ["low", "high"]].tolist() == [0.3, 0.6]


def test_slices_html_describes_each_slice_and_folds_the_fourth():
    html = ww.Slices((SLICE,) * 4, "loss", binary=True, alpha=0.05, rows=200, overall=0.18)._repr_html_()
    assert html.count("Wrong on 50% of these 40 rows, against 10% elsewhere.") == 4
    assert html.index("Weak slice 3") < html.index("<summary>1 more weak slice") < html.index("Weak slice 4")


def test_build_section_item_has_rule_and_conditions():
    item = build_section_item(SLICE, name="Slice 1", text="text", tag="tag", is_fault=True)
    assert (item.rule, item.conditions) == ("age > 30", ("age is over 30",))


def test_compute_jaccard_index_matches_sklearn():
    mask, other_mask = np.random.default_rng(0).random((2, 50)) < 0.4
    assert compute_jaccard_index(mask, other_mask) == pytest.approx(jaccard_score(mask, other_mask))


def test_compute_log_evidence_removes_multiplicity_penalty():
    assert compute_log_evidence(SLICE) == pytest.approx(-math.log(0.01 / 50))
