"""Finds where the image itself parts objects that touch in the mask."""

import numpy as np

from ...features.separable import blur, maximum, minimum
from ..runs import paint, value_moments
from .constants import DIP_RADIUS, DIP_SHARE, EDGE_SHARE, IMAGE_BLUR, TEXTURE
from .morphology import connected_runs, dilated

_LEAST_DIP = 0.05  # Of the objects' mean height. Less is rounding, in an image without noise.
_SAMPLE = 1 << 16  # Pixels that the means and medians are taken over.


def find_dips(image: np.ndarray, solid: np.ndarray, steps: np.ndarray) -> np.ndarray | None:
    """The pixels of a (Z, Y, X) mask that lie in a narrow dip of a (C, Z, Y, X) image, or beyond an edge.

    Only those count that lead in from the background, which the dark spots within an object do not.
    """
    long = np.array(solid.shape) > 1
    radii = np.rint(DIP_RADIUS / steps).clip(1).astype(int) * long
    # The background is judged near the objects, since a vignette or a border may lie further off.
    height = _heights(image, solid, dilated(solid, (2 * radii).tolist()) ^ solid)
    if height is None:
        return None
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
    stride = len(own) // _SAMPLE | 1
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


def _heights(image: np.ndarray, solid: np.ndarray, around: np.ndarray) -> np.ndarray | None:
    """One channel in which the background has a mean of 0 and the objects one of 1, be they bright or dark.

    Each channel counts by how well it tells the two apart, whatever its scale.
    """
    stride = solid.size // _SAMPLE | 1
    inside, outside = solid.ravel()[::stride], around.ravel()[::stride]
    height, total = None, 0.0
    for channel in image:
        values = channel.ravel()[::stride].astype(float)
        on, off = (values[where & np.isfinite(values)] for where in (inside, outside))
        if on.size and off.size and (contrast := on.mean() - off.mean()):
            weight = 1 / ((on.var() + off.var()) / contrast**2 + 1e-6)
            scaled = np.subtract(channel, off.mean(), out=np.empty(solid.shape, np.float32), casting="unsafe")
            scaled *= np.float32(weight / contrast)
            if channel.dtype.kind == "f":
                np.nan_to_num(scaled, copy=False, nan=weight, posinf=weight, neginf=weight)
            height = scaled if height is None else np.add(height, scaled, out=height)
            total += weight
    return None if height is None else np.divide(height, np.float32(total), out=height)
