"""Model files: JSON with a format version, checked in full when it is read. Nothing in one is ever run."""

import json
from pathlib import Path

from ..engine.model import Model
from .atomic import PathLike, atomic


def save_model(path: PathLike, model: Model) -> None:
    """Write a model, with the strokes that it was fitted on. A failed write leaves the old file as it was."""
    if not isinstance(model, Model):
        raise TypeError(f"model must be what fit returns, or a result's .model, not {type(model).__name__}")
    # One entry to a line: the classes and names can be read at the top, and the numbers stay compact.
    entries = (
        f" {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in model.to_dict().items()
    )
    with atomic(path) as draft:
        draft.write_text("{\n" + ",\n".join(entries) + "\n}\n", encoding="utf-8")


def load_model(path: PathLike) -> Model:
    """Read what `save_model` wrote.

    Raises
    ------
    ValueError
        If the file is not a model, is damaged, or comes from a later release.
    """
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not a model file, because it is not valid JSON: {error}") from None
    try:
        return Model.from_dict(document)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
