"""Loading of a model file, whose format is detected from its contents."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from whywhere.errors import InputError
from whywhere.models.adapters.registry import ADAPTERS, as_model
from whywhere.models.adapters.xgboost import XGBoostModel
from whywhere.models.base import Model, wrap_external_errors
from whywhere.models.sklearn_version import load_with_version_check
from whywhere.models.skops_format import load_estimator
from whywhere.warning_filters import suppress_data_warnings

# Pickle from protocol 2 on, the older text pickles, then joblib's zlib, gzip, bz2, xz, lzma and lz4 containers.
PICKLE_SIGNATURE = re.compile(
    rb"\x80[\x02-\x05]|c[\w.]+\n\w+\n|\x78[\x01\x5e\x9c\xda]|\x1f\x8b|BZh|\xfd7zXZ|\x5d\0\0|\x04\x22M"
)


def load_model(
    path: str | Path, *, trust_pickle: bool = False, allow_version_mismatch: bool = False, missing: float | None = None
) -> Model:
    """Load an XGBoost, LightGBM, CatBoost or skops file, or with `trust_pickle` a pickle or joblib file.

    A model that another version of scikit-learn saved is refused, unless `allow_version_mismatch` is true.
    `missing` is the `missing` option that an XGBoost model was fitted with, which its file does not store.

    >>> from xgboost import XGBRegressor
    >>> XGBRegressor(n_estimators=2).fit(ww.pima()[["age"]], ww.pima()["bmi"]).save_model("model.json")
    >>> ww.load_model("model.json").features
    ('age',)
    """
    path = Path(path)
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the model file {path}: {error.strerror}") from None
    with suppress_data_warnings:
        model = _load_contents(data, path, trust_pickle, allow_version_mismatch)
    if missing is not None:
        if not isinstance(model, XGBoostModel):
            raise InputError(f"missing={missing} applies only to XGBoost, and {path} holds a {model.name}")
        model.set_options(replace(model.options, missing_value=missing))
    return model


def _load_contents(data: bytes, path: Path, trust_pickle: bool, allow_version_mismatch: bool) -> Model:
    file_formats = [adapter.file_format for adapter in ADAPTERS if adapter.file_format]
    for file_format in file_formats:
        if re.match(file_format.signature, data):
            return file_format.load(data, path)
    is_skops = data.startswith(b"PK")
    if not is_skops and not PICKLE_SIGNATURE.match(data):
        raise InputError(
            f"{path} is not an {', '.join(file_format.description for file_format in file_formats)}, "
            "skops, pickle or joblib file"
        )
    if not is_skops and not trust_pickle:
        raise InputError(f"{path} is a pickle, which can run any code when loaded; if you trust it, add --trust-pickle")
    return load_with_version_check(
        lambda: as_model(load_estimator(data, path, trust_all=trust_pickle) if is_skops else _load_pickle(path)),
        data,
        path,
        allow_mismatch=allow_version_mismatch,
    )


def _load_pickle(path: Path) -> Any:
    import joblib

    with wrap_external_errors(f"the pickle {path} could not be loaded"):
        return joblib.load(path)
