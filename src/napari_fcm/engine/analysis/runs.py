"""Objects as runs of pixels along X, and the sums over them.

``regionprops`` takes about a millisecond for each object. Even ``np.bincount`` over the pixels makes the job
from a file to a table take 2.4 to 3.2 times as long in a plane, and 1.3 times in a volume
(benchmarks/object_kernels.py).
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from .._arrays.geometry import Box
from .._arrays.slabs import number_values, whole_numbers
from .._compute.jit import kernel
from ..types import ArrayLike


class Runs(NamedTuple):
    """Object k has the label ``labels[k]`` and the runs ``spans[starts[k] : starts[k + 1]]``.

    A span is (z, y, first x, last x + 1). Each object's spans are in raster order.
    """

    labels: np.ndarray
    starts: np.ndarray
    spans: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray) -> "Runs":
        """From a C-ordered (Z, Y, X) mask, or labels as `plain_labels` gives them."""
        return cls.grouped(*_find_runs(labels))

    @classmethod
    def grouped(cls, owners: np.ndarray, spans: np.ndarray) -> "Runs":
        """From spans in raster order, and the label of each."""
        labels, index = number_values(owners)
        starts = np.append(0, np.cumsum(np.bincount(index)))
        return cls(labels, starts, _group(index, starts, spans))

    @classmethod
    def joined(cls, parts: "Iterable[Runs]") -> "Runs":
        """From those of several tiles, in the frame's coordinates. Spans that a seam cut are mended."""
        owners, spans = (
            np.concatenate(each) for each in zip(*((p.owners, p.spans) for p in parts), strict=True)
        )
        order = np.lexsort((*spans.T[2::-1], owners))
        return cls.grouped(owners[order], spans[order]).bridged(0)

    def bridged(self, gap: float) -> "Runs":
        """With the gaps of up to that many pixels closed, within each row of each object."""
        z, y, first, stop = self.spans.T
        new = np.ones(len(z), bool)
        new[1:] = (z[1:] != z[:-1]) | (y[1:] != y[:-1]) | (first[1:] - stop[:-1] > gap)
        new[self.starts[:-1]] = True
        spans = self.spans[new]
        spans[:, 3] = stop[np.roll(new, -1)]
        return Runs(self.labels, np.append(0, np.cumsum(new))[self.starts], spans)

    @property
    def owners(self) -> np.ndarray:
        """The label of each span."""
        return np.repeat(self.labels, np.diff(self.starts))

    def moved(self, box: Box) -> "Runs":
        """From the coordinates of a tile into those of its frame."""
        z, y, x = (cut.start for cut in box)
        return self._replace(spans=self.spans + np.array([z, y, x, x], np.int32))

    def select(self, kept: np.ndarray) -> "Runs":
        """Of some of the objects."""
        counts = np.diff(self.starts)
        return Runs(self.labels[kept], np.append(0, counts[kept].cumsum()), self.spans[kept.repeat(counts)])


def at_edges(runs: Runs, shape: tuple[int, ...]) -> np.ndarray:
    """For each object and each of Z, Y and X, whether it touches an end of the frame along that axis.

    An axis of length 1 has no ends.
    """
    touches = (runs.spans[:, :3] == 0) | (runs.spans[:, [0, 1, 3]] + (1, 1, 0) == shape)
    return np.logical_or.reduceat(touches, runs.starts[:-1]) & (np.array(shape) > 1)


def paint(canvas: np.ndarray, runs: Runs, values: ArrayLike) -> np.ndarray:
    """Write a value, or one for each object, to a C-ordered (Z, Y, X) array, and return that."""
    _paint(canvas, runs.starts, runs.spans, np.full(len(runs.labels), values, canvas.dtype))
    return canvas


@kernel
def _paint(canvas: np.ndarray, starts: np.ndarray, spans: np.ndarray, values: np.ndarray) -> None:
    for k in range(len(values)):
        for n in range(starts[k], starts[k + 1]):
            row = canvas[spans[n, 0], spans[n, 1]]
            for x in range(spans[n, 2], spans[n, 3]):
                row[x] = values[k]


def plain_labels(labels: np.ndarray) -> np.ndarray:
    """Labels of any dtype in one of the two that the kernels are compiled for."""
    if np.can_cast(labels.dtype, np.int32):
        return np.ascontiguousarray(labels, np.int32)
    return whole_numbers(labels, "objects").reshape(labels.shape)


