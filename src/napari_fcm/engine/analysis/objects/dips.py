"""Finds where the image itself parts objects that touch in the mask."""

import numpy as np

from ...features.separable import blur, maximum, minimum
from .constants import DIP_RADIUS, DIP_SHARE, EDGE_SHARE, IMAGE_BLUR, TEXTURE
from .holes import connected

_LEAST_DIP = 0.05  # Of the objects' mean height. Less is rounding, in an image without noise.
_SAMPLE = 1 << 16  # Pixels that the means and medians are taken over.


def find_dips(image: np.ndarray, solid: np.ndarray, steps: np.ndarray) -> np.ndarray | None:
    """The pixels of a (Z, Y, X) mask that lie in a narrow dip of a (C, Z, Y, X) image, or beyond an edge.

    Only those count that lead in from the background, which the dark spots within an object do not.
    """
    long = np.array(solid.shape) > 1
    radii = np.rint(DIP_RADIUS / steps).clip(1).astype(int) * long
    outside = (~solid).astype(np.float32)
    # The background is judged near the objects, since a vignette or a border may lie further off.
    height = _heights(image, solid, minimum(outside, (2 * radii).tolist()) < outside)
    if height is None:
        return None
    height = blur(height, (IMAGE_BLUR * long / steps).tolist())
    crest = maximum(height, radii.tolist())
    own, banks, crest = height[solid], minimum(crest, radii.tolist())[solid], crest[solid]
    least = max(TEXTURE * float(np.median((banks - own)[:: len(own) // _SAMPLE | 1])), _LEAST_DIP)
    dips = np.zeros(solid.shape, bool)
    dips[solid] = (banks - own > np.maximum(DIP_SHARE * banks, least)) | (
        crest - own > np.maximum((1 - EDGE_SHARE) * crest, least)
    )
    if not dips.any():
        return None
    pieces = connected(dips, diagonal=True)
    reached = (
        np.bincount(pieces[dips & (maximum(outside, (1 * long).tolist()) > 0)], minlength=pieces.max() + 1)
        > 0
    )
    dips[dips] = reached[pieces[dips]]
    return dips if reached.any() else None


def _heights(image: np.ndarray, solid: np.ndarray, around: np.ndarray) -> np.ndarray | None:
    """One channel in which the background has a mean of 0 and the objects one of 1, be they bright or dark.

    Each channel counts by how well it tells the two apart, whatever its scale.
    """
    stride = solid.size // _SAMPLE | 1
    inside, outside = solid.ravel()[::stride], around.ravel()[::stride]
    height, total = np.zeros(solid.shape, np.float32), 0.0
    for channel in image:
        values = channel.ravel()[::stride].astype(float)
        on, off = (values[where & np.isfinite(values)] for where in (inside, outside))
        if on.size and off.size and (contrast := on.mean() - off.mean()):
            weight = 1 / ((on.var() + off.var()) / contrast**2 + 1e-6)
            scaled = np.subtract(channel, off.mean(), out=np.empty_like(height), casting="unsafe")
            scaled *= np.float32(weight / contrast)
            if channel.dtype.kind == "f":
                np.nan_to_num(scaled, copy=False, nan=weight, posinf=weight, neginf=weight)
            height += scaled
            total += weight
    return height / np.float32(total) if total else None
