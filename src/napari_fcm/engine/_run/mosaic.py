"""A weighted sample of tiles that stands in for a large image in a fit.

Tiles are drawn across the whole range of their mean intensity, unusual ones more often and with less weight,
so that a class that lives in one corner is seen. The choice depends on the pixels alone, never on their
chunking.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._arrays.frame import Frame
from .._arrays.geometry import Box, Geometry, grow, tile_boxes
from .._arrays.inputs import inside_mask
from .._arrays.intensity import usable_pixels
from .._compute.threads import map_threads

_WHOLE = 2**24  # No larger frame is fitted whole, which bounds the memory of a lazy run.
_MOSAIC = 2**22  # It is fitted on tiles that hold at most this many pixels.
_MARGIN = 2  # Pixels around a tile that serve as neighbours but are not counted.
_GUTTER = 3  # Empty planes between tiles, wider than any window along Z.

Piece = tuple[np.ndarray, np.ndarray | None]  # A tile's image and mask.


class Tiles(NamedTuple):
    boxes: list[Box]  # What to read: each tile with its margin.
    cores: list[Box]  # Where the tile lies in that.
    weights: np.ndarray  # How many tiles it stands for.


def tile_shape(geometry: Geometry) -> tuple[int, ...]:
    """About 1,000 pixels in a plane, or 4,000 in a volume."""
    long = sum(length > 1 for length in geometry.shape)
    return tuple(min(length, {3: 16, 2: 32}.get(long, 1024)) for length in geometry.shape)


def tile_count(geometry: Geometry, wanted: int | None) -> int | None:
    """How many tiles to fit on, given what a method `wanted`; None if the image is to be fitted whole."""
    pixels = math.prod(geometry.shape)
    if not wanted and pixels <= _WHOLE:
        return None
    tile = math.prod(tile_shape(geometry))
    if wanted and pixels > 4 * wanted * tile:
        return wanted
    return min(_MOSAIC // tile, 1024) if pixels > _WHOLE else None


def mosaic_of(
    image: np.ndarray, mask: np.ndarray | None, geometry: Geometry, radius: int, tiles: int
) -> Frame | None:
    """The mosaic of a (C, Z, Y, X) image, or None if it has no usable pixel."""
    table = survey(image, mask, tile_shape(geometry))
    if not table[0].any():
        return None
    chosen = choose_tiles(table, geometry, tiles)
    return assemble(chosen, cut_tiles(image, mask, chosen.boxes), geometry, radius)


def cut_tiles(image: np.ndarray, mask: np.ndarray | None, boxes: list[Box]) -> list[Piece]:
    """Copies, so that the block which they come from can be let go."""
    return [(image[:, *box].copy(), None if mask is None else mask[box].copy()) for box in boxes]


def survey(image: np.ndarray, mask: np.ndarray | None, tile: tuple[int, ...]) -> np.ndarray:
    """For each tile of a (C, Z, Y, X) image: its usable pixels, then the channels' sums, minima, maxima.

    Returns an array of shape (1 + 3C, tiles along Z, along Y, along X).
    """
    shape, channels = image.shape[1:], len(image)
    out = np.empty((1 + 3 * channels, *(-(-n // t) for n, t in zip(shape, tile, strict=True))))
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

        def reduce(function: Any, values: np.ndarray, dtype: Any = None) -> np.ndarray:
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
            target[1:] = np.concatenate(
                [reduce(np.add, summed, total), reduce(np.minimum, lowest), reduce(np.maximum, highest)]
            )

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


def choose_tiles(table: np.ndarray, geometry: Geometry, count: int) -> Tiles:
    """About `count` tiles from a `survey`."""
    used = np.flatnonzero(table[0])
    rows = table.reshape(len(table), -1)[:, used]
    chosen, weights = np.arange(len(used)), np.ones(len(used))
    if len(used) > count:
        means, lows, highs = np.split(rows[1:], 3)
        means /= rows[0]
        # Half of the draws follow the pixels, and half the rarity of a tile's mean and extremes.
        rarity = sum(_rarity(row) for row in (*means, *means, *lows, *highs))
        chance = _capped(rows[0] / rows[0].sum() + rarity / np.sum(rarity), count)
        # Systematic sampling, along tiles ordered by mean and, among like means, by position.
        level = np.empty(len(used), np.int16)
        level[np.argsort(means.sum(axis=0), kind="stable")] = np.arange(len(used)) * (count // 4) // len(used)
        order = np.argsort(level, kind="stable")
        marks = np.floor(np.cumsum(chance[order]) + 0.5)
        drawn = order[np.diff(marks, prepend=0) > 0]
        chosen = np.union1d(drawn, np.flatnonzero(chance == 1))
        weights = 1 / chance[chosen]
    tile = tile_shape(geometry)
    corners = np.transpose(np.unravel_index(used[chosen], table.shape[1:])) * tile
    ends, margin = np.minimum(corners + tile, geometry.shape), geometry.radii(_MARGIN)
    grown = [
        grow(tuple(map(slice, first, last)), margin, geometry.shape)
        for first, last in zip(corners.tolist(), ends.tolist(), strict=True)
    ]
    return Tiles([box for box, _ in grown], [core for _, core in grown], weights)


def _rarity(values: np.ndarray) -> np.ndarray:
    """One over the number of tiles with about the same value."""
    bins = ((values - values.min()) / (np.ptp(values) or 1) * 15.999).astype(np.intp)
    return 1 / np.bincount(bins)[bins]


def _capped(shares: np.ndarray, total: int) -> np.ndarray:
    """Probabilities in proportion to `shares`, none above 1, that sum to `total`."""
    certain = np.zeros(len(shares), bool)
    while True:
        chance = np.where(certain, 1, shares * ((total - certain.sum()) / shares[~certain].sum()))
        if chance.max() <= 1:
            return chance
        certain = chance >= 1


def assemble(tiles: Tiles, pieces: list[Piece], geometry: Geometry, radius: int) -> Frame:
    """Stack along Z the (image, mask) `pieces` that were read from ``tiles.boxes``."""
    depth, height, width = (
        t + 2 * m for t, m in zip(tile_shape(geometry), geometry.radii(_MARGIN), strict=True)
    )
    shape = (len(pieces), depth + geometry.radii(_GUTTER)[0], height, width)
    image: np.ndarray = np.zeros((len(pieces[0][0]), *shape), pieces[0][0].dtype)
    inside, counted = np.zeros(shape, bool), np.zeros(shape, np.float32)
    for n, ((values, mask), core, weight) in enumerate(zip(pieces, tiles.cores, tiles.weights, strict=True)):
        _, z, y, x = values.shape
        image[:, n, :z, :y, :x] = values
        inside[n, :z, :y, :x] = True if mask is None else inside_mask(mask)
        counted[n][core] = weight
    flat = (-1, height, width)
    image, origins = (
        image.reshape(len(image), *flat),
        [(z.start, y.start, x.start) for z, y, x in tiles.boxes],
    )
    usable = usable_pixels(image, inside.reshape(flat))
    return Frame(image, usable, geometry, radius, None, origins, counted.reshape(flat))
