"""Keeps the blurred rim of a bright object out of its class.

Where objects differ much in brightness, the threshold must be low to catch the dim ones, and a bright one
then seems too large. Its true edge lies where it has fallen to a fixed share of its own height.
"""

from dataclasses import dataclass

import numpy as np

from ..._arrays.frame import Frame
from ..._compute.fastmath import f32, fmax
from ..._compute.jit import kernel
from .classes import Classes

RADIUS = 3
_EDGE = 0.4
_HIGHEST = 1.5  # Taller peaks count as this tall: they are usually hot spots within an object.
_UNEQUAL = 2.0  # How much broader than the next class the brightest must be.


@dataclass(frozen=True)
class Glow:
    """Heights are measured from `base`, the second brightest centre, towards the brightest, which is at 1."""

    base: np.ndarray  # (C,).
    rise: np.ndarray  # (C,).
    threshold: float  # The height of the boundary between the two classes.
    edge: float  # The share of the nearby peak's height at which an object ends.

    @classmethod
    def of(cls, classes: Classes, bonuses: np.ndarray, edge: float | None) -> "Glow | None":
        """The glow of the brightest class, or None if that class needs no such care."""
        below, top = np.argsort(classes.centers.sum(axis=1), kind="stable")[-2:]
        if edge is None:
            edge = _EDGE if classes.spreads[top] > _UNEQUAL * classes.spreads[below] else 0
        rise = classes.centers[top] - classes.centers[below]
        if edge == 0 or not rise.any():
            return None
        return cls(
            classes.centers[below], rise, 0.5 - (bonuses[top] - bonuses[below]) / (2 * rise @ rise), edge
        )

    def remove(self, frame: Frame, guide: np.ndarray) -> np.ndarray:
        """The (C, size) `guide`, lowered near peaks so that the threshold falls on their edges."""
        direction = (self.rise / (self.rise @ self.rise)).astype(f32)
        peak = np.einsum("c,cn->n", direction, guide)
        peak -= f32(direction @ self.base + self.threshold / self.edge)
        np.minimum(peak, f32(_HIGHEST - self.threshold / self.edge), out=peak)
        peak *= frame.valid
        spare = frame.zeros()
        for stride, radius in zip(frame.grid.strides, frame.grid.geometry.radii(RADIUS), strict=True):
            if radius:
                frame.run(_dilate, peak, frame.valid, stride * np.arange(-radius, radius + 1), spare)
                peak, spare = spare, peak
        del spare
        lowered = (-self.edge * self.rise).astype(f32)[:, None] * peak
        lowered += guide
        if self.rise.min() >= 0:  # Nothing is lowered past the base, where it could fall into a darker class.
            np.maximum(lowered, np.minimum(guide, self.base.astype(f32)[:, None]), out=lowered)
        return lowered


@kernel
def _dilate(
    blocks: np.ndarray, values: np.ndarray, valid: np.ndarray, offsets: np.ndarray, out: np.ndarray
) -> None:
    """The greatest of 0 and the values at `offsets`; 0 where not valid."""
    for b in range(len(blocks)):
        start, n = blocks[b, 0], blocks[b, 1]
        target, inside = out[start : start + n], valid[start : start + n]
        for i in range(n):
            target[i] = 0
        for offset in offsets:
            x = values[start + offset : start + offset + n]
            for i in range(n):
                target[i] = fmax(target[i], x[i] * f32(inside[i]))
