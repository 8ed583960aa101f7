"""Runs the network on overlapping tiles of each plane, and interpolates its patches to pixels.

The tiles' places depend only on the frame's shape, so any part of a frame has the features of the whole.
"""

import functools
import hashlib
import itertools
import math
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._arrays.geometry import Box, grow
from .._compute.fastmath import f32
from .._compute.progress import report
from .._run.mosaic import Piece
from ..cache import Cache
from .classifier import LAYERS, WIDTH, colour_groups

#: Gives the (C, Z, Y, X) pixels of a box, scaled to a range of about 1, and which of them are usable.
Reader = Callable[[Box], Piece]
Tile = tuple[int, int, int]  # Its plane, and its numbers along Y and X.

TILE = 224  # In pixel sizes. The network was trained on pictures of this size.
_PATCH = 14  # The network gives one set of features for each square of this size.
_OVERLAP = 0.1  # Of a tile. Neighbours fade into each other over at least this much.
_KEPT_BYTES = 2**29  # Of features, for each image that is being painted on.
# The features that some cache still holds, by their pixels. So segmenting a painted image reuses them.
_alive: weakref.WeakValueDictionary[object, np.ndarray] = weakref.WeakValueDictionary()


class _Axis:
    """The tiles along one axis of a plane, whose pixels are `step` pixel sizes apart."""

    def __init__(self, length: int, step: float) -> None:
        step = step if math.isfinite(step) else 1.0
        self.side = min(length, max(1, round(TILE / step)))
        self.patches = min(max(1, round(self.side * step / _PATCH)), TILE // _PATCH)
        count = math.ceil((length - self.side) / max(1, self.side * (1 - _OVERLAP))) + 1
        self.starts = np.linspace(0, length - self.side, count).round().astype(int)
        middles = np.arange(self.side) + 0.5
        self._window = np.minimum(np.minimum(middles, middles[::-1]), _OVERLAP * self.side)
        self._total = np.zeros(length)
        for start in self.starts:
            self._total[start : start + self.side] += self._window
        places = np.clip(middles * self.patches / self.side - 0.5, 0, self.patches - 1)
        self._linear = np.maximum(1 - abs(places[:, None] - np.arange(self.patches)), 0)

    def span(self, number: int) -> slice:
        return slice(int(self.starts[number]), int(self.starts[number]) + self.side)

    def touching(self, part: slice) -> list[int]:
        return np.flatnonzero((self.starts < part.stop) & (self.starts + self.side > part.start)).tolist()

    def weights(self, number: int, pixels: np.ndarray) -> np.ndarray:
        """(n, patches): the share of each of a tile's patches in n pixels. All tiles' shares add up to 1."""
        local = pixels - self.starts[number]
        return (self._linear[local] * (self._window[local] / self._total[pixels])[:, None]).astype(f32)


@dataclass(frozen=True, eq=False)
class Tiles:
    """The deep features of one frame. A `cache` keeps them for the next stroke."""

    shape: tuple[int, ...]
    steps: tuple[float, ...]
    middle: tuple[float, ...]  # Of each channel's range, in the units that a `Reader` gives.
    cache: Cache | None = None
    frame: object = None  # What tells this frame from the others in the cache.

    @functools.cached_property
    def _axes(self) -> tuple[_Axis, ...]:
        return tuple(map(_Axis, self.shape[1:], self.steps[1:]))

    @property
    def count(self) -> int:
        """The number of features."""
        return len(colour_groups(len(self.middle))) * len(LAYERS) * WIDTH

    @property
    def halo(self) -> tuple[int, ...]:
        """How far from a pixel the boxes that are read for it can reach."""
        return 1, *(axis.side for axis in self._axes)

    def at(self, points: np.ndarray, read: Reader) -> np.ndarray:
        """The (n, D) features of (3, n) pixels."""
        members: dict[Tile, list[int]] = {}
        rows, columns = (
            (axis.starts <= places[:, None]) & (places[:, None] < axis.starts + axis.side)
            for axis, places in zip(self._axes, points[1:], strict=True)
        )
        for number, (plane, row, column) in enumerate(zip(points[0].tolist(), rows, columns, strict=True)):
            for tile in itertools.product([plane], row.nonzero()[0].tolist(), column.nonzero()[0].tolist()):
                members.setdefault(tile, []).append(number)
        out = np.zeros((points.shape[1], self.count), f32)
        for tile, features in self._described(sorted(members), read):
            own = members[tile]
            y, x = map(_Axis.weights, self._axes, tile[1:], points[1:, own])
            shares = sparse.csr_array((y[:, :, None] * x[:, None]).reshape(len(own), -1))
            out[own] += shares @ features.reshape(-1, self.count)
        return out

    def weighted(self, coefficients: np.ndarray, box: Box, read: Reader) -> dict[Tile, np.ndarray]:
        """For the tiles that touch `box`, the (c, rows, columns) products of (c, D) `coefficients`.

        These are so small that those of a whole volume can be held.
        """
        matrix = coefficients.T.astype(f32)
        described = self._described(self._touching(box), read)
        return {tile: np.moveaxis(features @ matrix, -1, 0) for tile, features in described}

    def add(self, weighted: dict[Tile, np.ndarray], box: Box, out: np.ndarray) -> None:
        """Interpolate what `weighted` gave to the pixels of `box`, and add it to (c, Z, Y, X) `out`."""
        for tile in filter(weighted.__contains__, self._touching(box)):
            weights, place = [], []
            for axis, number, part in zip(self._axes, tile[1:], box[1:], strict=True):
                first, stop = max(axis.span(number).start, part.start), min(axis.span(number).stop, part.stop)
                weights.append(axis.weights(number, np.arange(first, stop)))
                place.append(slice(first - part.start, stop - part.start))
            out[:, tile[0] - box[0].start, *place] += weights[0] @ weighted[tile] @ weights[1].T

    def _touching(self, box: Box) -> list[Tile]:
        rows, columns = map(_Axis.touching, self._axes, box[1:])
        return list(itertools.product(range(box[0].start, box[0].stop), rows, columns))

    def _described(self, tiles: list[Tile], read: Reader) -> Iterator[tuple[Tile, np.ndarray]]:
        """Those of `tiles` that hold usable pixels, with their (rows, columns, D) features."""
        size = _KEPT_BYTES // (4 * self.count * (TILE // _PATCH) ** 2)
        kept = self.cache.get("deep features", lambda: Cache(size)) if self.cache else Cache(0)
        for number, tile in enumerate(tiles):
            report(number / len(tiles))
            features = kept.get((self.frame, self.steps, tile), functools.partial(self._describe, tile, read))
            if features is not None:
                yield tile, features

    def _describe(self, tile: Tile, read: Reader) -> np.ndarray | None:
        from .network import describe

        rows, columns = self._axes
        box = slice(tile[0], tile[0] + 1), rows.span(tile[1]), columns.span(tile[2])
        outer, core = grow(box, (1, 1, 1), self.shape)  # The margin is for finding hot pixels.
        pixels, inside = read(outer)
        if inside is not None and not inside[core].any():
            return None
        # The network expects values within about ±2. What is far brighter is compressed, and not cut off.
        values = 2 * np.arcsinh(2 * (pixels[:, *core][:, 0] - np.array(self.middle, f32)[:, None, None]))
        patches = rows.patches, columns.patches
        key = hashlib.sha256(values.tobytes()).digest(), values.shape, patches
        if (features := _alive.get(key)) is None:
            features = _alive[key] = describe(values[colour_groups(len(values))], patches)
        return features
