"""The pixels on which everything is fitted: a lattice that looks the same from either end of each axis."""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from ..._arrays.frame import Frame
from ..._arrays.geometry import Geometry
from ..._compute.fastmath import f32
from ..._compute.jit import kernel

_GOLDEN = 0.6180339887498949
_MOST_NODES = 2**20


@dataclass(frozen=True)
class Lattice:
    """Some pixels of a frame, each at or near a node of a coarse rectangular grid."""

    nodes: tuple[np.ndarray, ...]  # The grid's pixel coordinates in the whole image, along Z, Y and X.
    index: np.ndarray  # (n,) flat indices in the frame.
    places: np.ndarray  # (3, n) int32: their coordinates there.
    node: np.ndarray  # (n,) flat indices in the grid.
    counts: np.ndarray  # (n,) float32: how many pixels each stands for, on a scale where they average 1.
    offsets: np.ndarray | None = None  # (3, n) float32: how far they lie from their nodes, in a mosaic.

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
        pixels = int(np.count_nonzero(frame.valid))
        along = _spread(grid.shape, min(count * math.prod(grid.shape) // pixels, _MOST_NODES))
        z, y, x = map(np.multiply, along, grid.strides)
        index = (grid.start + z[:, None, None] + y[:, None] + x).ravel()
        node = np.flatnonzero(frame.valid[index])
        places = np.empty((3, *map(len, along)), np.int32)
        places[0], places[1], places[2] = np.ix_(*along)
        places, nodes = places.reshape(3, -1), tuple(map(np.add, along, origins[0]))
        if len(node) < len(index):
            index, places = index[node], places.take(node, axis=1)
        lattice = cls(nodes, index, places, node, np.ones(len(node), f32))
        if 4 * len(node) < min(count, pixels):  # A thin mask can slip between the nodes.
            return lattice.joined(frame, *frame.sample(count))
        return lattice

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.nodes))

    def joined(self, frame: Frame, index: np.ndarray, counts: np.ndarray) -> "Lattice":
        """With further pixels."""
        return replace(
            self,
            index=np.append(self.index, index),
            places=np.append(self.places, frame.grid.coordinates(index).astype(np.int32), axis=1),
            node=np.append(self.node, _nearest(self.nodes, frame.positions(index))),
            counts=np.append(self.counts, counts).astype(f32),
            offsets=None,
        )

    def totals(self, values: np.ndarray) -> np.ndarray:
        """The sums of (n,) `values` at each node."""
        return np.bincount(self.node, values, math.prod(self.shape)).reshape(self.shape)

    def steps(self, frame: Frame, values: np.ndarray, axis: int, lag: int) -> tuple[np.ndarray, np.ndarray]:
        """The (C, 2, n) steps in (C, size) `values` to `lag` pixels back and on, and which (2, n) exist."""
        out = np.empty((len(values), 2, len(self.index)), f32), np.empty((2, len(self.index)), f32)
        along = self.places[axis], frame.grid.shape[axis], frame.grid.strides[axis]
        _steps(values, frame.valid, self.index, *along, lag, *out)
        return out


def finest_axes(frame: Frame) -> list[int]:
    """The axes of the plane in which the image was taken: the finest two, and among equals the last."""
    return _finest(frame.grid.geometry)


@functools.lru_cache(64)
def _finest(geometry: Geometry) -> list[int]:
    near = [axis for axis in (2, 1, 0) if geometry.radii(1)[axis]]
    return sorted(near, key=lambda axis: round(geometry.steps[axis], 2))[:2]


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
def _steps(
    values: np.ndarray,
    valid: np.ndarray,
    index: np.ndarray,
    places: np.ndarray,
    length: int,
    stride: int,
    lag: int,
    steps: np.ndarray,
    exists: np.ndarray,
) -> None:
    for side in range(2):
        move, there = lag * (2 * side - 1), exists[side]
        for i in range(len(index)):
            within = np.uint64(places[i] + move) < np.uint64(length)
            there[i] = valid[np.uint64(index[i] + move * stride * within)] * within
        for channel in range(len(values)):
            x, out = values[channel], steps[channel, side]
            for i in range(len(index)):
                out[i] = x[np.uint64(index[i] + move * stride * (there[i] > 0))] - x[np.uint64(index[i])]
