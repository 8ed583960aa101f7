"""Smooth fields as cubic B-splines, fitted to values or slopes on a lattice under a penalty on bending.

With NumPy's products and SciPy's splines and Cholesky solver in place of these kernels and those of
`algebra`, a whole run took 1.4 times as long at 128², 1.3 times at 512² and 2048², and as long on
a 1 mm brain.
"""

import functools
import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._compute.fastmath import i64
from ..._compute.jit import kernel
from ...parameters import MAX_CLUSTERS
from .algebra import banded, multiply, solve_in_place
from .constants import SEGMENTS, K

VALUE = 3  # In place of the axis of a slope: the spline itself.
_PIECES = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6  # By power of t.
_TO_NODES, _MOMENTS, _PRODUCTS = range(3)


@dataclass(frozen=True)
class SplineField:
    """A spline over a box, held within `limits` so that it cannot run wild outside the mask."""

    kind: str
    box: np.ndarray  # (2, 3): the lowest and highest pixel coordinates.
    coefficients: np.ndarray  # Along (Z, Y, X).
    limits: tuple[float, float]

    def on_grid(self, z: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        values = self.unlimited(z, y, x).astype(np.float32).reshape(len(z), len(y), len(x))
        return values.clip(*self.limits, out=values)

    def unlimited(self, *coordinates: np.ndarray) -> np.ndarray:
        """Its flat values on a grid of ascending integer `coordinates`, whatever the limits."""
        along = zip(coordinates, *self.box.tolist(), self.coefficients.shape, strict=True)
        bases = [_basis(at, low, high, size, _PIECES) for at, low, high, size in along]
        near = self.coefficients[tuple([slice(first, stop) for _, _, first, stop in bases])]
        values, inner = near.ravel(), 1
        for spans, factors, first, stop in bases[::-1]:
            if len(spans) * (stop - first) > 1:
                values = multiply(spans, factors, values, stop - first, inner)
            inner *= len(spans)
        return values


def splines_over(nodes: tuple[np.ndarray, ...], steps: tuple[float, ...], tiles: int = 1) -> "Splines":
    """The frames of a series and the files of a batch mostly share theirs."""
    segment = K.segment
    if tiles > 1:  # In a mosaic each segment needs a few tiles to hold it.
        extents = (np.ptp(at) * step if len(at) > 1 else 1 for at, step in zip(nodes, steps, strict=True))
        segment = max(segment, math.sqrt(math.prod(sorted(extents)[1:]) * 3 / tiles))
    return _cached(tuple([along.tobytes() for along in nodes]), steps, segment)


@functools.lru_cache(16)
def _cached(nodes: tuple[bytes, ...], steps: tuple[float, ...], segment: float) -> "Splines":
    return Splines(tuple(np.frombuffer(along, np.int64).copy() for along in nodes), steps, segment)


class _Design(NamedTuple):
    """What least squares need to know of the splines."""

    spans: np.ndarray  # The rows of all the `banded` matrices, each of which acts along one axis,
    factors: np.ndarray  # and their factors.
    # By purpose, the slope's axis or VALUE, and then Z, Y and X: a matrix's first row, its end and its width.
    matrices: np.ndarray
    penalties: np.ndarray  # (2, products): for the bending and for the mean square.
    entries: np.ndarray  # For each entry of the normal matrix, which product it is, or -1 for none.
    layout: np.ndarray  # That matrix's `firsts` and `rows`, as `solve_in_place` takes them.


class Splines:
    """The splines over a lattice with `nodes` along Z, Y and X. Lengths are shares of its longest side."""

    def __init__(self, nodes: tuple[np.ndarray, ...], steps: tuple[float, ...], segment: float) -> None:
        self.box = np.array([(along[0], along[-1]) for along in nodes]).T
        extents = np.ptp(self.box, axis=0)
        lengths = [float(n * step) if n else 0.0 for n, step in zip(extents, steps, strict=True)]
        longest = max(*lengths, 1.0)
        self.axes = [axis for axis in range(3) if lengths[axis]]
        most = min(math.ceil(longest / segment), SEGMENTS[0]) if len(self.axes) < 3 else SEGMENTS[1]
        sides = tuple(round(length / longest, 3) or 1e-3 * bool(length) for length in lengths)
        self.shape = tuple(3 + max(round(most * side), 1) if side else 1 for side in sides)
        self.count, self.longest, self.segment = math.prod(self.shape), longest, longest / most
        self.pixels = [longest / step for step in steps]  # In that length, along each axis.
        bases = [
            [_dense(at, at[0], at[-1], size, order) / (side or 1) ** order for order in range(2)]
            for at, size, side in zip(nodes, self.shape, sides, strict=True)
        ]
        self._design = _Design(*_stacked(bases), _penalties(self.shape, sides), *_normal_layout(self.shape))

    def values(self, coefficients: np.ndarray, slope: int = VALUE) -> np.ndarray:
        """The spline at the nodes or, given an axis, its `slope` along that."""
        return _along_axes(*self._design[:3], _TO_NODES, slope, coefficients)

    def fit(
        self,
        slopes: np.ndarray,
        weights: np.ndarray,
        targets: np.ndarray,
        prices: tuple[float, float],
        mixed: np.ndarray,
        own: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients by least squares, and the fitted values in the shape of `targets`.

        For each of the `slopes` there is a row of `weights` at the nodes, and of weighted `targets`. The
        `prices` are those of the bending and of the mean square. Any further unknown has a `mixed` row, its
        weighted effect at the nodes, and an `own` one: its product with itself, and its target.
        """
        return _fit(*self._design, slopes, weights, targets, *prices, mixed, own)


def _pairs(size: int) -> tuple[np.ndarray, ...]:
    """A spline overlaps only the three on either side, so only those products are summed, and each once."""
    return np.nonzero(np.tri(size) - np.tri(size, k=-4))


def _stacked(bases: list[list[np.ndarray]]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The first three fields of a `_Design`, from each axis's (nodes, size) basis and its slope."""
    table, parts, rows, places = np.zeros((3, VALUE + 1, 3, 3), np.int64), [], 0, 0
    for axis, order in itertools.product(range(3), range(2)):
        basis = bases[axis][order]
        a, b = _pairs(basis.shape[1])
        for purpose, matrix in enumerate((basis, basis.T, (basis[:, a] * basis[:, b]).T)):
            spans, factors = banded(matrix)
            spans[:, 2] += places
            table[purpose, axis if order else slice(None), axis] = rows, rows + len(spans), matrix.shape[1]
            parts.append((spans, factors))
            rows, places = rows + len(spans), places + len(factors)
    spans, factors = map(np.concatenate, zip(*parts, strict=True))
    return spans, factors, table.reshape(-1, 3)


def _normal_layout(shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The last two fields of a `_Design`, with room for one further unknown for each class."""
    count, sides = math.prod(shape), []
    for size in shape:
        a, b = _pairs(size)
        sides.append((np.append(a, b), np.append(b, a), np.tile(np.arange(len(a)), 2)))
    rows, columns, products = (
        np.ravel_multi_index(np.ix_(*along), [each.max() + 1 for each in along]).ravel()
        for along in zip(*sides, strict=True)
    )
    unknowns = np.arange(count + MAX_CLUSTERS)
    firsts = np.where(unknowns < count, count, 0)
    np.minimum.at(firsts, rows, columns)
    starts = np.cumsum(unknowns + 1 - firsts) - unknowns - 1
    entries, lower = np.full(starts[count], -1), columns <= rows
    entries[(starts[rows] + columns)[lower]] = products[lower]
    return entries, np.array([firsts, starts])


def _penalties(shape: tuple[int, ...], sides: tuple[float, ...]) -> np.ndarray:
    """The products of the splines in their thin-plate bending energy, and in their mean square."""
    grams, at = [], np.arange(1, 128, 2)
    for size, side in zip(shape, sides, strict=True):
        # Lengths are in segments, and a thin slab counts as one segment thick.
        bases = [_dense(at, 0, 128, size, d) / max(side * (max(shape) - 3), 1) ** d for d in range(3)]
        grams.append([(basis.T @ basis)[_pairs(size)] / len(at) for basis in bases])

    def product(orders: np.ndarray) -> np.ndarray:
        return np.einsum("z,y,x->zyx", *(gram[d] for gram, d in zip(grams, orders, strict=True))).ravel()

    one = np.eye(3, dtype=int)
    return np.array([sum(product(a + b) for a in one for b in one), product(0 * one[0])])


def _dense(at: np.ndarray, low: int, high: int, size: int, derivative: int) -> np.ndarray:
    """The (n, size) B-splines, or a derivative, over a length of 1."""
    pieces, out = _PIECES, np.zeros((len(at), size))
    if size == 1:
        return out + (derivative == 0)
    for _ in range(derivative):
        pieces = np.roll(pieces * np.arange(4)[:, None], -1, axis=0) * (size - 3)
    spans, factors, first, _ = _basis(at, low, high, size, pieces)
    np.put_along_axis(out, first + spans[:, :1] + np.arange(4), factors.reshape(-1, 4), axis=1)
    return out


@kernel
def _basis(
    at: np.ndarray, low: int, high: int, size: int, pieces: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int, int]:
    """The `banded` B-splines at some coordinates, and which of them that matrix holds: the first and the end.

    Just outside `low` to `high`, the end pieces go on.
    """
    spans, factors = np.zeros((len(at), 3), np.int64), np.zeros(4 * len(at))
    width, pace, first, piece = min(size, 4), (size - 3) / max(high - low, 1), 0, 0
    for i in range(len(at)):
        scaled = min(max((at[i] - low) * pace, -1.0), size - 2.0)
        piece = max(min(int(scaled), size - 4), 0)
        first, t = first if i else piece, scaled - piece
        spans[i, 0], spans[i, 1], spans[i, 2] = piece - first, width, 4 * i
        for k in range(4):
            cubic = pieces[0, k] + t * (pieces[1, k] + t * (pieces[2, k] + t * pieces[3, k]))
            factors[4 * i + k] = cubic if size > 1 else 1.0
    return spans, factors, first, piece + width


@kernel
def _along_axes(
    spans: np.ndarray, factors: np.ndarray, matrices: np.ndarray, purpose: int, slope: int, array: np.ndarray
) -> np.ndarray:
    """Multiply a flat (Z, Y, X) array along each axis. It is small whenever X, the slowest, has its turn."""
    done = 1
    for turn in range(3):
        which = 3 * (purpose * (VALUE + 1) + slope) + (2 - turn if purpose == _TO_NODES else turn)
        first, stop, length = matrices[which, 0], matrices[which, 1], matrices[which, 2]
        if length * (stop - first) > 1:
            inner = done if purpose == _TO_NODES else len(array) // (done * length)
            array = multiply(spans[first:stop], factors, array, length, inner)
        done *= stop - first
    return array


@kernel
def _fit(
    spans: np.ndarray,
    factors: np.ndarray,
    matrices: np.ndarray,
    penalties: np.ndarray,
    entries: np.ndarray,
    layout: np.ndarray,
    slopes: np.ndarray,
    weights: np.ndarray,
    targets: np.ndarray,
    stiffness: float,
    shrinkage: float,
    mixed: np.ndarray,
    own: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    rows, count = layout[1], layout.shape[1] - MAX_CLUSTERS
    products, x = np.zeros(penalties.shape[1] + 1), np.zeros(count + len(own))
    matrix, fitted = np.zeros(rows[len(x) - 1] + len(x)), np.zeros(targets.shape)
    for i in range(penalties.shape[1]):
        products[i] = stiffness * penalties[0, i] + shrinkage * penalties[1, i]
    for k in range(len(slopes)):
        _add(_along_axes(spans, factors, matrices, i64(_PRODUCTS), slopes[k], weights[k]), products)
        _add(_along_axes(spans, factors, matrices, i64(_MOMENTS), slopes[k], targets[k]), x)
    for i in range(len(entries)):
        matrix[i] = products[entries[i]]
    for k in range(len(own)):
        row = matrix[rows[count + k] :]
        _add(_along_axes(spans, factors, matrices, i64(_MOMENTS), i64(VALUE), mixed[k]), row)
        row[count + k], x[count + k] = own[k, 0], own[k, 1]
    solve_in_place(matrix, x, layout[0], rows)
    for k in range(len(slopes)):
        _add(_along_axes(spans, factors, matrices, i64(_TO_NODES), slopes[k], x[:count]), fitted[k])
    return x[:count], fitted


@kernel
def _add(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(source)):
        target[i] += source[i]
