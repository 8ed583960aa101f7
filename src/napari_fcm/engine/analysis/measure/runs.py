"""Objects as runs of pixels along X, and the sums over them.

``regionprops`` takes about a millisecond an object in Python. Over runs, the cost follows the pixels.
"""

from typing import NamedTuple

import numpy as np

from ..._arrays.slabs import number_values, whole_numbers
from ..._compute.jit import kernel


class Runs(NamedTuple):
    """Object k has the label ``labels[k]`` and the runs ``spans[starts[k] : starts[k + 1]]``.

    A span is (z, y, first x, last x + 1). Each object's spans are in raster order.
    """

    labels: np.ndarray
    starts: np.ndarray
    spans: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray) -> "Runs":
        """From (Z, Y, X) labels as `plain_labels` gives them."""
        return cls.grouped(*_find_runs(labels))

    @classmethod
    def grouped(cls, owners: np.ndarray, spans: np.ndarray) -> "Runs":
        """From spans in raster order, and the label of each."""
        labels, index = number_values(owners)
        starts = np.append(0, np.cumsum(np.bincount(index)))
        return cls(labels, starts, _group(index, starts, spans))

    @classmethod
    def joined(cls, parts: "list[tuple[np.ndarray, np.ndarray]]") -> "Runs":
        """From the labels and spans of several tiles, in the frame's coordinates."""
        owners, spans = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        order = np.lexsort(spans.T[::-1])
        return cls.grouped(owners[order], spans[order])

    @property
    def owners(self) -> np.ndarray:
        """The label of each span."""
        return np.repeat(self.labels, np.diff(self.starts))


def plain_labels(labels: np.ndarray, name: str = "objects") -> np.ndarray:
    """Labels of any dtype in one of the two that the kernels are compiled for."""
    if np.can_cast(labels.dtype, np.int32):
        return np.ascontiguousarray(labels, np.int32)
    return whole_numbers(labels, name).reshape(labels.shape)


def span_origin(box: tuple[slice, ...]) -> np.ndarray:
    """What moves the spans of a tile into the frame's coordinates."""
    return np.array([box[0].start, box[1].start, box[2].start, box[2].start], np.int32)


@kernel
def _find_runs(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    depth, height, width = labels.shape
    count = 0
    for z in range(depth):
        for y in range(height):
            row = labels[z, y]
            count += row[0] != 0
            for x in range(1, width):
                count += (row[x] != row[x - 1]) & (row[x] != 0)
    owners, spans = np.empty(count, np.int64), np.empty((count, 4), np.int32)
    n = 0
    for z in range(depth):
        for y in range(height):
            row, first = labels[z, y], 0
            for x in range(1, width + 1):
                if x == width or row[x] != row[first]:
                    if row[first] != 0:
                        owners[n] = row[first]
                        spans[n, 0], spans[n, 1], spans[n, 2], spans[n, 3] = z, y, first, x
                        n += 1
                    first = x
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
        whole = self.zeros(k, self.total.shape[1])
        np.add.at(whole.n, index, self.n)
        np.add.at(whole.total, index, self.total)
        shift = np.nan_to_num(self.mean - whole.mean[index])
        np.add.at(whole.scatter, index, self.scatter + np.einsum("k,ki,kj->kij", self.n, shift, shift))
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
