"""The one neighbourhood that cleaning, smoothing and the spatial prior share."""

from dataclasses import dataclass

import numpy as np

from ..._arrays.frame import Frame
from ..._compute.fastmath import f32


@dataclass(frozen=True)
class Neighbours:
    """The 8 pixels around one in a plane, or 18 in a volume. Offsets ascend, so the ends are opposite."""

    offsets: np.ndarray  # (n,) int64.
    weights: np.ndarray  # (n,) float32: by inverse squared distance, summing to 1.

    @classmethod
    def of(cls, frame: Frame) -> "Neighbours":
        window = frame.grid.window(1)
        near = np.count_nonzero(window.vectors, axis=1) <= 2
        # Along an axis that is finer than the others, pixels count as one pixel size apart.
        closeness = np.maximum(window.distances[near], 1) ** -2.0
        return cls(window.offsets[near], (closeness / closeness.sum()).astype(f32))


def axis_strides(frame: Frame) -> np.ndarray:
    """The flat strides of the axes along which pixels are near neighbours, the coarsest axis first."""
    order = np.argsort(-np.array(frame.grid.geometry.steps), kind="stable")
    return frame.grid.strides[order[frame.grid.window(1).radii[order] > 0]]


def around(frame: Frame, values: np.ndarray, index: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The (C, offsets, n) values around flat indices. A pixel stands in for neighbours outside the mask."""
    at = index + offsets[:, None]
    return values.take(np.where(frame.valid.take(at), at, index), axis=1)


def is_clipped(values: np.ndarray) -> np.ndarray:
    """Which scaled values sit at an end of the intensity range."""
    return np.abs(values - f32(0.5)) > f32(0.5 - 1e-6)
