"""Objects on a background: the evidence that a pixel belongs to an object, from it and its surroundings.

One threshold makes bright objects too large, loses dim ones and joins close ones. So each pixel's height is
compared with the heights around it, by a perceptron of 12 units. The right comparison depends on the noise,
the blur and the objects' width, so a second network gives the perceptron's weights, once for each image.
`benchmarks/train_edges.py` fits that network to generated scenes.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from ..._arrays.frame import ABSENT, Frame
from ..._compute.blocks import BLOCK
from ..._compute.fastmath import f32, u64
from ..._compute.jit import kernel
from ...filters.blur import ALL_AXES, blur, coverage
from .appearance import Appearance
from .hints import Hints
from .networks import network

NEAR = math.sqrt(3)  # Pixels: the standard deviation of the near surroundings. `blur` is quickest at it.
WIDE = math.sqrt(43)  # And of the wide ones. Following the objects' width was no better.
DEEP = 2.5  # And across planes, so that the haze above and below an object is compared with that object.
UNITS, INPUTS = 12, 6
FAINT = 0.2  # In typical heights. It is added to the local height, so that faint noise is not magnified.
_LIMITS = -2, 4  # In typical heights. What lies beyond is debris, and must not outshine its neighbours.
_STEEPNESS = 16  # Nats from the background to an object's top: about what the trained perceptron gives.
SUREST = 8  # Nats. The plain rule gives no more, so that it never outvotes the perceptron.
# The network has seen only generated scenes. On real images, it and a plain rule are better than either.
_LEARNED = 0.7
# What is above half of the typical and of the local height is an object, however small or odd it is. It gets
# at least so many nats for each of the background's spreads by which it is above, less so many for noise.
_OBVIOUS, _DOUBT = 2, 6
_SHARE = 0.35  # Of the local height. People draw outlines a little below the half height.


@dataclass(frozen=True)
class Edges:
    """The rule for one image."""

    appearance: Appearance
    share: float  # By the plain rule, objects end at this share of their local height, or at the threshold.
    learned: float  # The perceptron's part of the evidence.
    weights: np.ndarray  # (UNITS, INPUTS + 1): for each unit those of its inputs, and that of its output.
    offset: float  # The bias of that output.
    sensitivity: float = 0.0

    @classmethod
    def of(cls, appearance: Appearance, share: float | None, hints: Hints) -> "Edges":
        """If a `share` is given, the plain rule decides alone."""
        layer, (*hidden, last) = appearance.statistics, network("edges")
        for matrix in hidden:
            layer = np.maximum(matrix[:, :-1] @ layer + matrix[:, -1], 0)
        made = (last[:, :-1] @ layer + last[:, -1]).astype(f32)
        blend = (_SHARE, _LEARNED) if share is None else (share, 0.0)
        return cls(appearance, *blend, made[:-1].reshape(UNITS, -1), made.item(-1), hints.sensitivity)

    @property
    def reach(self) -> float:
        """The standard deviation of the wide surroundings, in pixel sizes."""
        return WIDE * self.appearance.stride

    def evidence(self, frame: Frame, level: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """The (size,) log odds of an object. It works in `sums`, which is (2, size) zeros.

        The (size,) `level` becomes each pixel's share of the local height, which is about ½ on an edge.
        """
        near = surroundings(frame, self.appearance, level, sums)
        seen, factor = self.appearance, 2**self.sensitivity
        obvious = _OBVIOUS / seen.spread if self.learned else 0
        numbers = np.array([seen.threshold, self.share, self.learned, self.offset, factor, obvious], f32)
        frame.run(_perceive, level, near, sums, self.weights, numbers)
        return near

    def trust(self, frame: Frame) -> np.ndarray:
        """How far each pixel's evidence counts, or ABSENT if fully.

        A mask is seldom exact, and its rim would be one long object. So the neighbours decide there.
        """
        if frame.inside is None:
            return ABSENT
        trust = _inside(frame, self.reach, ALL_AXES)
        for _ in range(3):
            trust *= trust
        return trust


def surroundings(frame: Frame, appearance: Appearance, level: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Turn a (size,) `level` into heights, and return their near mean in the plane.

    `sums`, which is (2, size) zeros, gets their wide mean and that of their squares: in the plane, or over
    the nearby planes if that is higher.
    """
    near = frame.zeros()
    frame.run(_heights, level, frame.valid, f32(appearance.base), f32(1 / appearance.rise), near, sums)
    geometry, stride = frame.grid.geometry, appearance.stride
    for rows, sigma in (near[None], NEAR * stride), (sums, WIDE * stride):
        for values in rows:
            blur(frame, values, sigma, geometry.plane)
        if frame.inside is not None:
            rows /= np.maximum(_inside(frame, sigma, geometry.plane), f32(1e-6))
    if depth := [axis for axis in ALL_AXES if geometry.shape[axis] > 1 and axis not in geometry.plane]:
        for values in sums:
            np.maximum(values, blur(frame, values * frame.valid, DEEP * stride, depth), out=values)
    return near


