"""The guide: an edge-preserving smoothing of the image, on which classes and fields are measured."""

import functools
import math

import numpy as np

from ..._arrays.frame import Frame
from ..._arrays.geometry import Geometry, window_moves
from ..._compute.blocks import BLOCK
from ..._compute.fastmath import f32, u64
from ..._compute.jit import kernel
from ...filters.blur import blur
from .constants import K
from .noise import Noise

PASSES = 2


def smooth(frame: Frame, values: np.ndarray, noises: tuple[Noise, ...]) -> np.ndarray:
    """A bilateral filter of (C, size) `values`, over 8 or 18 neighbours; `values` if there is no noise."""
    if not any(noise.peak for noise in noises):
        return values
    offsets, closeness = _neighbours(frame.grid.geometry, frame.grid.padded, K.guide_pull)
    # A neighbour that differs significantly is left out.
    reach = K.significance * math.sqrt(len(values))
    falloffs = np.array([(reach * max(noise.peak, noise.floor)) ** -2 for noise in noises], f32)
    for _ in range(PASSES):
        out = frame.zeros(len(values))
        frame.run(_smooth, values, frame.valid, offsets, closeness, falloffs, out)
        values = out
    return values


def blurred(frame: Frame, guide: np.ndarray, sigma: float) -> np.ndarray:
    """A (C, size) `guide`, blurred within the plane and the mask."""
    if not sigma:
        return guide
    plane = frame.grid.geometry.plane
    factors = frame.valid / np.maximum(blur(frame, frame.valid.astype(f32), sigma, plane), f32(1e-6))
    return np.array([blur(frame, values * frame.valid, sigma, plane) * factors for values in guide])


@functools.lru_cache(64)
def _neighbours(geometry: Geometry, padded: tuple[int, ...], pull: float) -> tuple[np.ndarray, np.ndarray]:
    """Their flat offsets, and their weights, which sum to `pull`."""
    moves, vectors, _ = window_moves(geometry, 1)
    near = np.count_nonzero(vectors, axis=1) <= 2
    # Along an axis that is finer than the others, pixels count as one pixel size apart.
    closeness = np.maximum(np.linalg.norm(vectors[near], axis=1), 1) ** -2.0
    return moves[near] @ (padded[1] * padded[2], padded[2], 1), (closeness * pull / closeness.sum()).astype(
        f32
    )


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
        # For one channel the loops below are fused, and take a neighbour together with its opposite.
        for j in range(len(offsets) // 2 if channels == 1 else 0):
            x, shift, falloff, near = values[0], shifts[0], falloffs[0], closeness[j]
            own, back, on = u64(start), u64(start + offsets[j]), u64(start - offsets[j])
            for i in range(u64(n)):
                first, second = x[back + i] - x[own + i], x[on + i] - x[own + i]
                a = max(f32(1) - falloff * first * first, f32(0)) * f32(valid[back + i])
                c = max(f32(1) - falloff * second * second, f32(0)) * f32(valid[on + i])
                total[i] += near * (a * a + c * c)
                shift[i] += near * (a * a * first + c * c * second)
        for j in range(len(offsets) if channels > 1 else 0):
            at, near = start + offsets[j], closeness[j]
            inside = valid[at : at + n]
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
