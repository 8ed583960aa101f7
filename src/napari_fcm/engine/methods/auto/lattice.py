"""The pixels on which everything is fitted: a lattice that looks the same from either end of each axis."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..._arrays.frame import Frame
from ..._arrays.geometry import Geometry, Grid
from ..._compute.fastmath import f32, u64
from ..._compute.jit import kernel

_GOLDEN = 0.6180339887498949
_MOST_NODES = 2**20
_EVERYWHERE = np.zeros(0, np.uint8)  # In place of `Frame.valid`, if nothing is masked.


@dataclass(frozen=True)
class Lattice:
    """Some pixels of a frame, each at or near a node of a coarse rectangular grid."""

    nodes: tuple[np.ndarray, ...]  # The grid's pixel coordinates in the whole image, along Z, Y and X.
    index: np.ndarray  # (n,) flat indices in the frame.
    places: np.ndarray  # (3, n) int32: their coordinates there.
    node: np.ndarray  # (n,) flat indices in the grid.
    counts: np.ndarray  # (n,) float32: how many pixels each stands for, on a scale where they average 1.
    offsets: np.ndarray | None = None  # (3, n) float32: how far they lie from their nodes, in a mosaic.
    complete: bool = False  # Whether the pixels are the nodes, all of them and in order.

    @classmethod
    def of(cls, frame: Frame, count: int, *, alike: bool = False) -> "Lattice":
        """About `count` pixels. A flipped image gives the very same ones, and so the same fit.

        With `alike` they all count the same, even in a mosaic, where unusual tiles are too many.
        """
        grid, origins = frame.grid, frame.origins
        if frame.weights.size:  # A mosaic's tiles lie anywhere.
            index, counts = (frame.typical(count), np.ones(count, f32)) if alike else frame.sample(count)
            positions = frame.positions(index)
            low, shape = positions.min(axis=1), np.ptp(positions, axis=1) + 1
            nodes = tuple(map(np.add, _spread(tuple(shape.tolist()), count), low))
            node, places = _nearest(nodes, positions), grid.coordinates(index).astype(np.int32)
            offsets = positions - list(map(np.take, nodes, np.unravel_index(node, tuple(map(len, nodes)))))
            return cls(nodes, index, places, node, counts / counts.mean(), offsets.astype(f32))
        origin = tuple(origins[0].tolist())
        if frame.inside is None:
            return _shared(grid.shape, grid.geometry, grid.radius, origin, min(count, _MOST_NODES))
        lattice = _complete(grid, origin, min(count * math.prod(grid.shape) // frame.pixels, _MOST_NODES))
        node = np.flatnonzero(frame.valid[lattice.index])
        places = lattice.places.take(node, axis=1)
        lattice = cls(lattice.nodes, lattice.index[node], places, node, np.ones(len(node), f32))
        if 4 * len(node) < min(count, frame.pixels):  # A thin mask can slip between the nodes.
            return lattice.joined(frame, *frame.sample(count))
        return lattice

    @functools.cached_property
    def size(self) -> int:
        """The number of nodes."""
        return math.prod(map(len, self.nodes))

    def joined(self, frame: Frame, index: np.ndarray, counts: np.ndarray) -> "Lattice":
        """With further pixels."""
        return replace(
            self,
            index=np.append(self.index, index),
            places=np.append(self.places, frame.grid.coordinates(index).astype(np.int32), axis=1),
            node=np.append(self.node, _nearest(self.nodes, frame.positions(index))),
            counts=np.append(self.counts, counts).astype(f32),
            offsets=None,
            complete=False,
        )

    def at_pixels(self, values: np.ndarray) -> np.ndarray:
        """Each pixel's value, from those of the nodes."""
        return values if self.complete else values.take(self.node)

    def walk(
        self, frame: Frame, axes: Sequence[int]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """What `find_steps` needs to reach the pixels' neighbours along some `axes`."""
        ways = [(axis, frame.grid.shape[axis], frame.grid.strides.item(axis)) for axis in axes]
        valid = _EVERYWHERE if frame.inside is None else frame.valid
        return valid, self.index, self.places, np.array(ways, np.int64).reshape(-1, 3)

    def steps(
        self, frame: Frame, values: np.ndarray, axes: Sequence[int], lag: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The (C, 2·A, n) steps in (C, size) `values`, and which (2·A, n) of them exist.

        For each of the A `axes` there is one to the pixel `lag` back, and then one to that `lag` on.
        """
        return find_steps(values, *self.walk(frame, axes), lag)


def _complete(grid: Grid, origin: tuple[int, ...], count: int) -> Lattice:
    along = _spread(grid.shape, count)
    z, y, x = map(np.multiply, along, grid.strides)
    index = (grid.start + z[:, None, None] + y[:, None] + x).ravel()
    places = np.empty((3, *map(len, along)), np.int32)
    places[0], places[1], places[2] = np.ix_(*along)
    nodes, node = tuple(map(np.add, along, origin)), np.arange(len(index))
    return Lattice(nodes, index, places.reshape(3, -1), node, np.ones(len(node), f32), complete=True)


@functools.lru_cache(8)
def _shared(
    shape: tuple[int, ...], geometry: Geometry, radius: int, origin: tuple[int, ...], count: int
) -> Lattice:
    """The frames of a series and the files of a batch mostly have the same one."""
    return _complete(Grid(shape, geometry, radius), origin, count)


@functools.lru_cache(64)
def _spread(shape: tuple[int, ...], count: int) -> list[np.ndarray]:
    """Coordinates along each axis, about `count` in product, jittered so that no pattern can alias them."""
    lengths, left = {}, float(count)
    for done, axis in enumerate(order := np.argsort(shape).tolist()):
        pitch = (math.prod(shape[a] for a in order[done:]) / left) ** (1 / (3 - done))
        lengths[axis] = min(shape[axis], 2 * max(round(shape[axis] / pitch / 2), 1))
        left /= lengths[axis]
    along = []
    for axis, n in enumerate(shape):
        rank = np.arange(lengths[axis] // 2)
        half = np.unique(((rank + (rank + 1) * _GOLDEN % 1) * (n / lengths[axis])).astype(np.int64))
        along.append(np.arange(n) if lengths[axis] == n else np.union1d(half, n - 1 - half))
    return along


def _nearest(nodes: tuple[np.ndarray, ...], positions: np.ndarray) -> np.ndarray:
    along = [np.searchsorted((a[1:] + a[:-1]) / 2, at) for a, at in zip(nodes, positions, strict=True)]
    return np.ravel_multi_index(along, tuple(map(len, nodes)))


@kernel
def find_steps(
    values: np.ndarray, valid: np.ndarray, index: np.ndarray, places: np.ndarray, ways: np.ndarray, lag: int
) -> tuple[np.ndarray, np.ndarray]:
    """See `Lattice.steps`."""
    n = len(index)
    steps, exists = np.empty((len(values), 2 * len(ways), n), f32), np.empty((2 * len(ways), n), f32)
    for row in range(len(exists)):
        axis, length, move = ways[row // 2, 0], ways[row // 2, 1], lag * (2 * (row % 2) - 1)
        leap = move * ways[row // 2, 2]
        for i in range(n):
            exists[row, i] = u64(places[axis, i] + move) < u64(length)
        for i in range(n if len(valid) else 0):
            exists[row, i] *= f32(valid[u64(index[i] + (leap if exists[row, i] > 0 else 0))])
        for channel in range(len(values)):
            for i in range(n):
                other = index[i] + (leap if exists[row, i] > 0 else 0)
                steps[channel, row, i] = values[channel, u64(other)] - values[channel, u64(index[i])]
    return steps, exists