def _inside(frame: Frame, sigma: float, axes: Collection[int]) -> np.ndarray:
    """The (size,) share of each pixel's surroundings in the image that lies inside the mask."""
    share = blur(frame, frame.valid.astype(f32), sigma, axes)
    share /= np.maximum(coverage(frame, sigma, axes), share + f32(1e-9))
    return share


@kernel
def _heights(
    blocks: np.ndarray,
    level: np.ndarray,
    valid: np.ndarray,
    base: np.float32,
    factor: np.float32,
    near: np.ndarray,
    sums: np.ndarray,
) -> None:
    for b in range(len(blocks)):
        start, n = blocks[b, 0], blocks[b, 1]
        x, inside, copy, first, second = (
            level[start:],
            valid[start:],
            near[start:],
            sums[0, start:],
            sums[1, start:],
        )
        for i in range(n):
            x[i] = min(max((x[i] - base) * factor, f32(_LIMITS[0])), f32(_LIMITS[1])) * f32(inside[i])
        for i in range(n):
            copy[i], first[i], second[i] = x[i], x[i], x[i] * x[i]


@kernel
def _perceive(
    blocks: np.ndarray,
    heights: np.ndarray,
    near: np.ndarray,
    sums: np.ndarray,
    weights: np.ndarray,
    numbers: np.ndarray,
) -> None:
    """A unit sees the height, its near and wide means, its wide spread, the local height, and 1.

    Beside an edge, the wide mean and spread add up to the object's height. The output is divided by that.
    """
    threshold, share, learned, offset, factor, obvious = numbers
    extra = f32(_STEEPNESS) * (factor - f32(1))
    spread, local, total = np.empty(BLOCK, f32), np.empty(BLOCK, f32), np.empty(BLOCK, f32)
    for b in range(len(blocks)):
        start, n = blocks[b, 0], u64(blocks[b, 1])
        x, close, mean, square = heights[start:], near[start:], sums[0, start:], sums[1, start:]
        for i in range(n):
            spread[i] = np.sqrt(max(square[i] - mean[i] * mean[i], f32(0)))
            local[i], total[i] = abs(mean[i]) + spread[i] + f32(FAINT), f32(0)
        for row in range(len(weights)):
            w0, w1, w2, w3, w4, w5, output = weights[row]
            for i in range(n):
                active = w0 * x[i] + w1 * close[i] + w2 * mean[i] + w3 * spread[i] + w4 * local[i] + w5
                total[i] += output * max(active, f32(0))
        for i in range(n):
            unit = f32(1) / local[i]
            plain = f32(_STEEPNESS) * unit * (x[i] - max(threshold, share * (mean[i] + spread[i])))
            plain, perceived = min(max(plain, f32(-SUREST)), f32(SUREST)), total[i] * unit + offset
            blended = plain + learned * (perceived - plain) + extra * max(x[i], f32(0)) * unit
            height = factor * min(x[i], f32(3) * close[i])  # A lone pixel is noise.
            least = obvious * (height - max(threshold, max(f32(1), mean[i] + spread[i]) / f32(2)))
            close[i] = max(blended, least - f32(_DOUBT)) if least > _DOUBT else blended
        for i in range(n):
            x[i] /= max(local[i] - f32(FAINT), f32(2) * threshold)