@kernel
def _find_runs(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    depth, height, width = labels.shape
    count = 0
    for z in range(depth):
        for y in range(height):
            row = labels[z, y]
            count += row[0] != 0
            rest = row[1:]
            for x in range(len(rest)):
                count += (rest[x] != row[x]) & (rest[x] != 0)
    owners, spans = np.empty(count, np.int64), np.empty((count, 4), np.int32)
    n = 0
    for z in range(depth):
        for y in range(height):
            row, x = labels[z, y], 0
            while x < width:
                first, label = x, row[np.uint64(x)]
                while x < width and row[np.uint64(x)] == label:
                    x += 1
                if label != 0:
                    owners[n] = label
                    spans[n, 0], spans[n, 1], spans[n, 2], spans[n, 3] = z, y, first, x
                    n += 1
    return owners, spans


@kernel
def _group(index: np.ndarray, starts: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """A counting sort."""
    grouped, free = np.empty(spans.shape, np.int32), starts.copy()
    for n in range(len(index)):
        for column in range(4):
            grouped[free[index[n]], column] = spans[n, column]
        free[index[n]] += 1
    return grouped


class Moments(NamedTuple):
    """For each of k objects: a count, the sum of a d-vector, and its (d, d) scatter about its mean."""

    n: np.ndarray
    total: np.ndarray
    scatter: np.ndarray

    @classmethod
    def zeros(cls, k: int, d: int) -> "Moments":
        return cls(np.zeros(k), np.zeros((k, d)), np.zeros((k, d, d)))

    @classmethod
    def concatenate(cls, parts: "Iterable[Moments]") -> "Moments":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: np.ndarray) -> "Moments":
        return Moments(*(column[rows] for column in self))

    def plus(self, other: "Moments") -> "Moments":
        """Of each object joined to the one in the same row of `other`."""
        n, shift = self.n + other.n, self.mean - other.mean
        between = np.einsum("k,ki,kj->kij", self.n * other.n / n, shift, shift)
        return Moments(n, self.total + other.total, self.scatter + other.scatter + between)

    @property
    def mean(self) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return self.total / self.n[:, None]

    @property
    def covariance(self) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return self.scatter / self.n[:, None, None]

    def pooled(self, index: np.ndarray, k: int) -> "Moments":
        """The moments of the k wholes whose parts these are. Part i belongs to whole ``index[i]``."""
        whole = Moments(np.bincount(index, self.n, k), *self.zeros(k, self.total.shape[1])[1:])
        for i, column in enumerate(self.total.T):
            whole.total[:, i] = np.bincount(index, column, k)
        shift = np.nan_to_num(self.mean - whole.mean[index])
        for i, j in np.ndindex(whole.scatter.shape[1:]):
            own = self.scatter[:, i, j] + self.n * shift[:, i] * shift[:, j]
            whole.scatter[:, i, j] = np.bincount(index, own, k)
        return whole


def place_moments(runs: Runs) -> Moments:
    """Of each object's pixel coordinates."""
    moments = Moments.zeros(len(runs.labels), 3)
    _sum_places(runs.starts, runs.spans, *moments)
    return moments


@kernel
def _sum_places(
    starts: np.ndarray, spans: np.ndarray, count: np.ndarray, total: np.ndarray, scatter: np.ndarray
) -> None:
    middle = np.empty(3)
    for k in range(len(count)):
        for n in range(starts[k], starts[k + 1]):
            length = float(spans[n, 3] - spans[n, 2])
            count[k] += length
            total[k, 0] += length * spans[n, 0]
            total[k, 1] += length * spans[n, 1]
            total[k, 2] += length * (spans[n, 2] + spans[n, 3] - 1) / 2
        z, y, x = total[k, 0] / count[k], total[k, 1] / count[k], total[k, 2] / count[k]
        for n in range(starts[k], starts[k + 1]):
            length = float(spans[n, 3] - spans[n, 2])
            middle[0], middle[1] = spans[n, 0] - z, spans[n, 1] - y
            middle[2] = (spans[n, 2] + spans[n, 3] - 1) / 2 - x
            for i in range(3):
                for j in range(3):
                    scatter[k, i, j] += length * middle[i] * middle[j]
            scatter[k, 2, 2] += length * (length * length - 1) / 12


def value_moments(runs: Runs, values: np.ndarray) -> tuple[Moments, np.ndarray]:
    """Of each object's finite values in a (Z, Y, X) channel, and their greatest."""
    finite = np.isfinite(values) if values.dtype.kind == "f" else np.empty((0, 0, 0), bool)
    kind = next(kind for kind in (np.uint16, np.float32, np.float64) if np.can_cast(values.dtype, kind))
    moments, peak = Moments.zeros(len(runs.labels), 1), np.empty(len(runs.labels))
    _sum_values(runs.starts, runs.spans, np.ascontiguousarray(values, kind), finite.copy("C"), *moments, peak)
    peak[moments.n == 0] = np.nan
    return moments, peak


@kernel
def _sum_values(
    starts: np.ndarray,
    spans: np.ndarray,
    values: np.ndarray,
    finite: np.ndarray,
    count: np.ndarray,
    total: np.ndarray,
    scatter: np.ndarray,
    peak: np.ndarray,
) -> None:
    everywhere = finite.size == 0
    for k in range(len(count)):
        # Sums about the object's first value, so that a large offset costs the variance no digits.
        size, pivot, first, second, top = 0, 0.0, 0.0, 0.0, 0.0
        for n in range(starts[k], starts[k + 1]):
            z, y = spans[n, 0], spans[n, 1]
            for x in range(spans[n, 2], spans[n, 3]):
                if everywhere or finite[z, y, x]:
                    value = np.float64(values[z, y, x])
                    if size == 0:
                        pivot = top = value
                    size += 1
                    first += value - pivot
                    second += (value - pivot) * (value - pivot)
                    top = max(top, value)
        count[k], total[k, 0], peak[k] = size, first + size * pivot, top
        scatter[k, 0, 0] = max(second - first * first / max(size, 1), 0.0)
