"""The cost of `attribute`, as a multiple of the model's prediction time. Run as `python -m benchmarks.driver_speed`.

The last three columns compute other quantities (SHAP values, or an approximation to them). Slow methods are timed on
fewer rows and scaled up, after subtracting their fixed cost. WOODELF is timed if `woodelf-explainer` is installed.
The loop is the published method, one prediction per feature.
"""

import argparse
import contextlib
import io
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec

import numpy as np
import pandas as pd
import xgboost as xgb
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from whywhere.drivers.attribution import attribute
from whywhere.jit import get_cpu_count

Method = Callable[[pd.DataFrame], object]


def make_table(row_count: int, feature_count: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Return features and labels. All features are informative and adjacent ones interact, so trees grow fully."""
    x = np.random.default_rng(seed).normal(size=(row_count, feature_count)).astype(np.float32)
    signal = (np.sin(x) + x * np.roll(x, 1, axis=1)) @ (1 / np.sqrt(np.arange(1, feature_count + 1)))
    noise = np.random.default_rng(seed + 100).logistic(size=row_count)
    return pd.DataFrame(x).add_prefix("x"), signal + noise > 0


def add_text_columns(rows: pd.DataFrame) -> pd.DataFrame:
    """Convert the last four columns to text, and add missing values to the first."""
    levels = {name: "level" + (2 * rows[name]).clip(-3, 3).astype(int).astype(str) for name in rows.columns[-4:]}
    return rows.assign(**levels, x0=rows["x0"].where(rows["x1"] < 2))


def measure_seconds(method: Method, rows: pd.DataFrame, repeat_count: int) -> float:
    return min(timeit.repeat(partial(method, rows), number=1, repeat=repeat_count))


def extrapolate_seconds(method: Method, rows: pd.DataFrame, scale_factor: int) -> float:
    """Extrapolate the time for `rows` linearly from those of 8 rows and of 1/`scale_factor` of the rows."""
    small_batch, sample = rows.head(8), rows.head(max(len(rows) // scale_factor, 16))
    fixed_seconds = measure_seconds(method, small_batch, 2)
    return fixed_seconds + max(measure_seconds(method, sample, 1) - fixed_seconds, 0) * (
        len(rows) - len(small_batch)
    ) / (len(sample) - len(small_batch))


def predict_per_feature(model: object, means: pd.Series, rows: pd.DataFrame) -> list[np.ndarray]:
    original = model.predict_proba(rows)
    return [original - model.predict_proba(rows.assign(**{name: mean})) for name, mean in means.items()]


def predict_contributions(model: xgb.XGBClassifier, rows: pd.DataFrame, *, approximate: bool) -> np.ndarray:
    return model.get_booster().predict(xgb.DMatrix(rows), pred_contribs=True, approx_contribs=approximate)


def compute_woodelf_shap(model: xgb.XGBClassifier, rows: pd.DataFrame) -> np.ndarray:
    from woodelf import WoodelfExplainer

    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        return WoodelfExplainer(model).shap_values(rows, verbose=False)


def measure_baselines(label: str, model: object, feature_count: int, row_count: int) -> str:
    """Return a Markdown row with the time of `attribute` and of each baseline, relative to one prediction."""
    train, y = make_table(min(row_count, 50_000), feature_count, 0)
    rows, _ = make_table(row_count, feature_count, 1)
    model.fit(train, y)
    attribute_rows = partial(attribute, model, reference=train)
    method = attribute_rows(rows).method  # also compiles the kernel
    prediction_seconds = measure_seconds(model.predict_proba, rows, 5)
    costs = [
        measure_seconds(attribute_rows, rows, 5),
        extrapolate_seconds(partial(predict_per_feature, model, train.mean()), rows, 4),
    ]
    if isinstance(model, xgb.XGBClassifier):
        costs.append(measure_seconds(partial(predict_contributions, model, approximate=True), rows, 1))
        costs.append(
            extrapolate_seconds(partial(compute_woodelf_shap, model), rows, 4) if find_spec("woodelf") else None
        )
        costs.append(extrapolate_seconds(partial(predict_contributions, model, approximate=False), rows, 20))
    cells = ["–" if cost is None else f"{cost / prediction_seconds:.1f}" for cost in [*costs, None, None, None][:5]]
    return f"| {label} | {feature_count} | {prediction_seconds:.3f} s | {method} | {' | '.join(cells)} |"


def iter_other_models(tree_count: int) -> Iterator[tuple[str, object, bool]]:
    """Yield each model's label, the unfitted model, and whether it takes text columns."""
    names = [f"x{index}" for index in range(20)]

    def add_preprocessing(estimator: object) -> object:
        numeric_steps = make_pipeline(SimpleImputer(), StandardScaler())
        return make_pipeline(
            make_column_transformer((numeric_steps, names[:-4]), (OneHotEncoder(), names[-4:])), estimator
        )

    booster_options = {"n_estimators": tree_count, "max_depth": 4, "learning_rate": 0.1}
    yield (
        "Pipeline: impute, scale, one-hot, XGBoost of depth 4",
        add_preprocessing(xgb.XGBClassifier(**booster_options)),
        True,
    )
    yield "The same of depth 6", add_preprocessing(xgb.XGBClassifier(**booster_options | {"max_depth": 6})), True
    yield "The same with logistic regression", add_preprocessing(LogisticRegression()), True
    yield "Pipeline: scale, logistic regression", make_pipeline(StandardScaler(), LogisticRegression()), False
    calibrated = CalibratedClassifierCV(add_preprocessing(xgb.XGBClassifier(**booster_options)), cv=3)
    yield "The XGBoost pipeline, calibrated in 3 folds", calibrated, True
    log_target = TransformedTargetRegressor(
        add_preprocessing(xgb.XGBRegressor(**booster_options)), func=np.log1p, inverse_func=np.expm1
    )
    yield "The XGBoost pipeline, with a log target", log_target, True
    forest = RandomForestClassifier(max(tree_count // 4, 1), n_jobs=-1, random_state=0)
    yield "Pipeline: impute, scale, one-hot, fully grown forest", add_preprocessing(forest), True
    if find_spec("lightgbm"):
        import lightgbm

        yield "LightGBM, 31 leaves", lightgbm.LGBMClassifier(n_estimators=tree_count, verbose=-1), False
    if find_spec("catboost"):
        import catboost

        yield "CatBoost, depth 6", catboost.CatBoostClassifier(tree_count, verbose=0, allow_writing_files=False), False


def measure_model(label: str, model: object, has_text_columns: bool, row_count: int) -> str:
    train, y = make_table(min(row_count, 20_000), 20, 0)
    rows, _ = make_table(row_count, 20, 1)
    train, rows = (add_text_columns(train), add_text_columns(rows)) if has_text_columns else (train, rows)
    model.fit(train, y.astype(int))
    attribute_rows = partial(attribute, model, reference=train)
    method = attribute_rows(rows).method
    prediction_seconds = measure_seconds(getattr(model, "predict_proba", model.predict), rows, 3)
    cost = measure_seconds(attribute_rows, rows, 3) / prediction_seconds
    return f"| {label} | {prediction_seconds:.3f} s | {method} | {cost:.1f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--trees", type=int, default=200)
    options = parser.parse_args()
    print(
        f"{options.rows:,} rows, {options.trees} trees, {get_cpu_count()} cores. "
        "Costs are multiples of one prediction.\n"
    )
    methods = "`attribute` | Loop* | `approx_contribs` | WOODELF* | `pred_contribs`*"
    print(f"| Model | Features | Prediction | Path | {methods} |")
    print("|---|--:|--:|---|--:|--:|--:|--:|--:|")
    for feature_count in (20, 100):
        for depth in (4, 6):
            model = xgb.XGBClassifier(n_estimators=options.trees, max_depth=depth, learning_rate=0.1, random_state=0)
            print(measure_baselines(f"XGBoost, depth {depth}", model, feature_count, options.rows), flush=True)
    forest = RandomForestClassifier(max(options.trees // 4, 1), n_jobs=-1, random_state=0)
    print(measure_baselines(f"Random forest, {forest.n_estimators} fully grown trees", forest, 20, options.rows))
    print("\n\\* Scaled up from a quarter of the rows, or a twentieth for `pred_contribs`.")
    print("The last three columns compute other quantities: SHAP values, or an approximation to them.")
    print("\n| Model, on 20 features | Prediction | Path | `attribute` |\n|---|--:|---|--:|")
    for case in iter_other_models(options.trees):
        print(measure_model(*case, options.rows), flush=True)


if __name__ == "__main__":
    main()
