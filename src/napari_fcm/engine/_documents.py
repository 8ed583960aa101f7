"""Reads the entries of a stored model, and checks the type, shape and range of each."""

from typing import Any

import numpy as np


def entry(document: Any, key: str, kind: type, *, optional: bool = False) -> Any:
    """``document[key]``, which must be of this `kind` or, if `optional`, None."""
    if not isinstance(document, dict) or key not in document:
        raise ValueError(f"it has no {key!r}")
    value = document[key]
    if kind is float and type(value) is int:  # A settings file reads 1.0 as 1.
        value = float(value)
    if not (type(value) is kind or (optional and value is None)):
        raise ValueError(f"its {key!r} must be of type {kind.__name__}, not {type(value).__name__}")
    return value


def numbers(
    document: Any, key: str, shape: tuple[int | None, ...], *, whole: bool = False, above: float = -1e300
) -> np.ndarray:
    """``document[key]`` as an array of finite numbers. None in `shape` stands for any length but 0."""
    values = entry(document, key, list)
    try:
        array = np.array(values)
    except ValueError:
        raise ValueError(f"its {key!r} has rows of different lengths") from None
    if array.dtype.kind not in ("i" if whole else "if"):
        raise ValueError(f"its {key!r} must hold {'whole ' * whole}numbers")
    if array.ndim != len(shape) or any(n != (m or n or 1) for n, m in zip(array.shape, shape, strict=True)):
        wanted = ", ".join(str(length or "any") for length in shape)
        raise ValueError(f"its {key!r} has shape {array.shape}, not ({wanted})")
    if not np.all((array > above) & (array < 1e300)):
        raise ValueError(f"its {key!r} holds a value that is out of range")
    return array if whole else array.astype(float)
