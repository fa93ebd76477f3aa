"""Every setting of a run, defined once for the command line, Python, notebooks and batch files."""

import os
from collections.abc import Mapping
from dataclasses import MISSING, Field, asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal, Self, get_args, get_origin

from whywhere.errors import InputError, format_names
from whywhere.name_matching import fold_text, match_name
from whywhere.read_options import ReadOptions

PATH_SETTINGS = ("data", "test", "model")
EXCLUSIVE_PAIRS = (("test", "time"), ("group", "time"), ("model", "prediction"))
BOOLEAN_WORDS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def _define(
    section: str, metavar: str, help_text: str, default: Any = None, bounds: tuple[float, float] | None = None
) -> Any:
    """Return the dataclass field of one setting. `bounds` are the exclusive limits of a number."""
    metadata = {"section": section, "metavar": metavar, "help": help_text, "bounds": bounds}
    if default == {}:
        return field(default_factory=dict, metadata=metadata)
    return field(default=default, metadata=metadata)


@dataclass(frozen=True)
class Settings:
    """A study's options. A value may be a string, as on the command line; it is converted and validated.

    >>> ww.Settings(top="3").changed()
    {'top': 3}
    """

    data: str | None = _define("data", "DATA", "a CSV, TSV, Parquet or Excel file, or a directory of Parquet files")
    target: str | None = _define("data", "COL", "the column that the model predicts")
    id: str | None = _define("data", "COL", "the column that names each row (default: the row number)")
    drop: tuple[str, ...] = _define("data", "COL", "leave this column out", ())
    keep: tuple[str, ...] = _define("data", "COL", "use this column even if it would be set aside", ())
    where: Mapping[str, str] = _define("data", "COL=VALUE", "use only the rows with this value", {})
    weight: str | None = _define("data", "COL", "how much each row counts")
    exposure: str | None = _define("data", "COL", "the time or size that a row's count or amount was observed over")
    by: tuple[str, ...] = _define("data", "COL", "report on each group of this column", ())
    protected: tuple[str, ...] = _define("data", "COL", "the same, and keep the column out of the fit", ())
    task: Literal["binary", "multiclass", "regression"] | None = _define("data", "KIND", "the task, if not inferred")
    positive: str | None = _define("data", "LABEL", "the class that scores and drivers refer to")
    threshold: float | None = _define(
        "data",
        "P",
        "the score from which a row counts as positive (default: 0.5, lower for a rare class)",
        bounds=(0, 1),
    )

    measure: (
        Literal["auc", "accuracy", "log-loss", "squared", "absolute", "poisson", "tweedie", "gamma", "quantile"] | None
    ) = _define("data", "NAME", "what to judge the model by, if not inferred")
    quantile: float | None = _define("data", "Q", "the quantile that the model predicts, such as 0.9", bounds=(0, 1))
    cost_ratio: float | None = _define(
        "data", "R", "a missed positive costs this many false alarms; sets the threshold", bounds=(0, 1e9)
    )

    encoding: str | None = _define("reading", "NAME", "the encoding of a text file, such as cp1251")
    sep: str | None = _define("reading", "CHAR", "the separator between fields")
    decimal: str | None = _define("reading", "CHAR", "the decimal mark: . or ,")
    header_row: int | None = _define("reading", "N", "the line that holds the column names; 0 for none")
    sheet: str | None = _define("reading", "NAME", "the sheet of an Excel file")
    date_order: Literal["dmy", "mdy"] | None = _define("reading", "ORDER", "how to read 01/02/2024")
    missing: tuple[str, ...] = _define("reading", "[COL=]VALUE", "treat this value as missing", ())

    test: str | None = _define("split", "FILE", "test on this file; DATA is then all training data")
    test_size: float = _define("split", "SHARE", "the share of rows kept for testing", 1 / 3, bounds=(0, 1))
    group: str | None = _define("split", "COL", "rows with the same value are related, and stay on one side of a split")
    time: str | None = _define("split", "COL", "test on the latest rows by this column")
    stratify: bool = _define("split", "", "split without balancing the classes", True)
    seed: int = _define("split", "N", "the seed of every random step", 1234, bounds=(-1, 2**31))

    model: str | None = _define("model", "FILE", "your own model: XGBoost, LightGBM, skops, or a trusted pickle")
    trust_pickle: bool = _define("model", "", "load a pickle or joblib file, which runs any code in it", False)
    allow_version_mismatch: bool = _define(
        "model", "", "load a model that another version of scikit-learn saved, though its scores may differ", False
    )
    prediction: tuple[str, ...] = _define(
        "model", "COL", "a column of your model's probabilities, labels or values; repeat for one column a class", ()
    )
    against: tuple[str, ...] = _define(
        "model", "FILE_OR_COL", "compare with this other model, or its predictions; repeat for one column a class", ()
    )
    held_out: bool = _define("model", "", "state that your model never saw these rows", False)
    recipe: Literal["default", "reference", "plain"] = _define("model", "NAME", "how to fit XGBoost", "default")
    xgboost: Mapping[str, str] = _define("model", "NAME=VALUE", "an XGBoost parameter, or rounds=N", {})

    top: int = _define("drivers", "K", "drivers kept for each row, each way", 2, bounds=(0, 11))
    neutral: Literal["average", "mean", "median"] | None = _define(
        "drivers", "HOW", "what a feature's value is compared with (default: average; mean in the reference recipe)"
    )
    neutral_value: Mapping[str, str] = _define("drivers", "COL=VALUE", "a column's own neutral value", {})
    together: Mapping[str, tuple[str, ...]] = _define(
        "drivers", "NAME=COL,COL", "neutralise columns as one, or 'none' (default: closely related columns)", {}
    )

    alpha: float = _define("slices", "P", "the chance allowed for a search to report noise", 0.05, bounds=(0, 0.5))
    errors: Literal["all", "false-positives", "false-negatives"] = _define(
        "slices", "KIND", "the errors to search", "all"
    )
    method: Literal["scan", "freaai"] = _define("slices", "NAME", "the slice search", "scan")
    rules_only: bool = _define("slices", "", "repair with readable rules alone, and no boosted stage", False)
    hpd_start: float = _define("slices", "MASS", "the first mass of the HPD scan", 0.95, bounds=(0, 1))
    hpd_stop: float = _define("slices", "MASS", "its last mass", 0.5, bounds=(0, 1))
    hpd_step: float = _define("slices", "MASS", "its step", 0.05, bounds=(0.001, 1))
    hpd_gain: float = _define("slices", "GAIN", "the rise in accuracy that flags a band", 0.01, bounds=(0, 1))

    title: str | None = _define("report", "TEXT", "the report's title")
    rows: bool = _define("report", "", "leave out every individual row, and drivers.csv", True)
    scheduler: str | None = _define("report", "ADDRESS", "run on this Dask cluster; 'local' starts one")

    def __post_init__(self) -> None:
        if any(self.together == spelling for spelling in (False, "none", ["none"], ("none",))):
            object.__setattr__(self, "together", {"none": ""})  # one feature group with no columns
        for setting in fields(self):
            object.__setattr__(self, setting.name, _validate_value(setting, getattr(self, setting.name)))
        object.__setattr__(self, "neutral", self.neutral or ("mean" if self.recipe == "reference" else "average"))
        for first, second in EXCLUSIVE_PAIRS:
            if getattr(self, first) and getattr(self, second):
                raise InputError(f"{format_flag(first)} and {format_flag(second)} cannot be used together")
        if self.hpd_stop >= self.hpd_start:
            raise InputError(f"--hpd-stop must be below --hpd-start, got {self.hpd_stop} and {self.hpd_start}")
        self.reading()  # validates the read options

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> Self:
        """Create settings from `values`, whose keys may have dashes or differ in case."""
        return cls(**{resolve_setting_name(key): value for key, value in values.items()})

    def reading(self) -> ReadOptions:
        """Return the options for reading a file."""
        return ReadOptions(**{option.name: getattr(self, option.name) for option in fields(ReadOptions)})

    def anchored(self, folder: Path) -> Self:
        """Return a copy whose relative paths are resolved against `folder`."""
        paths = {name: path for name in PATH_SETTINGS if (path := getattr(self, name))}
        if (
            len(self.against) == 1
            and Path(self.against[0]).suffix
            and _is_file(folder / Path(self.against[0]).expanduser())
        ):
            paths["against"] = self.against[0]  # any other value names columns
        resolved: dict[str, Any] = {name: (folder / Path(path).expanduser()).resolve() for name, path in paths.items()}
        return replace(self, **resolved)

    @property
    def against_file(self) -> str | None:
        """The path of the champion's model file, in settings that `anchored` returned."""
        return next((name for name in self.against if Path(name).is_absolute() and _is_file(name)), None)

    def changed(self) -> dict[str, Any]:
        """Return the settings that differ from their defaults."""
        defaults = asdict(Settings()) | {"neutral": Settings(recipe=self.recipe).neutral}
        return {name: value for name, value in asdict(self).items() if value != defaults[name]}

    def arguments(self) -> list[str]:
        """Return the arguments of `whywhere report` that give these settings."""
        arguments = []
        for name, value in self.changed().items():
            if isinstance(value, dict):
                value = tuple(
                    f"{key}={item if isinstance(item, str) else ','.join(item)}" for key, item in value.items()
                )
            if isinstance(value, bool):
                arguments.append(format_flag(name if value else f"no_{name}"))
            elif name != "data":
                arguments += [
                    f"{format_flag(name)}={item}" for item in (value if isinstance(value, tuple) else [value])
                ]
        return [*arguments, "--", self.data] if self.data else arguments


