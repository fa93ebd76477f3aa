"""The interface that every model has, whichever library fitted it."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from whywhere.cautions import Caution
from whywhere.errors import InputError, format_names
from whywhere.io.frame_conversion import select_columns
from whywhere.io.levels import Levels
from whywhere.models.categorical_spec import CategoricalSpec
from whywhere.name_matching import match_columns
from whywhere.scoring.measures import Objective
from whywhere.stats.arrays import Array, FloatArray, IndexArray
from whywhere.warning_filters import suppress_data_warnings

TASK_KIND_BY_CLASS_COUNT: dict[int, Literal["binary", "regression"]] = {0: "regression", 2: "binary"}
MULTI_TARGET_MESSAGE = "the {} predicts several targets; supply a function that returns one of them"


@dataclass(frozen=True)
class PredictionOptions:
    """Arguments of a library's prediction call that its model files do not store."""

    missing_value: float | None = None  # a number that the model reads as missing
    assumed_levels: dict[int, list[Any]] = field(default_factory=dict)  # by column index, where the model stores none
    round_count: int = 0  # of boosting rounds to use
    has_zero_offset: bool = False  # predict with a base margin of 0, which replaces the model's intercept


@dataclass(frozen=True)
class InputHypothesis:
    """Other `options` under which a model may have been fitted, to be tested by `infer_prediction_options`."""

    options: PredictionOptions
    headline: str  # of the notice to the reader
    accepted_detail: str
    rejected_detail: str = ""  # if empty, a rejection gives no notice
    prior: Literal["certain", "likely", "unlikely"] = "unlikely"


