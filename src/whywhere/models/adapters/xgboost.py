"""XGBoost models. `xgboost_files` creates them from objects and files."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from whywhere.errors import InputError
from whywhere.io.levels import Levels
from whywhere.models.adapters.xgboost_categories import StoredLevels, read_stored_levels, read_tree_model
from whywhere.models.adapters.xgboost_inputs import generate_level_hypotheses, generate_missing_value_hypotheses
from whywhere.models.base import MULTI_TARGET_MESSAGE, InputHypothesis, Model, PredictionOptions, wrap_external_errors
from whywhere.models.forest import Forest
from whywhere.models.matrix import FIRST_OUTPUT, OUTPUT_DIFFERENCE, Matrix, MatrixModel
from whywhere.models.treelite_import import read_forest
from whywhere.scoring.measures import Objective
from whywhere.stats.arrays import Array
from whywhere.warning_filters import suppress_data_warnings

# Names of booster attributes
METADATA_ATTRIBUTE = "whywhere"  # JSON of what XGBoost's own files do not store
TARGET_OFFSET_ATTRIBUTE = "target_origin"  # what the default fit subtracted from a target too large for float32


class XGBoostModel(MatrixModel):
    """A Booster, always called with an array of training codes, as XGBoost's recoding of frames differs by version.

    `classes` and `missing_value` are those of its scikit-learn wrapper, if it had one; a regressor's classes are empty.
    """

    file_name = "model.ubj"
    is_sklearn_independent = True
    supports_rate_targets = True

    def __init__(self, booster: Any, classes: Sequence[Any] | None = None, missing_value: float | None = None) -> None:
        self.booster = booster
        self._learner = json.loads(booster.save_config())["learner"]
        self._objective_name = self._learner["objective"]["name"]
        class_count = int(self._learner["learner_model_param"]["num_class"])
        target_count = int(self._learner["learner_model_param"]["num_target"])
        self.objective = _parse_objective(self._learner["objective"])
        if self.objective.has_variance_output:
            self.output_weights = FIRST_OUTPUT
        elif class_count == 2:
            self.output_weights = OUTPUT_DIFFERENCE
        elif target_count > 1:
            raise InputError(MULTI_TARGET_MESSAGE.format("XGBoost model"))
        self._output_count = max(class_count, target_count)
        self._trees_per_round = 0 if self._learner["gradient_booster"]["name"] == "gblinear" else max(class_count, 1)

        metadata = read_metadata(booster)
        wrapper_type = booster.attr("scikit_learn") or ""
        if not class_count and ("classifier" in wrapper_type or self._objective_name.startswith("binary:")):
            class_count = 2
        class_codes = range(class_count if class_count > 1 else 0)
        self._set_classes("XGBoost", metadata.get("classes", class_codes) if classes is None else classes)
        self._has_wrapper = metadata.get("wrapped", classes is not None or bool(wrapper_type))
        self.threshold = 0.5 if self._has_wrapper else None
        self.has_probabilities = self._objective_name != "binary:hinge"
        self.target_offset = float(booster.attr(TARGET_OFFSET_ATTRIBUTE) or 0)

        self.features = tuple(booster.feature_names) if booster.feature_names else None
        self.feature_count = booster.num_features()
        self.categorical_indexes = [index for index, kind in enumerate(booster.feature_types or ()) if kind == "c"]
        self.nanoseconds_per_tree = 16 if self.categorical_indexes else 8

        # Unlike its wrapper, a Booster would also use the rounds after the best iteration.
        round_count = booster.num_boosted_rounds()
        best_round_count = min(int(booster.attr("best_iteration") or round_count) + 1, round_count)
        self.has_inferred_options = metadata.get("settled", False)
        self.set_options(
            PredictionOptions(
                missing_value=metadata.get("missing")
                if missing_value is None or np.isnan(missing_value)
                else float(missing_value),
                assumed_levels={int(index): levels for index, levels in metadata.get("levels", {}).items()},
                round_count=metadata.get("rounds", best_round_count),
            )
        )

    def _build_metadata(self) -> dict[str, Any]:
        return {
            "classes": self.classes or (),
            "missing": self.options.missing_value,
            "wrapped": self._has_wrapper,
            "levels": self.options.assumed_levels,
            "rounds": self.options.round_count,
            "settled": self.has_inferred_options,
        }

    def to_bytes(self) -> bytes:
        with suppress_data_warnings:
            booster = self.booster.copy()
            booster.set_attr(**{METADATA_ATTRIBUTE: json.dumps(self._build_metadata(), default=str)})
            return bytes(booster.save_raw("ubj"))

    def generate_hypotheses(self, frame: pd.DataFrame) -> Iterator[InputHypothesis]:
        inputs = self.select_columns(frame)
        yield from generate_level_hypotheses(self, inputs, {*self._stored_levels, *self.options.assumed_levels})
        yield from generate_missing_value_hypotheses(self, inputs)
        # `best_iteration` stays on a Booster that is trained further after early stopping.
        round_count = self.booster.num_boosted_rounds()
        if self.tree_count and not self._has_wrapper and self.options.round_count < round_count:
            yield InputHypothesis(
                replace(self.options, round_count=round_count),
                f"Early stopping marked round {self.options.round_count:,} of the model's {round_count:,} as the best.",
                "All of them do clearly better, as after further training, so all were used, as Booster.predict does.",
                "The later ones were not used. To use them, remove the mark with set_attr(best_iteration=None).",
            )

    def set_options(self, options: PredictionOptions) -> None:
        if options.round_count != self.options.round_count or options.has_zero_offset != self.options.has_zero_offset:
            vars(self).pop("forest", None)  # the cached property
        self.options = options
        self.tree_count = options.round_count * self._trees_per_round

    def with_zero_offset(self) -> Model | None:
        is_possible = self.objective.has_log_link and self.tree_count and not self.uses_typed_table
        return self.with_options(replace(self.options, has_zero_offset=True)) if is_possible else None

    @property
    def original(self) -> Model:
        return self.with_options(replace(self.options, has_zero_offset=False)) if self.options.has_zero_offset else self

    def _predict_native(self, matrix: Matrix) -> Array:
        if self._objective_name in ("binary:logitraw", "multi:softmax"):  # XGBoost leaves their link to the caller
            from scipy.special import expit, softmax

            margins = self.predict_margins(matrix)
            return expit(margins) if margins.ndim == 1 else softmax(margins, axis=1)
        scores = (
            self.predict_margins(matrix) if self.objective.has_variance_output else self._call_booster(matrix, "value")
        )
        return scores.astype(np.float64) + self.target_offset if self.target_offset else scores

    def predict_margins(self, matrix: Matrix) -> Array:
        """Return the scores before the inverse link, and without `target_offset`."""
        margins = self._call_booster(matrix, "margin")
        return margins if self.output_weights is None else margins @ self.output_weights

    def _call_booster(self, matrix: Matrix, predict_type: str) -> Array:
        if not self.tree_count:  # gblinear has no `inplace_predict`
            return self._predict_dmatrix(matrix, output_margin=predict_type == "margin")
        return self.booster.inplace_predict(
            matrix,
            iteration_range=(0, self.options.round_count),
            predict_type=predict_type,
            validate_features=False,
            base_margin=np.zeros((len(matrix), self._output_count), np.float32)
            if self.options.has_zero_offset
            else None,
        )

    def _predict_dmatrix(self, matrix: Matrix, **options: Any) -> Array:
        """Call `Booster.predict` with `options`."""
        import xgboost

        # A DMatrix refuses infinities. The largest finite values take the same branches.
        data = xgboost.DMatrix(
            np.nan_to_num(self.cast_matrix(matrix), nan=np.nan),
            feature_types=self.booster.feature_types,
            enable_categorical=True,
        )
        return self.booster.predict(data, validate_features=False, **options)

    def compute_tree_shap(self, frame: pd.DataFrame) -> Array | None:
        """Return XGBoost's TreeSHAP contributions by row, output and matrix column; None for a linear booster."""
        if not self.tree_count:
            return None
        return self._predict_dmatrix(
            self.encode(frame), pred_contribs=True, iteration_range=(0, self.options.round_count), strict_shape=True
        )[:, :, :-1]

    @cached_property
    def max_shap_row_count(self) -> int:
        """The number of rows that TreeSHAP explains in a second or two, estimated from the size of the trees."""
        return 1_000_000_000 // len(self.booster.save_raw("ubj"))

    @cached_property
    def _stored_levels(self) -> dict[int, StoredLevels]:
        return read_stored_levels(self.booster) if self.categorical_indexes else {}

    def get_levels_by_index(self, frame: pd.DataFrame) -> dict[int, Levels]:
        inputs = self.select_columns(frame)
        levels = {index: Levels(values) for index, values in self.options.assumed_levels.items()}
        levels |= {index: stored.resolve(inputs.iloc[:, index]) for index, stored in self._stored_levels.items()}
        # Without either, XGBoost takes a category column's own codes.
        dtypes = {index: inputs.dtypes.iloc[index] for index in self.categorical_indexes if index not in levels}
        return levels | {index: Levels(dtype.categories) for index, dtype in dtypes.items() if dtype == "category"}

    def _import_forest(self) -> Forest:
        """Export the rounds in use under reg:squarederror, since treelite refuses unknown objectives."""
        import xgboost

        with xgboost.config_context(verbosity=0):  # a copy repeats XGBoost's warnings about the model's parameters
            trees = self._slice_rounds(self.options.round_count)
            trees.set_param({"objective": "reg:squarederror"})
            forest = import_ubjson(bytes(trees.save_raw("ubj"))).combine_outputs(self.output_weights)
        # A base margin replaces the intercept, so the difference is the intercept, whatever the objective's link.
        row = np.zeros((1, self.feature_count or 0), np.float32)
        first_round = replace(self.options, round_count=1)
        tree_margin = self.with_options(replace(first_round, has_zero_offset=True)).predict_margins(row)
        intercept = self.with_options(first_round).predict_margins(row) - tree_margin.astype(float)
        return replace(forest, base_margins=intercept.reshape(-1) + self.target_offset)

    def _slice_rounds(self, round_count: int) -> Any:
        """Return the first rounds. A booster whose objective is an alias, such as reg:linear, needs reloading."""
        import xgboost

        has_alias = self._learner["learner_train_param"]["objective"] != self._objective_name
        return (xgboost.Booster(model_file=self.booster.save_raw("ubj")) if has_alias else self.booster)[:round_count]

    @cached_property
    def training_row_count(self) -> int | None:
        """The Hessian sum of the first root over one row's Hessian. If that is no integer, the rows were weighted."""
        positive_weight = float(self._learner["objective"].get("reg_loss_param", {}).get("scale_pos_weight", 1))
        base_score = _parse_first_number(self._learner["learner_model_param"]["base_score"])
        row_hessians = {"reg:squarederror": 1.0, "binary:logistic": base_score * (1 - base_score)}
        if not self.tree_count or positive_weight != 1 or not row_hessians.get(self._objective_name):
            return None
        count = self._read_first_tree()["sum_hessian"][0] / row_hessians[self._objective_name]
        return round(count) if abs(count - round(count)) < 0.01 + 1e-6 * count else None

    def get_first_tree_leaves(self, frame: pd.DataFrame) -> tuple[Array, Array]:
        tree = self._read_first_tree()
        return (
            np.where(np.array(tree["left_children"]) < 0, tree["sum_hessian"], 0),
            self._predict_dmatrix(self.encode(frame), pred_leaf=True, iteration_range=(0, 1)),
        )

    def _read_first_tree(self) -> Any:
        with wrap_external_errors("the XGBoost model could not be read"):
            return read_tree_model(self._slice_rounds(1))["trees"][0]


