"""Uneven light in one channel: x = z + b·(1 + β·(z − mean)), for a smooth field b and levelled values z.

β = 0 is an added background, and β = 1/mean a gain. It is fitted, so an offset or inversion changes nothing.
"""

from dataclasses import dataclass

import numpy as np

from ..._arrays.frame import Frame
from ..._compute.fastmath import f32
from ..._compute.jit import kernel
from .spline import SplineField

LEAST_GAIN = 0.1  # Where there is less light, dividing by it would only show noise.


@dataclass(frozen=True)
class Shading:
    """A fitted field b, and how it acts."""

    field: SplineField
    mean: float
    beta: float

    def reported(self, kind: str, zero: float) -> SplineField:
        """The field as a background, or as the gain about `zero` that has the same effect at the mean."""
        factor, offset = (1 / max(self.mean - zero, 1e-6), 1) if kind == "gain" else (1, 0)
        low, high = (offset + factor * limit for limit in self.field.limits)
        limits = (max(low, 0.05) if kind == "gain" else low), high
        return SplineField(kind, self.field.box, offset + factor * self.field.coefficients, limits)


def levelled_images(frame: Frame, shadings: tuple[Shading, ...], *images: np.ndarray) -> list[np.ndarray]:
    """(C, size) `images` without each channel's shading. Each but the frame's own is overwritten."""
    distinct = {id(image): image.copy() if image is frame.data else image for image in images}

    def level(flat: slice, axes: list[np.ndarray]) -> None:
        for channel, shading in enumerate(shadings):
            field, numbers = shading.field.unlimited(*axes), (shading.mean, shading.beta, LEAST_GAIN)
            for image in distinct.values():
                _level(image[channel, flat], field, *shading.field.limits, numbers)

    if shadings:
        frame.over_slabs(level)
    return [distinct[id(image)] for image in images]


@kernel
def levelled_value(value: np.float32, field: np.float32, numbers: tuple[float, float, float]) -> np.float32:
    mean, beta, weakest = f32(numbers[0]), f32(numbers[1]), f32(numbers[2])
    return mean + (value - mean - field) / max(f32(1) + beta * field, weakest)


@kernel
def _level(
    values: np.ndarray, field: np.ndarray, low: float, high: float, numbers: tuple[float, float, float]
) -> None:
    for i in range(len(values)):
        values[i] = levelled_value(values[i], min(max(f32(field[i]), f32(low)), f32(high)), numbers)
