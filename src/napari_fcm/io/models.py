"""Model files: JSON with a format version, checked in full when it is read. Nothing in one is ever run."""

import json
from pathlib import Path

from ..engine.model import FORMAT, Model
from .atomic import PathLike
from .documents import errors_about, read_json, write_json


def save_model(path: PathLike, model: Model) -> None:
    """Write a model, with the strokes that it was fitted on. A failed write leaves the old file as it was."""
    if not isinstance(model, Model):
        raise TypeError(f"model must be what fit returns, or a result's .model, not {type(model).__name__}")
    # One entry to a line: the classes and names can be read at the top, and the numbers stay compact.
    entries = (
        f" {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in model.to_dict().items()
    )
    write_json(path, "{\n" + ",\n".join(entries) + "\n}\n")


def is_model_file(path: PathLike) -> bool:
    """Whether a JSON file says that it is a model."""
    with errors_about(Path(path).name):
        document = read_json(path)
    return isinstance(document, dict) and document.get("format") == FORMAT


def load_model(path: PathLike) -> Model:
    """Read what `save_model` wrote.

    Raises
    ------
    ValueError
        If the file is not a model, is damaged, or comes from a later release.
    """
    with errors_about(path):
        return Model.from_dict(read_json(path))
