"""The XGBoost adapter."""

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb

from tests.support.models import ROW_COUNT, make_numeric_table, make_raw_table, make_xgboost
from whywhere.errors import InputError
from whywhere.models.adapters.registry import as_model
from whywhere.models.adapters.xgboost_categories import StoredLevels


def test_predict_treats_unseen_level_as_missing():
    frame, y = make_raw_table()
    fitted = make_xgboost().fit(frame, y)
    missing_job = frame.assign(job=pd.Categorical([None] * ROW_COUNT, dtype=frame.job.dtype))
    np.testing.assert_allclose(
        as_model(fitted).predict(frame.assign(job=" Rower")), fitted.predict_proba(missing_job), 1e-5
    )


def test_predict_matches_non_ascii_levels():
    city = pd.Categorical(["Genève", "Paris", "Zürich"] * 50)
    frame, target = pd.DataFrame({"city": city}), city.codes * 10.0
    fitted = xgb.XGBRegressor(n_estimators=30, enable_categorical=True, n_jobs=1).fit(frame, target)
    subset = pd.DataFrame({"city": ["Zürich", "Paris"]})
    np.testing.assert_allclose(as_model(fitted).predict(subset), [20, 10], atol=0.1)


def test_predict_matches_multibyte_levels():
    city = pd.Categorical(["京都", "大阪", "東京"] * 50)
    frame = pd.DataFrame({"city": city})
    fitted = xgb.XGBRegressor(n_estimators=30, enable_categorical=True, n_jobs=1).fit(frame, city.codes * 10.0)
    np.testing.assert_allclose(as_model(fitted).predict(frame.head(3)), [0, 10, 20], atol=0.1)
    single_row = pd.DataFrame({"city": ["東京"]})
    np.testing.assert_allclose(as_model(fitted).predict(single_row), [20], atol=0.1)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "options", [{"missing": -999}, {"booster": "gblinear"}, {"booster": "dart", "rate_drop": 0.5}], ids=str
)
def test_predict_honours_wrapper_options(options):
    frame, y = make_numeric_table()
    frame.loc[y.astype(bool) & (frame.c > 0), "b"] = -999
    fitted = make_xgboost(**options).fit(frame, y)
    np.testing.assert_allclose(as_model(fitted).predict(frame), fitted.predict_proba(frame), atol=1e-6)


def test_predict_applies_link_of_raw_objectives():
    frame, y = make_numeric_table()
    raw = xgb.train({"objective": "binary:logitraw", "nthread": 1}, xgb.DMatrix(frame, y), 3)
    np.testing.assert_allclose(as_model(raw).predict(frame)[:, 1], 1 / (1 + np.exp(-raw.inplace_predict(frame))), 1e-5)
    three_class_data = xgb.DMatrix(frame, y + (frame.c > 1))
    labels = xgb.train({"objective": "multi:softmax", "num_class": 3, "nthread": 1}, three_class_data, 3)
    np.testing.assert_array_equal(as_model(labels).predict(frame).argmax(axis=1), labels.predict(three_class_data))


def test_booster_without_rounds_has_no_trees():
    frame, y = make_numeric_table()
    model = as_model(xgb.train({"nthread": 1}, xgb.DMatrix(frame, y), 0))
    assert (model.forest, model.training_row_count, model.supports_tree_kernel) == (None, None, False)


def test_saved_metadata_keeps_its_keys():
    frame, y = make_numeric_table()
    model = as_model(make_xgboost(missing=-999).fit(frame, y))
    saved = xgb.Booster(model_file=bytearray(model.to_bytes())).attr("whywhere")
    assert (
        saved == '{"classes": [0, 1], "missing": -999.0, "wrapped": true, "levels": {}, "rounds": 5, "settled": false}'
    )


@pytest.mark.parametrize(
    ("column", "expected"),
    [(["Genève", "Paris", "Zürich"], ["Genève", "Paris", "Zürich"]), (["Zürich"], ["Genève", "Paris", "Zürich"])],
)
def test_stored_levels_restore_names_truncated_by_character_offsets(column, expected):
    stored = StoredLevels(list("GenèveParisZürich".encode()[:17]), [0, 6, 11, 17])
    assert stored.resolve(pd.Series(column)).values == expected


def test_stored_levels_reject_ambiguous_completion():
    stored = StoredLevels(list("GenèveParisZürich".encode()[:17]), [0, 6, 11, 17])
    with pytest.raises(InputError, match="truncated the non-ASCII levels of 'city'"):
        stored.resolve(pd.Series(["Zürich", "Zürigo"], name="city"))
