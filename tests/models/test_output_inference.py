"""Inference of classes and prediction options from labelled rows."""

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from scipy import sparse

import whywhere as ww
from tests.support.models import PEOPLE_ROW_COUNT, join_cautions, make_people, score_table, train_booster


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("labels", [(1, 2, 3, 4), ("a", "b", "c", "d")])
@pytest.mark.parametrize("absent", [0, 3])
def test_infer_model_task_adds_class_without_rows(labels, absent):
    frame, margin, _ = make_people()
    codes = np.digitize(margin, [-1, 0, 1])
    model, is_kept = xgb.XGBClassifier(n_estimators=3, n_jobs=1).fit(frame, codes), codes != absent
    table, y = model.predict_proba(frame[is_kept]), np.array(labels)[codes[is_kept]]
    columns = {f"p_{label}": table[:, index] for index, label in enumerate(labels)}
    for options in ({"model": model}, {"prediction": table}):
        assert (score_table(frame[is_kept], y, **options).loss == (table.argmax(axis=1) != codes[is_kept])).all()
    rows = score_table(frame[is_kept].assign(**columns), y, prediction=list(columns))
    assert rows.task.classes == tuple(map(str, labels))
    np.testing.assert_allclose(rows.predictions, table, atol=1e-6)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("to_matrix", [np.asarray, sparse.csr_matrix])
def test_infer_prediction_options_detects_sparse_training(to_matrix):
    rng = np.random.default_rng(0)
    values = np.column_stack(
        [rng.random(PEOPLE_ROW_COUNT) < 0.3, rng.poisson(1, PEOPLE_ROW_COUNT), rng.normal(size=PEOPLE_ROW_COUNT)]
    )
    y = (values @ [2, -1, 1] + rng.normal(size=PEOPLE_ROW_COUNT) > 0).astype(int)
    booster = train_booster("binary:logistic", xgb.DMatrix(to_matrix(values), y))
    rows = score_table(pd.DataFrame(values, columns=list("abc")), y, model=booster)
    np.testing.assert_allclose(rows.predictions, booster.predict(xgb.DMatrix(to_matrix(values))), atol=1e-6)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("missing", [np.nan, -999])
def test_infer_prediction_options_detects_missing_sentinel(missing, tmp_path):
    frame, _, y = make_people()
    frame.loc[frame.index % 9 == 0, "age"] = -999
    model = xgb.XGBClassifier(n_estimators=10, max_depth=3, n_jobs=1, missing=missing).fit(frame, y)
    model.save_model(tmp_path / "model.json")
    rows = score_table(frame, y, model=tmp_path / "model.json")
    np.testing.assert_allclose(rows.predictions, model.predict_proba(frame)[:, 1], atol=1e-6)


@pytest.mark.filterwarnings("ignore")
def test_infer_prediction_options_detects_stale_best_iteration():
    (frame, margin, _), (new, new_margin, _) = make_people(), make_people(1)
    data, noise = xgb.DMatrix(frame, margin), xgb.DMatrix(new, new_margin / 2)
    stopped = train_booster(
        "reg:squarederror", data, evals=[(noise, "noise")], early_stopping_rounds=1, verbose_eval=False
    )
    continued = train_booster("reg:squarederror", data, 30, xgb_model=stopped)
    study = ww.Study(new.assign(y=new_margin), "y", model=continued)
    np.testing.assert_allclose(study.test_rows.predictions, continued.inplace_predict(new), atol=1e-6)
    assert "all were used" in join_cautions(study)
    study = ww.Study(new.assign(y=new_margin / 2), "y", model=stopped)
    best = stopped.inplace_predict(new, iteration_range=(0, stopped.best_iteration + 1))
    np.testing.assert_allclose(study.test_rows.predictions, best, atol=1e-6)
    assert "later ones were not used" in join_cautions(study)
