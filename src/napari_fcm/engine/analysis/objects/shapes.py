"""What the moments of objects say about their shapes."""

import numpy as np

from ..runs import Moments
from .constants import BORDER_SHARE, FILL_POWER, LEAST_BULK, SIZE_GAP, SMOOTH_FILL, SMOOTH_WIDTH

_UNIT_BALLS = (1, 2, np.pi, 4 * np.pi / 3)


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


def are_specks(
    sizes: np.ndarray, fill: np.ndarray, on_border: np.ndarray, long: np.ndarray, share: float
) -> np.ndarray:
    bulk, smooth = bulks(sizes, fill), are_smooth(sizes, fill, long)
    # One giant, such as a clump or a bubble, does not make specks of well-formed objects.
    capped = bulk.clip(max=np.sort(bulk)[-2:][0])
    usual = np.where(smooth, typical(capped, capped), typical(bulk, bulk))
    specks = bulk < share * usual * np.where(on_border, BORDER_SHARE, 1)
    whole = smooth & ~on_border
    if (whole & specks).any() and (whole & ~specks).any():
        # Where sizes run on without a gap, as those of droplets do, the median object is the measure.
        falling = np.append(bulk[whole & ~specks].min(), np.sort(bulk[whole & specks])[::-1])
        least = falling[np.argmax(falling > SIZE_GAP * np.append(falling[1:], 0))]
        specks &= ~smooth | (bulk < max(least, share * np.median(bulk[smooth | ~specks])))
    return specks
