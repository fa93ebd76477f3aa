"""The library versions that a run records."""

import platform
import sys
from importlib.metadata import PackageNotFoundError, version

MODEL_LIBRARIES = ("scikit-learn", "xgboost", "lightgbm", "catboost", "skops")  # those that load and score a model
RECORDED_LIBRARIES = (
    "whywhere",
    "numpy",
    "pandas",
    "scipy",
    "statsmodels",
    "numba",
    "treelite",
    "papermill",
    *MODEL_LIBRARIES,
)


def get_versions() -> dict[str, str | None]:
    return {"python": platform.python_version()} | {library: get_version(library) for library in RECORDED_LIBRARIES}


def get_version(library: str) -> str | None:
    """Return the installed version of `library`, or None."""
    try:
        return version(library)
    except PackageNotFoundError:  # conda and CPU-only builds of XGBoost have other distribution names
        return getattr(sys.modules.get(library), "__version__", None)
