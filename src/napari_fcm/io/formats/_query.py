"""The request that a format's reader gets, and helpers that give pixels at once or lazily."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from ...engine.types import Array
from .. import lazy
from ..atomic import version_of
from ..image import AmbiguousFileError

Box = tuple[slice, ...]
R = TypeVar("R")

#: No deflate stream grows by more than this when it is unpacked (zlib's technical notes).
DEFLATE_RATIO = 1032
#: For codecs with no such bound. Zstandard's longest run takes 4 bytes for 128 KiB.
ANY_RATIO = 2**17
USUAL_CHANNELS = 8  # Few microscopes record more, so a longer axis is more likely planes or frames.


def check_stored_size(claimed: int, stored: int, ratio: int = 1) -> None:
    """Refuse a header that claims more bytes than `stored` could unpack to, before any is allocated."""
    if claimed > ratio * max(stored, 0):
        raise ValueError(
            f"the file is truncated or damaged: its header claims {claimed:,} bytes of pixels, "
            f"and it holds {max(stored, 0):,}{' compressed' if ratio > 1 else ''}"
        )


def cached_by_file(count: int) -> Callable[[Callable[[Path], R]], Callable[[Path], R]]:
    """Cache a function's result for each of the last `count` files, until that file changes.

    A batch reads a plate well by well. Without this, it would parse the plate's whole index for each well.
    """

    def decorate(function: Callable[[Path], R]) -> Callable[[Path], R]:
        cached = functools.lru_cache(count)(lambda path, version: function(path))
        return functools.wraps(function)(lambda path: cached(path.absolute(), version_of(path)))

    return decorate


@dataclass(frozen=True)
class Query:
    """The arguments of `read_image`."""

    series: int | str | None = None
    indexed: bool = False
    lazy: bool = False
    axes: str | None = None

    @staticmethod
    def distinct(names: Sequence[str]) -> list[str]:
        """Names of series, with the index on any that is missing or repeats."""
        uses = Counter(names)
        return [
            name if name and uses[name] == 1 else f"{name or 'series'} {i}" for i, name in enumerate(names)
        ]

    def choose(self, names: Sequence[str]) -> int:
        """The index of the wanted series."""
        if not names:
            raise ValueError("the file holds no image")
        names = self.distinct(names) if len(names) > 1 else [""]
        if self.series is None and len(names) > 1:
            raise AmbiguousFileError(f"the file holds {len(names)} images", "series", "0")
        if isinstance(self.series, str):
            if self.series not in names:
                known = ", ".join(names[:12]) + ", …" * (len(names) > 12) or "one image"
                raise ValueError(f"no series is named {self.series!r}: it holds {known}")
            return names.index(self.series)
        if not 0 <= (self.series or 0) < len(names):
            raise ValueError(f"series must be from 0 to {len(names) - 1}, not {self.series}")
        return self.series or 0

    def loads(self, n_bytes: int) -> bool:
        return not self.lazy and lazy.fits(n_bytes)

    def pixels(
        self,
        read: Callable[[Box], np.ndarray],
        shape: Sequence[int],
        dtype: DTypeLike,
        chunks: Sequence[int] | None = None,
        fixed: Mapping[int, int] | None = None,
    ) -> Array:
        """An image's data: a NumPy array if it is wanted and fits, or else a dask array.

        Parameters
        ----------
        read : callable
            Opens the file, and reads a slice along each axis. It must pickle, for a cluster's workers.
        chunks : sequence of int, optional
            The smallest block that is efficient to read, along the last axes. By default, the whole array.
        fixed : mapping of int to int, optional
            Axes to leave out, each with the index to read.
        """
        shape, fixed = tuple(map(int, shape)), fixed or {}
        chunks = shape if chunks is None else (1,) * (len(shape) - len(chunks)) + tuple(chunks)
        parts = _LazyPixels(read, shape, np.dtype(dtype), fixed)
        if 0 in parts.shape:
            raise ValueError("the image has no pixels")
        if self.loads(math.prod(parts.shape) * parts.dtype.itemsize):
            return parts[()]
        chunks = [n for axis, n in enumerate(chunks) if axis not in fixed]
        least = math.prod(map(min, chunks, parts.shape)) * parts.dtype.itemsize
        if not self.lazy and least > lazy.BLOCK_BYTES:
            lazy.require_room(least, "this file")
        return lazy.as_dask(parts, chunks, self._roles(parts.shape))

    def _roles(self, shape: tuple[int, ...]) -> str:
        """The axes, for `lazy.as_dask`. Readers name them only later, so they are guessed unless given.

        A wrong guess changes only the blocks' sizes. Of the long axes before a plane's, the last is depth.
        """
        if self.axes and len(self.axes) == len(shape):
            return self.axes.upper()
        leading = "".join("C" if length <= USUAL_CHANNELS else "T" for length in shape[:-2])
        return "Z".join(leading.rsplit("T", 1)) + "YX"[-len(shape) :]


class _LazyPixels:
    """An array-like object for dask, which reads from the file when it is indexed."""

    def __init__(
        self,
        read: Callable[[Box], np.ndarray],
        shape: tuple[int, ...],
        dtype: np.dtype,
        fixed: Mapping[int, int],
    ) -> None:
        self._read, self._fixed, self.dtype = read, fixed, dtype
        self.shape = tuple(n for axis, n in enumerate(shape) if axis not in fixed)
        self.ndim = len(self.shape)

    def __getitem__(self, index: Any) -> np.ndarray:
        index = index if isinstance(index, tuple) else (index,)
        index += (slice(None),) * (self.ndim - len(index))
        box, rest = [], []
        for part, length in zip(index, self.shape, strict=True):
            taken = range(length)[part]
            if isinstance(taken, int):
                box.append(slice(taken, taken + 1))
                rest.append(0)
            else:
                box.append(
                    slice(min(taken[0], taken[-1]), max(taken[0], taken[-1]) + 1) if taken else slice(0, 0)
                )
                rest.append(slice(None, None, taken.step))  # type: ignore[arg-type]
        shape = shape_of(box)
        for axis, at in sorted(self._fixed.items()):
            box.insert(axis, slice(at, at + 1))
        data = np.empty(shape, self.dtype) if 0 in shape else self._read(tuple(box))
        return np.asarray(data, self.dtype).reshape(shape)[tuple(rest)]


def shape_of(box: Sequence[slice]) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in box)


def from_planes(
    box: Box, n_leading: int, dtype: DTypeLike, plane: Callable[[tuple[int, ...]], np.ndarray]
) -> np.ndarray:
    """A box of an array that is stored as one `plane` for each index along its leading axes."""
    data = np.empty(shape_of(box), dtype)
    places = itertools.product(*(range(part.start, part.stop) for part in box[:n_leading]))
    for target, place in zip(data.reshape(-1, *data.shape[n_leading:]), places, strict=True):
        target[...] = plane(place)[box[n_leading:]]
    return data


def paste(target: np.ndarray, box: Box, tile: np.ndarray, corner: Sequence[int]) -> None:
    """`target` holds a box of an array. Copy into it the part of a tile, at `corner`, that is in the box."""
    part = tile[tuple(slice(max(a.start - at, 0), a.stop - at) for a, at in zip(box, corner, strict=True))]
    starts = [max(at - a.start, 0) for a, at in zip(box, corner, strict=True)]
    target[tuple(slice(at, at + n) for at, n in zip(starts, part.shape, strict=False))] = part
