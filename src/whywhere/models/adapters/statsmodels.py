"""The results of a statsmodels fit, from a formula or from a design matrix."""

import re
from typing import Any

import numpy as np
import pandas as pd

from whywhere.errors import InputError, format_names
from whywhere.io.column_types import get_column_kind
from whywhere.io.levels import Levels
from whywhere.models.base import Adapter, Model
from whywhere.models.categorical_spec import CategoricalSpec
from whywhere.models.matrix import convert_to_numbers
from whywhere.scoring.measures import Objective
from whywhere.stats.arrays import Array, FloatArray

# Any other model or family has the name of its loss.
LOSS_BY_FAMILY = {"OLS": "gaussian", "WLS": "gaussian", "GLS": "gaussian", "QuantReg": "quantile"}


class StatsmodelsResults(Model):
    supports_rate_targets = True

    def __init__(self, results: Any) -> None:
        if not hasattr(results, "params"):
            raise InputError(f"this {type(results).__name__} has not been fitted; supply what its fit method returns")
        self.results = results
        model = results.model
        if not model.exog_names or type(model).__module__.startswith("statsmodels.tsa"):
            raise InputError(f"a {type(model).__name__} does not score rows one by one; supply its predictions")
        family = getattr(model, "family", model)
        family_name = type(family).__name__
        self._set_classes("statsmodels", _get_classes(model, family_name))
        self.name = f"statsmodels {type(model).__name__}"
        self.objective = Objective.from_name(
            LOSS_BY_FAMILY.get(family_name, family_name),
            quantile=getattr(results, "q", 0.5),
            power=getattr(family, "var_power", 1),
        )
        self.training_row_count = int(getattr(results, "nobs", 0)) or None
        self._specs: dict[int, CategoricalSpec] = {}
        self._offset_columns: dict[str, tuple[int, bool]] = {}  # by keyword: the index, and whether to take its log
        self._formula = getattr(model, "formula", None)
        # What was added to each training row's margin. statsmodels stores an exposure as its logarithm.
        offsets = {
            keyword: np.asarray(values)
            for keyword in ("exposure", "offset")
            if np.ndim(values := getattr(model, keyword, 0)) and np.any(values)
        }
        if self._formula is None:
            self._read_design_columns(model)
        else:
            self._read_formula_columns(model.data.frame, offsets)
        self.needs_exposure = len(self._offset_columns) < len(offsets)

    def _read_design_columns(self, model: Any) -> None:
        """Set the features to the design's columns, without the intercept, which is inserted for prediction."""
        design = model.data.orig_exog
        # `exog_names` may list other parameters too, such as a dispersion.
        names = list(model.exog_names if design is None else pd.DataFrame(design).columns)
        index = model.data.const_idx
        is_intercept = index is not None and (
            names[index] in ("const", "Intercept") or (model.exog is not None and (model.exog[:, index] == 1).all())
        )
        self._intercept_index = index if is_intercept else None
        features = tuple(str(name) for index, name in enumerate(names) if index != self._intercept_index)
        self.features = features if design is None or isinstance(design, pd.DataFrame) else None
        self.feature_count = len(features)

    def _read_formula_columns(self, training: pd.DataFrame, offsets: dict[str, Array]) -> None:
        """Set the features to the columns of `training` that the formula or one of `offsets` uses."""
        terms = str(self._formula).partition("~")[2]
        names = [name for name in training if re.search(rf"(?<![\w.]){re.escape(str(name))}(?![\w(])", terms)]
        for keyword, values in offsets.items():
            if source := _find_offset_column(values, training):
                name, is_logarithm = source
                names = list(dict.fromkeys([*names, name]))
                self._offset_columns[keyword] = (names.index(name), is_logarithm and keyword == "offset")
        for index, name in enumerate(names):
            column = training[name]
            if get_column_kind(column) == "categorical" or re.search(rf"C\(\s*(Q\(.)?{re.escape(str(name))}\b", terms):
                is_category = isinstance(column.dtype, pd.CategoricalDtype)
                levels = column.cat.categories if is_category else column.dropna().unique().tolist()
                self._specs[index] = CategoricalSpec(Levels(levels), needs_category_dtype=is_category)
        self.features = tuple(map(str, names))

    def predict(self, frame: pd.DataFrame) -> FloatArray:
        return self._call_library(self._predict_native, self.select_columns(frame).reset_index(drop=True))

    def _predict_native(self, inputs: pd.DataFrame) -> Array:
        if self._formula is None:
            data: Any = np.column_stack(
                [convert_to_numbers(column, np.float64, self.name) for _, column in inputs.items()]
            )
        else:
            data = inputs.set_axis(list(self.features or ()), axis="columns")
        for index, spec in self._specs.items():
            data.isetitem(index, spec.convert(data.iloc[:, index]))
        if (is_missing := np.asarray(pd.isna(data))).any():
            raise InputError(
                f"the {self.name} cannot score a missing value or unseen level, and {is_missing.any(axis=1).sum():,} "
                f"rows have one in {format_names(inputs.columns[is_missing.any(axis=0)])}"
            )
        if self._formula is None and self._intercept_index is not None:
            data = np.insert(data, self._intercept_index, 1, axis=1)
        offsets = {
            keyword: (np.log if takes_logarithm else np.asarray)(inputs.iloc[:, index].to_numpy(np.float64))
            for keyword, (index, takes_logarithm) in self._offset_columns.items()
        }
        return self.results.predict(data, **offsets)


def _get_classes(model: Any, family_name: str) -> list[Any]:
    """Return the class labels in the order of the model's outputs; none for a regressor."""
    if family_name == "MNLogit":
        target = pd.DataFrame(model.data.orig_endog)  # one column of labels, or one dummy a class
        return list(target if target.shape[1] > 1 else pd.get_dummies(target.iloc[:, 0]))
    if family_name == "OrderedModel":
        return list(model.labels)
    if family_name not in ("Logit", "Probit", "Binomial"):
        return []
    # A formula expands a text target into two dummies, named target[level], and the model predicts the first.
    matches = [re.fullmatch(r".*?\[(.*)\]", name) for name in model.endog_names if isinstance(model.endog_names, list)]
    return [match[1] for match in reversed(matches) if match] or [0, 1]


def _find_offset_column(offset: Array, training: pd.DataFrame) -> tuple[Any, bool] | None:
    """Return the column that `offset` came from, and whether it is its logarithm. The fit may have dropped rows."""
    for is_logarithm, expected in ((True, np.exp(offset)), (False, offset)):
        distinct_values = np.unique(expected.astype(np.float32))
        for name, column in training.select_dtypes("number").items():
            values = column.to_numpy(np.float64, na_value=np.nan)
            if (
                np.allclose(values, expected)
                if len(values) == len(expected)
                else np.isin(distinct_values, values.astype(np.float32)).all()
            ):
                return name, is_logarithm
    return None


ADAPTER = Adapter("statsmodels", StatsmodelsResults)
