"""Separable blurs, minima and maxima that decimate as they go.

scipy's filters compute every pixel before any is dropped, on one core, and take ten times as long.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np

from .._compute.fastmath import f32, fmax, fmin
from .._compute.jit import kernel
from .._compute.threads import map_threads

_SUM, _MIN, _MAX = range(3)
_JOB = 2**17  # Pixels written by one thread at a time.
_EVERY = (1, 1, 1)


def blur_radius(sigma: float) -> int:
    """Where a Gaussian is cut off."""
    return int(3 * sigma + 0.5)


def blur(image: np.ndarray, sigmas: Sequence[float], strides: Sequence[int] = _EVERY) -> np.ndarray:
    """Every `strides`-th pixel of a (..., Z, Y, X) float32 image under a Gaussian. Borders are mirrors."""
    return _filter(image, [_gaussian(sigma) for sigma in sigmas], strides, _SUM)


def minimum(image: np.ndarray, radii: Sequence[int], strides: Sequence[int] = _EVERY) -> np.ndarray:
    """Like `blur`, for the least value in a box."""
    return _filter(image, [_box(radius) for radius in radii], strides, _MIN)


def maximum(image: np.ndarray, radii: Sequence[int], strides: Sequence[int] = _EVERY) -> np.ndarray:
    """Like `blur`, for the greatest value in a box."""
    return _filter(image, [_box(radius) for radius in radii], strides, _MAX)


@functools.lru_cache(256)
def _gaussian(sigma: float) -> np.ndarray:
    radius = blur_radius(sigma)
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / (sigma or 1)) ** 2)
    return (weights / weights.sum()).astype(f32)


@functools.lru_cache(64)
def _box(radius: int) -> np.ndarray:
    return np.ones(2 * radius + 1, f32)


@functools.lru_cache(256)
def _mirrored(length: int, radius: int) -> np.ndarray:
    """Where each pixel of a line lies once its ends are mirrored."""
    return np.pad(np.arange(length), radius, "symmetric")


def _filter(image: np.ndarray, taps: list[np.ndarray], strides: Sequence[int], operation: int) -> np.ndarray:
    image = np.ascontiguousarray(image, f32)
    for axis, weights, stride in zip(range(image.ndim - 3, image.ndim), taps, strides, strict=True):
        if image.shape[axis] > 1 and (len(weights) > 1 or stride > 1):
            image = _along(image, axis, weights, stride, operation)
    return image


def _along(image: np.ndarray, axis: int, weights: np.ndarray, stride: int, operation: int) -> np.ndarray:
    before, length, after = image.shape[:axis], image.shape[axis], image.shape[axis + 1 :]
    source = image.reshape(math.prod(before), length, math.prod(after))
    out = np.empty((len(source), -(-length // stride), source.shape[2]), f32)
    places = _mirrored(length, len(weights) // 2)
    sweep, lines = (
        (_sweep_rows, out.shape[0] * out.shape[1]) if out.shape[2] > 1 else (_sweep_pixels, len(out))
    )
    step = max(1, _JOB * lines // out.size)

    def run(first: int) -> None:
        sweep(source, places, weights, stride, operation, first, min(first + step, lines), out)

    if step >= lines:
        run(0)
    else:
        map_threads(run, range(0, lines, step))
    return out.reshape(*before, -1, *after)


@kernel
def _fold(total: np.ndarray, values: np.ndarray, weight: np.float32, operation: int, first: bool) -> None:
    if first:
        for i in range(len(total)):
            total[i] = weight * values[i]
    elif operation == _SUM:
        for i in range(len(total)):
            total[i] += weight * values[i]
    elif operation == _MIN:
        for i in range(len(total)):
            total[i] = fmin(total[i], values[i])
    else:
        for i in range(len(total)):
            total[i] = fmax(total[i], values[i])


@kernel
def _sweep_rows(
    source: np.ndarray,
    places: np.ndarray,
    weights: np.ndarray,
    stride: int,
    operation: int,
    first: int,
    last: int,
    out: np.ndarray,
) -> None:
    """Along the middle axis, combining whole rows."""
    for line in range(first, last):
        outer, at = divmod(line, out.shape[1])
        for tap in range(len(weights)):
            _fold(out[outer, at], source[outer, places[at * stride + tap]], weights[tap], operation, tap == 0)


@kernel
def _sweep_pixels(
    source: np.ndarray,
    places: np.ndarray,
    weights: np.ndarray,
    stride: int,
    operation: int,
    first: int,
    last: int,
    out: np.ndarray,
) -> None:
    """Along the middle axis where it is the last."""
    length, radius = source.shape[1], len(weights) // 2
    rows, results = source.reshape(len(source), length), out.reshape(len(out), out.shape[1])
    padded, full = np.empty(len(places), f32), np.empty(length, f32)
    for line in range(first, last):
        row, result = rows[line], results[line]
        _fold(padded[radius : radius + length], row, f32(1), operation, line >= 0)
        for i in range(radius):
            padded[i], padded[-1 - i] = row[places[i]], row[places[-1 - i]]
        for tap in range(len(weights)):
            _fold(result if stride == 1 else full, padded[tap:], weights[tap], operation, tap == 0)
        if stride > 1:
            for i in range(len(result)):
                result[i] = full[np.uint64(i * stride)]