def read_metadata(booster: Any) -> dict[str, Any]:
    """Return what `XGBoostModel.to_bytes` stored in `booster`; empty if whywhere did not save it."""
    return json.loads(booster.attr(METADATA_ATTRIBUTE) or "{}")


def _parse_objective(config: dict[str, Any]) -> Objective:
    """Convert the "objective" entry of a booster's configuration."""
    return replace(
        Objective.from_name(
            config["name"],
            quantile=_parse_first_number(config.get("quantile_loss_param", {}).get("quantile_alpha", "0.5")),
            power=config.get("tweedie_regression_param", {}).get("tweedie_variance_power"),
        ),
        expectile=_parse_first_number(config.get("expectile_loss_param", {}).get("expectile_alpha", "0.5")),
        has_variance_output=config["name"] == "reg:normal",
    )


def _parse_first_number(text: str) -> float:
    """Parse a parameter that XGBoost writes as a number or as a list, such as "[3.77E-1]"."""
    return float(text.strip("[]()").split(",")[0])


@lru_cache(maxsize=5)  # the folds of a calibrated model
def import_ubjson(model: bytes) -> Forest:
    """Import a serialized booster. Cached by content, as `attribute` may wrap a refitted model anew."""
    from treelite import frontend

    return read_forest(frontend.from_xgboost_ubjson(model))
