"""What the moments of objects say about their shapes."""

from typing import NamedTuple

import numpy as np

from ..runs import Moments
from .constants import DIAMETER_RANGE, FILL_POWER, LEAST_BULK, SMOOTH_FILL, SMOOTH_WIDTH

_UNIT_BALLS = (1, 2, np.pi, 4 * np.pi / 3)


class SizeRange(NamedTuple):
    """The fewest and the most pixels that the typical object can have."""

    least: float = 0
    most: float = np.inf

    @classmethod
    def of(cls, diameter: float | None, long: np.ndarray, steps: np.ndarray) -> "SizeRange":
        """From the objects' width, in pixels of the finest axis, if the user gave one."""
        if diameter is None:
            return cls()
        return cls(*ball_sizes(diameter / 2 * np.array(DIAMETER_RANGE), long, steps).tolist())


def ball_sizes(radii: np.ndarray, long: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The pixels in discs or balls."""
    return _UNIT_BALLS[long.sum()] * radii ** long.sum() / steps.prod()


def ellipse_sizes(moments: Moments, long: np.ndarray) -> np.ndarray:
    """The pixels in the ellipse or ellipsoid with each object's moments, over the `long` axes.

    Spacing stretches an object and its ellipse alike, so it plays no part.
    """
    ndim = int(long.sum())
    # A pixel's own variance is 1/12. An axis of length 1 gets 1, which leaves the determinant alone.
    covariance = moments.scatter / moments.n.clip(1)[:, None, None] + np.diag(np.where(long, 1 / 12, 1))
    return _UNIT_BALLS[ndim] * np.sqrt((ndim + 2) ** ndim * np.linalg.det(covariance))


def fills(moments: Moments, long: np.ndarray) -> np.ndarray:
    return moments.n / ellipse_sizes(moments, long)


def bulks(sizes: np.ndarray, fill: np.ndarray) -> np.ndarray:
    return sizes * np.maximum(fill**FILL_POWER, LEAST_BULK)


def are_smooth(sizes: np.ndarray, fill: np.ndarray, long: np.ndarray) -> np.ndarray:
    return (fill > SMOOTH_FILL) & (sizes > SMOOTH_WIDTH ** long.sum())


def typical(sizes: np.ndarray, weights: np.ndarray) -> float:
    """A weighted median. With sizes as the weights, no number of specks sways it."""
    order = np.argsort(sizes)
    total = np.cumsum(weights[order])
    return float(sizes[order[np.searchsorted(total, total[-1] / 2)]])
