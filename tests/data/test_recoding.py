"""Recoding of numeric codes, and redaction under --no-rows."""

import numpy as np
import pytest

import whywhere as ww
from tests.support.tables import make_normal_frame

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_numeric_codes_become_categories_and_new_rows_score_equally(rng):
    region = rng.integers(1, 9, 400)
    table = make_normal_frame(400, 1).assign(
        region=region, store_id=region % 3, sales_per_store=rng.integers(9, size=400)
    )
    table["y"] = region % 2 + rng.normal(0, 0.5, 400)
    study = ww.Study(table, "y")
    kinds = dict(study.overview.columns[["feature", "kind"]].to_numpy())
    assert [name for name in kinds if kinds[name] == "categorical"] == ["region", "store_id"]
    assert study.score(table.iloc[study.split.test]) == pytest.approx(study.test_rows.predictions)
    extended_table = table.assign(provnum=30_000 + region, hospital=rng.poisson(0.4, 400), num=region)
    assert ww.Study(extended_table, "y", keep="region").dataset.roles.code_columns == ("store_id", "provnum")


@pytest.mark.parametrize("is_supplied", [False, True])
def test_no_rows_redacts_personal_and_rare_levels(rng, is_supplied):
    person, town = rng.integers(30, size=600), np.minimum(rng.geometric(0.3, 600), 30)
    table = make_normal_frame(600, 1).assign(
        contact=[f"secret{item}@example.org" for item in person],
        doctor=[f"Dr Secret{chr(97 + item % 8)}" for item in rng.integers(8, size=600)],
        town=[f"secret {item}" if (town == item).sum() < 10 else f"town {item}" for item in town],
    )
    table["y"] = table["x0"] + person % 2 + 3 * (town > 8) + rng.normal(size=600)

    def model(rows):
        return rows["x0"] + 3 * rows["town"].str.startswith("secret") + rows["contact"].str.contains("1")

    study = ww.Study(table, "y", rows=False, by="town", neutral="mean", model=model if is_supplied else None)
    results = (study.overview, study.drivers, study.glm, study.directions, study.groups, study.slices)
    html = "".join(result._repr_html_() for result in results) + study.directions.to_frame().to_csv()
    example = study.worked_example
    for feature in example.features:
        html += example.checked(np.ones(1), {feature: np.ones(len(example.rows))})._repr_html_()
    assert "town 1" in html
    assert "secret" not in (html + str(study.dataset.schema.select(["town"]))).lower()
    if not is_supplied:
        assert study.score(table.iloc[study.split.test]) == pytest.approx(study.test_rows.predictions)
