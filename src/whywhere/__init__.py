"""Why each row got its score, where the model is weak, and what to do about it."""

import lazy_loader

# The public names are listed in __init__.pyi. They load on first use, so that the command line starts without pandas.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name == "__version__":
        from importlib.metadata import version

        return version("whywhere")
    return _load(name)
