"""A weighted sample of tiles that stands in for a large image in a fit.

Tiles are drawn across the whole range of their mean intensity, unusual ones more often and with less weight,
so that a class that lives in one corner is seen, and so is a faint object. The choice depends on the pixels
alone, never on their chunking.
"""

import math
from typing import NamedTuple

import numpy as np

from .._arrays.frame import Frame
from .._arrays.geometry import Box, Geometry, grow
from .._arrays.inputs import inside_mask
from .._arrays.intensity import usable_pixels
from .tile_statistics import tile_shape, tile_statistics

_WHOLE = 2**24  # No larger frame is fitted whole, which bounds the memory of a lazy run.
_MOSAIC = 2**22  # It is fitted on tiles that hold at most this many pixels.
_MARGIN = 2  # Pixels around a tile that serve as neighbours but are not counted.
_GUTTER = 3  # Empty planes between tiles, wider than any window along Z.

Piece = tuple[np.ndarray, np.ndarray | None]  # A tile's image and mask.


class Tiles(NamedTuple):
    boxes: list[Box]  # What to read: each tile with its margin.
    cores: list[Box]  # Where the tile lies in that.
    weights: np.ndarray  # How many tiles it stands for.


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
    image: np.ndarray, mask: np.ndarray | None, geometry: Geometry, radius: int, tiles: int, faint: bool
) -> Frame | None:
    """The mosaic of a (C, Z, Y, X) image, or None if it has no usable pixel."""
    table = tile_statistics(image, mask, geometry, faint)
    if not table[0].any():
        return None
    chosen = choose_tiles(table, geometry, tiles, faint)
    return assemble(chosen, cut_tiles(image, mask, chosen.boxes), geometry, radius)


def cut_tiles(image: np.ndarray, mask: np.ndarray | None, boxes: list[Box]) -> list[Piece]:
    """Copies, so that the block which they come from can be let go."""
    return [(image[:, *box].copy(), None if mask is None else mask[box].copy()) for box in boxes]


def choose_tiles(table: np.ndarray, geometry: Geometry, count: int, faint: bool) -> Tiles:
    """About `count` tiles from a table of `tile_statistics`."""
    used = np.flatnonzero(table[0])
    rows = table.reshape(len(table), -1)[:, used]
    chosen, weights = np.arange(len(used)), np.ones(len(used))
    if len(used) > count:
        means, lows, highs, *contrasts = np.split(rows[1:], 3 + faint)
        means /= rows[0]
        # Half of the draws follow the pixels, and half the rarity of a tile's mean and extremes.
        rarity = sum(_rarity(row) for row in (*means, *means, *lows, *highs))
        shares = rarity / np.sum(rarity)
        if faint:  # Of the latter, half then follow its contrast.
            shares = (shares + np.mean([_by_rank(row) for row in contrasts[0]], axis=0)) / 2
        chance = _capped(rows[0] / rows[0].sum() + shares, count)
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


def _by_rank(values: np.ndarray) -> np.ndarray:
    """Shares that fall as one over the rank, so that no outlier hides the next highest."""
    shares = 1 / (len(values) - np.searchsorted(np.sort(values), values))
    return shares / shares.sum()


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
    image = image.reshape(len(image), *flat)
    origins = [(z.start, y.start, x.start) for z, y, x in tiles.boxes]
    usable = usable_pixels(image, inside.reshape(flat))
    return Frame(image, usable, geometry, radius, None, origins, counted.reshape(flat))
