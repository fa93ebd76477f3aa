"""Refuse a model file that another version of scikit-learn saved, since its scores can change without an error."""

import bz2
import gzip
import io
import lzma
import re
import threading
import warnings
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

from whywhere.errors import InputError, ModelVersionError
from whywhere.models.base import Model

# The function that extracts the estimators' state, by the first bytes of a skops or a compressed joblib file
STATE_READERS: dict[bytes, Callable[[bytes], bytes]] = {
    b"PK": lambda data: zipfile.ZipFile(io.BytesIO(data)).read("schema.json"),
    b"\x78": zlib.decompress,
    b"\x1f\x8b": gzip.decompress,
    b"BZh": bz2.decompress,
    b"\xfd7zXZ": lzma.decompress,
    b"\x5d\0\0": lzma.decompress,
}
SAVED_VERSION = re.compile(rb"_sklearn_version.*?(\d+\.\d+(?:\.\d+|\.dev\d+|rc\d+)*)", re.DOTALL)
OVERRIDE_REMEDY = ", or pass --allow-version-mismatch to try it anyway, though its scores may differ"
_WARNINGS_LOCK = threading.Lock()  # recorded warnings are global state


def load_with_version_check(load: Callable[[], Model], data: bytes, path: Path, *, allow_mismatch: bool) -> Model:
    """Call `load`, which reads the skops, pickle or joblib file `data`, and compare scikit-learn's versions."""
    from sklearn import __version__ as installed
    from sklearn.exceptions import InconsistentVersionWarning

    with (
        _WARNINGS_LOCK,
        warnings.catch_warnings(record=True, action="always", category=InconsistentVersionWarning) as caught,
    ):
        try:
            model = load()
        except InputError as error:  # an estimator may fail to load, or have types that have moved, before it warns
            if (saved := find_saved_version(data)) in (None, installed):
                raise
            suffix = f". Loading it failed: {error}" if allow_mismatch else OVERRIDE_REMEDY
            raise _make_version_error(path, saved, installed, suffix) from error
    mismatches = []
    for warning in caught:
        if isinstance(warning.message, InconsistentVersionWarning):
            mismatches.append(warning.message)
        else:
            warnings.warn_explicit(warning.message, warning.category, warning.filename, warning.lineno)
    if not mismatches or model.is_sklearn_independent:
        return model
    saved = mismatches[0].original_sklearn_version
    if not allow_mismatch:
        raise _make_version_error(path, saved, installed)
    model.version_mismatch = f"was saved with scikit-learn {saved} and is loaded with {installed}"
    return model


def find_saved_version(data: bytes) -> str | None:
    """Return the version of scikit-learn that a file records; None if it has none, or its container is corrupt."""
    read_state = next((read for prefix, read in STATE_READERS.items() if data.startswith(prefix)), bytes)
    try:
        match = SAVED_VERSION.search(read_state(data))
    except zipfile.BadZipFile, KeyError, zlib.error, lzma.LZMAError, EOFError, OSError, ValueError:
        return None
    return match[1].decode() if match else None


def _make_version_error(
    path: Path, saved: str | None, installed: str, suffix: str = OVERRIDE_REMEDY
) -> ModelVersionError:
    return ModelVersionError(
        f"{path} was saved with scikit-learn {saved}, but {installed} is installed; "
        f"install scikit-learn=={saved}{suffix}"
    )
