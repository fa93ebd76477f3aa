"""The XGBoost adapter: from a Booster, a scikit-learn wrapper or a model file to a `Model`."""

import re
from pathlib import Path
from typing import Any

from whywhere.errors import InputError
from whywhere.models.adapters.xgboost import XGBoostModel, read_metadata
from whywhere.models.base import Adapter, FileFormat, Model
from whywhere.models.default_model import DefaultModel
from whywhere.models.encoding import Encoding


def _wrap_object(obj: Any) -> Model:
    """Wrap a scikit-learn wrapper or a Booster. A Booster that whywhere fitted and saved stores its encoding."""
    if hasattr(obj, "get_params"):  # a regressor stays one, whatever its objective
        return XGBoostModel(obj.get_booster(), getattr(obj, "classes_", ()), obj.missing)
    metadata = read_metadata(obj)
    if "encoding" in metadata:
        return DefaultModel(obj, Encoding.from_json(metadata["encoding"]), metadata["classes"])
    return XGBoostModel(obj)


def _load_file(data: bytes, path: Path) -> Model:
    import xgboost

    # The version comes last. XGBoost's UBJSON parser does not notice the end of the data, and reads on in memory.
    if data.startswith(b"{L") and not (b"version[" in data[-32:] and data.endswith(b"}")):
        raise InputError(f"the XGBoost model {path} is truncated; save it again")
    try:
        booster = xgboost.Booster(model_file=bytearray(data.lstrip()))
    except (xgboost.core.XGBoostError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path}{_describe_writer(data)} is not a model that XGBoost {xgboost.__version__} can read; "
            "save it again with save_model, or install the version that wrote it"
        ) from error
    return _wrap_object(booster)


def _describe_writer(data: bytes) -> str:
    """Return a clause that names the XGBoost version recorded in JSON or UBJSON `data`; empty if there is none."""
    match = re.search(rb'"version":\s*\[(\d+),\s*(\d+),\s*(\d+)\]|version\[#L\0{7}\x03i(.)i(.)i(.)', data, re.DOTALL)
    if match is None:
        return ""
    numbers = map(int, match.groups()[:3]) if match[1] else map(ord, match.groups()[3:])
    return f", written by XGBoost {'.'.join(map(str, numbers))},"


ADAPTER = Adapter("xgboost", _wrap_object, FileFormat("XGBoost (.json, .ubj)", rb"\s*\{", _load_file))
