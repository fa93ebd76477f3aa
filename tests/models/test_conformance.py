"""Every kind of model, from a frame and from a file, gets the scores and classes that its own library gives."""

from dataclasses import replace
from functools import cache

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import sklearn
import skops.io
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xgboost as xgb
from distributed import Client
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, IsolationForest, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, TunedThresholdClassifierCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, SplineTransformer, StandardScaler
from sklearn.svm import LinearSVC

import whywhere as ww
from tests.support.optional_libraries import make_catboost, mark_catboost
from whywhere.models.input_mismatch import detect_input_mismatch
from whywhere.models.saving import save_model
from whywhere.models.scorer import Scorer
from whywhere.runs.cluster_study import ClusterStudy

pytestmark = pytest.mark.filterwarnings("ignore")

ROW_COUNT = 300
NUMERIC_COLUMNS = ["age", "rate", "plan"]
CATEGORICAL_COLUMNS = ["month", "band", "gene", "job"]
XGBOOST_PARAMETERS = {"n_estimators": 8, "max_depth": 3, "n_jobs": 1, "enable_categorical": True}


@cache
def make_table(seed):
    """Return rows whose levels resemble dates, numbers and one another. Each such column affects the target."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.normal(50, 10, ROW_COUNT).round(1),
            "rate": rng.uniform(1, 30, ROW_COUNT).round(1),
            "plan": rng.integers(1, 5, ROW_COUNT),
            "month": rng.choice(["2024-01", "2024-02", "2024-03"], ROW_COUNT),
            "band": rng.choice(["10%", "20%", "<1"], ROW_COUNT),
            "gene": rng.choice(["a", "A"], ROW_COUNT),
            "job": rng.choice(["clerk", "smith", "unknown"], ROW_COUNT),
            "member": rng.random(ROW_COUNT) < 0.5,
        }
    )
    flags = [frame.month == "2024-02", frame.band == "10%", frame.gene == "a", frame.plan % 2, frame.member]
    signal = (frame.age - 50) / 10 + (frame.rate - 15) / 8 + 2 * sum(flag.astype(int) for flag in flags) - 4.3
    y = (signal + rng.logistic(size=ROW_COUNT) / 2 > 0).astype(int)
    note = [f"{'late angry' if value else 'calm happy'} call {rng.integers(99)}" for value in signal > 0]
    return frame.assign(note=note, y=y)


def select_as_categories(frame):
    return frame[NUMERIC_COLUMNS + CATEGORICAL_COLUMNS].astype(
        dict.fromkeys([*CATEGORICAL_COLUMNS, "plan"], "category")
    )


def make_selector(*names):
    return lambda frame: frame[list(names)]


def make_encoding_pipeline(final_step, encoder=None):
    encoder = encoder or OneHotEncoder(handle_unknown="ignore")
    return make_pipeline(
        make_column_transformer((encoder, CATEGORICAL_COLUMNS), (StandardScaler(), NUMERIC_COLUMNS)), final_step
    )


def encode_by_hand(frame):
    return np.column_stack([frame.month == "2024-02", frame.band == "10%", frame.gene == "a", frame.member])


select_mixed = make_selector(*NUMERIC_COLUMNS, *CATEGORICAL_COLUMNS)
select_numeric = make_selector(*NUMERIC_COLUMNS)
IMPUTER = SimpleImputer(missing_values="unknown", strategy="most_frequent")
ESTIMATORS = {  # the estimator, and the function that prepares its input
    "xgboost": (xgb.XGBClassifier(**XGBOOST_PARAMETERS), select_as_categories),
    "lightgbm": (lgb.LGBMClassifier(n_estimators=8, verbose=-1, n_jobs=1, min_data_per_group=5), select_as_categories),
    "histogram": (HistGradientBoostingClassifier(max_iter=8), select_as_categories),
    "forest with ties": (RandomForestClassifier(4, random_state=0), select_numeric),
    "neighbours with ties": (KNeighborsClassifier(4), select_numeric),
    "pipeline": (make_encoding_pipeline(LogisticRegression()), select_mixed),
    "imputed word": (
        make_encoding_pipeline(LogisticRegression(), make_pipeline(IMPUTER, OneHotEncoder())),
        select_mixed,
    ),
    "own transformer": (
        make_pipeline(FunctionTransformer(encode_by_hand), LogisticRegression()),
        make_selector("month", "band", "gene", "member"),
    ),
    "fixed threshold": (
        FixedThresholdClassifier(make_encoding_pipeline(LogisticRegression()), threshold=0.15),
        select_mixed,
    ),
    "threshold on the first class": (
        FixedThresholdClassifier(LogisticRegression(), threshold=0.3, pos_label=0),
        select_numeric,
    ),
    "threshold in a pipeline": (
        make_encoding_pipeline(FixedThresholdClassifier(LogisticRegression(), threshold=0.8)),
        select_mixed,
    ),
    "tuned threshold": (TunedThresholdClassifierCV(LogisticRegression(), scoring="f1", cv=2), select_numeric),
    "search": (GridSearchCV(LogisticRegression(), {"C": [0.1, 1]}, scoring="roc_auc", cv=2), select_numeric),
    "temperature": (CalibratedClassifierCV(LogisticRegression(), method="temperature", cv=2), select_numeric),
    "splines": (make_pipeline(SplineTransformer(), LogisticRegression()), select_numeric),
    "words": (make_pipeline(TfidfVectorizer(), LogisticRegression()), lambda frame: frame.note),
    "words among columns": (
        make_pipeline(make_column_transformer((TfidfVectorizer(), "note")), LogisticRegression()),
        make_selector("note"),
    ),
    "margins": (make_encoding_pipeline(LinearSVC()), select_mixed),
}


def fit_estimator(name):
    if name == "catboost":
        unfitted = make_catboost("Classifier", cat_features=[*CATEGORICAL_COLUMNS, "plan", "member"])
        prepare = make_selector(*NUMERIC_COLUMNS, *CATEGORICAL_COLUMNS, "member")
    else:
        unfitted, prepare = ESTIMATORS[name]
    fitted, rows = unfitted.fit(prepare(make_table(0)), make_table(0).y), prepare(make_table(1))
    if name == "catboost":
        fitted.set_probability_threshold(0.3)
    scores = fitted.predict_proba(rows)[:, 1] if hasattr(fitted, "predict_proba") else fitted.decision_function(rows)
    return fitted, scores, fitted.predict(rows)


def fit_sliced_booster():
    """A slice keeps no levels, so XGBoost takes each category column's own codes."""
    booster = fit_estimator("xgboost")[0].get_booster()[:5]
    return booster, booster.inplace_predict(select_as_categories(make_table(1))), None


