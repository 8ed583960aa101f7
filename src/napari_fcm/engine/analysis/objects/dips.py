"""Finds where the image itself parts objects that touch in the mask."""

from collections.abc import Sequence

import numpy as np

from ...features.separable import blur, maximum, minimum
from ..runs import paint, value_moments
from .constants import DIP_RADIUS, DIP_SHARE, EDGE_SHARE, IMAGE_BLUR, SAMPLE, TEXTURE
from .contrast import Contrast, heights
from .morphology import connected_runs, dilated

_LEAST_DIP = 0.05  # Of the objects' mean height. Less is rounding, in an image without noise.


def find_dips(contrasts: Sequence[Contrast], solid: np.ndarray, steps: np.ndarray) -> np.ndarray | None:
    """The pixels of a (Z, Y, X) mask that lie in a narrow dip of the image, or beyond an edge.

    Only those count that lead in from the background, which the dark spots within an object do not.
    """
    long = np.array(solid.shape) > 1
    radii = np.rint(DIP_RADIUS / steps).clip(1).astype(int) * long
    height = heights(contrasts)
    # One axis at a time, so that no more than two whole arrays are held.
    for sigmas in np.diag(IMAGE_BLUR * long / steps).tolist():
        height = blur(height, sigmas)
    own = height[solid]
    for along in np.diag(radii).tolist():
        height = maximum(height, along)
    crest = height[solid]
    for along in np.diag(radii).tolist():
        height = minimum(height, along)
    banks = height[solid]
    del height
    stride = len(own) // SAMPLE | 1
    least = max(TEXTURE * float(np.median(banks[::stride] - own[::stride])), _LEAST_DIP)
    narrow, beyond = _falls(banks, own, DIP_SHARE, least), _falls(crest, own, 1 - EDGE_SHARE, least)
    del own, crest, banks
    dips, rim = np.zeros(solid.shape, bool), dilated(~solid, long.tolist())
    dips[solid] = narrow
    dips &= dilated(dips & ~rim, long.tolist())  # On the rim alone, a dip is the inside of a bend.
    dips[solid] |= beyond
    if not dips.any():
        return None
    pieces = connected_runs(dips, diagonal=True)
    reached = value_moments(pieces, rim)[1] > 0
    return paint(dips, pieces.select(~reached), False) if reached.any() else None


def _falls(top: np.ndarray, own: np.ndarray, share: float, least: float) -> np.ndarray:
    """Where `own` lies below `top` by over a share of that, and by over `least`. This overwrites `top`."""
    fall = top - own
    top *= share
    return (fall > top) & (fall > least)
