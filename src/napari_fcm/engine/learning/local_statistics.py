"""Each pixel's local mean and slope, from which an image's intensity scale is estimated."""

from typing import NamedTuple

import numpy as np

_SIGMA, _RADIUS = 1.4, 3  # Of the window, in pixel sizes.


class Scaling(NamedTuple):
    """model's units = gain·image + offset, for each channel."""

    gain: np.ndarray
    offset: np.ndarray

    def __call__(self, statistics: np.ndarray) -> np.ndarray:
        """(C, 2, n) `statistics` in the model's units."""
        return statistics * self.gain[:, None, None] + (self.offset[:, None] * [1, 0])[..., None]

    def undo(self, values: np.ndarray) -> np.ndarray:
        """(n, C) intensities in the image's units."""
        return (values - self.offset) / self.gain


def window_radii(steps: tuple[float, ...]) -> tuple[int, ...]:
    return tuple(int(_RADIUS / step + 0.5) for step in steps)


def local_statistics(
    image: np.ndarray, inside: np.ndarray | None, points: np.ndarray, steps: tuple[float, ...]
) -> np.ndarray:
    """(C, 2, n): the local mean and slope at usable (3, n) `points` of a (C, Z, Y, X) image."""
    moves = [
        np.unique(np.linspace(-radius, radius, 2 * _RADIUS + 1).round()) for radius in window_radii(steps)
    ]
    offsets = np.reshape(np.meshgrid(*moves, indexing="ij"), (3, -1)).astype(np.intp)
    vectors = offsets * np.nan_to_num(steps, posinf=0)[:, None]
    near = (vectors**2).sum(axis=0) <= (_RADIUS + 0.5) ** 2
    offsets, vectors = offsets[:, near], vectors[:, near]
    around = tuple(
        np.clip(p[:, None] + o, 0, n - 1) for p, o, n in zip(points, offsets, image.shape[1:], strict=True)
    )
    usable = np.ones(around[0].shape, bool) if inside is None else inside[around]
    weights = usable * np.exp(-(vectors**2).sum(axis=0) / (2 * _SIGMA**2))
    weights /= weights.sum(axis=1, keepdims=True)
    own = image[:, *points].astype(float)
    values = np.where(usable, image[:, *around] - own[..., None], 0)  # So that a flat image is exactly flat.
    mean = (values * weights).sum(axis=2)
    slope = np.hypot.reduce(((values - mean[..., None]) * weights) @ vectors.T, axis=2) / _SIGMA
    return np.stack([own + mean, slope], axis=1)


class Landmarks(NamedTuple):
    """Of one channel's local statistics."""

    low: float
    middle: float
    high: float
    edges: float  # The root mean square of the slope,
    noise: float  # and its median.

    @property
    def structure(self) -> float:
        """The power of the edges over that of the noise, whose slopes alone have a ratio of 1/ln 2."""
        return max((self.edges / (self.noise + 0.01 * self.edges or 1)) ** 2 - 1.45, 0)


def landmarks(statistics: np.ndarray) -> np.ndarray:
    """(C, 5): each channel's `Landmarks`."""
    mean, slope = statistics[:, 0], statistics[:, 1]
    edges = np.hypot.reduce(slope, axis=1) / np.sqrt(slope.shape[1])
    return np.column_stack([*np.percentile(mean, [1, 50, 99], axis=1), edges, np.median(slope, axis=1)])


def own_scaling(statistics: np.ndarray) -> Scaling:
    """Puts an image's median at 0, and gives it a range of about 1."""
    low, middle, high, *_ = landmarks(statistics).T
    span = np.select(
        [high > low, np.ptp(statistics[:, 0], axis=1) > 0, middle != 0],
        [high - low, np.ptp(statistics[:, 0], axis=1), abs(middle)],
        1,
    )
    return Scaling(1 / span, -middle / span)
