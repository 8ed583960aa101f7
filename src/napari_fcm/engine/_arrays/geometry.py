"""Neighbourhoods that respect spacing, and the flat layout in which a neighbour is a constant offset."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._compute.buffers import zeros

Box = tuple[slice, ...]
Origin = Sequence[int] | np.ndarray  # Where a box starts along Z, Y and X.

SLAB_SIZE = 2**17


@dataclass(frozen=True)
class Geometry:
    """The (Z, Y, X) shape and spacing of a whole image. Its parts share it, so they share its windows."""

    shape: tuple[int, ...]
    spacing: tuple[float, ...] = (1.0, 1.0, 1.0)

    @functools.cached_property
    def steps(self) -> tuple[float, ...]:
        """Each axis's step in units of the pixel size; infinite for an axis of length 1.

        The pixel size of a volume is its middle spacing, so its windows always span a plane.
        """
        real = sorted(step for step, length in zip(self.spacing, self.shape, strict=True) if length > 1) or [
            1.0
        ]
        unit = real[1] if len(real) == 3 else real[0]
        return tuple(s / unit if n > 1 else math.inf for s, n in zip(self.spacing, self.shape, strict=True))

    def radii(self, radius: int) -> tuple[int, ...]:
        """How many pixels a window of `radius` pixel sizes reaches along Z, Y and X.

        With radius 1, an axis whose step is twice the pixel size or more has no neighbours.
        """
        return _radii(self, radius)

    @functools.cached_property
    def plane(self) -> list[int]:
        """The axes of the plane in which the image was taken: the finest two, and among equals the last."""
        near = [axis for axis in (2, 1, 0) if self.radii(1)[axis]]
        return sorted(near, key=lambda axis: round(self.steps[axis], 2))[:2]

    @property
    def box(self) -> Box:
        return tuple(slice(0, length) for length in self.shape)

    @property
    def ndim(self) -> int:
        """The number of axes along which pixels are near neighbours."""
        return sum(self.radii(1))


@functools.lru_cache(256)
def _radii(geometry: Geometry, radius: int) -> tuple[int, ...]:
    return tuple(min(radius, max(0, math.ceil(radius / step - 0.5 - 1e-6))) for step in geometry.steps)


@dataclass(frozen=True)
class Window:
    """A pixel's neighbours, without the pixel itself."""

    offsets: np.ndarray  # (n,) int64 flat offsets, ascending.
    vectors: np.ndarray  # (n, 3) displacements in pixel sizes.
    radii: np.ndarray  # (3,) int64 pixels along Z, Y and X.

    @property
    def distances(self) -> np.ndarray:
        return np.linalg.norm(self.vectors, axis=1)

    @property
    def reach(self) -> int:
        """The largest flat offset."""
        return int(self.offsets.max(initial=0))

    @property
    def with_centre(self) -> np.ndarray:
        """The offsets, and 0."""
        return np.append(self.offsets, 0)


class Grid:
    """Lays a (Z, Y, X) box out flat, with gutters wide enough for windows up to `radius`.

    Gutter pixels count as outside the mask, so kernels need no edge cases and no notion of dimension.
    """

    def __init__(self, shape: tuple[int, ...], geometry: Geometry, radius: int) -> None:
        self.shape, self.geometry, self.radius = tuple(shape), geometry, radius
        gutter = geometry.radii(radius)
        self.padded = (shape[0], shape[1] + gutter[1], shape[2] + gutter[2])
        plane, row = self.padded[1] * self.padded[2], self.padded[2]
        self.strides = np.array([plane, row, 1], np.int64)
        self.start = plane * gutter[0] + row * gutter[1] + gutter[2]
        self.stop = self.start + math.prod(self.padded)
        self.size = self.stop + self.start

    def view(self, flat: np.ndarray) -> np.ndarray:
        """View (..., size) as (..., Z, Y, X)."""
        padded = flat[..., self.start : self.stop].reshape(*flat.shape[:-1], *self.padded)
        return padded[..., : self.shape[1], : self.shape[2]]

    def zeros(self, dtype: type, *leading: int) -> np.ndarray:
        """A (*leading, size) array."""
        return zeros((*leading, self.size), dtype)

    def coordinates(self, index: np.ndarray) -> np.ndarray:
        """The (3, n) coordinates of flat indices."""
        return np.array(np.unravel_index(index - self.start, self.padded))

    def window(self, radius: int = 1) -> Window:
        assert radius <= self.radius, "the gutters are too narrow for this window"
        moves, vectors, radii = window_moves(self.geometry, radius)
        return Window(moves @ self.strides, vectors, radii)


