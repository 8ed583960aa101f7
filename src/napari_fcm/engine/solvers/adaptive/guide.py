"""The guide: an edge-preserving smoothing of the image, on which classes and fields are measured."""

import numpy as np

from ..._arrays.frame import Frame
from ..._compute.blocks import BLOCK
from ..._compute.fastmath import f32
from ..._compute.jit import kernel
from .neighbours import Neighbours

ROUNDS = 2
_REACH = 4.0  # Neighbours that differ by this many noise deviations are left out.
_PULL = 6.0  # The weight of all neighbours together, against 1 for the pixel.


def smooth(frame: Frame, values: np.ndarray, sigma: float) -> np.ndarray:
    """A bilateral filter of (C, size) `values` whose noise is `sigma`. Without noise it returns `values`."""
    neighbours = Neighbours.of(frame)
    for _ in range(ROUNDS if sigma else 0):
        out, falloff = frame.zeros(len(values)), f32(1 / (len(values) * (_REACH * sigma) ** 2))
        frame.run(
            _smooth, values, frame.valid, neighbours.offsets, neighbours.weights * f32(_PULL), falloff, out
        )
        values = out
    return values


@kernel
def _smooth(
    blocks: np.ndarray,
    values: np.ndarray,
    valid: np.ndarray,
    offsets: np.ndarray,
    closeness: np.ndarray,
    falloff: np.float32,
    out: np.ndarray,
) -> None:
    channels = len(values)
    shifts, total, weight = np.empty((channels, BLOCK), f32), np.empty(BLOCK, f32), np.empty(BLOCK, f32)
    for b in range(len(blocks)):
        start, n = blocks[b, 0], blocks[b, 1]
        for i in range(n):
            total[i], weight[i] = 1, 0
        for channel in range(channels):
            for i in range(n):
                shifts[channel, i] = 0
        for j in range(len(offsets)):
            at, near = start + offsets[j], closeness[j]
            inside = valid[at : at + n]
            if channels == 1:  # The three loops below, fused.
                x, other, shift = values[0, start : start + n], values[0, at : at + n], shifts[0]
                for i in range(n):
                    step = other[i] - x[i]
                    like = max(f32(1) - falloff * step * step, f32(0))
                    w = near * like * like * f32(inside[i])
                    total[i] += w
                    shift[i] += w * step
                continue
            for channel in range(channels):
                x, other, keep = (
                    values[channel, start : start + n],
                    values[channel, at : at + n],
                    f32(channel > 0),
                )
                for i in range(n):
                    weight[i] = keep * weight[i] + (other[i] - x[i]) * (other[i] - x[i])
            for i in range(n):
                like = max(f32(1) - falloff * weight[i], f32(0))
                weight[i] = near * like * like * f32(inside[i])
                total[i] += weight[i]
            for channel in range(channels):
                x, other, shift = (
                    values[channel, start : start + n],
                    values[channel, at : at + n],
                    shifts[channel],
                )
                for i in range(n):
                    shift[i] += weight[i] * (other[i] - x[i])
        inside = valid[start : start + n]
        for channel in range(channels):
            x, shift, target = (
                values[channel, start : start + n],
                shifts[channel],
                out[channel, start : start + n],
            )
            for i in range(n):
                target[i] = (x[i] + shift[i] / total[i]) * f32(inside[i])
