"""The exact Euclidean distance map and the nearest labels, at a cost that follows the pixels that matter.

SciPy's ``distance_transform_edt`` gives the same, but takes about 50 bytes a voxel. With this file, the job
from a file to a table is 1.8 to 2.7 times as fast in a plane, and 4.0 times in a volume
(benchmarks/object_kernels.py).
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ..._compute.jit import kernel
from ..._compute.threads import map_threads
from ..runs import plain_labels

_PIECE = 1 << 16
_ROUNDING = 1e-12  # A pixel at exactly the reach is within it.


def distance_map(mask: np.ndarray, steps: Sequence[float]) -> np.ndarray:
    """Each voxel's distance to the background of a (Z, Y, X) mask. The image's edge is not background."""
    far = np.float32(_beyond(mask.shape, steps))
    squared = np.multiply(mask, far, order="C")
    _transform(squared, np.empty(0, np.int32), steps, float(far), (2, 1, 0))
    return np.sqrt(squared, out=squared)


def nearest_labels(labels: np.ndarray, steps: Sequence[float], reach: float = math.inf) -> np.ndarray:
    """(Z, Y, X) labels, with each 0 replaced by the nearest label within `reach`. Ties go as in SciPy."""
    far = min(_beyond(labels.shape, steps), reach * reach * (1 + _ROUNDING) + _ROUNDING)
    dtype: Any = np.float64
    if far < 2**22 and all(
        step == int(step) for step in steps
    ):  # Whole numbers, which float32 holds exactly.
        far, dtype = math.floor(far) + 0.5, np.float32
    squared, nearest = np.multiply(labels == 0, dtype(far), order="C"), np.array(plain_labels(labels))
    _transform(squared, nearest.ravel(), steps, far, (0, 1, 2))
    return nearest.astype(labels.dtype, copy=False)


def _beyond(shape: tuple[int, ...], steps: Sequence[float]) -> float:
    return sum((n * step) ** 2 for n, step in zip(shape, steps, strict=True))


def _transform(
    squared: np.ndarray, labels: np.ndarray, steps: Sequence[float], far: float, axes: tuple[int, ...]
) -> None:
    for axis in axes:
        length, stride = squared.shape[axis], math.prod(squared.shape[axis + 1 :])
        if length > 1:
            lines, count = range(squared.size // length), max(1, _PIECE // length)
            pieces = [(start, min(start + count, len(lines))) for start in lines[::count]]
            sweep = partial(_sweep, squared.ravel(), labels, length, stride, float(steps[axis]) ** 2, far)
            map_threads(sweep, pieces)


@kernel
def _sweep(
    squared: np.ndarray,
    labels: np.ndarray,
    length: int,
    stride: int,
    weight: float,
    far: float,
    lines: tuple[int, int],
) -> None:
    """Replace each line by its lower envelope of parabolas (Felzenszwalb & Huttenlocher), run by run.

    Values stop at `far`. Each parabola carries its label along, unless `labels` is empty.
    """
    apex, height, start = np.empty(length, np.int64), np.empty(length), np.empty(length)
    carried = np.empty(length, labels.dtype)
    for line in range(lines[0], lines[1]):
        origin = line // stride * stride * length + line % stride
        stop = 0
        while stop < length:
            while stop < length and squared[np.uint64(origin + stop * stride)] == 0:
                stop += 1
            first, top = stop, -1
            if first == length:
                break
            for i in range(max(first - 1, 0), length):
                at = np.uint64(origin + i * stride)
                if squared[at] < far:
                    value, crossing = squared[at] / weight, 0.0
                    while top >= 0:
                        crossing = ((value - height[top]) / (i - apex[top]) + i + apex[top]) / 2
                        if crossing > start[top]:
                            break
                        top -= 1
                    top += 1
                    apex[top], height[top], start[top] = i, value, crossing if top else -1.0
                    if len(labels):
                        carried[top] = labels[at]
                    if value == 0 and i > first:
                        break
                stop = i + 1
            k = 0
            for i in range(first, stop if top >= 0 else first):
                while k < top and start[k + 1] < i:
                    k += 1
                least = weight * (height[k] + (i - apex[k]) ** 2)
                if least < far:
                    at = np.uint64(origin + i * stride)
                    squared[at] = least
                    if len(labels):
                        labels[at] = carried[k]