class Model(ABC):
    """A fitted model that predicts from frames. An adapter implements `predict`, and sets what its library reveals."""

    name: str = "model"
    file_name: str = ""  # for the output of `to_bytes`
    version_mismatch: str = ""  # names both versions, if it was loaded under another scikit-learn than saved it
    is_sklearn_independent: bool = False  # its predictions do not depend on the version of scikit-learn

    # Inputs
    features: tuple[str, ...] | None = None  # in the model's spelling; `match_columns` gives a frame's
    feature_count: int | None = None
    categorical_indexes: Sequence[int] = ()  # of the columns that it splits as categories, with or without levels
    _specs: Mapping[int, CategoricalSpec] = {}  # by column index
    uses_typed_table: bool = False  # it was fitted on whywhere's parsed columns, not on the raw values
    options: PredictionOptions = PredictionOptions()
    has_inferred_options: bool = False  # its `generate_hypotheses` have been tested on labelled rows

    # Outputs
    classes: tuple[Any, ...] | None = None
    task_kind: Literal["binary", "multiclass", "regression"] | None = None
    objective: Objective = Objective()
    has_probabilities: bool = True  # False for a classifier that gives only labels, as one-hot rows
    threshold: float | None = None  # above which it predicts the second class, if it predicts classes itself
    is_threshold_inclusive: bool = False
    has_raw_scores: bool = False  # it separates two classes by one score that is no probability; `classes` is None
    ranked_classes: tuple[Any, ...] = ()  # those two, by increasing score; empty for an anomaly score
    is_logistic: bool = False  # LightGBM or CatBoost: its score is the sigmoid of a margin, even as a regressor
    supports_rate_targets: bool = False  # as a binary classifier, it may have been fitted on fractions
    needs_exposure: bool = False  # it was fitted with an offset, and predicts rates for one unit of exposure

    # Trees
    tree_count: int = 0  # approximate; 0 if the trees cannot be read
    nanoseconds_per_tree: float = 0  # the library's approximate time for one row
    unreadable_tree_option: str = ""  # the option, if any, that keeps treelite from importing the trees
    has_standard_link: bool = True  # its predictions are a `Link` of the summed leaves

    @abstractmethod
    def predict(self, frame: pd.DataFrame) -> FloatArray:
        """Return one score a row or, for a classifier, one column of probabilities a class."""

    def _call_library(self, predict: Callable[[Any], Any], rows: pd.DataFrame | Array) -> FloatArray:
        """Return `predict(rows)` in the shape of `Model.predict`. For two classes, it may give only the second."""
        if not len(rows):  # which most libraries refuse
            return np.empty((0, len(self.classes)) if self.classes else 0)
        with wrap_external_errors(f"the {self.name} could not score these rows"):
            scores = np.asarray(predict(rows), dtype=np.float64)
        if self.classes:
            if scores.ndim == 1 and len(self.classes) != 2:
                raise InputError(
                    f"the {self.name} gives one probability a row for the classes {format_names(self.classes)}; "
                    "supply a function that returns one column a class"
                )
            return np.column_stack([1 - scores, scores]) if scores.ndim == 1 else scores
        if scores.size != len(rows):
            raise InputError(MULTI_TARGET_MESSAGE.format(self.name))
        return scores.reshape(-1)

    def _set_classes(self, library: str, classes: Iterable[Any]) -> None:
        """Set `classes`, `name` and `task_kind` from the class labels, of which a regressor has none."""
        self.classes = tuple(map(to_python_scalar, classes)) or None
        self.name = f"{library} {'classifier' if self.classes else 'regressor'}"
        self.task_kind = TASK_KIND_BY_CLASS_COUNT.get(len(self.classes or ()), "multiclass")

    def predict_class_indexes(self, frame: pd.DataFrame) -> IndexArray | None:
        """Return the index of each row's predicted class, if `threshold` may not describe the decision rule."""
        return None

    def to_bytes(self) -> bytes | None:
        """Serialize the model so that `load_model` reads it without running code; None if that is impossible."""
        return None

    @property
    def cautions(self) -> list[Caution]:
        """Cautions about a scikit-learn version mismatch, an expectile objective, and trees that cannot be read."""
        model = self.original
        cautions = []
        if model.version_mismatch:
            cautions.append(
                Caution(
                    "warning",
                    "The model runs under another scikit-learn.",
                    f"It {model.version_mismatch}, so its scores may differ from those that it gave before.",
                )
            )
        if (expectile := model.objective.expectile) != 0.5:
            cautions.append(
                Caution(
                    "warning",
                    f"The model predicts the {expectile:g} expectile.",
                    "It is judged as a prediction of the mean, though it was fitted to lie "
                    f"{'above' if expectile > 0.5 else 'below'} that.",
                )
            )
        if model.unreadable_tree_option:
            cautions.append(
                Caution(
                    "notice",
                    "The columns were not checked for other units.",
                    f"That check reads the trees, which is not possible with {model.unreadable_tree_option}.",
                )
            )
        return cautions

    @property
    def warnings(self) -> list[str]:
        """The text of those cautions that `explain` and `check` repeat."""
        return [caution.text for caution in self.cautions if caution.level == "warning"]

    def match_columns(self, frame: pd.DataFrame) -> list[Hashable]:
        """Return the names in `frame` of the columns that the model reads, in the model's order."""
        if self.features is not None:
            return match_columns(self.features, frame.columns.tolist())
        if self.feature_count not in (None, frame.shape[1]):
            raise InputError(
                f"the model has no column names and takes {self.feature_count} columns in order, but the data has "
                f"{frame.shape[1]}: {format_names(frame.columns)}; keep only the model's columns"
            )
        return frame.columns.tolist()

    def select_columns(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the columns of `frame` that the model reads, in the model's order."""
        return select_columns(frame, self.match_columns(frame))

    def infer_features(self, frame: pd.DataFrame) -> None:  # noqa: B027
        """Set `features` from the columns of `frame`, if the model has no column names but can recognize its own."""

    def get_levels_by_index(self, frame: pd.DataFrame) -> dict[int, Levels]:
        """Return the training levels of each categorical column, by its index among the model's columns."""
        return {index: spec.levels for index, spec in self._specs.items()}

    def get_levels(self, frame: pd.DataFrame) -> dict[Hashable, Levels]:
        """Return the training levels of each categorical column, by its name in `frame`."""
        columns = self.match_columns(frame)
        return {columns[index]: levels for index, levels in self.get_levels_by_index(frame).items()}

    def get_categorical_columns(self, frame: pd.DataFrame) -> list[Hashable]:
        """Return the columns that the model reads as categories, even if `frame` holds them as numbers."""
        columns = self.match_columns(frame)
        return [columns[index] for index in sorted({*self.categorical_indexes, *self.get_levels_by_index(frame)})]

    def count_unseen_levels(self, frame: pd.DataFrame) -> dict[Any, int]:
        """Count the rows whose level did not occur in training, for each column that has any."""
        counts = {name: levels.count_unseen(frame[name]) for name, levels in self.get_levels(frame).items()}
        return {name: count for name, count in counts.items() if count}

    @property
    def missing_value(self) -> float | None:
        """A number that the model reads as missing."""
        return self.options.missing_value

    def generate_hypotheses(self, frame: pd.DataFrame) -> Iterator[InputHypothesis]:
        """Yield the alternatives to `options` that the values in `frame` suggest. Each extends the current options."""
        return iter(())

    def set_options(self, options: PredictionOptions) -> None:
        self.options = options

    def with_options(self, options: PredictionOptions) -> Self:
        """Return a shallow copy that predicts with `options`."""
        model = copy.copy(self)
        model.set_options(options)
        return model

    def with_zero_offset(self) -> Model | None:
        """Return the model of one unit of exposure, if it may have been fitted with a log-exposure offset."""
        return None

    @property
    def original(self) -> Model:
        """The model as it was supplied, if this one was derived from it."""
        return self

    @cached_property
    def training_row_count(self) -> int | None:
        """The number of training rows, if the model records it. An underestimate if its trees sampled rows."""
        return None

    @property
    def supports_tree_kernel(self) -> bool:
        """Whether the drivers' tree kernels can reproduce the model."""
        return self.tree_count > 0 and self.has_standard_link

    @property
    def prediction_nanoseconds(self) -> float:
        """The library's approximate time to predict one row."""
        return self.tree_count * self.nanoseconds_per_tree

    def iterate_numeric_splits(self, frame: pd.DataFrame) -> Iterator[tuple[Hashable, Array, Array]]:
        """Yield each numeric column's name, its values in `frame` as the trees compare them, and its thresholds."""
        return iter(())

    def get_first_tree_leaves(self, frame: pd.DataFrame) -> tuple[Array, Array] | None:
        """Return the training weight of each leaf of the first tree, and each row's leaf in the first round's trees."""
        return None


@dataclass(frozen=True)
class FileFormat:
    """A library's native model file."""

    description: str  # for error messages
    signature: bytes  # a regular expression that matches the start of such a file
    load: Callable[[bytes, Path], Model]  # takes the file's contents and its path


@dataclass(frozen=True)
class Adapter:
    """An entry of `registry.ADAPTERS`: how one library's objects and files become a `Model`."""

    package: str  # the top-level package of the library's classes
    wrap: Callable[[Any], Model]
    file_format: FileFormat | None = None


def to_python_scalar(value: Any) -> Any:
    """Convert a NumPy number, boolean or string to the built-in type; return any other `value` unchanged."""
    return value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value


@contextmanager
def wrap_external_errors(message_prefix: str) -> Iterator[None]:
    """Suppress the data warnings of third-party code, and convert its exceptions to a one-line InputError."""
    try:
        with suppress_data_warnings:
            yield
    except InputError, MemoryError:
        raise
    except Exception as error:
        first_line = next(iter(str(error).strip().splitlines()), "")
        raise InputError(f"{message_prefix} ({type(error).__name__}: {first_line[:240]})") from error