def fit_formula():
    fitted = smf.logit("y ~ age + np.log(rate) + C(plan) + month + band + gene + member", make_table(0)).fit(disp=0)
    return fitted, fitted.predict(make_table(1)), None


def fit_with_constant():
    fitted = sm.GLM(make_table(0).y, sm.add_constant(select_numeric(make_table(0))), sm.families.Binomial()).fit()
    return fitted, fitted.predict(sm.add_constant(select_numeric(make_table(1)))), None


def fit_outlier_detector():
    fitted, rows = (
        IsolationForest(n_estimators=5, random_state=0).fit(select_numeric(make_table(0))),
        select_numeric(make_table(1)),
    )
    assert make_table(1).y.mean() < 0.5  # anomalies are the rarer class
    return fitted, -fitted.score_samples(rows), fitted.predict(rows) == -1


def fit_function():
    fitted, scores, _ = fit_estimator("pipeline")
    return lambda frame: fitted.predict_proba(frame)[:, 1], scores, None


OTHER_FACTORIES = {
    factory.__name__: factory
    for factory in (fit_sliced_booster, fit_formula, fit_with_constant, fit_outlier_detector, fit_function)
}
UNSERIALIZABLE_KINDS = {"own transformer", "fit_formula", "fit_with_constant", "fit_function"}


def write_model_file(model, directory):
    if hasattr(model, "save_model") or hasattr(model, "booster_"):
        path = directory / ("model.json" if "xgboost" in type(model).__module__ else "model.bin")
        getattr(model, "booster_", model).save_model(str(path))
    else:
        skops.io.dump(model, path := directory / "model.skops")
    return path


