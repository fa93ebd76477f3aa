"""Redaction of levels in saved neutral values."""

import json

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import whywhere as ww
from tests.support.tables import make_normal_frame
from whywhere.drivers.explainer import Explainer
from whywhere.models.redaction import convert_neutral_values, make_redactor, make_restorer


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("lists_levels", [True, False])
def test_redacted_neutral_values_hide_levels(lists_levels):
    rng = np.random.default_rng(0)
    person = rng.integers(25, size=400)
    table = make_normal_frame(400, 1).assign(
        contact=[f"secret{element}@example.org" for element in person], y=person % 2
    )
    table["y"] += table["x0"]
    encoder = make_column_transformer((OneHotEncoder(), ["contact"]), remainder="passthrough")
    pipeline = make_pipeline(encoder, Ridge()).fit(table[["x0", "contact"]], table["y"])
    model = pipeline if lists_levels else lambda rows: rows["x0"] + rows["contact"].str.contains("1")
    study = ww.Study(table, "y", rows=False, model=model, keep="contact")
    record = study.explainer.to_json(study.dataset.roles.features)
    saved = json.dumps(convert_neutral_values(record, make_redactor(study.model, study.dataset.rows)))
    assert ("secret" in json.dumps(record)) == lists_levels
    assert "secret" not in saved
    restored = convert_neutral_values(json.loads(saved), make_restorer(study.model, ["x0", "contact"]))
    loaded_explainer = Explainer.from_json(study.scorer, restored, study.dataset.schema.kinds)
    effects = loaded_explainer.drivers(study.test_rows.inputs).effects
    compared = list(effects) if lists_levels else ["x0"]
    np.testing.assert_allclose(effects[compared], study.drivers.effects[compared], atol=1e-9)
