"""Means and variances over each pixel's valid neighbours."""

import numpy as np

from .._arrays.frame import ABSENT, Frame
from .._compute.blocks import BLOCK
from .._compute.fastmath import f32
from .._compute.jit import kernel


def mean(frame: Frame, values: np.ndarray, radius: int = 1) -> np.ndarray:
    """The mean of (C, size) `values` over each window, centre included. They must be 0 where not valid."""
    return _moments(frame, values, frame.grid.window(radius).with_centre, ABSENT)


def blend(
    frame: Frame, smooth: np.ndarray, alpha: float, variance: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """s and o with ‖x−v‖² + α(‖smooth−v‖² + variance) = (1+α)(‖s−v‖² + o), written over the inputs."""
    offset = frame.zeros() if variance is None else variance
    frame.run(_blend, frame.data, f32(alpha / (1 + alpha)), smooth, offset)
    return smooth, offset


def blend_neighbours(frame: Frame, alpha: float, radius: int) -> tuple[np.ndarray, np.ndarray]:
    """Features s and offset o with ‖x−v‖² + α·mean_j ‖x_j−v‖² = (1+α)(‖s−v‖² + o)."""
    variance = frame.zeros()
    return blend(
        frame, _moments(frame, frame.data, frame.grid.window(radius).offsets, variance), alpha, variance
    )


def mean_and_variance(frame: Frame, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`mean` over the nearest neighbours, and the (size,) variance about it, summed over channels."""
    variance = frame.zeros()
    return _moments(frame, values, frame.grid.window(1).with_centre, variance), variance


def local_variation(frame: Frame) -> np.ndarray:
    """Each window's variance over its squared mean, as a (1, size) array."""
    means, variance = mean_and_variance(frame, frame.data)
    variance /= np.einsum("cn,cn->n", means, means) + f32(1e-10)
    return variance[None]


def _moments(frame: Frame, values: np.ndarray, offsets: np.ndarray, variance: np.ndarray) -> np.ndarray:
    means = frame.zeros(len(values))
    frame.run(_write_moments, values, frame.valid, offsets, means, variance)
    return means


@kernel
def block_mean(
    values: np.ndarray,
    valid: np.ndarray,
    offsets: np.ndarray,
    start: int,
    n: int,
    share: np.ndarray,
    out: np.ndarray,
) -> None:
    """A block's window means (C, n) and 1/count. A pixel with no valid neighbour is its own mean."""
    for i in range(n):
        share[i] = 0
    for offset in offsets:
        inside = valid[start + offset : start + offset + n]
        for i in range(n):
            share[i] += f32(inside[i])
    for channel in range(len(values)):
        total, own = out[channel], values[channel, start : start + n]
        for i in range(n):
            total[i] = own[i] * f32(share[i] == 0)
        for offset in offsets:
            x = values[channel, start + offset : start + offset + n]
            for i in range(n):
                total[i] += x[i]
        for i in range(n):
            total[i] /= max(share[i], f32(1))
    for i in range(n):
        share[i] = f32(1) / max(share[i], f32(1))


@kernel
def block_scatter(
    values: np.ndarray,
    valid: np.ndarray,
    offsets: np.ndarray,
    start: int,
    n: int,
    share: np.ndarray,
    means: np.ndarray,
    out: np.ndarray,
) -> None:
    """A block's window variances, summed over channels, from the results of `block_mean`."""
    for i in range(n):
        out[i] = 0
    for offset in offsets:
        inside = valid[start + offset : start + offset + n]
        for channel in range(len(values)):
            x, centre = values[channel, start + offset : start + offset + n], means[channel]
            for i in range(n):
                out[i] += f32(inside[i]) * (x[i] - centre[i]) * (x[i] - centre[i])
    for i in range(n):
        out[i] *= share[i]


@kernel
def _write_moments(
    blocks: np.ndarray,
    values: np.ndarray,
    valid: np.ndarray,
    offsets: np.ndarray,
    means: np.ndarray,
    variance: np.ndarray,
) -> None:
    share, local = np.empty(BLOCK, f32), np.empty((len(values), BLOCK), f32)
    for b in range(len(blocks)):
        start, n = blocks[b, 0], blocks[b, 1]
        block_mean(values, valid, offsets, start, n, share, local)
        inside = valid[start : start + n]
        for channel in range(len(values)):
            row, out = local[channel], means[channel, start : start + n]
            for i in range(n):
                out[i] = row[i] * f32(inside[i])
        if variance.size:
            out = variance[start : start + n]
            block_scatter(values, valid, offsets, start, n, share, local, out)
            for i in range(n):
                out[i] *= f32(inside[i])


@kernel
def _blend(
    blocks: np.ndarray, data: np.ndarray, share: np.float32, smooth: np.ndarray, offset: np.ndarray
) -> None:
    for b in range(len(blocks)):
        start, n = blocks[b, 0], blocks[b, 1]
        o = offset[start : start + n]
        for i in range(n):
            o[i] *= share
        for channel in range(len(data)):
            x, s = data[channel, start : start + n], smooth[channel, start : start + n]
            for i in range(n):
                gap = s[i] - x[i]
                s[i] = x[i] + share * gap
                o[i] += share * (f32(1) - share) * gap * gap