@pytest.mark.parametrize("kind", mark_catboost(["catboost", *ESTIMATORS, *OTHER_FACTORIES]))
def test_study_reproduces_library_scores_and_classes(kind, tmp_path):
    if kind == "temperature" and sklearn.__version__.startswith("1.7."):
        pytest.skip("temperature scaling came with scikit-learn 1.8")
    model, scores, classes = OTHER_FACTORIES[kind]() if kind in OTHER_FACTORIES else fit_estimator(kind)
    rows = make_table(1).assign(spare=np.arange(ROW_COUNT) % 7).iloc[:, ::-1]
    # In the file, rates have a per cent sign that was taken off for training. A function cannot say so.
    file_rows = rows if kind == "fit_function" else rows.assign(rate=rows.rate.astype(str) + "%")
    file_rows.to_csv(tmp_path / "rows.csv", index=False)
    saved = model if kind in UNSERIALIZABLE_KINDS else write_model_file(model, tmp_path)
    for data, source in ((rows, model), (tmp_path / "rows.csv", saved)):
        study = ww.Study(data, "y", model=source)
        scored, scorer = study.test_rows, study.scorer
        np.testing.assert_allclose(study.score(scored.inputs), scores, atol=1e-6)
        if classes is not None:
            np.testing.assert_array_equal(scored.task.decide(scored.predictions), classes)
        assert detect_input_mismatch(scorer, scored) == ()

    # A few new rows, with only some of the levels, scored as `explain`, `check` and Dask do, by the saved model.
    subset = file_rows[(rows.month == "2024-03") & (rows.plan > 1)]
    subset.to_csv(tmp_path / "few.csv", index=False)
    if kind not in UNSERIALIZABLE_KINDS:
        scorer = Scorer.from_model(
            ww.load_model(tmp_path / "run" / save_model(scorer.model, tmp_path / "run")), study.task
        )
    scorer = replace(scorer, columns=study.dataset.roles.inputs)
    (part,) = scorer.read_partitions(tmp_path / "few.csv", study.settings, study.dataset.schema).stream(
        scorer.select_inputs
    )
    np.testing.assert_allclose(scorer.score(part), np.asarray(scores)[subset.index], atol=1e-6)


def test_explain_check_and_dask_reproduce_report_scores(tmp_path):
    """With a model that keeps no levels, whose rows hold only some of them, and with one that gives margins."""
    (booster, scores, _), (margins, _, classes) = fit_sliced_booster(), fit_estimator("margins")
    rows, path = make_table(1).drop(columns="note"), tmp_path / "rows.csv"
    rows.assign(rate=rows.rate.astype(str) + "%").to_csv(path, index=False)
    ww.Study(path, "y", model=write_model_file(booster, tmp_path), held_out=True).render(tmp_path / "run")
    run, is_selected = ww.open_run(tmp_path / "run"), (rows.plan > 1) & (rows.band != "10%")
    pd.read_csv(path)[is_selected].to_csv(tmp_path / "some.csv", index=False)
    np.testing.assert_allclose(run.explain(tmp_path / "some.csv").prediction, scores[is_selected], atol=1e-6)

    for model, flagged in ((None, scores >= 0.5), (write_model_file(margins, tmp_path), classes)):
        scored = ww.Check(run, path, model=model).new_rows
        assert (
            scored.task.decide(scored.sample.to_scored_rows(scored.task, "predictions").predictions) == flagged
        ).all()
    with pytest.warns(UserWarning, match="do not look like the model's.*gene"):
        run.explain(rows.assign(gene="unknown"))

    (tmp_path / "parts").mkdir()
    for number, part in enumerate((rows[is_selected], rows[~is_selected])):
        part.to_parquet(tmp_path / "parts" / f"part.{number}.parquet", index=False)
    with Client(processes=False, n_workers=1, threads_per_worker=1, dashboard_address=None) as client:
        options = {"target": "y", "model": str(tmp_path / "model.json"), "scheduler": client.scheduler.address}
        on_dask = ClusterStudy(ww.Settings(data=str(tmp_path / "parts"), **options))._all_test_rows
    np.testing.assert_allclose(
        on_dask.predictions, np.concatenate([scores[is_selected], scores[~is_selected]]), atol=1e-6
    )
