"""Reading a table for a user's model."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from lightgbm import LGBMClassifier
from xgboost import XGBClassifier

import whywhere as ww
from tests.support.models import (
    join_cautions,
    make_people,
)
from tests.support.tables import make_normal_frame
from whywhere.models.user_model import infer_training_row_count


@pytest.mark.filterwarnings("ignore")
def test_read_dataset_selects_typed_format_if_it_predicts_better(tmp_path):
    frame, _, y = make_people()
    frame = frame.assign(age=frame.age.round(1), pay=np.log(frame.pay))
    model = xgb.XGBClassifier(n_estimators=5, n_jobs=1).fit(frame.assign(age=frame.age / 100), y)
    frame.assign(age=frame.age.astype(str) + "%", y=y).to_csv(tmp_path / "rows.csv", index=False)
    study = ww.Study(tmp_path / "rows.csv", "y", model=model)
    expected = model.predict_proba(frame.assign(age=frame.age / 100))[:, 1]
    np.testing.assert_allclose(study.test_rows.predictions, expected, atol=1e-6)
    assert "0.125" in join_cautions(study)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("model_class", [XGBClassifier, partial(LGBMClassifier, verbose=-1)])
def test_training_row_count_requires_matching_rows(model_class):
    rng = np.random.default_rng(0)
    table = make_normal_frame(1_000).assign(plan=pd.Categorical(rng.choice(list("abc"), 1_000)))
    y = (table["x0"] + (table["plan"] == "b") + rng.normal(size=1_000) > 0) * 1
    options = {"enable_categorical": True} if model_class is XGBClassifier else {}
    model = model_class(n_estimators=3, n_jobs=1, **options).fit(table[:500], y[:500])
    for row_slice, expected_count in ((slice(500), 500), (slice(500, None), None)):
        study = ww.Study(table.assign(y=y)[row_slice][::-1], "y", model=model)
        assert infer_training_row_count(study.model, study.test_rows) == expected_count
