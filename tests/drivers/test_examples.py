"""The example rows of the report."""

import pytest

import whywhere as ww


def test_examples_are_the_extreme_rows_with_their_drivers():
    study = ww.Study()
    table = study.examples.to_frame()
    assert list(table) == [
        "group",
        "id",
        "score",
        "shown_score",
        "actual",
        "predicted",
        "loss",
        "bars",
        "sentence",
        "other_top",
    ]
    highest, lowest = (table[table["group"] == title] for title in ("Highest scores", "Lowest scores"))
    assert highest["score"].tolist() == pytest.approx(study.drivers.predictions.nlargest(3).tolist(), rel=1e-5)
    assert lowest["score"].tolist() == pytest.approx(study.drivers.predictions.nsmallest(3).tolist(), rel=1e-5)
    expected = study.drivers.to_frame().nlargest(1, "prediction").iloc[0]
    label, effect, text = highest["bars"].iloc[0][0]
    assert label.startswith(f"{expected['pos_1']} = ")
    assert effect == pytest.approx(expected["pos_1_effect"], rel=5e-3)
    assert text.startswith("+")
