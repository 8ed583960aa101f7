"""Objects on a background: each ends at a share of its own height, however bright or dim it is."""

import math
from dataclasses import dataclass

import numpy as np

from ..._arrays.frame import ABSENT, Frame
from ..._compute.fastmath import f32
from ..._compute.jit import kernel
from ...filters.blur import blur, coverage
from .classes import Classes
from .constants import K
from .hints import Hints

_CLEAR = 4  # Times the background's variance. Objects with this much hide its noise from the scale.
_NARROWEST = 2.5  # Pixels. Objects of a shorter scale were hardly blurred.


@dataclass(frozen=True)
class Edges:
    """Heights are measured from the background's level, with the objects' mean at 1."""

    background: int  # Which of the two classes it is.
    base: float
    rise: float
    threshold: float  # The height of the classes' boundary, below which nothing is an object.
    share: float  # Of the local height of objects, at which they end if that is higher.
    reach: float  # The standard deviation of the window for that, in pixel sizes.
    factor: float = 1.0  # Both the threshold and the share are multiplied by this, for the sensitivity.

    @classmethod
    def of(cls, classes: Classes, share: float | None, scale: float, hints: Hints) -> "Edges":
        """Unless the hints say which it is, the background is the class that is narrower and commoner."""
        variances, shares = classes.covariances.ravel().tolist(), classes.shares.tolist()
        background = int(variances[1] / shares[1] < variances[0] / shares[0])
        if hints.polarity:
            background = int(np.argmin(classes.levels * hints.polarity))
        base = classes.levels.item(background)
        rise = classes.levels.item(1 - background) - base or 1e-9
        # Rare objects must stand further out, or the background's tail would outnumber them.
        odds = max(shares[background] / shares[1 - background], 1)
        tail = math.sqrt(2 * math.log(odds) * variances[background]) / abs(rise)
        threshold = max((classes.cuts[0] - base) / rise, min(tail, 2 / 3), K.haze)
        share = K.edge + narrowness(classes, background, scale) if share is None else share
        reach = K.edge_reach * scale**0.5
        return cls(background, base, rise, threshold, share, reach, 2**-hints.sensitivity)

    def fullness(self, frame: Frame, height: np.ndarray, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Turn a (size,) level into its `height` over twice the local boundary, which is ½ on an edge.

        Also gives how far each pixel's evidence can be trusted, or ABSENT if fully. It works in `sums`,
        which is (2, size) zeros.
        """
        frame.run(_moments, height, frame.valid, f32(self.base), f32(1 / self.rise), f32(K.highest), sums)
        for moment in range(2):
            blur(frame, sums[moment], self.reach)
        count, trust = coverage(frame, self.reach), ABSENT
        if frame.inside is not None:
            # A mask is seldom exact, and its rim would be one long object. So neighbours decide there.
            whole, count = count, blur(frame, frame.valid.astype(f32), self.reach)
            trust = np.divide(count, np.maximum(whole, count + f32(1e-9), out=whole), out=whole)
            for _ in range(3):
                trust *= trust
        threshold, share = f32(self.factor * self.threshold), f32(self.factor * self.share)
        frame.run(_relate, height, count, sums, threshold, share, f32(K.sharpening))
        return height, trust


def narrowness(classes: Classes, background: int, scale: float) -> float:
    """From 0 for wide objects to about a quarter for spots and thin lines, which have no flat top.

    Noise shortens the scale too, so only clear objects count as narrow.
    """
    between = classes.shares.prod() * np.ptp(classes.levels) ** 2
    clarity = min(between / classes.covariances.item(background) / _CLEAR, 1) ** 2
    return float(clarity * K.narrow * min(_NARROWEST / max(scale, 1), 1) ** 3)


@kernel
def _moments(
    blocks: np.ndarray,
    height: np.ndarray,
    valid: np.ndarray,
    base: np.float32,
    factor: np.float32,
    highest: np.float32,
    sums: np.ndarray,
) -> None:
    for b in range(len(blocks)):
        start, n = blocks[b, 0], blocks[b, 1]
        out, inside, first, second = height[start:], valid[start:], sums[0, start:], sums[1, start:]
        for i in range(n):
            out[i] = (out[i] - base) * factor * f32(inside[i])
        for i in range(n):
            capped = min(max(out[i], f32(0)), highest)
            first[i], second[i] = capped, capped * capped


@kernel
def _relate(
    blocks: np.ndarray,
    height: np.ndarray,
    counts: np.ndarray,
    sums: np.ndarray,
    threshold: np.float32,
    share: np.float32,
    sharpening: np.float32,
) -> None:
    """The objects' local height is the mean height weighted by itself, so the background has no say."""
    for b in range(len(blocks)):
        start, n = blocks[b, 0], blocks[b, 1]
        x, count, first, second = height[start:], counts[start:], sums[0, start:], sums[1, start:]
        for i in range(n):
            boundary = max(threshold, share * second[i] / (first[i] + f32(1e-9)))
            dip = min(x[i] - first[i] / (count[i] + f32(1e-9)), f32(0))
            x[i] = (x[i] + sharpening * dip) / (boundary + boundary)
