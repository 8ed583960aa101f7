"""Smooth fields as cubic B-splines, fitted to values or slopes on a lattice under a penalty on bending."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .algebra import along_axes, solve_in_place
from .constants import SEGMENTS, K

_PIECES = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6  # By power of t.


@dataclass(frozen=True)
class SplineField:
    """A spline over a box, held within `limits` so that it cannot run wild outside the mask."""

    kind: str
    box: np.ndarray  # (2, 3): the lowest and highest pixel coordinates.
    coefficients: np.ndarray  # Along (Z, Y, X).
    limits: tuple[float, float]

    def on_grid(self, z: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        along = zip((z, y, x), self.box.T, self.coefficients.shape, strict=True)
        along_z, along_y, along_x = (_basis(_unit(at, *ends), size) for at, ends, size in along)
        values = along_axes([along_z, along_y, along_x.T], self.coefficients).astype(np.float32)
        return np.clip(values, *self.limits, out=values)


def splines_over(nodes: tuple[np.ndarray, ...], steps: tuple[float, ...], tiles: int = 1) -> "Splines":
    """The frames of a series and the files of a batch mostly share theirs."""
    segment = K.segment
    if tiles > 1:  # In a mosaic each segment needs a few tiles to hold it.
        area = math.prod(
            sorted(
                np.ptp(along) * step if len(along) > 1 else 1
                for along, step in zip(nodes, steps, strict=True)
            )[1:]
        )
        segment = max(segment, math.sqrt(area * 3 / tiles))
    return _cached(tuple(tuple(along.tolist()) for along in nodes), steps, segment)


@functools.lru_cache(16)
def _cached(nodes: tuple[tuple[int, ...], ...], steps: tuple[float, ...], segment: float) -> "Splines":
    return Splines(tuple(map(np.array, nodes)), steps, segment)


class Splines:
    """The splines over a lattice with `nodes` along Z, Y and X. Lengths are shares of its longest side."""

    def __init__(self, nodes: tuple[np.ndarray, ...], steps: tuple[float, ...], segment: float) -> None:
        self.box = np.array([(along[0], along[-1]) for along in nodes], float).T
        lengths = [
            float(n * step) if n else 0.0 for n, step in zip(np.ptp(self.box, axis=0), steps, strict=True)
        ]
        self.longest = max(*lengths, 1.0)
        self.axes = [axis for axis in range(3) if lengths[axis]]
        most = min(math.ceil(self.longest / segment), SEGMENTS[0]) if len(self.axes) < 3 else SEGMENTS[1]
        self.sides = tuple(round(length / self.longest, 3) or 1e-3 * bool(length) for length in lengths)
        self.shape = tuple(3 + max(round(most * side), 1) if side else 1 for side in self.sides)
        units = [_unit(along, *ends) for along, ends in zip(nodes, self.box.T, strict=True)]
        # By axis, then the basis and its slope.
        self._bases = [
            (_basis(at, size), _basis(at, size, 1) / (side or 1))
            for at, size, side in zip(units, self.shape, self.sides, strict=True)
        ]
        # A spline overlaps only the three on either side, so only those products are summed.
        bands = [_band(size) for size in self.shape]
        pairs = [
            [(basis[:, a] * basis[:, b]).T for basis in both]
            for both, (a, b) in zip(self._bases, bands, strict=True)
        ]
        # By the axis whose slope is meant, or None: the matrices to the nodes, from them, and for products.
        self._to, self._from, self._products = (
            {slope: _matrices(by_axis, slope) for slope in (None, *self.axes)}
            for by_axis in (self._bases, [[basis.T for basis in both] for both in self._bases], pairs)
        )
        self._band = tuple(
            np.ravel_multi_index(np.ix_(*side), self.shape).ravel() for side in zip(*bands, strict=True)
        )
        self.count = math.prod(self.shape)
        self._firsts = np.full(self.count, self.count)
        np.minimum.at(self._firsts, *self._band)
        self.size, self.bending = (matrix[self._band] for matrix in _penalties(self.shape, self.sides))
        self.pixels = [self.longest / step for step in steps]  # In that length, along each axis.
        self.segment = self.longest / most

    def values(self, coefficients: np.ndarray, slope: int | None = None) -> np.ndarray:
        """The spline at the nodes or, given an axis, its `slope` along that."""
        return along_axes(self._to[slope], coefficients.reshape(self.shape))

    def products(self, weights: np.ndarray, slope: int | None = None) -> np.ndarray:
        """The band of the normal matrix for least squares, as `size` and `bending` hold theirs."""
        return along_axes(self._products[slope], weights).ravel()

    def moments(self, amounts: np.ndarray, slope: int | None = None) -> np.ndarray:
        """The sum over the nodes of `amounts` times each basis function."""
        return along_axes(self._from[slope], amounts).ravel()

    def solve(
        self, band: np.ndarray, target: np.ndarray, others: Sequence[tuple[np.ndarray, float, float]] = ()
    ) -> np.ndarray:
        """The coefficients that solve normal equations.

        `others` are further unknowns, each with its products with the splines and itself, and its target.
        """
        matrix, x = (
            np.zeros((self.count + len(others),) * 2),
            np.append(target, [other[2] for other in others]),
        )
        matrix[self._band] = band
        for row, (mixed, own, _) in enumerate(others, self.count):
            matrix[row, : self.count], matrix[row, row] = mixed, own
        solve_in_place(matrix, x, np.append(self._firsts, np.zeros(len(others), int)))
        return x[: self.count]


def _matrices(by_axis: Sequence[Sequence[np.ndarray]], slope: int | None) -> list[np.ndarray]:
    z, y, x = (both[axis == slope] for axis, both in enumerate(by_axis))
    return [np.ascontiguousarray(matrix) for matrix in (z, y, x.T)]


def _band(size: int) -> tuple[np.ndarray, ...]:
    return np.nonzero(np.abs(np.subtract.outer(np.arange(size), np.arange(size))) < 4)


def _unit(at: np.ndarray, low: float, high: float) -> np.ndarray:
    return (at - low) / max(high - low, 1)


def _basis(at: np.ndarray, size: int, derivative: int = 0) -> np.ndarray:
    """The (n, size) B-splines, or a derivative, at points of 0..1. Just outside, the end pieces go on."""
    if size == 1:
        return np.full((len(at), 1), float(derivative == 0))
    scaled = np.clip(at * (size - 3), -1, size - 2)
    piece = np.clip(scaled.astype(int), 0, size - 4)
    pieces = _PIECES
    for _ in range(derivative):
        pieces = pieces[1:] * np.arange(1, len(pieces))[:, None] * (size - 3)
    out = np.zeros((len(at), size))
    out[np.arange(len(at))[:, None], piece[:, None] + np.arange(4)] = (
        np.vander(scaled - piece, len(pieces), True) @ pieces
    )
    return out


def _penalties(shape: tuple[int, ...], sides: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Matrices for a spline's mean square, and for its thin-plate bending energy."""
    at = (np.arange(64) + 0.5) / 64
    # Lengths are in segments, and a thin slab counts as one segment thick.
    grams = [
        [
            (b := _basis(at, size, d) / (max(side * (max(shape) - 3), 1)) ** d).T @ b / len(at)
            for d in range(3)
        ]
        for size, side in zip(shape, sides, strict=True)
    ]

    def product(orders: np.ndarray) -> np.ndarray:
        return functools.reduce(np.kron, [gram[order] for gram, order in zip(grams, orders, strict=True)])

    one = np.eye(3, dtype=int)
    return product(0 * one[0]), np.sum([product(a + b) for a in one for b in one], axis=0)
