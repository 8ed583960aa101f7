"""The guide: an edge-preserving smoothing of the image, on which classes and fields are measured."""

import numpy as np

from ..._arrays.frame import Frame
from ..._compute.blocks import BLOCK
from ..._compute.fastmath import f32
from ..._compute.jit import kernel
from .constants import K
from .noise import Noise

PASSES = 2


def smooth(frame: Frame, values: np.ndarray, noises: tuple[Noise, ...]) -> np.ndarray:
    """A bilateral filter of (C, size) `values`, over 8 or 18 neighbours; `values` if there is no noise."""
    if not any(noise.peak for noise in noises):
        return values
    window = frame.grid.window(1)
    near = np.count_nonzero(window.vectors, axis=1) <= 2
    # Along an axis that is finer than the others, pixels count as one pixel size apart.
    closeness = np.maximum(window.distances[near], 1) ** -2.0
    closeness = (closeness * K.guide_pull / closeness.sum()).astype(f32)
    # A neighbour that differs significantly is left out.
    reach = K.significance * np.sqrt(len(values)) * np.array([max(n.peak, n.floor) for n in noises])
    for _ in range(PASSES):
        out = frame.zeros(len(values))
        frame.run(_smooth, values, frame.valid, window.offsets[near], closeness, (reach**-2).astype(f32), out)
        values = out
    return values


@kernel
def _smooth(
    blocks: np.ndarray,
    values: np.ndarray,
    valid: np.ndarray,
    offsets: np.ndarray,
    closeness: np.ndarray,
    falloffs: np.ndarray,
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
                falloff = falloffs[0]
                x, other, shift = values[0, start : start + n], values[0, at : at + n], shifts[0]
                for i in range(n):
                    step = other[i] - x[i]
                    like = max(f32(1) - falloff * step * step, f32(0))
                    w = near * like * like * f32(inside[i])
                    total[i] += w
                    shift[i] += w * step
                continue
            for channel in range(channels):
                x, other = values[channel, start : start + n], values[channel, at : at + n]
                keep, falloff = f32(channel > 0), falloffs[channel]
                for i in range(n):
                    weight[i] = keep * weight[i] + falloff * (other[i] - x[i]) * (other[i] - x[i])
            for i in range(n):
                like = max(f32(1) - weight[i], f32(0))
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