SETTING_NAMES = tuple(setting.name for setting in fields(Settings))


def _is_file(name: str | Path) -> bool:
    return os.path.isfile(name)  # noqa: PTH113  (pathlib raises on a column name too long for a file)


def resolve_setting_name(spelling: object) -> str:
    """Return the field name for `spelling`, or raise InputError with the closest one."""
    name = str(spelling).replace("-", "_")
    return name if name in SETTING_NAMES else match_name(name, SETTING_NAMES, "setting")


def format_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def get_choices(setting: Field[Any]) -> tuple[str, ...]:
    """Return the allowed values of a `Literal` setting; none for any other type."""
    annotation = _unwrap_optional(setting.type)
    return get_args(annotation) if get_origin(annotation) is Literal else ()


def _validate_value(setting: Field[Any], raw_value: Any) -> Any:
    """Convert `raw_value` to the type of `setting`, and check its choices and bounds. None and "" give the default."""
    if raw_value is None or raw_value is setting.default or (isinstance(raw_value, str) and not raw_value):
        return {} if setting.default is MISSING else setting.default
    flag, annotation = format_flag(setting.name), _unwrap_optional(setting.type)
    try:
        value = _convert_value(raw_value, annotation)
    except TypeError, ValueError, KeyError:
        type_names = {int: "a whole number", float: "a number", bool: "true or false"}
        raise InputError(
            f"{flag} takes {type_names.get(annotation, setting.metadata['metavar'])}, not {raw_value!r}"
        ) from None
    if (choices := get_choices(setting)) and value not in choices:
        raise InputError(f"{flag} must be one of {format_names(choices)}, not {raw_value!r}")
    if (bounds := setting.metadata["bounds"]) and not bounds[0] < value < bounds[1]:
        raise InputError(f"{flag} must be above {bounds[0]} and below {bounds[1]}, not {raw_value}")
    return value


def _unwrap_optional(annotation: Any) -> Any:
    """Return `T` for `T | None`, and any other annotation unchanged."""
    return get_args(annotation)[0] if type(None) in get_args(annotation) else annotation


def _convert_value(value: Any, annotation: Any) -> Any:
    """Convert `value`, which may be command-line text, to the type `annotation`."""
    if get_origin(annotation) is tuple:
        is_collection = hasattr(value, "__iter__") and not isinstance(value, str)
        return tuple(str(item) for item in (value if is_collection else [value]))
    if get_origin(annotation) is Mapping:
        item_type = get_args(annotation)[1]
        if not isinstance(value, Mapping):
            pairs = dict(pair.split("=", 1) for pair in _convert_value(value, tuple[str, ...]))
            value = {name: text if item_type is str else text.split(",") for name, text in pairs.items()}
        return {str(name): _convert_value(item, item_type) for name, item in value.items()}
    if get_origin(annotation) is Literal:
        return fold_text(value)
    if annotation is bool:
        return BOOLEAN_WORDS[fold_text(value)]
    if isinstance(value, list | tuple | dict):
        raise TypeError
    return annotation(os.fspath(value) if isinstance(value, os.PathLike) else str(value))