@functools.lru_cache(64)
def window_moves(geometry: Geometry, radius: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A window's displacements in pixels and in pixel sizes, in memory order, and its radii."""
    radii = geometry.radii(radius)
    moves = np.array([m for m in itertools.product(*(range(-r, r + 1) for r in radii)) if any(m)], np.int64)
    moves = moves.reshape(-1, 3)
    return moves, moves * np.where(radii, geometry.steps, 0), np.array(radii, np.int64)


def tile_boxes(shape: tuple[int, ...], size: tuple[int, ...]) -> list[Box]:
    """Boxes of at most `size` that tile `shape`."""
    cuts = [[slice(i, min(i + s, n)) for i in range(0, n, s)] for n, s in zip(shape, size, strict=True)]
    return list(itertools.product(*cuts))


def slabs(shape: tuple[int, ...], pixels: int = SLAB_SIZE) -> list[Box]:
    """Boxes of at most `pixels` pixels that tile a shape, each contiguous in C order."""
    if 0 < math.prod(shape) <= pixels:
        return [tuple([slice(0, length) for length in shape])]
    return tile_boxes(
        shape, tuple(max(1, pixels // math.prod(shape[axis + 1 :])) for axis in range(len(shape)))
    )


def parts_within(box: Box, halo: tuple[int, ...], shape: tuple[int, ...], pixels: int) -> list[Box]:
    """Parts of `box` that hold at most `pixels` with their halo, unless they would be mostly halo."""
    size = [part.stop - part.start for part in box]
    whole = tuple(size)

    def needed() -> int:
        return math.prod(
            min(n + 2 * reach, length) for n, reach, length in zip(size, halo, shape, strict=True)
        )

    while needed() > pixels and max(size) > max(2 * max(halo), 32):
        halve_longest(size)
    return [
        tuple(slice(p.start + b.start, p.stop + b.start) for p, b in zip(part, box, strict=True))
        for part in tile_boxes(whole, tuple(size))
    ]


def halve_longest(size: list[int]) -> None:
    axis = size.index(max(size))
    size[axis] = -(-size[axis] // 2)


def grow(box: Box, margin: tuple[int, ...], shape: tuple[int, ...]) -> tuple[Box, Box]:
    """`box` widened by `margin` within `shape`, and where `box` lies in that."""
    outer = tuple(
        slice(max(b.start - m, 0), min(b.stop + m, n)) for b, m, n in zip(box, margin, shape, strict=True)
    )
    return outer, relative(box, outer)


def relative(box: Box, outer: Box) -> Box:
    """Where `box` lies in `outer`."""
    return tuple(slice(b.start - o.start, b.stop - o.start) for b, o in zip(box, outer, strict=True))


def bounding_box(mask: np.ndarray) -> Box:
    """The smallest box that holds a (Z, Y, X) mask that is not empty."""
    rows = np.asarray(mask.any(axis=2))
    used = map(np.flatnonzero, (rows.any(axis=1), rows.any(axis=0), mask.any(axis=(0, 1))))
    return tuple(slice(int(index[0]), int(index[-1]) + 1) for index in used)


def corner(box: Box) -> np.ndarray:
    """(3, 1): where a box starts."""
    return np.array([[part.start] for part in box])
