"""Tells the holes within objects, which would give them false peaks, from the gaps between them."""

import numpy as np
from scipy import ndimage

_PINHOLE_WIDTH = 3  # Pixels. Noise leaves holes up to this wide...
_PINHOLE_SHARE = 0.02  # ...which are told from gaps only if they are under this share of what surrounds them.
_FEW = 5  # Larger holes are nucleoli or vacuoles if a piece has no more than this many...
_SHARE = 0.15  # ...and each is under this share of it. A clump has more gaps, or wider ones.


def fill_holes(mask: np.ndarray) -> np.ndarray:
    """A (Z, Y, X) mask with the holes in its objects filled."""
    long = [axis for axis, length in enumerate(mask.shape) if length > 1]
    regions, count = ndimage.label(~mask)
    if count < 2:
        return mask
    inner = regions[
        (regions != (outside := regions.flat[0])) & ~mask
    ]  # Usually few, so counting them is quick.
    sizes = np.bincount(inner, minlength=count + 1)
    sizes[outside] = mask.size - np.count_nonzero(mask) - inner.size
    enclosed = np.ones(count + 1, bool)
    for axis in long:
        enclosed[regions.take([0, -1], axis)] = False
    # In raster order, the voxel before a hole's first one belongs to the piece around it.
    flat = mask.ravel()
    before = np.flatnonzero(flat[:-1] & ~flat[1:])
    holes, first = np.unique(regions.ravel()[before + 1], return_index=True)
    pieces, _ = ndimage.label(mask, np.ones((3, 3, 3)))
    around = pieces.ravel()[before[first]]
    share = sizes[holes] / np.bincount(pieces[mask])[around]
    pinhole = (sizes[holes] <= _PINHOLE_WIDTH ** len(long)) & (share < _PINHOLE_SHARE)
    larger = enclosed[holes] & ~pinhole
    filled = np.zeros(count + 1, bool)
    filled[holes] = pinhole | (larger & (share < _SHARE) & (np.bincount(around, larger)[around] <= _FEW))
    return mask if filled[1:].all() else mask | filled[regions]
