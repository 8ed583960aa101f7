"""One pass over a large image that summarises each of its tiles, so that a few can be chosen to fit on."""

import functools
import math
from collections.abc import Callable

import numpy as np

from .._arrays.geometry import Box, Geometry, tile_boxes
from .._arrays.intensity import usable_pixels
from .._compute.threads import map_threads

_CELL = 4  # Pixel sizes across. The mean of a cell shows an object of 2σ, which no single pixel does.


def tile_shape(geometry: Geometry) -> tuple[int, ...]:
    """About 1,000 pixels in a plane, or 4,000 in a volume."""
    long = sum(length > 1 for length in geometry.shape)
    return tuple(min(length, {3: 16, 2: 32}.get(long, 1024)) for length in geometry.shape)


def tile_statistics(
    image: np.ndarray, mask: np.ndarray | None, geometry: Geometry, faint: bool
) -> np.ndarray:
    """For each tile of a (C, Z, Y, X) image: its usable pixels, then the channels' sums, minima, maxima.

    To find `faint` objects, the channels' contrasts follow. The image may be a block of whole tiles.
    Returns an array of shape (1 + 3C or 4C, tiles along Z, along Y, along X).
    """
    shape, channels, tile = image.shape[1:], len(image), tile_shape(geometry)
    sides = (_CELL if step < 1.5 else 2 if step < 3 else 1 for step in geometry.steps)
    cell = tuple(map(min, sides, tile))
    out = np.empty((1 + (3 + faint) * channels, *(-(-n // t) for n, t in zip(shape, tile, strict=True))))
    starts = np.arange(0, shape[2], tile[2])
    # Small integers add up exactly, and several times faster, in 32 bits.
    total = np.int32 if image.dtype.kind in "bui" and image.dtype.itemsize <= 2 else np.float64
    rows = max(1, 2**20 // (tile[0] * tile[1] * shape[2])) * tile[1]

    def summarise(box: Box) -> None:
        part = image[:, *box]
        valid = usable_pixels(part, None if mask is None else mask[box])
        depth, height = part.shape[1:3]
        step = min(tile[1], height)
        target = out[:, box[0].start // tile[0], box[1].start // tile[1] :][:, : height // step]

        def reduce(function: np.ufunc, values: np.ndarray, dtype: type | None = None) -> np.ndarray:
            planes = function.reduce(values, axis=1, dtype=dtype) if depth > 1 else values[:, 0]
            columns = function.reduce(planes.reshape(len(values), -1, step, shape[2]), axis=2, dtype=dtype)
            return function.reduceat(columns, starts, axis=2)

        if valid is None:
            target[0] = depth * step * np.diff(starts, append=shape[2])
            summed = lowest = highest = part
        elif valid.any():
            target[0] = reduce(np.add, valid[None], np.int32)[0]
            used = part[:, valid]
            summed, lowest, highest = (
                np.where(valid, part, fill) for fill in (part.dtype.type(0), used.max(), used.min())
            )
        else:
            target[...] = 0
            return
        with np.errstate(over="ignore"):
            target[1 : 1 + 3 * channels] = np.concatenate(
                [reduce(np.add, summed, total), reduce(np.minimum, lowest), reduce(np.maximum, highest)]
            )
        if faint:
            _contrast(part, valid, tile, cell, target[-channels:])

    # A last row of tiles that is cut short is summarised on its own.
    whole = shape[1] // tile[1] * tile[1]
    boxes = tile_boxes((shape[0], whole, shape[2]), (tile[0], rows, shape[2]))
    if whole < shape[1]:
        boxes += [
            (z, slice(whole, shape[1]), x)
            for z, _, x in tile_boxes((shape[0], 1, shape[2]), (tile[0], 1, shape[2]))
        ]
    map_threads(summarise, boxes)
    return out


def _contrast(
    part: np.ndarray, valid: np.ndarray | None, tile: tuple[int, ...], cell: tuple[int, ...], out: np.ndarray
) -> None:
    """How far each tile's most unusual cell lies from its others, for one layer of tiles, as (C, Y, X).

    So uneven light, which hides a faint object from the tile's mean and extremes, counts for little.
    """
    counts = [n // step for n, step in zip(part.shape[1:], cell, strict=True)]
    out[...] = 0
    if not all(counts):
        return
    whole = tuple(slice(count * step) for count, step in zip(counts, cell, strict=True))
    part = part[:, *whole]

    def cells(function: Callable[..., np.ndarray], values: np.ndarray) -> np.ndarray:
        for axis, step in enumerate(cell, 1):
            shifted = (values[(slice(None),) * axis + (slice(first, None, step),)] for first in range(step))
            values = functools.reduce(function, shifted)
        return values

    def tiles(function: np.ufunc, values: np.ndarray) -> np.ndarray:
        values = functools.reduce(function, values.swapaxes(0, 1))
        for axis in (1, 2):
            values = function.reduceat(values, range(0, counts[axis], tile[axis] // cell[axis]), axis)
        return values

    with np.errstate(all="ignore"):  # NaN, infinity and whatever lies outside the mask.
        sums = cells(functools.partial(np.add, dtype=np.promote_types(part.dtype, np.float32)), part)
        used = (
            np.ones(sums.shape[1:], bool) if valid is None else cells(np.logical_and, valid[None, *whole])[0]
        )
        # A cell's own extreme is left out, so that a hot or dead pixel is no object.
        rest = max(math.prod(cell) - 1, 1)
        high, low = ((sums - cells(f, part).astype(sums.dtype)) / rest for f in (np.maximum, np.minimum))
        mean = tiles(np.add, np.where(used, sums / np.float64(rest + 1), 0)) / tiles(np.add, 1 * used[None])
        above = tiles(np.maximum, np.where(used, high, -np.inf)) - mean
        below = mean - tiles(np.minimum, np.where(used, low, np.inf))
        out[:, : mean.shape[1], : mean.shape[2]] = np.nan_to_num(np.maximum(above, below))
