"""Reads and writes the JSON of settings and model files."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from .atomic import PathLike, atomic

#: A model grows with its strokes, by 20 to 80 bytes for each run of painted pixels in a row.
MAX_BYTES = 256 * 2**20
#: Lists and objects inside one another. Settings that hold a model have 6 levels.
MAX_DEPTH = 32

_LONGEST_MESSAGE = 600
_TOO_DEEP = f"it has lists or objects nested more than {MAX_DEPTH} levels deep"


def read_json(path: PathLike, **options: Any) -> Any:
    """The content of a JSON file. The options are those of `json.loads`.

    Raises
    ------
    ValueError
        If it is not valid JSON, gives a key twice, or exceeds `MAX_BYTES` or `MAX_DEPTH`.
    """
    with Path(path).open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_BYTES >> 20} MiB")
    try:
        document = json.loads(content, object_pairs_hook=_without_repeats, **options)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    except ValueError as error:
        raise ValueError(f"it is not valid JSON: {error}") from None
    level: list[Any] = [[document]]
    for _ in range(MAX_DEPTH + 1):
        values = (each.values() if isinstance(each, dict) else each for each in level)
        level = [value for each in values for value in each if isinstance(value, dict | list)]
    if level:
        raise ValueError(_TOO_DEEP)
    return document


@contextmanager
def errors_about(name: PathLike) -> Iterator[None]:
    """Give each fault in a file's content as a ValueError that names the file, and quotes little of it."""
    try:
        yield
    except (TypeError, ValueError, OverflowError) as error:
        cause = str(error)
        raise ValueError(
            f"{name}: {cause[:_LONGEST_MESSAGE]}{'…' * (len(cause) > _LONGEST_MESSAGE)}"
        ) from None


def as_json(document: object, indent: int | None = 2) -> str:
    """NumPy arrays and numbers become lists and numbers."""
    return json.dumps(document, indent=indent, default=_plain) + "\n"


def write_json(path: PathLike, text: str) -> None:
    """Write the text of a document, whole or not at all. One too large to be read again is refused."""
    if len(content := text.encode()) > MAX_BYTES:
        raise ValueError(f"{Path(path).name} would be larger than the limit of {MAX_BYTES >> 20} MiB")
    with atomic(path) as draft:
        draft.write_bytes(content)


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} cannot be saved as a setting")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"{key!r} is given twice")
        found[key] = value
    return found
