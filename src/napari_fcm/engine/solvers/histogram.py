"""Reduces pixels to a few thousand weighted cells, each at the mean of its pixels."""

import functools

import numpy as np

from .._arrays.frame import ABSENT
from .._arrays.intensity import spread_indices
from .._compute.blocks import BLOCK, run_blocks
from .._compute.fastmath import f32
from .._compute.jit import kernel
from .points import Points
from .updates import load_weights

_BINS = {1: 4096, 2: 48, 3: 14}  # Per axis, by the number of axes.
_OWN_AXES = {count: np.eye(count) for count in _BINS}


def histogram(points: Points, low: np.ndarray, high: np.ndarray) -> Points:
    """The occupied cells of `points`, whose channels lie in ``low..high``. Grey cells ascend.

    Beyond three channels, the cells divide the three principal axes.
    """
    if len(low) > 3:
        index = np.flatnonzero(points.valid)
        axes = principal_axes(points.values[:, index[spread_indices(len(index), 8192)]])[:3]
        first, widths = np.minimum(axes * low, axes * high).sum(axis=1), np.abs(axes) @ (high - low)
    else:
        axes, first, widths = _OWN_AXES[len(low)], low, high - low
    bins = _BINS[len(axes)]
    # Cells are cubes, as wide as the widest axis needs.
    density = (bins - 1) / max(*widths.tolist(), 1e-9)
    projection = np.empty((len(axes), len(low) + 1), f32)
    projection[:, :-1], projection[:, -1] = axes * density, (first * -density).astype(f32) + 0.5
    arguments = points.values, points.offset, points.valid, points.weights, projection, bins
    table = functools.reduce(np.add, run_blocks(_count, points.blocks, *arguments))
    table = table.compress(table[:, 0] > 0, axis=0).T
    means = table[1:] / table[0]
    return points.like(means[: len(low)], table[0], means[-1] if points.offset.size else ABSENT)


def principal_axes(values: np.ndarray) -> np.ndarray:
    """Unit row vectors along which (C, n) values vary, most first."""
    axes = np.linalg.eigh(np.atleast_2d(np.cov(values, bias=True)))[1].T[::-1]
    return axes * np.where(axes.sum(axis=1, keepdims=True) < 0, -1, 1)


@kernel
def _count(
    blocks: np.ndarray,
    values: np.ndarray,
    offset: np.ndarray,
    valid: np.ndarray,
    weights: np.ndarray,
    projection: np.ndarray,
    bins: int,
) -> np.ndarray:
    """Per cell: the weight, then the weighted sums of each channel and of the offset."""
    channels, size = len(values), 1
    for _ in range(len(projection)):
        size *= bins
    table = np.zeros((size, 1 + channels + (offset.size > 0)))
    flat, columns = table.reshape(-1), table.shape[1]
    weight, along, cell = np.empty(BLOCK, f32), np.empty(BLOCK, f32), np.empty(BLOCK, np.uint32)
    for b in range(len(blocks)):
        start, n = blocks[b, 0], blocks[b, 1]
        load_weights(valid, weights, start, n, weight)
        for i in range(n):
            cell[i] = 0
        for axis in range(len(projection)):
            shift = projection[axis, channels]
            for i in range(n):
                along[i] = shift
            for channel in range(channels):
                x, factor = values[channel, start : start + n], projection[axis, channel]
                for i in range(n):
                    along[i] += factor * x[i]
            for i in range(n):
                cell[i] = cell[i] * np.uint32(bins) + np.int32(min(max(along[i], f32(0)), f32(bins - 1)))
        for i in range(n):
            cell[i] *= columns
        x = values[0, start : start + n]
        for i in range(n):
            w, at = np.float64(weight[i]), np.uint64(cell[i])
            flat[at] += w
            flat[at + np.uint64(1)] += w * x[i]
        for column in range(2, columns):
            x = values[column - 1, start : start + n] if column <= channels else offset[start : start + n]
            target = flat[column:]
            for i in range(n):
                target[cell[i]] += np.float64(weight[i]) * x[i]
    return table
