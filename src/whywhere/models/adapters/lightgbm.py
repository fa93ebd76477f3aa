"""LightGBM models."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from whywhere.errors import InputError
from whywhere.io.levels import Levels, has_boolean_levels
from whywhere.models.base import Adapter, FileFormat, Model, wrap_external_errors
from whywhere.models.forest import Forest
from whywhere.models.matrix import OUTPUT_DIFFERENCE, Matrix, MatrixModel
from whywhere.models.treelite_import import read_forest
from whywhere.scoring.measures import Objective
from whywhere.stats.arrays import Array

METADATA_PREFIX = "whywhere:"  # starts the line of a model file that stores the class labels
UNREADABLE_OPTIONS = ("linear_tree", "zero_as_missing")  # treelite refuses the first, and misreads the second


class LightGBMModel(MatrixModel):
    """A Booster. `classes` are those of its scikit-learn wrapper, if it had one; a regressor's are empty."""

    file_name = "model.txt"
    is_sklearn_independent = True
    dtype = np.float64
    supports_rate_targets = True
    nanoseconds_per_tree = 25

    def __init__(self, booster: Any, classes: Sequence[Any] | None = None) -> None:
        self.booster = booster
        first_round = booster.model_to_string(num_iteration=1)
        # Reversed, so that a field which every tree has is that of the first tree.
        self._fields = defaultdict(str, reversed(re.findall(r"(?m)^(\w+)=(.*)$", first_round)))
        self._parameters = defaultdict(str, re.findall(r"(?m)^\[(\w+): (.*)\]$", first_round))
        objective = self._fields["objective"].partition(" ")[0]
        self.is_logistic = objective in ("binary", "cross_entropy")
        self.has_standard_link = not re.search("multiclassova|cross_entropy_lambda|sqrt", self._fields["objective"])
        output_count = booster.num_model_per_iteration()
        class_codes = range(max(output_count, 2) if output_count > 1 or self.is_logistic else 0)
        self._set_classes("LightGBM", class_codes if classes is None else classes)
        self.threshold = None if classes is None else 0.5
        if self.classes and not objective:
            raise InputError("a LightGBM classifier with a custom objective gives no probabilities; supply a function")
        self.objective = Objective.from_name(
            objective,
            quantile=self._parameters["alpha"] or 0.9,
            power=self._parameters["tweedie_variance_power"] or 1.5,
        )
        self.output_weights = OUTPUT_DIFFERENCE if output_count == 2 else None
        names = booster.feature_name()
        self.feature_count = len(names)
        self.features = None if names == [f"Column_{index}" for index in range(len(names))] else tuple(names)
        # A numeric feature's entry is its range in brackets, or "none"; a categorical one's lists its codes.
        self.categorical_indexes = [
            index for index, entry in enumerate(self._fields["feature_infos"].split()) if entry[0] not in "[n"
        ]
        self._level_lists = [Levels(levels) for levels in booster.pandas_categorical or ()]
        self.unreadable_tree_option = next((name for name in UNREADABLE_OPTIONS if self._parameters[name] == "1"), "")
        self.tree_count = 0 if self.unreadable_tree_option else booster.num_trees()
        self.training_row_count = sum(map(int, self._fields["leaf_count"].split())) or None

    def _predict_native(self, matrix: Matrix) -> Array:
        return self.booster.predict(matrix)  # like the export to treelite, this stops at the best iteration

    def _import_forest(self) -> Forest:
        from treelite import frontend

        return read_forest(frontend.from_lightgbm(self.booster)).combine_outputs(self.output_weights)

    def get_levels_by_index(self, frame: pd.DataFrame) -> dict[int, Levels]:
        """Assign the level lists to columns. LightGBM stores them in order, but not which columns they belong to."""
        if not self._level_lists:
            return {}
        inputs = self.select_columns(frame)
        non_numeric = {index for index, dtype in enumerate(inputs.dtypes) if not pd.api.types.is_numeric_dtype(dtype)}
        text = {index for index in non_numeric if not has_boolean_levels(inputs.iloc[:, index])}
        listed = self._parameters["categorical_feature"].split(",")
        declared = {*self.categorical_indexes, *(int(index) for index in listed if index.isdecimal())}
        for indexes in (declared | text, declared | non_numeric, text, declared):
            if len(indexes) == len(self._level_lists):
                return dict(zip(sorted(indexes), self._level_lists, strict=True))
        raise InputError(
            f"the LightGBM model was fitted on {len(self._level_lists)} category columns but the data has "
            f"{len(non_numeric)}; give those columns the category dtype, as for training"
        )

    def get_first_tree_leaves(self, frame: pd.DataFrame) -> tuple[Array, Array]:
        return (
            np.array(self._fields["leaf_count"].split(), dtype=np.float64),
            self.booster.predict(self.encode(frame), num_iteration=1, pred_leaf=True),
        )

    def to_bytes(self) -> bytes:
        """Add the class labels after the parameters, where LightGBM ignores them. The levels must come last."""
        body, marker, levels = self.booster.model_to_string().rpartition("\npandas_categorical:")
        metadata = json.dumps({"classes": self.classes or ()}, default=str)
        return f"{body}\n{METADATA_PREFIX}{metadata}\n{marker}{levels}".encode()


def _wrap_object(obj: Any) -> Model:
    """Wrap a Booster or a scikit-learn wrapper. A regressor stays one, whatever its objective."""
    return (
        LightGBMModel(obj.booster_, getattr(obj, "classes_", ())) if hasattr(obj, "get_params") else LightGBMModel(obj)
    )


def _load_file(data: bytes, path: Path) -> Model:
    try:
        import lightgbm
    except ModuleNotFoundError:
        raise InputError(f"{path} is a LightGBM model; install whywhere[lightgbm] to read it") from None
    if b"end of trees" not in data or (b"\nparameters:" in data and b"end of parameters" not in data):
        raise InputError(f"the LightGBM model {path} is truncated; save it again")
    with wrap_external_errors(f"LightGBM {lightgbm.__version__} cannot read the model {path}"):
        # Given `tree_sizes`, LightGBM parses trees in threads, where a corrupt one terminates the process.
        text = re.sub(r"(?m)^tree_sizes=.*\n", "", data.decode().replace("\r\n", "\n"))
        metadata = re.search(rf"(?m)^{METADATA_PREFIX}(.*)$", text)
        return LightGBMModel(lightgbm.Booster(model_str=text), json.loads(metadata[1])["classes"] if metadata else None)


ADAPTER = Adapter("lightgbm", _wrap_object, FileFormat("LightGBM (text)", rb"tree\r?\n", _load_file))
