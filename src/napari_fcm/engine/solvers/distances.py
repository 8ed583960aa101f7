"""Squared distances from a block of pixels to the centres."""

from typing import NamedTuple

import numpy as np

from .._compute.fastmath import exp, f32, i64
from .._compute.jit import kernel


class Metric(NamedTuple):
    """A distance, as plain numbers, so that one compiled kernel serves every kind."""

    kind: int
    inverse_width: float = 0.0  # Of the Gaussian.
    warping: float = 0.0  # The share of the warping distance...
    derivative: float = 0.0  # ...and, within that, of the derivatives'.


_EUCLIDEAN, GAUSSIAN, _WARPING = range(3)
EUCLIDEAN = Metric(_EUCLIDEAN)


def gaussian_metric(width: float) -> Metric:
    """1 − K with K = exp(−‖x − v‖²/width). Centres then weight each pixel by K."""
    return Metric(GAUSSIAN, inverse_width=1 / max(width, 1e-12))


def warping_metric(weight: float, derivative: float) -> Metric:
    """(1 − weight)·‖x − v‖² + weight·((1 − derivative)·DTW(x, v) + derivative·DTW(x′, v′))²."""
    return Metric(_WARPING, warping=weight, derivative=derivative)


@kernel
def squared_distances(values: np.ndarray, start: int, n: int, centers: np.ndarray, out: np.ndarray) -> None:
    """Write ‖values[:, start + i] − centers[k]‖² to ``out[k, i]``, for i < n."""
    for k in range(len(centers)):
        row = out[k]
        for channel in range(len(values)):
            x, v = values[channel, start : start + n], centers[k, channel]
            if channel == 0:
                for i in range(n):
                    row[i] = (x[i] - v) * (x[i] - v)
            else:
                for i in range(n):
                    row[i] += (x[i] - v) * (x[i] - v)


@kernel
def distances(
    values: np.ndarray, start: int, n: int, centers: np.ndarray, metric: Metric, out: np.ndarray
) -> None:
    """As `squared_distances`, under any metric."""
    squared_distances(values, start, n, centers, out)
    if metric.kind == GAUSSIAN:
        rate = f32(metric.inverse_width)
        for k in range(len(centers)):
            row = out[k]
            for i in range(n):
                # The last term keeps far pixels in order where 1 − K rounds to 1 for every centre.
                row[i] = f32(1) - exp(-rate * row[i]) + f32(1e-6) * rate * row[i]
    elif metric.kind == _WARPING and len(values) > 1:
        share, derivative = f32(metric.warping), f32(metric.derivative)
        scratch = np.empty((2 * len(values) + 1, n), f32)
        for i in range(n):
            scratch[2 * len(values), i] = 0
        plain, sloped = np.empty(n, f32), np.empty(n, f32)
        for k in range(len(centers)):
            _warp(values, start, n, centers[k], i64(0), scratch, plain)
            _warp(values, start, n, centers[k], i64(1), scratch, sloped)
            row = out[k]
            for i in range(n):
                mixed = (f32(1) - derivative) * np.sqrt(plain[i]) + derivative * np.sqrt(sloped[i])
                row[i] = (f32(1) - share) * row[i] + share * mixed * mixed


@kernel
def _warp(
    values: np.ndarray, start: int, n: int, center: np.ndarray, lag: int, table: np.ndarray, out: np.ndarray
) -> None:
    """Squared dynamic time warping distances between channel sequences or, with lag 1, their differences.

    `table` holds two rows of cells in turn, and its last row is 0.
    """
    length, slope = len(values) - lag, f32(lag)
    for a in range(length):
        this, previous = values[a + lag, start:], values[a, start:]
        here, above = a % 2 * length, (a + 1) % 2 * length
        for b in range(length):
            # On an edge of the table the one cell that leads here stands for all three.
            up = above + b if a else here + b - 1 if b else len(table) - 1
            left, diagonal = here + b - 1 if b else up, up - 1 if a and b else up
            first, second, third = table[up], table[left], table[diagonal]
            cell = out if a == b == length - 1 else table[here + b]
            v = center[b + lag] - slope * center[b]
            for i in range(n):
                gap = this[i] - slope * previous[i] - v
                cell[i] = min(min(first[i], second[i]), third[i]) + gap * gap
