"""ASFCM's solver: each pixel chooses its own blend of two denoised images."""

import functools

import numpy as np

from .._arrays.frame import Frame
from .._compute.blocks import BLOCK
from .._compute.fastmath import f32, i64
from .._compute.jit import kernel
from .base import Fit
from .distances import squared_distances
from .partition import Partition
from .points import PointPartition, Points
from .pointwise import Pointwise
from .updates import write_labels


class Blending(Pointwise):
    """u = U(‖z − v‖² + λ) with z = αa + (1 − α)b, where α brings z nearest to the pixel's winning centre.

    The winner is found at α = ½ in every iteration, so α depends on the centres alone and is never stored.
    """

    def __init__(self, frame: Frame, a: np.ndarray, b: np.ndarray, *, m: float, regularizer: float) -> None:
        middle = np.add(a, b)
        middle *= f32(0.5)
        super().__init__(frame, middle, np.full(frame.grid.size, regularizer, f32), m=m)
        self._half = np.subtract(a, middle, out=a)
        self._blended = b

    def _points(self, centers: np.ndarray) -> Points:
        p = self.points
        self.frame.run(_blend, p.values, self._half, np.ascontiguousarray(centers, f32), self._blended)
        return self._on_blend

    @functools.cached_property
    def _on_blend(self) -> Points:
        return Points.of_frame(self.frame, self._blended, self.points.offset, self.points.m)

    def step(self, centers: np.ndarray) -> np.ndarray:
        return self._points(centers).step(centers)

    def apply(self, fit: Fit) -> Partition:
        return PointPartition(self._points(fit.centers), fit.centers)


@kernel
def _blend(
    blocks: np.ndarray, middle: np.ndarray, half: np.ndarray, centers: np.ndarray, out: np.ndarray
) -> None:
    """z = middle + t·half, with t = 2α − 1 in −1..1."""
    cost, along, length = np.empty((len(centers), BLOCK), f32), np.empty(BLOCK, f32), np.empty(BLOCK, f32)
    everywhere, winner, target = np.ones(BLOCK, np.uint8), np.empty(BLOCK, np.uint8), np.empty(BLOCK, f32)
    for b in range(len(blocks)):
        start, n = blocks[b, 0], blocks[b, 1]
        squared_distances(middle, start, n, centers, cost)
        write_labels(cost, i64(0), n, everywhere, winner)
        for i in range(n):
            along[i], length[i] = 0, 1e-20
        for channel in range(len(middle)):
            for i in range(n):
                target[i] = 0
            for k in range(len(centers)):
                v, label = centers[k, channel], np.uint8(k + 1)
                for i in range(n):
                    target[i] += v * f32(winner[i] == label)
            x, direction = middle[channel, start:], half[channel, start:]
            for i in range(n):
                along[i] += (target[i] - x[i]) * direction[i]
                length[i] += direction[i] * direction[i]
        for channel in range(len(middle)):
            x, direction, z = middle[channel, start:], half[channel, start:], out[channel, start:]
            for i in range(n):
                z[i] = x[i] + min(max(along[i] / length[i], f32(-1)), f32(1)) * direction[i]
