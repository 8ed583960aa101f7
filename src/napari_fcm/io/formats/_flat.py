"""Reads arrays that are stored as one block of bytes, uncompressed or with gzip."""

import math
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from ...engine.types import Array
from ._gzip import from_gzip
from ._query import DEFLATE_RATIO, Box, Query, check_stored_size, shape_of


def contiguous_pixels(
    query: Query, path: Path, offset: int, shape: tuple[int, ...], dtype: np.dtype, gzip_at: int | None = None
) -> Array:
    """An array in C order, `offset` bytes into a file or into the gzip stream at byte `gzip_at` of it."""
    claimed, size = math.prod(shape) * dtype.itemsize, path.stat().st_size
    if gzip_at is None:
        check_stored_size(claimed, size - offset)
        return query.pixels(
            partial(from_raw, path.absolute(), offset, shape, dtype), shape, dtype, shape[-1:]
        )
    check_stored_size(claimed, size - gzip_at, DEFLATE_RATIO)
    read = partial(from_gzip, path.absolute(), gzip_at, offset, shape, dtype)
    data = query.pixels(read, shape, dtype, shape[-2:])
    if not query.lazy and not isinstance(data, np.ndarray):
        # Only decompressing shows whether the file is complete. Find that out before any work starts.
        read(tuple(slice(length - 1, length) for length in shape))
    return data


def from_raw(path: str | Path, offset: int, shape: tuple[int, ...], dtype: np.dtype, box: Box) -> np.ndarray:
    """A box of an array that lies uncompressed in a file."""
    if shape_of(box) == shape:
        return np.fromfile(path, dtype, math.prod(shape), offset=offset).reshape(shape)
    return np.array(np.memmap(path, dtype, "r", offset, shape)[box])


def data_files(folder: Path, field: str, listed: Sequence[str]) -> list[Path]:
    """The files that a detached header names: those `listed` after it, one, or a pattern with its range.

    Examples
    --------
    >>> [file.name for file in data_files(Path(), "z%02d.raw 5 1 -2", [])]
    ['z05.raw', 'z03.raw', 'z01.raw']
    """
    names = listed or [field]
    if match := re.fullmatch(r"(.*%\d{0,2}d\S*) +(-?\d+) +(-?\d+)(?: +(-?\d+))?(?: +\d+)?", field):
        step = int(match[4] or 1)
        numbers = range(int(match[2]), int(match[3]) + (1 if step > 0 else -1), step)
        if len(numbers) > 10**6:
            raise ValueError(f"its header lists {len(numbers):,} data files, which is more than a million")
        names = [match[1] % number for number in numbers]
    return [folder / name for name in names]
