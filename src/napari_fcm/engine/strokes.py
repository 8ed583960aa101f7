"""`Strokes`: what was painted on an image, without the unpainted pixels."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from ._arrays.geometry import tile_boxes
from ._arrays.inputs import check_array
from ._arrays.slabs import whole_numbers
from ._documents import entry, numbers
from .types import ArrayLike

LARGEST_NUMBER = 255  # Labels are bytes.
_BLOCK = 2**24


@dataclass(frozen=True, eq=False)
class Strokes:
    """Painted pixels as runs along the last axis, which stay small however large the image is.

    Attributes
    ----------
    shape : tuple of int
        Of the painted array.
    runs : (n, 3) ndarray
        For each run, in order: the flat index of its first pixel, its length and its class number.
    source : str
        The name of the image.

    Examples
    --------
    >>> strokes = Strokes.of([[0, 4, 4], [0, 0, 7]])
    >>> strokes.values.tolist(), strokes.to_array().tolist()
    ([4, 4, 7], [[0, 4, 4], [0, 0, 7]])
    """

    shape: tuple[int, ...]
    runs: np.ndarray
    source: str = ""
    largest: ClassVar[int] = LARGEST_NUMBER

    @classmethod
    def of(cls, painted: ArrayLike, source: str = "") -> Self:
        """From an array in which 0 is unpainted. A lazy one is read a block at a time."""
        if isinstance(painted, cls):
            return replace(painted, source=source or painted.source)
        painted = check_array(painted, "strokes")
        shape = tuple(painted.shape)
        block = list(getattr(painted, "chunksize", None) or getattr(painted, "chunks", None) or shape)
        for axis in reversed(range(len(shape))):
            block[axis] = min(shape[axis], block[axis] * max(1, _BLOCK // math.prod(block)))
        places, values = [], []
        for box in tile_boxes(shape, tuple(block)):
            part = np.asarray(painted[box])
            index = np.unravel_index(np.flatnonzero(part != 0), part.shape)
            values.append(whole_numbers(part[index], "strokes"))
            places.append(np.ravel_multi_index([i + b.start for i, b in zip(index, box, strict=True)], shape))
        order = np.argsort(flat := np.concatenate(places), kind="stable")
        flat, number = flat[order], np.concatenate(values)[order]
        if (wrong := number[(number < 0) | (number > cls.largest)]).size:
            raise ValueError(f"strokes must hold 0 (unpainted) or 1 to {LARGEST_NUMBER}, not {wrong[0]}")
        return cls.at(shape, flat, number, source)

    @classmethod
    def at(cls, shape: tuple[int, ...], flat: np.ndarray, number: np.ndarray, source: str = "") -> Self:
        """From the rising `flat` indices of the painted pixels, and the `number` of each."""
        first = np.flatnonzero((np.diff(flat, prepend=-2) != 1) | (np.diff(number, prepend=0) != 0))
        runs = np.column_stack([flat[first], np.diff(first, append=len(flat)), number[first]])
        return cls(shape, runs.astype(np.int64), source)

    @property
    def index(self) -> np.ndarray:
        """The (ndim, n) coordinates of the painted pixels."""
        first, length, _ = self.runs.T
        flat = np.arange(length.sum()) + np.repeat(first - np.cumsum(length) + length, length)
        return np.array(np.unravel_index(flat, self.shape))

    @property
    def values(self) -> np.ndarray:
        """The (n,) class numbers at `index`."""
        return np.repeat(
            self.runs[:, 2].astype(np.uint8 if self.largest < 256 else np.int64), self.runs[:, 1]
        )

    def to_array(self) -> np.ndarray:
        """The painted uint8 array."""
        painted = np.zeros(self.shape, np.uint8)
        painted[tuple(self.index)] = self.values
        return painted

    def to_dict(self) -> dict[str, Any]:
        return {"source": self.source, "shape": list(self.shape), "runs": self.runs.tolist()}

    @classmethod
    def from_dict(cls, document: Any) -> Self:
        shape = tuple(numbers(document, "shape", (None,), whole=True, above=0).tolist())
        runs = np.empty((0, 3), np.int64)
        if entry(document, "runs", list):
            runs = numbers(document, "runs", (None, 3), whole=True, above=-1)
        first, length, number = runs.T
        size = math.prod(shape)
        if size >= 2**62 or np.any(length > np.diff(first, append=size)):
            raise ValueError("its strokes overlap, or lie outside their image")
        if np.any((number < 1) | (number > cls.largest)):
            raise ValueError(f"its strokes have a class number outside 1 to {cls.largest}")
        return cls(shape, runs, entry(document, "source", str))
