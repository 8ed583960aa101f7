"""The exact Euclidean distance map, in float32 and at a cost that follows the foreground.

SciPy's ``distance_transform_edt`` gives the same values, but takes about 50 bytes a voxel and most of the
time of a split.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ..._compute.jit import kernel
from ..._compute.threads import map_threads

_PIECE = 1 << 16


def distance_map(mask: np.ndarray, steps: Sequence[float]) -> np.ndarray:
    """Each voxel's distance to the background of a (Z, Y, X) mask. The image's edge is not background."""
    far = sum((n * step) ** 2 for n, step in zip(mask.shape, steps, strict=True))
    squared = np.multiply(mask, np.float32(far), order="C")
    for axis in (2, 1, 0):
        length, stride = mask.shape[axis], squared.strides[axis] // squared.itemsize
        if length > 1:
            lines, count = range(mask.size // length), max(1, _PIECE // length)
            pieces = [(start, min(start + count, len(lines))) for start in lines[::count]]
            map_threads(partial(_sweep, squared.ravel(), length, stride, steps[axis] ** 2), pieces)
    return np.sqrt(squared, out=squared)


@kernel
def _sweep(squared: np.ndarray, length: int, stride: int, weight: float, lines: tuple[int, int]) -> None:
    """Replace each line by its lower envelope of parabolas (Felzenszwalb & Huttenlocher), run by run."""
    apex, height, start = np.empty(length, np.int64), np.empty(length), np.empty(length)
    for line in range(lines[0], lines[1]):
        origin = line // stride * stride * length + line % stride
        stop = 0
        while stop < length:
            first = stop
            while stop < length and squared[origin + stop * stride] > 0:
                stop += 1
            if stop > first:
                top = -1
                for i in range(max(first - 1, 0), min(stop + 1, length)):
                    value = squared[origin + i * stride] / weight
                    crossing = 0.0
                    while top >= 0:
                        crossing = ((value - height[top]) / (i - apex[top]) + i + apex[top]) / 2
                        if crossing > start[top]:
                            break
                        top -= 1
                    top += 1
                    apex[top], height[top], start[top] = i, value, crossing if top else -1.0
                k = 0
                for i in range(first, stop):
                    while k < top and start[k + 1] < i:
                        k += 1
                    squared[origin + i * stride] = weight * (height[k] + (i - apex[k]) ** 2)
            stop += 1
