"""Saving of a model in a run directory, in a format that runs no code when loaded."""

from pathlib import Path

from whywhere.models.base import Model


def save_model(model: Model, directory: str | Path) -> str | None:
    """Write a file that `load_model` reads without `trust_pickle`, and return its name; None if that is impossible."""
    if (data := model.original.to_bytes()) is None:
        return None
    Path(directory).mkdir(parents=True, exist_ok=True)
    Path(directory, model.original.file_name).write_bytes(data)
    return model.original.file_name
